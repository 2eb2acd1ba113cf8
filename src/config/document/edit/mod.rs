//! Changing one pool's keys in a document's text, and nothing else. Needs the feature `console`.
//!
//! No variable has to be set, so a program can edit another's document. Nothing here gives back a variable, a
//! secret or any other part of the text, but for the new text itself.
//!
//! ```
//! use corepool::config::edit::{Changes, Entry, Target};
//!
//! let text = "corepool:\n  executors:\n    - thread-pool-id: db\n      maximum-pool-size: 4 # see the quota\n";
//! let changes = Changes::from([("maximum-pool-size".into(), Some("8".into()))]);
//! let edited = Entry::read(text, Target::Pool("db".into()))?.rewrite(&changes)?;
//! assert_eq!(edited, text.replace('4', "8"));
//! # Ok::<(), corepool::config::Error>(())
//! ```

mod outline;
mod splice;

use std::collections::BTreeMap;
use std::fmt;

use serde_json::json;

use super::{Config, yaml};
use crate::config::{Error, Fault, check_size};
use outline::Outline;

const POOL_KEYS: &[&str] = &[
    "core-pool-size",
    "maximum-pool-size",
    "adaptive",
    "keep-alive-time",
    "allow-core-thread-time-out",
    "prestart",
    "stack-size",
    "work-queue",
    "queue-capacity",
    "eager",
    "priority",
    "priority-ageing",
    "max-wait",
    "weight-budget",
    "rejected-handler",
    "max-waiting",
];
const WEB_KEYS: &[&str] = &["maximum-pool-size", "queue-capacity", "max-wait", "retry-after"];
const ID: &str = "thread-pool-id";
const LONGEST_VALUE: usize = 64;

/// Keys with their new values. `None` removes the key.
pub type Changes = BTreeMap<String, Option<String>>;

/// What is edited.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The entry of `executors` with this id.
    Pool(String),
    /// The `web` section.
    Web,
}

impl Target {
    /// The keys that can be edited.
    pub fn keys(&self) -> &'static [&'static str] {
        if *self == Self::Web { WEB_KEYS } else { POOL_KEYS }
    }

    /// Reads these keys as if the document had no others, and gives the warnings too.
    fn validate<'a>(
        &self,
        values: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<(Config, Vec<Fault>), Error> {
        let mut entry = serde_json::Value::from_iter(values);
        let root = match self {
            Self::Pool(id) => {
                entry[ID] = as_written(id).into();
                json!({ "executors": [entry] })
            }
            Self::Web => json!({ "web": entry }),
        };
        let by_key = |faults: Vec<Fault>| {
            let own_key = |path: String| self.keys().iter().find(|key| path.ends_with(&format!(".{key}")));
            let key_of = |path: Option<String>| path.and_then(own_key).map(|key| (*key).to_owned());
            faults.into_iter().map(|fault| Fault { line: None, key: key_of(fault.key), ..fault }).collect()
        };
        match Config::parse_with_warnings(&json!({ "corepool": root }).to_string()) {
            Ok((config, warnings)) => Ok((config, by_key(warnings))),
            Err(Error::Invalid(faults)) => Err(Error::Invalid(by_key(faults))),
            Err(other) => Err(other),
        }
    }
}

/// What a document has under one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Written {
    /// The key is not there.
    Nothing,
    /// A valid value, the entry's own or from an alias or a merge.
    Value(String),
    /// A variable, or a value with a fault. It is neither shown nor changed.
    Withheld,
}

impl Written {
    /// The value, if it may be shown.
    pub fn value(&self) -> Option<&str> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }
}

/// One [`Target`] in a document. The document need not have it yet.
///
/// In its errors, a fault's key is one of [`Target::keys`], or none.
pub struct Entry {
    text: String,
    target: Target,
    outline: Outline,
}

impl Entry {
    /// Finds `target` in `text`.
    ///
    /// # Errors
    ///
    /// The text is no settings document, turns edits off, or has the pool's id in a variable that is not set here.
    pub fn read(text: &str, target: Target) -> Result<Self, Error> {
        check_size(text.len())?;
        let text = yaml::with_plain_spaces(text.trim_start_matches('\u{feff}')).into_owned();
        Ok(Self { outline: Outline::new(&text, &target)?, text, target })
    }

