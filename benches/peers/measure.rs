//! One contestant on one workload. Each measurement gets a process of its own.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use corepool::Pool;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};

use crate::cells::{Cell, Driver, QueueKind, Shape};
use crate::contestants::{self, Contestant, Corepool, Executor, Unblock};
use crate::jobs::Source;

const BURST_JOBS: usize = 10_000;
const PACE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Trial {
    pub cell: Cell,
    pub contestant: Contestant,
    pub steps_per_micro: f64,
    pub length: Duration,
}

/// Times are nanoseconds. Wall time, CPU time, switches and bytes are per job, for the whole process.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Reading {
    pub wall: f64,
    pub cpu: f64,
    pub switches: Option<f64>,
    /// From a submitter's first submission of a round to its last result.
    pub p50: Option<f64>,
    pub p99: Option<f64>,
    pub bytes: Option<f64>,
}

#[derive(Default)]
struct Log {
    jobs: u64,
    latencies: Vec<Duration>,
}

impl Log {
    /// Returns when the round ended.
    #[inline]
    fn round(&mut self, start: Instant, jobs: u64) -> Instant {
        let end = Instant::now();
        self.jobs += jobs;
        self.latencies.push(end - start);
        end
    }
}

fn observe(work: impl FnOnce() -> Vec<Log>) -> Reading {
    let usage = || {
        let usage = getrusage(UsageWho::RUSAGE_SELF).expect("own usage");
        let cpu = (usage.user_time() + usage.system_time()).num_nanoseconds();
        (cpu as f64, (usage.voluntary_context_switches() + usage.involuntary_context_switches()) as f64)
    };
    let (before, start) = (usage(), Instant::now());
    let logs = work();
    let (wall, after) = (start.elapsed(), usage());
    let jobs = logs.iter().map(|log| log.jobs).sum::<u64>() as f64;
    let mut latencies: Vec<_> = logs.into_iter().flat_map(|log| log.latencies).collect();
    latencies.sort_unstable();
    let percentile = |p: usize| latencies.get(latencies.len() * p / 100).map(|time| time.as_nanos() as f64);
    Reading {
        wall: wall.as_nanos() as f64 / jobs,
        cpu: (after.0 - before.0) / jobs,
        switches: Some((after.1 - before.1) / jobs),
        p50: percentile(50),
        p99: percentile(99),
        bytes: None,
    }
}

impl Trial {
    pub fn run(self) -> Reading {
        let threads = self.cell.threads;
        let mut builder = match self.cell.driver {
            Driver::CurrentThread => Builder::new_current_thread(),
            _ => Builder::new_multi_thread(),
        };
        if matches!(self.contestant, Contestant::SpawnBlocking | Contestant::Sharded) {
            builder.max_blocking_threads(threads);
        }
        let runtime = builder.enable_all().build().expect("a runtime");
        match self.contestant {
            Contestant::Corepool if self.cell.queue == QueueKind::FourPriorities => {
                self.with(&runtime, Corepool::<4>(contestants::corepool(&self.cell)))
            }
            Contestant::Corepool => self.with(&runtime, Corepool::<1>(contestants::corepool(&self.cell))),
            Contestant::Adaptive => {
                self.with(&runtime, Corepool::<1>(Pool::builder("bench").build().expect("valid settings")))
            }
            Contestant::SpawnBlocking | Contestant::Sharded => self.with(&runtime, runtime.handle().clone()),
            Contestant::Blocking => {
                blocking::set_max_blocking_threads(threads.try_into().expect("some threads"));
                self.with(&runtime, Unblock)
            }
            Contestant::Rayon => self.with(
                &runtime,
                Arc::new(rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("a pool")),
            ),
            Contestant::Threadpool => self.with(&runtime, Arc::new(threadpool::ThreadPool::new(threads))),
            Contestant::RustyPool => {
                self.with(&runtime, Arc::new(rusty_pool::ThreadPool::new(threads, threads, Duration::from_secs(60))))
            }
            Contestant::Observed | Contestant::Control => {
                let pool = contestants::corepool(&self.cell);
                crate::observed::watch(&runtime, (self.contestant == Contestant::Observed).then_some(&pool));
                self.with(&runtime, Corepool::<1>(pool))
            }
            Contestant::Inline => self.inline(),
            Contestant::Jdk => unreachable!("the JDK runs in its own program"),
        }
    }

    fn source(&self, submitter: usize) -> Source {
        Source::new(self.cell.job, self.steps_per_micro, submitter)
    }

