//! Sampling instances in the background. Pages read only the latest [`View`], so no instance can slow them.

mod discovery;
mod fetch;
mod load;
mod origin;
mod roster;
mod sampler;
mod series;
mod tracked;
mod view;

use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Settings;
pub use discovery::register;
pub(super) use load::{Health, Load};
pub(super) use origin::Origin;
pub(super) use roster::Roster;
use sampler::Sampler;
pub(super) use series::Point;
pub(super) use tracked::Contact;
pub(super) use view::{InstanceView, PoolView, ServiceView, View};

pub(super) struct Views(watch::Receiver<Arc<View>>);

impl Views {
    pub(super) async fn start(settings: Settings, roster: Roster) -> Self {
        let mut sampler = Sampler::new(roster);
        let (sender, receiver) = watch::channel(Arc::new(sampler.round(settings.get().sample_interval).await));
        tokio::spawn(async move {
            let mut began = Instant::now();
            while !sender.is_closed() {
                let interval = settings.get().sample_interval;
                sleep_until(began + interval).await;
                began = Instant::now();
                sender.send_replace(Arc::new(sampler.round(interval).await));
            }
        });
        Self(receiver)
    }

    pub(super) fn latest(&self) -> Arc<View> {
        self.0.borrow().clone()
    }
}
