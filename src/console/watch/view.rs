//! Everything that the pages show, as of one round.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::series::Series;
use super::{Contact, Health, Load, Origin};
use crate::config::edit::Target;
use crate::console::snapshot::{PoolState, Snapshot};

pub(in crate::console) struct View {
    pub(in crate::console) services: Vec<ServiceView>,
    /// Why services or instances may be missing.
    pub(in crate::console) trouble: Option<String>,
}

pub(in crate::console) struct ServiceView {
    pub(in crate::console) id: String,
    pub(in crate::console) name: String,
    pub(in crate::console) namespace: Option<String>,
    pub(in crate::console) origin: Option<Origin>,
    pub(in crate::console) instances: Vec<InstanceView>,
    pub(in crate::console) pools: Vec<PoolView>,
}

pub(in crate::console) struct InstanceView {
    pub(in crate::console) label: String,
    pub(in crate::console) contact: Contact,
    /// Why it is not on the current settings.
    pub(in crate::console) behind: Option<String>,
    /// The last snapshot stays while the instance is down, so that its pools show as down rather than vanish.
    pub(in crate::console) latest: Option<Arc<Snapshot>>,
    pub(super) earlier: Option<Arc<Snapshot>>,
}

/// The pools of one name in a service's instances.
pub(in crate::console) struct PoolView {
    pub(in crate::console) target: Target,
    pub(in crate::console) health: Health,
    /// The total load, or `None` if none of the instances is up.
    pub(in crate::console) load: Option<Load>,
    pub(in crate::console) members: Vec<Member>,
    /// The pool's recent past, or `None` if too many other pools have charts already.
    pub(in crate::console) series: Option<Series>,
}

/// One instance's pool.
pub(in crate::console) struct Member {
    /// An index into the service's instances.
    pub(in crate::console) instance: usize,
    pub(in crate::console) health: Health,
    /// The load is `None` while the instance is down.
    pub(in crate::console) load: Option<Load>,
    snapshot: Arc<Snapshot>,
    index: usize,
}

impl View {
    pub(in crate::console) fn service(&self, id: &str) -> Option<&ServiceView> {
        self.services.iter().find(|service| service.id == id)
    }

    pub(in crate::console) fn pool(&self, service: &str, target: &Target) -> Option<(&ServiceView, &PoolView)> {
        let service = self.service(service)?;
        Some((service, service.pools.iter().find(|pool| pool.target == *target)?))
    }
}

impl InstanceView {
    /// The latest snapshot, unless the instance is down.
    pub(in crate::console) fn current(&self) -> Option<&Snapshot> {
        self.latest.as_deref().filter(|_| matches!(self.contact, Contact::Up))
    }

    pub(in crate::console) fn is_down(&self) -> bool {
        matches!(self.contact, Contact::Down { .. })
    }

    fn members(&self, instance: usize) -> Vec<Member> {
        let Some((now, earlier)) = self.latest.as_ref().zip(self.earlier.as_ref()) else { return Vec::new() };
        let before: HashMap<_, _> = earlier.pools.iter().map(|pool| (&pool.target, pool)).collect();
        let millis = now.uptime_ms.saturating_sub(earlier.uptime_ms);
        let member = |(index, state): (usize, &PoolState)| {
            let load =
                self.current().map(|_| Load::between(before.get(&state.target).unwrap_or(&state), state, millis));
            let health = load.as_ref().map_or(Health::Down, |load| load.health(state, self.behind.is_some()));
            Member { instance, health, load, snapshot: now.clone(), index }
        };
        now.pools.iter().enumerate().map(member).collect()
    }
}

impl Member {
    pub(in crate::console) fn state(&self) -> &PoolState {
        &self.snapshot.pools[self.index]
    }
}

impl PoolView {
    /// The pools of these instances, without their series.
    pub(super) fn gather(instances: &[InstanceView]) -> Vec<Self> {
        let mut pools = BTreeMap::<Target, Vec<Member>>::new();
        for member in instances.iter().enumerate().flat_map(|(index, instance)| instance.members(index)) {
            pools.entry(member.state().target.clone()).or_default().push(member);
        }
        let outage = instances.iter().any(InstanceView::is_down).then_some(Health::PartlyDown);
        let pool = |(target, members): (Target, Vec<Member>)| {
            let worst = members.iter().filter(|member| member.load.is_some()).map(|member| member.health).min();
            let load = worst.map(|_| Load::total(members.iter().filter_map(|member| member.load.as_ref())));
            let health = worst.map_or(Health::Down, |worst| worst.min(outage.unwrap_or(worst)));
            Self { target, health, load, members, series: None }
        };
        pools.into_iter().map(pool).collect()
    }

    /// Its members that are up.
    pub(in crate::console) fn live(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| member.load.is_some())
    }
}
