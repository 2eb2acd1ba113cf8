//! How long Chromium takes to fetch and draw a fleet's list of pools, for 50 instances with 20 pools each.
//!
//! It needs `chromedriver` on the `PATH`, or in `COREPOOL_CHROMEDRIVER`.

#[path = "../tests/console/chromium.rs"]
mod chromium;

use std::error::Error;
use std::fs;
use std::time::Duration;

use axum::Router;
use chromium::Chromium;
use corepool::config::{FileSource, LiveConfig};
use corepool::console::{Console, Instance};
use corepool::{Pool, Registry};
use tokio::net::TcpListener;

const INSTANCES: usize = 50;
const POOLS: usize = 20;
const LOADS: usize = 9;
/// Milliseconds from the start of the navigation to the reply's end, and to the first frame after the page has loaded.
const TIMES: &str = "const done = arguments[0];
    const fetched = performance.getEntriesByType('navigation')[0].responseEnd;
    requestAnimationFrame(() => setTimeout(() => done([fetched, performance.now()])));";

async fn watch(file: &std::path::Path, more: &str) -> Result<LiveConfig, Box<dyn Error>> {
    fs::write(file, format!("corepool:\n  console:\n    token: only-for-this-benchmark\n{more}"))?;
    Ok(LiveConfig::watch(&Registry::new(), FileSource::new(file)).await?)
}

async fn serve(router: Router) -> Result<String, Box<dyn Error>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let base = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(base)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let (live, mut endpoints) = (watch(&directory.path().join("instance.yaml"), "").await?, Router::new());
    for instance in 0..INSTANCES {
        let registry = Registry::new();
        for pool in 0..POOLS {
            let pool = Pool::builder(format!("pool-{pool}")).core(0).max(1).keep_alive(Duration::ZERO).build()?;
            corepool::all_of(Vec::from_iter((0..50).map(|_| pool.supply_async(|| ())))).await?;
            registry.insert(pool)?;
        }
        endpoints = endpoints.route(&format!("/{instance}"), Instance::new(&registry).follow(&live).endpoint());
    }
    let (endpoints, browser) = (serve(endpoints).await?, Chromium::start().await);

    for services in [1, INSTANCES] {
        let service = |first| {
            let urls: Vec<_> = (first..INSTANCES).step_by(services).map(|it| format!("{endpoints}/{it}")).collect();
            format!("      - {{name: service-{first}, instances: {urls:?}}}\n")
        };
        let list = format!("    services:\n{}", (0..services).map(service).collect::<String>());
        let console = Console::fleet(&watch(&directory.path().join(format!("{services}.yaml")), &list).await?).await?;
        let base = serve(console.router("/")).await?;
        browser.page.goto(&format!("{base}/{}", console.login_link().ok_or("no link")?)).await?;
        browser.until("($('form').submit(), true)").await;
        browser.until(&format!("document.querySelectorAll('.instances .good').length === {INSTANCES}")).await;

        let mut loads = Vec::new();
        for _ in 0..LOADS {
            browser.page.goto(&format!("{base}/pools")).await?;
            loads.push(serde_json::from_value::<[f64; 2]>(browser.page.execute_async(TIMES, Vec::new()).await?)?);
            assert_eq!(browser.until("document.querySelectorAll('tbody tr').length").await, services * POOLS);
        }
        loads.sort_by(|one, other| one[1].total_cmp(&other[1]));
        let ([fetched, drawn], [_, slowest]) = (loads[LOADS / 2], loads[LOADS - 1]);
        println!(
            "{services} services, {} rows: drawn in {drawn:.0} ms (fetched in {fetched:.0} ms); slowest {slowest:.0} ms",
            services * POOLS
        );
    }
    Ok(())
}