    fn with(self, runtime: &Runtime, executor: impl Executor) -> Reading {
        let load = |trial: Self| {
            let until = Instant::now() + trial.length;
            if trial.cell.driver == Driver::PlainThreads {
                return on_threads(trial.cell.submitters, |id| trial.submit_plain(&executor, id, until));
            }
            let submitter = |id| runtime.spawn(trial.submit(executor.clone(), id, until));
            let submitters = (0..trial.cell.submitters).map(submitter);
            runtime.block_on(futures::future::try_join_all(submitters)).expect("no panic")
        };
        match self.cell.shape {
            Shape::Backlog(jobs) => runtime.block_on(runtime.spawn(self.backlog(executor, jobs))).expect("no panic"),
            Shape::Idle => {
                load(Self { cell: Cell { shape: Shape::Burst, ..self.cell }, length: self.length / 4, ..self });
                thread::sleep(Duration::from_millis(200));
                observe(|| {
                    thread::sleep(self.length);
                    vec![Log { jobs: self.length.as_millis() as u64, latencies: Vec::new() }]
                })
            }
            _ => {
                load(Self { length: self.length / 3, ..self });
                observe(|| load(self))
            }
        }
    }

    async fn submit(self, executor: impl Executor, id: usize, until: Instant) -> Log {
        let (mut source, mut log) = (self.source(id), Log::default());
        let mut ticks = tokio::time::interval(PACE);
        let mut start = Instant::now();
        while start < until {
            if self.cell.shape == Shape::Paced {
                ticks.tick().await;
                start = Instant::now();
            }
            let mut spawn = || {
                let work = source.next();
                executor.spawn(move || work.run())
            };
            let jobs = match self.cell.shape {
                Shape::Burst => {
                    let results: Vec<_> = (0..BURST_JOBS / self.cell.submitters).map(|_| spawn()).collect();
                    let mut jobs = 0;
                    for result in results {
                        jobs += result.await;
                    }
                    jobs
                }
                Shape::FanOut(3) => executor.three(std::array::from_fn(|_| source.next())).await,
                Shape::FanOut(width) => executor.many((0..width).map(|_| source.next())).await,
                _ => spawn().await,
            };
            start = log.round(start, jobs);
        }
        log
    }

    fn submit_plain(self, executor: &impl Executor, id: usize, until: Instant) -> Log {
        let (mut source, mut log) = (self.source(id), Log::default());
        let mut start = Instant::now();
        while start < until {
            let jobs = match self.cell.shape {
                Shape::Burst => {
                    let spawn = |_| executor.spawn_plain(source.next());
                    let waits: Vec<_> = (0..BURST_JOBS / self.cell.submitters).map(spawn).collect();
                    waits.into_iter().map(|wait| wait()).sum()
                }
                Shape::FanOut(width) => executor.many_plain((0..width).map(|_| source.next())),
                _ => executor.spawn_plain(source.next())(),
            };
            start = log.round(start, jobs);
        }
        log
    }

    /// Bytes are the growth of the process's peak resident memory, so the allocator's overhead counts.
    async fn backlog(self, executor: impl Executor, jobs: usize) -> Reading {
        let peak = || getrusage(UsageWho::RUSAGE_SELF).expect("own usage").max_rss() as f64 * 1024.0;
        let gate = Arc::new(Barrier::new(self.cell.threads + 1));
        let block = |_| {
            let gate = gate.clone();
            executor.spawn(move || {
                gate.wait();
                gate.wait();
                1
            })
        };
        let _blockers: Vec<_> = (0..self.cell.threads).map(block).collect();
        gate.wait();
        let (before, mut after) = (peak(), 0.0);
        let reading = observe(|| {
            let results: Vec<_> = (0..jobs as u64).map(|n| executor.spawn(move || u64::from(n < u64::MAX))).collect();
            after = peak();
            gate.wait();
            let all = async {
                let mut jobs = 0;
                for result in results {
                    jobs += result.await;
                }
                jobs
            };
            let jobs = futures::executor::block_on(tokio::task::coop::unconstrained(all));
            vec![Log { jobs, latencies: Vec::new() }]
        });
        Reading { bytes: Some((after - before) / jobs as f64), ..reading }
    }

    fn inline(self) -> Reading {
        let cores = thread::available_parallelism().expect("a core count").get();
        let load = |length| {
            let until = Instant::now() + length;
            on_threads(cores, |id| {
                let (mut source, mut log) = (self.source(id), Log::default());
                while Instant::now() < until {
                    log.jobs += (0..16).map(|_| source.next().run()).sum::<u64>();
                }
                log
            })
        };
        load(self.length / 3);
        observe(|| load(self.length))
    }
}

fn on_threads(count: usize, submitter: impl Fn(usize) -> Log + Sync) -> Vec<Log> {
    thread::scope(|scope| {
        let submitter = &submitter;
        let threads: Vec<_> = (0..count).map(|id| scope.spawn(move || submitter(id))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no panic")).collect()
    })
}
