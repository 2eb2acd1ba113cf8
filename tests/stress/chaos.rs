//! Many threads do everything to one pool at once. Afterwards every job must be accounted for.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use corepool::{Error, JobBuilder, Pool, Queue, Refused, Rejection, Settings, Stats, Task};
use corepool::{all_of, all_settled, any_of};
use fastrand::Rng;
use futures::FutureExt;

use crate::support::*;

const CLIENTS: usize = 6;
const ACTIONS_PER_CLIENT: usize = 250;
const MOST_WORKERS: usize = 6;
const KEYS: usize = 3;

#[test]
fn every_job_is_accounted_for() {
    crate::for_each_seed(80, play);
}

/// What happened to one job.
#[derive(Debug, Default)]
struct Record {
    runs: AtomicUsize,
    closure_drops: Counter,
    results_alive: AtomicUsize,
    /// Its caller saw it end.
    must_run: AtomicBool,
    /// Its caller was told that it never started.
    must_not_run: AtomicBool,
}

struct World {
    pool: Pool,
    records: Mutex<Vec<Arc<Record>>>,
    key_is_held: [AtomicBool; KEYS],
    key_clashes: Counter,
    actions: Counter,
    /// Jobs that a custom handler took over.
    handled: Counter,
}

type Job = Box<dyn FnOnce() -> OnDrop + Send>;

fn micros(random: &mut Rng, most: u64) -> Duration {
    Duration::from_micros(random.u64(..most))
}

impl World {
    /// A random job with random options.
    fn job(self: &Arc<Self>, random: &mut Rng) -> (JobBuilder<'_>, Job, Arc<Record>) {
        let record = Arc::<Record>::default();
        self.records.lock().unwrap().push(record.clone());
        let mut options = self.pool.job().priority(random.i32(-2..=2) * i32::from(random.bool()));
        let key = (random.u8(..5) == 0).then(|| random.usize(..KEYS));
        if let Some(key) = key {
            options = options.key(key);
        }
        if random.u8(..10) == 0 {
            options = options.deadline(Instant::now() + micros(random, 3000));
        }
        let (world, own, token, mut random) =
            (self.clone(), record.clone(), record.closure_drops.token(), random.fork());
        let job = move || {
            let _token = token;
            own.runs.fetch_add(1, SeqCst);
            if let Some(key) = key {
                world.hold_key(key);
            }
            match random.u8(..20) {
                0 => quiet_panic("chaos"),
                1 | 2 => thread::sleep(micros(&mut random, 500)),
                // A job that holds a key and joins can wait in a cycle with another key's holder.
                3 | 4 if key.is_none() => {
                    let (options, job, record) = world.job(&mut random);
                    record.observe(options.supply_async(job).join());
                }
                _ => {}
            }
            own.results_alive.fetch_add(1, SeqCst);
            on_drop(move || _ = own.results_alive.fetch_sub(1, SeqCst))
        };
        (options, Box::new(job), record)
    }

    fn hold_key(&self, key: usize) {
        if self.key_is_held[key].swap(true, SeqCst) {
            self.key_clashes.add();
        }
        thread::yield_now();
        self.key_is_held[key].store(false, SeqCst);
    }

    fn task(self: &Arc<Self>, random: &mut Rng) -> (Task<OnDrop>, Arc<Record>) {
        let (options, job, record) = self.job(random);
        (options.supply_async(job), record)
    }

