//! The settings document: its keys, and how text becomes a [`Config`].
//!
//! The YAML is first read as a plain tree. Walking that, rather than deriving `Deserialize`, lets one
//! pass report every fault with its line and key, and keeps values out of the messages.

mod console;
mod cursor;
#[cfg(feature = "console")]
pub mod edit;
mod env;
mod format;
mod pool;
mod scalars;
mod sections;
mod tenants;
mod words;
mod yaml;

use serde_json::json;

pub use console::{ConsoleConfig, DiscoveryConfig, Role, ServiceConfig, UserConfig};
pub(super) use cursor::Place;
use cursor::{Cursor, Pass};
use format::{Format, Named, OneOrMore, Optional, section};
use pool::Executors;
pub use pool::{PoolConfig, RejectedHandler, WorkQueue};
pub use scalars::Secret;
use scalars::{Flag, Name};
pub use sections::{
    AlarmConfig, BacklogConfig, CollectType, MonitorConfig, NacosApi, NacosConfig, NotifyConfig, Platform,
    PlatformConfig, WebConfig,
};
pub use tenants::{TenantConfig, TenantDefaultsConfig};
use yaml::Node;

use super::{Difference, Error, Fault, check_size};

const ROOTS: [&str; 2] = ["corepool", "onethread"];
const SPRING_NAME: &str = "spring.application.name";

section! {
    /// A valid settings document.
    ///
    /// It serializes with a document's own keys, the pools' defaults written out and secrets hidden.
    pub struct Config, ignoring "apollo", ignoring "config-file-type" {
        /// Whether edits are applied. While it is false, the pools keep the settings that they have.
        "enable" enable: bool as Flag = true,
        /// The application's name. The default is the document's `spring.application.name`.
        "application" application: Option<String> as Optional<Name> = None,
        /// The pools.
        "executors" pools: Vec<PoolConfig> as Executors = Vec::new(),
        /// The limit on a web server's requests.
        "web" web: Option<WebConfig> as Optional<WebConfig> = None,
        /// The alarm rules of durable backlogs.
        "backlogs" backlogs: Vec<BacklogConfig> as Named<BacklogConfig> = Vec::new(),
        /// How metrics are collected.
        "monitor" monitor: MonitorConfig as MonitorConfig = MonitorConfig::default(),
        /// Who hears of failed reloads and of changes outside the pools and `web`, and how often.
        "notify" notify: Option<NotifyConfig> as Optional<NotifyConfig> = None,
        /// Where notices go: one place, or a list.
        "notify-platforms" notify_platforms: Vec<PlatformConfig> as OneOrMore<PlatformConfig> = Vec::new(),
        /// Where in Nacos the settings are kept.
        "nacos" nacos: Option<NacosConfig> as Optional<NacosConfig> = None,
        /// Who may use the web console, and what it shows.
        "console" console: ConsoleConfig as ConsoleConfig = ConsoleConfig::default(),
    }
}

