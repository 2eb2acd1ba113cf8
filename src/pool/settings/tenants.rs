//! The settings for tenants.

use std::fmt::Display;
use std::sync::Arc;

use super::{MOST_THREADS, Settings, SettingsError, check_range};
use crate::policy::{Quotas, TenantLimits};

const LARGEST_SHARE: u32 = 1_000_000;

impl Settings {
    /// Gives one [tenant](crate::JobBuilder::tenant) a share or a cap, in place of any that it had.
    /// [`TenantLimits::new()`] takes them away. A tenant needs no entry here to use the pool.
    #[must_use]
    pub fn tenant(mut self, key: impl Display, limits: TenantLimits) -> Self {
        let by_name = Arc::make_mut(&mut self.quotas.by_name);
        if limits == TenantLimits::new() {
            by_name.remove(&key.to_string());
        } else {
            by_name.insert(key.to_string(), limits);
        }
        self
    }

    /// The share and the cap of each tenant that has none of its own. They do not apply to jobs with no tenant.
    #[must_use]
    pub fn tenant_defaults(mut self, limits: TenantLimits) -> Self {
        self.quotas.defaults = limits;
        self
    }

    /// What [`tenant`](Settings::tenant) has set for `key`, without the defaults.
    pub fn get_tenant(&self, key: impl Display) -> TenantLimits {
        self.quotas.by_name.get(&key.to_string()).copied().unwrap_or_default()
    }

    /// The tenants that have limits of their own, by name.
    pub fn get_tenants(&self) -> impl Iterator<Item = (&str, TenantLimits)> {
        self.quotas.by_name.iter().map(|(name, limits)| (name.as_str(), *limits))
    }

    /// See [`tenant_defaults`](Settings::tenant_defaults).
    pub fn get_tenant_defaults(&self) -> TenantLimits {
        self.quotas.defaults
    }

    pub(in crate::pool) fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    pub(super) fn validate_tenants(&self) -> Result<(), SettingsError> {
        let check = |limits: TenantLimits| {
            check_range("tenant share", limits.get_share(), 1, LARGEST_SHARE)?;
            check_range("tenant max_running", limits.get_max_running(), 1, MOST_THREADS)
        };
        check(self.quotas.defaults)?;
        self.get_tenants().try_for_each(|(name, limits)| check(limits).map_err(|error| error.of_tenant(name)))
    }
}
