//! What users allow each tenant.

use std::collections::BTreeMap;
use std::sync::Arc;

/// A [tenant](crate::JobBuilder::tenant)'s share of a pool, and its cap.
///
/// ```
/// use corepool::{Pool, TenantLimits};
///
/// let pool = Pool::builder("reports")
///     .tenant_defaults(TenantLimits::new().max_running(4))
///     .tenant("acme", TenantLimits::new().share(3).max_running(16))
///     .build()?;
/// # Ok::<(), corepool::SettingsError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct TenantLimits {
    share: Option<u32>,
    max_running: Option<usize>,
}

impl TenantLimits {
    /// Sets nothing, so that the pool's [defaults](crate::Settings::tenant_defaults) apply.
    pub const fn new() -> Self {
        Self { share: None, max_running: None }
    }

    /// How much run time it gets beside other tenants that have work, from 1 to 1,000,000. The default is 1.
    pub const fn share(self, share: u32) -> Self {
        Self { share: Some(share), ..self }
    }

    /// The most workers that it may use, even while others are idle. The default is all of them.
    pub const fn max_running(self, jobs: usize) -> Self {
        Self { max_running: Some(jobs), ..self }
    }

    /// See [`share`](Self::share).
    pub const fn get_share(&self) -> Option<u32> {
        self.share
    }

    /// See [`max_running`](Self::max_running).
    pub const fn get_max_running(&self) -> Option<usize> {
        self.max_running
    }

    /// Takes from `other` whatever this does not set.
    pub fn or(self, other: Self) -> Self {
        Self { share: self.share.or(other.share), max_running: self.max_running.or(other.max_running) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quotas {
    pub(crate) defaults: TenantLimits,
    pub(crate) by_name: Arc<BTreeMap<String, TenantLimits>>,
}

impl Quotas {
    /// Jobs that have no tenant have no limits.
    pub(super) fn of(&self, name: Option<&str>) -> TenantLimits {
        name.map_or_else(TenantLimits::new, |name| {
            self.by_name.get(name).map_or(self.defaults, |own| own.or(self.defaults))
        })
    }
}
