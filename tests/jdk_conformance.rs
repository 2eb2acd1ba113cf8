//! Replays scenarios recorded on the JDK's `ThreadPoolExecutor`. `tests/jdk/README.md` has the format.

mod support;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, mpsc};
use std::{env, fs, thread};

use corepool::{Error, Pool, Queue, Rejection, Task};
use serde_json::{Value, json};
use support::{HOUR, PATIENCE, assert_adds_up, eventually_ok, ms, quiet_panic};

/// Scenarios mostly wait, so several replay at once.
const REPLAYERS: usize = 4;

#[test]
fn every_recorded_scenario_replays_alike() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/jdk/jdk-traces.jsonl");
    let path = env::var_os("JDK_TRACES").unwrap_or(stored.into());
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path:?}: {error}"));
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    assert!(!lines.is_empty(), "{path:?} has no scenario");
    thread::scope(|scope| {
        for share in lines.chunks(lines.len().div_ceil(REPLAYERS)) {
            scope.spawn(move || share.iter().for_each(|line| replay(&serde_json::from_str(line).unwrap())));
        }
    });
    println!("replayed {} scenarios", lines.len());
}

fn replay(scenario: &Value) {
    let mut replay = Replay { pool: build(&scenario["config"]), jobs: BTreeMap::new(), running: Arc::default() };
    for (index, step) in scenario["steps"].as_array().unwrap().iter().enumerate() {
        replay.step(step, &format!("{} step {index}, {step}", scenario["name"]));
    }
    let Replay { pool, jobs, .. } = replay;
    pool.shutdown_now();
    drop(jobs);
    assert!(pool.await_termination_blocking(PATIENCE), "{} does not terminate", scenario["name"]);
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a count")) as usize
}

fn build(config: &Value) -> Pool {
    let queue = match config["queue"]["kind"].as_str().unwrap() {
        "handoff" => Queue::handoff(),
        "bounded" => Queue::bounded(number(&config["queue"]["capacity"])),
        "unbounded" => Queue::unbounded(),
        "priority" => Queue::unbounded().by_priority(),
        other => panic!("unknown queue {other}"),
    };
    let rejection = match config["rejection"].as_str().unwrap() {
        "abort" => Rejection::Abort,
        "caller_runs" => Rejection::CallerRuns,
        "discard" => Rejection::Discard,
        "discard_oldest" => Rejection::DiscardOldest,
        other => panic!("unknown policy {other}"),
    };
    let sized = Pool::builder("jdk").core(number(&config["core"])).max(number(&config["max"]));
    sized.keep_alive(HOUR).queue(queue).rejection(rejection).build().unwrap()
}

#[derive(Debug, PartialEq)]
enum RanOn {
    Caller,
    Worker,
}

enum Release {
    Return,
    Panic,
}

struct Replay {
    pool: Pool,
    /// The jobs that are queued or running, by id.
    jobs: BTreeMap<usize, (Task<RanOn>, mpsc::Sender<Release>)>,
    running: Arc<Mutex<BTreeSet<usize>>>,
}

impl Replay {
    fn step(&mut self, step: &Value, context: &str) {
        let op = step["op"].as_str().unwrap();
        let immediate = match op {
            "submit" => self.submit(number(&step["id"]), step["priority"].as_i64().unwrap_or(0) as i32),
            "prestart_core" => json!({ "started": usize::from(self.pool.prestart_core_thread()) }),
            "prestart_all" => json!({ "started": self.pool.prestart_all_core_threads() }),
            "shutdown_now" => self.shutdown_now(),
            _ => {
                self.command(op, step);
                json!({})
            }
        };
        self.expect(&immediate, step, context);
        if op == "expire" {
            // A match can be momentary: give a wrong retirement time to happen.
            thread::sleep(ms(4));
            self.pool.reconfigure(|s| s.keep_alive(HOUR).core_timeout(false)).unwrap();
            self.expect(&immediate, step, context);
        }
    }

    fn command(&mut self, op: &str, step: &Value) {
        match op {
            "finish" => assert_eq!(self.release(number(&step["id"]), Release::Return), Ok(RanOn::Worker)),
            "fail" => assert_eq!(self.release(number(&step["id"]), Release::Panic), Err(Error::Panicked(op.into()))),
            "set_core" => self.pool.reconfigure(|s| s.core(number(&step["value"]))).unwrap(),
            "set_max" => self.pool.reconfigure(|s| s.max(number(&step["value"]))).unwrap(),
            "expire" => {
                self.pool.reconfigure(|s| s.keep_alive(ms(1)).core_timeout(step["core_timeout"] == true)).unwrap();
            }
            "shutdown" => self.pool.shutdown(),
            other => panic!("unknown op {other}"),
        }
    }

    fn submit(&mut self, id: usize, priority: i32) -> Value {
        let (release, released) = mpsc::channel();
        let (caller, running) = (thread::current().id(), self.running.clone());
        let task = self.pool.job().name(id.to_string()).priority(priority).supply_async(move || {
            if thread::current().id() == caller {
                return RanOn::Caller;
            }
            running.lock().unwrap().insert(id);
            let how = released.recv();
            running.lock().unwrap().remove(&id);
            if matches!(how, Ok(Release::Panic)) { quiet_panic("fail") } else { RanOn::Worker }
        });
        if task.is_finished() {
            return match task.join() {
                Ok(RanOn::Caller) => json!({ "outcome": "ran_on_caller" }),
                Err(Error::Rejected(_) | Error::ShutDown) => json!({ "outcome": "rejected" }),
                Err(Error::Discarded) => json!({ "outcome": "discarded" }),
                other => json!({ "outcome": format!("{other:?}") }),
            };
        }
        self.jobs.insert(id, (task, release));
        let Some(victim) = self.jobs.iter().find_map(|(id, (task, _))| task.is_finished().then_some(*id)) else {
            return json!({ "outcome": "accepted" });
        };
        assert_eq!(self.jobs.remove(&victim).unwrap().0.join(), Err(Error::Discarded));
        json!({ "outcome": "evicted", "evicted": victim })
    }

    fn release(&mut self, id: usize, how: Release) -> Result<RanOn, Error> {
        let (task, release) = self.jobs.remove(&id).unwrap();
        release.send(how).unwrap();
        task.or_timeout(PATIENCE).join()
    }

    fn shutdown_now(&mut self) -> Value {
        let ids: Vec<usize> = self.pool.shutdown_now().iter().map(|job| job.name().unwrap().parse().unwrap()).collect();
        for id in &ids {
            assert_eq!(self.jobs.remove(id).unwrap().0.or_timeout(PATIENCE).join(), Err(Error::ShutDown));
        }
        json!({ "returned": ids })
    }

    /// Waits until every recorded field matches at once.
    fn expect(&self, immediate: &Value, step: &Value, context: &str) {
        let expected = step["expect"].as_object().unwrap();
        for (field, value) in immediate.as_object().unwrap() {
            assert_eq!(Some(value), expected.get(field), "{context}: {field}");
        }
        eventually_ok(|| {
            let stats = self.pool.stats();
            assert_adds_up(&stats);
            let seen = json!({
                "state": stats.state.to_string(),
                "pool_size": stats.pool_size,
                "active": stats.active,
                "queued": stats.queued,
                "largest_pool_size": stats.largest_pool_size,
                "completed": stats.completed,
                "running": *self.running.lock().unwrap(),
            });
            let matches = expected.iter().all(|(field, value)| immediate.get(field).unwrap_or(&seen[field]) == value);
            if matches { Ok(()) } else { Err(format!("{context}: saw {seen}")) }
        });
    }
}
