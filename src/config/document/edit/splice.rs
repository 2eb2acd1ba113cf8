//! Making changes in the text, with a YAML library that keeps comments and layout.

use yaml_edit::{Mapping, MappingBuilder, ScalarValue, Sequence, YamlFile, YamlNode};

use super::{Changes, ID, Target, as_written};
use crate::config::document::{ROOTS, words};

/// Returns the edited text, which the caller must verify. `position` is the pool's index in `executors`, if it is
/// there.
pub(super) fn apply(text: &str, target: &Target, position: Option<usize>, changes: &Changes) -> Option<String> {
    // The library ends new lines with LF.
    let is_crlf = text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count();
    let mut text = if is_crlf { text.replace("\r\n", "\n") } else { text.to_owned() };
    let (mut file, mut entry) = open(&text, target, position)?;
    for (key, _) in changes.iter().filter(|(_, value)| value.is_none()) {
        if let Some(parted) = with_comment_below(&text, &entry, key) {
            (file, entry) = open(&parted, target, position)?;
            text = parted;
        }
    }
    for (key, value) in changes {
        let key = spelling(&entry, key);
        match value {
            Some(value) => entry.set(key, ScalarValue::parse(value)),
            None => drop(entry.remove(key)),
        }
    }
    Some(if is_crlf { file.to_string().replace('\n', "\r\n") } else { file.to_string() })
}

/// Parses the text and finds the target's mapping, adding one if there is none.
fn open(text: &str, target: &Target, position: Option<usize>) -> Option<(YamlFile, Mapping)> {
    let file: YamlFile = text.parse().ok()?;
    let tops: Vec<_> = file.documents().filter_map(|document| document.as_mapping()).collect();
    let root = tops.iter().find_map(|top| ROOTS.iter().find_map(|root| top.get_mapping(spelling(top, root))))?;
    let entry = match target {
        Target::Pool(id) => pool(&root, id, position)?,
        Target::Web => web(&root)?,
    };
    Some((file, entry))
}

/// Gives the comment beside `key` a line of its own, since removing the key would take it along.
fn with_comment_below(text: &str, mapping: &Mapping, key: &str) -> Option<String> {
    let entry = mapping.find_entry_by_key(spelling(mapping, key))?;
    let (start, end) = (entry.key_node()?.byte_range().start as usize, entry.value_node()?.byte_range().end as usize);
    let (before, after) = text.split_at_checked(end)?;
    let comment = Some(after.trim_start_matches([' ', '\t'])).filter(|rest| rest.starts_with('#'))?;
    let column = before.get(..start)?.rsplit('\n').next()?.chars().count();
    Some(format!("{}\n{:column$}{comment}", before.trim_end(), ""))
}

fn spelling(mapping: &Mapping, key: &str) -> String {
    let mut written = mapping.keys().filter_map(|key| Some(key.as_scalar()?.as_string()));
    written.find(|written| words::same(written, key)).unwrap_or_else(|| key.to_owned())
}

fn pool(root: &Mapping, id: &str, position: Option<usize>) -> Option<Mapping> {
    let key = spelling(root, "executors");
    if !root.contains_key(&key) {
        root.set(&key, Sequence::new_pending_block());
    }
    let pools = root.get_sequence(&key)?;
    if position.is_none() {
        pools.push(MappingBuilder::new().pair(ID, as_written(id)).build_document().as_mapping()?);
    }
    position
        .map_or_else(|| pools.last(), |position| pools.get(position))
        .as_ref()
        .and_then(YamlNode::as_mapping)
        .cloned()
}

fn web(root: &Mapping) -> Option<Mapping> {
    let key = spelling(root, "web");
    if root.get_mapping(&key).is_none() {
        root.set(&key, Mapping::new_pending_block());
    }
    root.get_mapping(&key)
}