impl Config {
    /// Reads and validates a document, taking each `${NAME}` from the environment.
    ///
    /// ```
    /// # use corepool::config::Config;
    /// let error = Config::parse("corepool:\n  executors:\n  - {thread-pool-id: db, core-pool-szie: 4}").unwrap_err();
    /// assert_eq!(
    ///     error.to_string(),
    ///     "line 3: corepool.executors[0].core-pool-szie: unknown key; did you mean `core-pool-size`?"
    /// );
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`], with the first hundred faults.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Parsed::new(text).map(|parsed| parsed.config)
    }

    /// Like [`parse`](Config::parse), but also lists the keys that are valid and have no effect.
    ///
    /// # Errors
    ///
    /// As for `parse`.
    pub fn parse_with_warnings(text: &str) -> Result<(Self, Vec<Fault>), Error> {
        Parsed::new(text).map(|parsed| (parsed.config, parsed.warnings))
    }

    /// The entry with this id.
    pub fn pool(&self, id: &str) -> Option<&PoolConfig> {
        self.pools.iter().find(|pool| pool.id == id)
    }

    /// Every key whose value in `new` is not what it is here.
    pub fn differences(&self, new: &Self) -> Vec<Difference> {
        let mut found = Vec::new();
        Self::compare("", Some(self), Some(new), &mut found);
        found
    }

    /// A JSON Schema of documents, for editors. It knows only the usual spelling of each key and name.
    pub fn json_schema() -> String {
        let root = json!({ "$ref": "#/definitions/settings" });
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "corepool settings",
            "type": "object",
            "properties": serde_json::Value::from_iter(ROOTS.map(|key| (key, root.clone()))),
            "oneOf": ROOTS.map(|key| json!({ "required": [key] })),
            "definitions": { "settings": Self::schema() },
        });
        format!("{schema:#}")
    }
}

impl serde::Serialize for Config {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::show(self).serialize(serializer)
    }
}

/// A `Config`, with its warnings and the places in the text that later faults may have to name.
pub(super) struct Parsed {
    pub(super) config: Config,
    pub(super) warnings: Vec<Fault>,
    /// Where each of `config.pools` is written.
    pub(super) pool_places: Vec<Place>,
    pub(super) enable_place: Place,
}

impl Parsed {
    pub(super) fn new(text: &str) -> Result<Self, Error> {
        check_size(text.len())?;
        let text = &*yaml::with_plain_spaces(text.trim_start_matches('\u{feff}'));
        let documents = yaml::parse(text)?;
        let variable = variables(text, &documents);
        let pass = Pass::new(text, &variable);
        let tops: Vec<_> = documents.iter().map(|document| pass.top(document)).collect();
        let root = find_root(&tops)?;
        let config = Config::read(&root);
        if let Some(stray) = tops.iter().find_map(|top| top.get("executors")) {
            stray.warn(format_args!("has no effect here; indent it under `{root}`"));
        }

        let mut faults = pass.faults.take();
        faults.sort_by_key(|fault| fault.line);
        let mut config = config.filter(|_| faults.is_empty()).ok_or(Error::Invalid(faults))?;
        config.application = config.application.or_else(|| variable(SPRING_NAME));
        let executors = root.near("executors");
        Ok(Self {
            config,
            warnings: pass.warnings.take(),
            pool_places: executors.items().into_iter().flatten().map(|item| item.place()).collect(),
            enable_place: root.near("enable").place(),
        })
    }
}

/// What each `${NAME}` in these documents stands for.
fn variables(text: &str, documents: &[Node<'_>]) -> impl Fn(&str) -> Option<String> + use<> {
    let application = spring_application(text, documents);
    move |name| if name == SPRING_NAME { application.clone() } else { environment(name) }
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Reads `spring.application.name`. That part of the file belongs to Spring, so its faults are not reported.
fn spring_application(text: &str, documents: &[Node<'_>]) -> Option<String> {
    let pass = Pass::new(text, &environment);
    documents.iter().find_map(|document| {
        let top = pass.top(document);
        let nested = || Name::read(&top.get("spring")?.get("application")?.get("name")?);
        top.get(SPRING_NAME).map_or_else(nested, |name| Name::read(&name))
    })
}

fn find_root<'a>(tops: &'a [Cursor<'a>]) -> Result<Cursor<'a>, Fault> {
    let is_root = |key: &str| ROOTS.iter().any(|root| words::same(root, key));
    let entries = || tops.iter().flat_map(Cursor::entries);
    let mut found: Option<Cursor<'_>> = None;
    for (key, value) in entries() {
        if key.split_once('.').is_some_and(|(first, _)| is_root(first)) {
            return Err(value.place().fault("keys with dots are not read; nest them"));
        }
        if is_root(key)
            && let Some(first) = found.replace(value)
        {
            return Err(value.place().fault(format_args!("the settings start on line {} too; keep one", first.line())));
        }
    }
    match found {
        Some(root) if root.is_null() => Err(root.place().fault("there is nothing under this key")),
        Some(root) => Ok(root),
        None if tops.iter().all(Cursor::is_null) => Err(Fault::of_document("the document is empty")),
        None => {
            let cause = "the document has no top-level key `corepool` or `onethread`";
            let typo = entries().find_map(|(key, value)| Some((words::closest(key, &ROOTS)?, value)));
            Err(typo.map_or(Fault::of_document(cause), |(root, value)| {
                value.place().fault(format_args!("{cause}; did you mean `{root}`?"))
            }))
        }
    }
}
