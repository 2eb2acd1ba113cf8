//! Admission against a sequential model, on the queues that the JDK's traces lack too.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use corepool::{Error, Pool, Queue, Rejection, Task};
use fastrand::Rng;

use crate::support::*;

#[test]
fn admission_follows_the_model() {
    crate::for_each_seed(200, play);
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Accepted,
    Rejected,
    Discarded,
    Evicted(usize),
}

/// A pool in which every job blocks until it is told to finish, and no worker times out.
#[derive(Debug)]
struct Model {
    core: usize,
    max: usize,
    queue: Queue,
    policy: Rejection,
    workers: usize,
    running: BTreeSet<usize>,
    /// Ids and priorities, in arrival order.
    queued: Vec<(usize, i32)>,
}

impl Model {
    fn submit(&mut self, id: usize, priority: i32) -> Verdict {
        let has_idle_worker = self.running.len() < self.workers;
        let has_slot = self.queue.capacity().is_none_or(|capacity| self.queued.len() < capacity);
        let wants_worker = match self.queue.is_eager() {
            true => !has_idle_worker,
            false => self.workers < self.core.max(1) || !(has_idle_worker || has_slot),
        };
        if wants_worker && self.workers < self.max {
            self.workers += 1;
            self.running.insert(id);
            return Verdict::Accepted;
        }
        let verdict = match self.policy {
            _ if has_idle_worker || has_slot => Verdict::Accepted,
            Rejection::Discard => return Verdict::Discarded,
            Rejection::DiscardOldest if !self.queued.is_empty() => Verdict::Evicted(self.queued.remove(0).0),
            _ => return Verdict::Rejected,
        };
        self.queued.push((id, priority));
        verdict
    }

    fn settle(&mut self) {
        self.workers = self.workers.min(self.max.max(self.running.len()));
        let ceiling = if self.queue.is_eager() { self.max } else { self.core.max(1) };
        while !self.queued.is_empty() && self.running.len() < self.workers.max(ceiling).min(self.max) {
            let next = self.start_order()[0];
            self.queued.retain(|(id, _)| *id != next);
            self.running.insert(next);
            self.workers = self.workers.max(self.running.len());
        }
    }

    fn start_order(&self) -> Vec<usize> {
        let mut jobs = self.queued.clone();
        jobs.sort_by_key(|(_, priority)| self.queue.is_by_priority().then_some(Reverse(*priority)));
        jobs.into_iter().map(|(id, _)| id).collect()
    }

    fn pick_settings(&mut self, random: &mut Rng) {
        self.max = random.usize(1..=4);
        self.core = random.usize(0..=self.max);
        let queue = if random.u8(..6) == 0 { Queue::unbounded() } else { Queue::bounded(random.usize(..5)) };
        let queue = if random.bool() { queue.eager() } else { queue };
        self.queue = if random.bool() { queue.by_priority() } else { queue };
        let policies = [Rejection::Abort, Rejection::Discard, Rejection::DiscardOldest];
        self.policy = policies[random.usize(..if self.queue.is_by_priority() { 2 } else { 3 })].clone();
    }
}

/// The real pool, with its unfinished jobs by id.
struct Real {
    pool: Pool,
    jobs: BTreeMap<usize, (Task<()>, Gate)>,
}

impl Real {
    fn submit(&mut self, id: usize, priority: i32) -> Verdict {
        let gate = Gate::new();
        let task = self.pool.job().name(id.to_string()).priority(priority).supply_async(gate.waiter());
        self.jobs.insert(id, (task, gate));
        let Some((&ended, _)) = self.jobs.iter().find(|(_, (task, _))| task.is_finished()) else {
            return Verdict::Accepted;
        };
        match self.jobs.remove(&ended).unwrap().0.join() {
            Err(Error::Rejected(_)) if ended == id => Verdict::Rejected,
            Err(Error::Discarded) if ended == id => Verdict::Discarded,
            Err(Error::Discarded) => Verdict::Evicted(ended),
            other => panic!("job {ended} ended with {other:?}"),
        }
    }

    fn await_match(&self, model: &Model, step: usize) {
        eventually_ok(|| {
            let stats = self.pool.stats();
            assert_adds_up(&stats);
            let running = self.jobs.iter().filter(|(_, (_, gate))| gate.arrived() > 0).map(|(id, _)| *id);
            let seen = (stats.pool_size, stats.queued, running.collect());
            let matches = seen == (model.workers, model.queued.len(), model.running.clone());
            matches.then_some(()).ok_or_else(|| format!("step {step}: {model:?}; saw {seen:?}"))
        });
    }
}

fn play(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (running, queued) = Default::default();
    let mut model =
        Model { core: 0, max: 1, queue: Queue::handoff(), policy: Rejection::Abort, workers: 0, running, queued };
    let mut real = Real { pool: Pool::builder("model").keep_alive(HOUR).build().unwrap(), jobs: BTreeMap::new() };
    for step in 0..80 {
        match if step == 0 { 0 } else { random.u8(..20) } {
            0 | 1 => {
                model.pick_settings(&mut random);
                let (queue, policy) = (model.queue, model.policy.clone());
                real.pool.reconfigure(|s| s.core(model.core).max(model.max).queue(queue).rejection(policy)).unwrap();
            }
            2 | 3 if !model.queued.is_empty() => {
                let (id, _) = model.queued.remove(random.usize(..model.queued.len()));
                assert!(real.jobs.remove(&id).unwrap().0.cancel());
            }
            4..10 if !model.running.is_empty() => {
                let id = *random.choice(Vec::from_iter(&model.running)).unwrap();
                model.running.remove(&id);
                let (task, gate) = real.jobs.remove(&id).unwrap();
                gate.open();
                assert_eq!(task.join(), Ok(()));
            }
            _ => {
                let priority = random.i32(-1..=1);
                assert_eq!(real.submit(step, priority), model.submit(step, priority), "step {step}: {model:?}");
            }
        }
        model.settle();
        real.await_match(&model, step);
    }
    let unstarted: Vec<usize> =
        real.pool.shutdown_now().iter().map(|job| job.name().unwrap().parse().unwrap()).collect();
    assert_eq!(unstarted, model.start_order());
    real.jobs.clear();
    assert!(real.pool.await_termination_blocking(PATIENCE));
}