    /// One client's life. With `is_async` false, nothing here is ever pending.
    async fn act(self: &Arc<Self>, mut random: Rng, is_async: bool) {
        macro_rules! wait {
            ($stage:expr) => {
                if is_async { $stage.await } else { $stage.join() }
            };
        }
        let random = &mut random;
        let mut held: Vec<(Task<OnDrop>, Arc<Record>)> = Vec::new();
        for _ in 0..ACTIONS_PER_CLIENT {
            self.actions.add();
            match random.u8(..16) {
                0..4 => held.push(self.task(random)),
                4 | 5 => {
                    let (options, job, record) = self.job(random);
                    record.accepted(options.execute(move || drop(job())));
                }
                6 | 7 => {
                    let (options, job, record) = self.job(random);
                    let patience = if random.bool() { HOUR } else { micros(random, 500) };
                    let submitted = match is_async {
                        true => options.submit_timeout(job, patience).await,
                        false => options.submit_timeout_blocking(job, patience),
                    };
                    held.extend(record.accepted(submitted).map(|task| (task, record)));
                }
                8 => {
                    let (options, job, record) = self.job(random);
                    let mut waiter = Box::pin(options.submit(job));
                    match (&mut waiter).now_or_never() {
                        Some(submitted) => held.extend(record.accepted(submitted).map(|task| (task, record))),
                        None => {
                            thread::yield_now();
                            record.must_not_run.store(true, SeqCst);
                        }
                    }
                }
                9 => {
                    let (task, record) = self.task(random);
                    record.observe(wait!(task.or_timeout(micros(random, 1000))));
                }
                10 => {
                    let tasks = Vec::from_iter((0..random.usize(..6)).map(|_| self.task(random).0));
                    let limit = micros(random, 3000);
                    match random.u8(..4) {
                        0 => drop(wait!(all_of(tasks).or_timeout(limit))),
                        1 => drop(wait!(any_of(tasks))),
                        2 => drop(wait!(all_settled(tasks).complete_on_timeout(Vec::new(), limit))),
                        _ => drop(all_of(tasks).or_timeout(limit)),
                    }
                }
                _ if held.is_empty() => {}
                ending => {
                    let (task, record) = held.swap_remove(random.usize(..held.len()));
                    match ending {
                        11 => drop(task),
                        12 if task.cancel() => assert_eq!(wait!(task).unwrap_err(), Error::Cancelled),
                        _ => record.observe(wait!(task)),
                    }
                }
            }
        }
        for (task, record) in held {
            record.observe(wait!(task));
        }
    }

    fn random_settings(&self, settings: Settings, random: &mut Rng) -> Settings {
        let max = random.usize(1..=MOST_WORKERS);
        let queue = [Queue::handoff(), Queue::bounded(2), Queue::bounded(16), Queue::unbounded()][random.usize(..4)];
        let queue = if random.bool() { queue.eager() } else { queue };
        let queue = [queue, queue, queue.by_priority(), queue.with_ageing(ms(1))][random.usize(..4)];
        let policy = match random.u8(..6) {
            0 => Rejection::Abort,
            1 => Rejection::Discard,
            2 if !queue.is_by_priority() => Rejection::DiscardOldest,
            3 => {
                let handled = self.handled.clone();
                Rejection::custom(move |job| {
                    if job.info().priority() < 0 {
                        return Err(job);
                    }
                    handled.add();
                    Ok(())
                })
            }
            _ => Rejection::CallerRuns,
        };
        let sized = settings.core(random.usize(..=max)).max(max).queue(queue).rejection(policy);
        let timed = sized.keep_alive([Duration::ZERO, ms(1), HOUR][random.usize(..3)]).core_timeout(random.bool());
        let bounded = timed.max_waiting(random.usize(..20)).max_wait((random.u8(..6) == 0).then_some(ms(1)));
        bounded.stack_size((random.u8(..12) == 0).then_some(IMPOSSIBLE_STACK))
    }
}

impl Record {
    fn observe(&self, result: Result<OnDrop, Error>) {
        match result {
            Ok(_) | Err(Error::Panicked(_)) => self.must_run.store(true, SeqCst),
            Err(Error::TimedOut) => {}
            Err(Error::Rejected(_) | Error::Discarded | Error::ShutDown) => self.must_not_run.store(true, SeqCst),
            Err(other) => panic!("a task ended with {other:?}"),
        }
    }

    fn accepted<T, F>(&self, submitted: Result<T, Refused<F>>) -> Option<T> {
        if submitted.is_err() {
            assert_eq!(self.closure_drops.get(), 0, "a refused closure was not handed back");
            self.must_not_run.store(true, SeqCst);
        }
        submitted.ok()
    }

