//! Pools by name.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{error, fmt};

use crate::Pool;

/// An application's pools, by name. Clones share them.
///
/// With the feature `config`, a file or Nacos can fill a registry and keep its pools tuned.
///
/// ```
/// use corepool::{Pool, Registry};
///
/// let registry = Registry::new();
/// registry.insert(Pool::builder("bulk-sms").max(10).build()?)?;
///
/// let sms = registry.pool("bulk-sms")?;
/// assert_eq!(sms.supply_async(|| "sent").join()?, "sent");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Registry(Arc<Mutex<BTreeMap<String, Pool>>>);

impl Registry {
    /// Makes an empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// The pool of this name. Settings change in place, so the handle follows every later change.
    ///
    /// # Errors
    ///
    /// There is no such pool.
    pub fn pool(&self, name: &str) -> Result<Pool, RegistryError> {
        self.lock().get(name).cloned().ok_or_else(|| RegistryError::Unknown(name.to_owned()))
    }

    /// All the pools, in the order of their names.
    pub fn pools(&self) -> Vec<Pool> {
        self.lock().values().cloned().collect()
    }

    /// Adds a pool under its own name.
    ///
    /// # Errors
    ///
    /// The name is taken. A pool is never replaced, since its handles would be left behind.
    pub fn insert(&self, pool: Pool) -> Result<(), RegistryError> {
        match self.lock().entry(pool.name().to_owned()) {
            Entry::Vacant(place) => place.insert(pool),
            Entry::Occupied(other) => return Err(RegistryError::Taken(other.key().clone())),
        };
        Ok(())
    }

    /// Takes a pool out. It goes on working until its last handle is dropped, then runs what is queued.
    pub fn remove(&self, name: &str) -> Option<Pool> {
        self.lock().remove(name)
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Pool>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A name that does not suit a [`Registry`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RegistryError {
    /// No pool has this name.
    Unknown(String),
    /// Another pool has this name.
    Taken(String),
}

impl fmt::Display for RegistryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown(name) => write!(f, "the registry has no pool named `{name}`"),
            Self::Taken(name) => write!(f, "the registry already has a pool named `{name}`"),
        }
    }
}

impl error::Error for RegistryError {}