    /// What is written under `key`.
    pub fn get(&self, key: &str) -> Written {
        let Some(written) = self.outline.get(key) else { return Written::Nothing };
        match written.as_str().map(str::trim) {
            Some(value) if is_plain(value) && self.target.validate([(key, value)]).is_ok() => {
                Written::Value(value.to_owned())
            }
            _ => Written::Withheld,
        }
    }

    /// Validates the entry as `changes` would leave it, and gives the warnings. One of them says if a key other than
    /// `adaptive` makes the pool fixed or adaptive.
    ///
    /// `assumed` has values for keys that are withheld or set from code, so that the changes must suit them too.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`].
    pub fn check(&self, changes: &Changes, assumed: &BTreeMap<String, String>) -> Result<Vec<Fault>, Error> {
        let refusal = |(key, value): (&String, &Option<String>)| {
            let cause = match value {
                _ if !self.target.keys().contains(&key.as_str()) => return Some(Fault::of_document("no such setting")),
                _ if self.get(key) == Written::Withheld => "can be changed only in the document itself",
                Some(value) if !is_plain(value) => "takes a number, a time or a word, in at most 64 characters",
                _ => return None,
            };
            Some(Fault { line: None, key: Some(key.clone()), cause: cause.into() })
        };
        let faults: Vec<_> = changes.iter().filter_map(refusal).collect();
        if !faults.is_empty() {
            return Err(Error::Invalid(faults));
        }
        let (after, mut warnings) = self.read_with(changes, assumed)?;
        let is_adaptive = |config: &Config| config.pools.iter().any(|pool| pool.settings().is_adaptive());
        if !changes.contains_key("adaptive")
            && self
                .read_with(&Changes::new(), assumed)
                .is_ok_and(|(before, _)| is_adaptive(&before) != is_adaptive(&after))
        {
            let cause = match is_adaptive(&after) {
                true => "these changes make the pool adaptive; set this to `false` to keep its size fixed",
                false => "these changes make the pool's size fixed; set this to `true` to keep it adaptive",
            };
            warnings.push(Fault { line: None, key: Some("adaptive".into()), cause: cause.into() });
        }
        Ok(warnings)
    }

    /// Reads the entry alone, with `changes` over what is written, and that over `assumed`.
    fn read_with(&self, changes: &Changes, assumed: &BTreeMap<String, String>) -> Result<(Config, Vec<Fault>), Error> {
        let value = |key: &str| match (changes.get(key), self.get(key)) {
            (Some(new), _) => new.clone(),
            (None, Written::Value(old)) => Some(old),
            (None, _) => assumed.get(key).filter(|value| is_plain(value)).cloned(),
        };
        let values: Vec<_> = self.target.keys().iter().filter_map(|key| Some((*key, value(key)?))).collect();
        self.target.validate(values.iter().map(|(key, value)| (*key, value.as_str())))
    }

    /// The text with `changes` made. Its comments, layout and line endings stay.
    ///
    /// # Errors
    ///
    /// The changes are invalid, or cannot be made without changing something else, as when other pools share the
    /// value through an anchor.
    pub fn rewrite(&self, changes: &Changes) -> Result<String, Error> {
        self.check(changes, &BTreeMap::new())?;
        let edited = splice::apply(&self.text, &self.target, self.outline.position(), changes);
        // The editing library has its own parser, so its result is checked with the parser that loads settings.
        let is_exact = |text: &String| {
            Outline::new(text, &self.target).is_ok_and(|new| new.follows(&self.outline, &self.target, changes))
        };
        let cause = "this cannot be changed by itself, as when it is shared through an anchor or a merge; \
                     edit the document by hand";
        Ok(edited.filter(is_exact).ok_or_else(|| Fault::of_document(cause))?)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("target", &self.target).finish_non_exhaustive()
    }
}

/// Whether `value` has nothing that could make a variable, a comment, a key or a collection.
fn is_plain(value: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || " ._+-µ".contains(letter);
    value.len() <= LONGEST_VALUE && value == value.trim() && value.chars().all(is_allowed)
}

/// Escapes a pool's id, so that it is not read as a variable.
fn as_written(id: &str) -> String {
    id.replace("${", "$${")
}
