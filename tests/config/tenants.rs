//! Tenants' limits and the weight budget in a document.

use corepool::config::Event;
use corepool::{Pool, Registry, Settings, TenantLimits};

use crate::support::Gate;
use crate::{Rig, error_of, pools, settings_of};

#[test]
fn the_keys_become_settings() {
    let keys = "weight-budget: 2GiB, tenant-defaults: {max-running: 4}, tenants: [{name: 007, share: 3}]";
    let defaults = Settings::default().weight_budget(2 << 30).tenant_defaults(TenantLimits::new().max_running(4));
    assert_eq!(settings_of(keys), defaults.tenant("007", TenantLimits::new().share(3)));
    assert_eq!(settings_of("weight-budget: 1_000").get_weight_budget(), Some(1000));
}

#[test]
fn slips_are_named() {
    for (keys, fault) in [
        ("weight-budget: 0", "weight-budget: `0` is not a whole number above 0"),
        ("weight-budget: 99999999999GiB", "is not a whole number above 0"),
        ("tenants: [{name: x, share: 0}]", "tenants[0].share: `0` is not a whole number from 1 to 1000000"),
        ("tenants: [{name: x}, {name: x}]", "has the same name"),
        ("tenants: {acme: {share: 2}}", "`name` is missing"),
    ] {
        let error = error_of(&pools(&[format!("a, {keys}")]));
        assert!(error.contains(fault), "{error}");
    }
}

#[tokio::test]
async fn a_reload_moves_a_cap_says_so_and_keeps_the_limits_from_code() {
    let (registry, from_code) = (Registry::new(), TenantLimits::new().share(5));
    registry.insert(Pool::builder("a").max(4).tenant("own", from_code).build().unwrap()).unwrap();
    let rig = Rig::joining(registry, &pools(&["a, tenants: [{name: x, max-running: 1}]"])).await;
    let (pool, gate, mut events) = (rig.pool("a"), Gate::new(), rig.live.subscribe());
    (0..4).for_each(|_| pool.job().tenant("x").execute(gate.waiter()).unwrap());
    assert_eq!(pool.stats().queued, 3);

    rig.load(&pools(&["a, tenants: [{name: w, share: 2}, {name: x, max-running: 3}]"])).await.unwrap();
    gate.wait_for(3);
    let Ok(Event::Changed(change)) = events.try_recv() else { panic!("no change was announced") };
    let told = Vec::from_iter(change.differences().iter().map(ToString::to_string));
    assert_eq!(told, ["a: tenants.w.share (not set) -> 2", "a: tenants.x.max-running 1 -> 3"]);

    rig.load(&pools(&["a"])).await.unwrap();
    gate.wait_for(4);
    assert_eq!(Vec::from_iter(pool.settings().get_tenants()), [("own", from_code)]);
}

#[cfg(feature = "console")]
#[test]
fn the_consoles_edits_keep_the_tenants() {
    use corepool::config::edit::{Changes, Entry, Target};

    let text = "corepool:\n  executors:\n    - thread-pool-id: a\n      weight-budget: 1GiB\n      tenants:\n        \
                - name: acme # the largest\n          share: 3\n";
    let edit = |key: &str, value: &str| {
        let changes = Changes::from([(key.into(), Some(value.into()))]);
        Entry::read(text, Target::Pool("a".into())).unwrap().rewrite(&changes).unwrap()
    };
    assert_eq!(edit("weight-budget", "2GiB"), text.replace("1GiB", "2GiB"));
    assert_eq!(edit("max-wait", "2s").replace("      max-wait: 2s\n", ""), text);
}