    fn check(&self) -> usize {
        self.closure_drops.wait_for(1);
        eventually("the result's drop", || self.results_alive.load(SeqCst) == 0);
        let runs = self.runs.load(SeqCst);
        let allowed = usize::from(self.must_run.load(SeqCst))..=usize::from(!self.must_not_run.load(SeqCst));
        assert!(allowed.contains(&runs), "{self:?}");
        runs
    }
}

fn assert_no_counter_fell(before: &Stats, after: &Stats) {
    let counters = |s: &Stats| [s.completed, s.ran_on_caller, s.rejected, s.discarded, s.cancelled, s.timed_out];
    assert!(counters(before).iter().zip(counters(after)).all(|(then, now)| *then <= now), "{before:?}\n{after:?}");
    assert!(before.state <= after.state && after.largest_pool_size <= MOST_WORKERS, "{after:?}");
}

fn play(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let [started, stopped, terminated, ran_on_workers, key_clashes, actions, handled] =
        [(); 7].map(|()| Counter::new());
    let count_run = ran_on_workers.adder();
    let pool = Pool::builder("chaos").max(2).after_job(move |_, _| count_run()).on_terminated(terminated.adder());
    let pool = pool.on_thread_start(started.adder()).on_thread_stop(stopped.adder()).build().unwrap();
    let (records, key_is_held) = Default::default();
    let world = Arc::new(World { pool: pool.clone(), records, key_is_held, key_clashes, actions, handled });

    let clients = Vec::from_iter((0..CLIENTS).map(|client| {
        let (world, random) = (world.clone(), random.fork());
        thread::spawn(move || match client % 2 {
            0 => world.act(random, false).now_or_never().expect("a plain client never awaits"),
            _ => tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(world.act(random, true)),
        })
    }));

    // Half of the rounds shut down under the clients' feet. Calm ones let a fault stand until it shows.
    let shutdown_at = random.usize(..2 * CLIENTS * ACTIONS_PER_CLIENT).max(CLIENTS * ACTIONS_PER_CLIENT / 2);
    let (is_calm, stops_at_once) = (random.u8(..3) == 0, random.bool());
    if is_calm {
        pool.reconfigure(|s| world.random_settings(s, &mut random).stack_size(None)).unwrap();
    }
    let (mut last, mut listed, start) = (pool.stats(), 0, Instant::now());
    while !clients.iter().all(|client| client.is_finished()) {
        assert!(start.elapsed() < PATIENCE, "a client hangs: {:?}\n{:?}", pool.stats(), pool.settings());
        thread::sleep(micros(&mut random, 2000));
        if world.actions.get() > shutdown_at {
            pool.shutdown();
            listed += if stops_at_once { pool.shutdown_now().len() } else { 0 };
        }
        if !is_calm {
            pool.reconfigure(|s| world.random_settings(s, &mut random)).unwrap();
            let stats = pool.stats();
            assert_adds_up(&stats);
            assert_no_counter_fell(&std::mem::replace(&mut last, stats), &last);
        }
    }
    clients.into_iter().for_each(|client| client.join().unwrap());
    pool.reconfigure(|s| s.stack_size(None)).unwrap();
    pool.shutdown();
    assert!(pool.await_termination_blocking(PATIENCE), "{:?}", pool.stats());

    let runs = world.records.lock().unwrap().iter().map(|record| record.check() as u64).sum::<u64>();
    let stats = settled(&pool);
    // A job that is given to its caller may expire before it starts there.
    assert!((stats.completed..=stats.completed + stats.ran_on_caller).contains(&runs), "{runs} runs: {stats:?}");
    assert_eq!((stats.completed, stats.abandoned), (ran_on_workers.get() as u64, listed as u64));
    assert_eq!((stats.diverted, stats.waiting_submitters), (world.handled.get() as u64, 0));
    assert_eq!((started.get(), terminated.get(), world.key_clashes.get()), (stopped.get(), 1, 0));
}
