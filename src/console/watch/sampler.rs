//! One round: list the services, read their instances, and make a view.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::inventory::Listing;
use super::origin::VersionWatcher;
use super::series::Series;
use super::tracked::TrackedInstance;
use super::{Inventory, PoolView, ServiceView, View};
use crate::config::edit::Target;
use crate::console::snapshot::Snapshot;

const MAX_INSTANCES: usize = 1000;
const MAX_SERIES: usize = 2000;

pub(super) struct Sampler {
    inventory: Inventory,
    services: BTreeMap<String, Service>,
    /// The readings in flight. Each returns with its service's id and its instance's address.
    readings: JoinSet<(String, String, Result<Snapshot, String>)>,
}

#[derive(Default)]
struct Service {
    name: String,
    namespace: Option<String>,
    followed: Option<VersionWatcher>,
    instances: BTreeMap<String, TrackedInstance>,
    series: HashMap<Target, Series>,
}

impl Sampler {
    pub(super) fn new(inventory: Inventory) -> Self {
        Self { inventory, services: BTreeMap::new(), readings: JoinSet::new() }
    }

    pub(super) async fn round(&mut self, wait: Duration) -> View {
        let deadline = Instant::now() + wait;
        let trouble = self.follow_inventory();
        for (id, service) in &mut self.services {
            for (address, instance) in service.instances.iter_mut().filter(|(_, it)| it.asked_at.is_none()) {
                instance.asked_at = Some(std::time::Instant::now());
                let reading = self.inventory.read(address, service.namespace.is_some());
                let (id, address) = (id.clone(), address.clone());
                self.readings.spawn(async move { (id, address, reading.await) });
            }
        }
        while let Ok(Some(Ok((id, address, reading)))) = timeout_at(deadline, self.readings.join_next()).await {
            if let Some(instance) = self.services.get_mut(&id).and_then(|service| service.instances.get_mut(&address)) {
                instance.note(reading);
            }
        }
        let mut room = MAX_SERIES.saturating_sub(self.services.values().map(|service| service.series.len()).sum());
        View { services: self.services.iter_mut().map(|(id, service)| service.view(id, &mut room)).collect(), trouble }
    }

    fn follow_inventory(&mut self) -> Option<String> {
        let (listings, mut trouble) = self.inventory.list();
        let (mut known, mut room) = (mem::take(&mut self.services), MAX_INSTANCES);
        for mut listing in listings {
            if listing.addresses.len() > room {
                trouble = Some(format!("There are more than {MAX_INSTANCES} instances. The others are left out."));
                if room == 0 {
                    break;
                }
                listing.addresses.truncate(room);
            }
            room -= listing.addresses.len();
            let service = known.remove(&listing.id).unwrap_or_default();
            self.services.insert(listing.id.clone(), service.follow(listing));
        }
        trouble
    }
}

impl Service {
    fn follow(mut self, Listing { name, namespace, origin, addresses, .. }: Listing) -> Self {
        let followed = origin.map(|origin| {
            let is_same = |old: &VersionWatcher| old.origin.source().to_string() == origin.source().to_string();
            self.followed.filter(is_same).unwrap_or_else(|| VersionWatcher::start(origin))
        });
        let mut instances = BTreeMap::new();
        for address in addresses {
            instances.entry(address).or_insert_with_key(|address| self.instances.remove(address).unwrap_or_default());
        }
        Self { name, namespace, followed, instances, series: self.series }
    }

    /// Makes the service's view, and records its pools' loads. `room` is how many more pools may have a series.
    fn view(&mut self, id: &str, room: &mut usize) -> ServiceView {
        let current = self.followed.as_ref().and_then(VersionWatcher::version);
        let instances: Vec<_> = self.instances.iter_mut().map(|(at, it)| it.view(at, current.as_deref())).collect();
        let (mut pools, mut known) = (PoolView::gather(&instances), mem::take(&mut self.series));
        for pool in &mut pools {
            // A pool's first sample has no rates, and would start each chart with a false dip.
            let old = known.remove(&pool.target).inspect(|series| series.record(pool.load.as_ref()));
            pool.series = old.or_else(|| {
                *room = room.checked_sub(1)?;
                Some(Series::default())
            });
            self.series.extend(pool.series.clone().map(|series| (pool.target.clone(), series)));
        }
        ServiceView {
            id: id.to_owned(),
            name: self.name.clone(),
            namespace: self.namespace.clone(),
            origin: self.followed.as_ref().map(|followed| followed.origin.clone()),
            instances,
            pools,
        }
    }
}
