//! A pool's `tenants` and `tenant-defaults`.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::cursor::Cursor;
use super::format::{Format, Named, Optional, section};
use super::scalars::{Count, Name, Threads};
use crate::TenantLimits;
use crate::config::Difference;

type Share = Count<1, 1_000_000>;

section! {
    /// The limits of each tenant that has none of its own.
    pub struct TenantDefaultsConfig: Default {
        /// How much run time it gets beside other tenants that have work.
        "share" share: Option<usize> as Optional<Share> = None,
        /// The most workers that it may use.
        "max-running" max_running: Option<usize> as Optional<Threads<1>> = None,
    }
}

section! {
    /// One tenant's limits.
    pub struct TenantConfig {
        /// The key that its jobs give, exactly as it prints.
        "name" name: String as Name,
        /// How much run time it gets beside other tenants that have work.
        "share" share: Option<usize> as Optional<Share> = None,
        /// The most workers that it may use.
        "max-running" max_running: Option<usize> as Optional<Threads<1>> = None,
    }
}

impl TenantDefaultsConfig {
    pub(super) fn over(&self, base: TenantLimits) -> TenantLimits {
        let shares = self.share.map(|share| share.try_into().unwrap_or(u32::MAX));
        self.max_running.into_iter().fold(shares.into_iter().fold(base, TenantLimits::share), TenantLimits::max_running)
    }
}

impl TenantConfig {
    pub(super) fn limits(&self) -> TenantDefaultsConfig {
        TenantDefaultsConfig { share: self.share, max_running: self.max_running }
    }
}

/// A list whose entries are compared by name, so that adding one changes no other.
pub(super) struct Tenants;

impl Format for Tenants {
    type Value = Vec<TenantConfig>;

    fn read(at: &Cursor<'_>) -> Option<Self::Value> {
        Named::<TenantConfig>::read(at)
    }

    fn show(tenants: &Self::Value) -> Json {
        if tenants.is_empty() { Json::Null } else { Named::<TenantConfig>::show(tenants) }
    }

    fn schema() -> Json {
        Named::<TenantConfig>::schema()
    }

    fn compare(key: &str, old: Option<&Self::Value>, new: Option<&Self::Value>, found: &mut Vec<Difference>) {
        let mut pairs = BTreeMap::<&str, [Option<TenantDefaultsConfig>; 2]>::new();
        for (side, tenants) in [old, new].into_iter().enumerate() {
            for tenant in tenants.into_iter().flatten() {
                pairs.entry(&tenant.name).or_default()[side] = Some(tenant.limits());
            }
        }
        for (name, [old, new]) in pairs {
            TenantDefaultsConfig::compare(&format!("{key}.{name}"), old.as_ref(), new.as_ref(), found);
        }
    }
}
