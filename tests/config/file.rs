//! The file source.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use corepool::config::{Error, Event, FileSource, LiveConfig, Source};
use corepool::{Pool, Registry};
use tokio::time::sleep;

use crate::support::{eventually_async, ms};
use crate::{pools, sized, sizes};

fn text(core: usize, max: usize) -> String {
    format!(
        "corepool:\n  executors:\n  - thread-pool-id: a\n    core-pool-size: {core}\n    maximum-pool-size: {max}\n"
    )
}

fn new_file() -> (tempfile::TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("pools.yaml");
    fs::write(&path, text(12, 24)).unwrap();
    (directory, path)
}

async fn watch(path: &Path) -> (LiveConfig, Pool) {
    let registry = Registry::new();
    (LiveConfig::watch(&registry, FileSource::new(path)).await.unwrap(), registry.pool("a").unwrap())
}

// The clock is paused, so these times are exact however loaded the machine is.
#[tokio::test(start_paused = true)]
async fn a_save_in_steps_is_seen_only_when_it_is_whole() {
    for phase in (0..150).step_by(37) {
        let (_directory, path) = new_file();
        let (live, pool) = watch(&path).await;
        let (mut events, whole) = (live.subscribe(), text(16, 32));
        let valid_half = whole.split("    maximum").next().unwrap();
        sleep(ms(phase)).await;
        for step in ["", valid_half] {
            fs::write(&path, step).unwrap();
            sleep(ms(300)).await;
        }
        assert_eq!(sizes(&pool), (12, 24));
        fs::write(&path, &whole).unwrap();
        sleep(ms(650)).await;
        assert_eq!(sizes(&pool), (16, 32));
        assert!(matches!([events.try_recv(), events.try_recv()], [Ok(Event::Changed(_)), Err(_)]));
        live.stop();
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_is_undone_just_after_a_reload_is_followed() {
    let (_directory, path) = new_file();
    let (live, pool) = watch(&path).await;
    sleep(ms(200)).await;
    fs::write(&path, text(1, 2)).unwrap();
    live.reload().await.unwrap();
    assert_eq!(sizes(&pool), (1, 2));
    fs::write(&path, text(12, 24)).unwrap();
    sleep(ms(1000)).await;
    assert_eq!(sizes(&pool), (12, 24));
}

#[tokio::test]
async fn an_edit_applies_within_a_second() {
    let (_directory, path) = new_file();
    let (_live, pool) = watch(&path).await;
    // A loaded machine may hold up some of the tries.
    for max in 30..50 {
        fs::write(&path, text(1, max)).unwrap();
        let start = Instant::now();
        eventually_async("the edit applies", || sizes(&pool) == (1, max)).await;
        if start.elapsed() < ms(1000) {
            return;
        }
    }
    panic!("every edit took over a second");
}

#[tokio::test(start_paused = true)]
async fn an_empty_cut_deleted_or_huge_file_keeps_the_last_good_settings() {
    let (_directory, path) = new_file();
    let (live, pool) = watch(&path).await;
    let huge = text(1, 2) + &"#".repeat(4 << 20);
    let harms =
        [(Some(""), "is empty"), (Some(&text(1, 2)[..60]), "line 4"), (None, "does not exist"), (Some(&huge), "4 MiB")];
    for (content, complaint) in harms {
        content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
        sleep(ms(1000)).await;
        let status = live.status();
        let error = status.source_error.or(status.refusal).unwrap().to_string();
        assert!(error.contains(complaint), "{error}");
        assert_eq!(sizes(&pool), (12, 24));
    }
    fs::write(&path, text(1, 2)).unwrap();
    sleep(ms(10_000)).await;
    let status = live.status();
    assert_eq!((sizes(&pool), status.refusal, status.source_error, status.refused), ((1, 2), None, None, 3));
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn the_watcher_outlives_renames_deletions_and_symlink_swaps() {
    use std::os::unix::fs::symlink;

    let (directory, path) = new_file();
    let (live, pool) = watch(&path).await;
    let beside = |name: &str| directory.path().join(name);
    for max in 1..=9 {
        match max {
            1..=3 => {
                fs::write(beside("draft"), text(1, max)).unwrap();
                fs::rename(beside("draft"), &path).unwrap();
            }
            4..=6 => {
                fs::remove_file(&path).unwrap();
                sleep(ms(200 * (max as u64 - 4).pow(2))).await;
                fs::write(&path, text(1, max)).unwrap();
            }
            // As the kubelet does: the file is a link through `..data`, and only that is replaced.
            _ => {
                let version = beside(&format!("..{max}"));
                fs::create_dir(&version).unwrap();
                fs::write(version.join("pools.yaml"), text(1, max)).unwrap();
                symlink(version, beside("..data_tmp")).unwrap();
                fs::rename(beside("..data_tmp"), beside("..data")).unwrap();
                if !path.is_symlink() {
                    fs::remove_file(&path).unwrap();
                    symlink("..data/pools.yaml", &path).unwrap();
                }
            }
        }
        sleep(ms(1000)).await;
        assert_eq!(sizes(&pool), (1, max));
    }
    assert_eq!(live.status().applied, 10);
}

#[tokio::test]
async fn a_missing_or_unreadable_file_is_named_at_the_start() {
    let (directory, path) = new_file();
    let missing = path.with_extension("yml");
    let error = LiveConfig::watch(&Registry::new(), FileSource::new(&missing)).await.unwrap_err();
    assert_eq!(error.to_string(), format!("{} does not exist", missing.display()));
    let error = LiveConfig::watch(&Registry::new(), FileSource::new(directory.path())).await.unwrap_err();
    assert!(error.to_string().starts_with(&format!("cannot read {}: ", directory.path().display())), "{error}");
}

#[tokio::test]
async fn publishing_validates_and_compares_before_it_writes() {
    let (_directory, path) = new_file();
    let (live, pool) = watch(&path).await;
    let version = live.status().version;
    assert!(matches!(live.publish(&text(9, 2), Some(&version)).await, Err(Error::Invalid(_))));
    assert_eq!(live.publish(&text(1, 2), None).await, Err(Error::Conflict));
    let lossy = live.publish(&(text(1, 2) + "# \u{fffd}"), Some(&version)).await.unwrap_err();
    assert!(lossy.to_string().contains("not UTF-8"), "{lossy}");
    assert_eq!(fs::read_to_string(&path).unwrap(), text(12, 24));

    live.publish(&text(1, 2), Some(&version)).await.unwrap();
    assert_eq!(live.publish(&text(3, 4), Some(&version)).await, Err(Error::Conflict));
    eventually_async("the published text applies", || sizes(&pool) == (1, 2)).await;
}

#[tokio::test]
async fn of_publishers_that_race_exactly_one_wins() {
    let (_directory, path) = new_file();
    fs::remove_file(&path).unwrap();
    let (source, mut version) = (FileSource::new(&path), None);
    for round in 0..20 {
        let texts: Vec<_> = (1..=8).map(|max| pools(&[sized(&format!("round-{round}"), 1, max)])).collect();
        let results =
            futures::future::join_all(texts.iter().map(|text| source.publish(text, version.as_deref()))).await;
        assert_eq!(results.iter().filter(|result| **result == Err(Error::Conflict)).count(), 7);
        let document = source.read().await.unwrap().unwrap();
        assert_eq!(document.text(), texts[results.iter().position(Result::is_ok).unwrap()]);
        version = Some(document.version().to_owned());
    }
}

#[cfg(unix)]
#[tokio::test]
async fn publishing_keeps_a_symlink_the_owner_and_the_permissions() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

    let (_directory, path) = new_file();
    let link = path.with_extension("link");
    symlink(&path, &link).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    if nix::unistd::geteuid().is_root() {
        chown(&path, Some(4321), Some(8765)).unwrap();
    }
    let owner = || fs::metadata(&path).map(|file| (file.uid(), file.gid())).unwrap();
    let (before, (live, _pool)) = (owner(), watch(&link).await);
    live.publish(&text(1, 2), Some(&live.status().version)).await.unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&path).unwrap(), text(1, 2));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(owner(), before);
}
