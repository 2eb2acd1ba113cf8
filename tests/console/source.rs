//! A console on a source that is no file.

use std::fmt;
use std::sync::Arc;

use corepool::Registry;
use corepool::config::{Document, Error, LiveConfig, Source};
use corepool::console::{Console, Instance};

use crate::client::Client;
use crate::support::eventually_async;
use crate::{MAX, POOLS, serve, settings};

/// A server that gives no answer to a publish, and so may still be working on it.
struct Silent(Arc<str>);

#[async_trait::async_trait]
impl Source for Silent {
    async fn read(&self) -> Result<Option<Document>, Error> {
        Document::new(&*self.0).map(Some)
    }

    async fn watch(&self, _: Option<&str>) -> Result<Option<Document>, Error> {
        std::future::pending().await
    }

    async fn publish(&self, _: &str, _: Option<&str>) -> Result<(), Error> {
        Err(Error::Source("timed out".into()))
    }
}

impl fmt::Display for Silent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a silent server")
    }
}

async fn start(text: Arc<str>) -> (LiveConfig, Console) {
    let registry = Registry::new();
    let live = LiveConfig::watch(&registry, Silent(text)).await.unwrap();
    (live.clone(), Console::embedded(Instance::new(&registry).follow(&live)).await)
}

#[tokio::test]
async fn a_change_that_may_yet_take_effect_stays_in_the_history() {
    let directory = tempfile::tempdir().unwrap();
    let text = settings(&format!("    history-file: {:?}\n{POOLS}", directory.path().join("history.json")));
    let (_live, console) = start(text.into()).await;
    let editor = Client::new(format!("http://{}/", serve(console.router("/")).await)).logged_in("ed").await;
    editor.edit("edit?service=shop&pool=a", &[(MAX, "5")]).await.assert(503, "may or may not take effect");
    editor.get("history").await.assert(200, "4 → 5 #1 Unconfirmed");
}

#[tokio::test]
async fn a_console_that_is_dropped_lets_go_before_its_next_sample() {
    let text = Arc::<str>::from("corepool: {console: {sample-interval: 1m}}");
    let (live, console) = start(text.clone()).await;
    tokio::task::yield_now().await;
    live.stop();
    drop((live, console));
    eventually_async("the source is dropped", || Arc::strong_count(&text) == 1).await;
}
