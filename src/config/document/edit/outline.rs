//! A document's content, for comparing it before and after an edit. Aliases are resolved, and variables are left as
//! written.

use serde_json::{Map, Value as Json, json};

use super::{Changes, ID, Target, as_written};
use crate::config::Fault;
use crate::config::document::cursor::{Cursor, Pass};
use crate::config::document::format::Format;
use crate::config::document::scalars::Flag;
use crate::config::document::yaml::{self, Node, Value};
use crate::config::document::{ROOTS, find_root, variables, words};

pub(super) struct Outline {
    /// The YAML documents, without the target.
    rest: Json,
    entry: Map<String, Json>,
    /// The pool's index in `executors`, if it is there.
    position: Option<usize>,
}

impl Outline {
    pub(super) fn new(text: &str, target: &Target) -> Result<Self, Fault> {
        let documents = yaml::parse(text).map_err(without_details)?;
        let variable = variables(text, &documents);
        let pass = Pass::new(text, &variable);
        let tops: Vec<_> = documents.iter().map(|document| pass.top(document)).collect();
        let root = find_root(&tops).map_err(without_details)?;
        if root.get("enable").and_then(|flag| Flag::read(&flag)) == Some(false) {
            return Err(Fault::of_document("the document has `enable: false`, which turns edits off"));
        }
        let position = match (target, root.get("executors")) {
            (Target::Pool(id), Some(executors)) => position_of(id, &executors)?,
            _ => None,
        };
        let mut rest = documents.iter().map(|document| to_json(document, text)).collect();
        let entry = take_entry(&mut rest, target, position).unwrap_or_default();
        Ok(Self { rest, entry, position })
    }

    pub(super) fn position(&self) -> Option<usize> {
        self.position
    }

    pub(super) fn get(&self, key: &str) -> Option<&Json> {
        self.entry.iter().find(|(written, _)| words::same(written, key)).map(|(_, value)| value)
    }

    /// Whether this is `old` with `changes`, and with nothing else.
    pub(super) fn follows(&self, old: &Self, target: &Target, changes: &Changes) -> bool {
        let mut expected = old.entry.clone();
        if let (Target::Pool(id), None) = (target, old.position) {
            expected.insert(ID.into(), as_written(id).into());
        }
        for (key, value) in changes {
            let spelling = expected.keys().find(|written| words::same(written, key)).unwrap_or(key).clone();
            expected.remove(&spelling);
            expected.extend(value.as_deref().map(|value| (spelling, json!(value))));
        }
        self.entry == expected && self.rest == old.rest && old.position.is_none_or(|_| self.position == old.position)
    }
}

/// Replaces a fault's message, which may quote the document.
fn without_details(fault: Fault) -> Fault {
    Fault { key: None, cause: "the settings document has a fault, which `corepool check` explains".into(), ..fault }
}

fn position_of(id: &str, executors: &Cursor<'_>) -> Result<Option<usize>, Fault> {
    let pools = executors.items().ok_or_else(|| without_details(executors.place().fault("")))?;
    let mut may_be_hidden = false;
    for (position, pool) in pools.enumerate() {
        let name = pool.near(ID);
        if name.peek().is_some_and(|name| name.trim() == id) {
            return Ok(Some(position));
        }
        may_be_hidden |= name.has_variable();
    }
    match may_be_hidden {
        true => Err(Fault::of_document("some pools take their ids from variables, so this one's entry is not known")),
        false => Ok(None),
    }
}

fn to_json(node: &Node<'_>, source: &str) -> Json {
    match &node.value {
        Value::List(items) => items.iter().map(|item| to_json(item, source)).collect(),
        Value::Map(entries) => {
            let name = |key| yaml::scalar(key, source).map_or_else(|| to_json(key, source).to_string(), str::to_owned);
            entries.iter().map(|(key, value)| (name(key), to_json(value, source))).collect()
        }
        _ => yaml::scalar(node, source).into(),
    }
}

/// Removes the target's entry from the documents and returns it. An `executors` list that is left empty is removed too,
/// so that what remains is the same before and after the first pool is added.
fn take_entry(documents: &mut Json, target: &Target, position: Option<usize>) -> Option<Map<String, Json>> {
    let tops = documents.as_array_mut()?.iter_mut().filter_map(Json::as_object_mut);
    let (_, root) = tops.flatten().find(|(key, _)| ROOTS.iter().any(|root| words::same(root, key)))?;
    let root = root.as_object_mut()?;
    let section = if *target == Target::Web { "web" } else { "executors" };
    let key = root.keys().find(|key| words::same(key, section))?.clone();
    let entry = match root.remove(&key)? {
        Json::Array(mut pools) if *target != Target::Web => {
            let entry = position.map(|position| pools.remove(position));
            root.extend((!pools.is_empty()).then_some((key, pools.into())));
            entry?
        }
        web => web,
    };
    entry.as_object().cloned()
}
