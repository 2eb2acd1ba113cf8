//! The workloads, as data.

use std::time::Duration;

use super::contestants::{Contestant, Routing};
use super::work::Work;

/// When a stream's requests arrive.
#[derive(Clone, Copy)]
pub enum Arrivals {
    /// At random, at this multiple of the work's measured capacity.
    Capacity(f64),
    /// At random, at the rate that keeps this many threads inside a remote call.
    Threads(f64),
    /// This many at once, this long after the start.
    Batch(usize, Duration),
    /// From wrk, over enough connections that a queue of them all would last this many deadlines.
    Http(f64),
}

/// Requests that are all alike.
#[derive(Clone, Copy)]
pub struct Stream {
    pub name: &'static str,
    pub work: Work,
    pub arrivals: Arrivals,
    pub deadline: Duration,
    /// Whether it is submitted from a second line of code, and so is another kind.
    pub is_second_kind: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Answers,
    TwiceThePeers,
    Median,
    BelowCapacity,
    BothKinds,
    ShortAmongLong,
    AsyncTask,
    Memory,
    FirstBurst,
    PromptStart,
    Finish,
}

#[derive(Clone)]
pub struct Workload {
    pub name: &'static str,
    pub streams: Vec<Stream>,
    /// What arrives during the warm-up, in place of `streams`.
    pub before: Option<Stream>,
    /// What arrives beside `streams`, and is neither reported nor waited for.
    pub background: Option<Stream>,
    pub routing: Routing,
    pub is_on_one_core: bool,
    /// The adaptive pool's `max`.
    pub ceiling: Option<usize>,
    /// The fixed sizes to sweep.
    pub sizes: Vec<usize>,
    /// Who takes part, unless the options say otherwise.
    pub field: &'static [Contestant],
    /// Runs in each round. A workload that yields a single latency needs several.
    pub repeats: usize,
    pub goals: &'static [Goal],
    pub is_charted: bool,
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn stream(name: &'static str, work: Work, arrivals: Arrivals, deadline: u64) -> Stream {
    Stream { name, work, arrivals, deadline: ms(deadline), is_second_kind: false }
}

fn compression(load: f64) -> Stream {
    stream("compression", Work::Compress(160 << 10), Arrivals::Capacity(load), 100)
}

fn remote(threads: f64) -> Stream {
    stream("remote", Work::Remote(ms(25)), Arrivals::Threads(threads), 100)
}

fn second(stream: Stream) -> Stream {
    Stream { is_second_kind: true, ..stream }
}

/// Every workload, with its jobs and deadlines multiplied by `scale`, and its random arrivals by `load`.
pub fn all(scale: f64, load: f64) -> Vec<Workload> {
    let mut workloads = usual();
    for Workload { streams, before, background, .. } in &mut workloads {
        for stream in streams.iter_mut().chain(before).chain(background) {
            stream.work = stream.work.scaled(scale);
            stream.deadline = stream.deadline.mul_f64(scale);
            if let Arrivals::Capacity(rate) | Arrivals::Threads(rate) | Arrivals::Http(rate) = &mut stream.arrivals {
                *rate *= load;
            }
        }
    }
    workloads
}

fn usual() -> Vec<Workload> {
    use Arrivals::{Batch, Capacity, Http, Threads};
    use Contestant::{Corepool, Fixed, SpawnBlocking};
    use Goal::*;

    let cores = super::cores();
    let computing = |name, streams: &[Stream]| Workload {
        name,
        streams: streams.into(),
        before: None,
        background: None,
        routing: Routing::Direct,
        is_on_one_core: false,
        ceiling: None,
        sizes: vec![cores, cores + cores.div_ceil(2), 4 * cores],
        field: &[Corepool, Fixed],
        repeats: 1,
        goals: &[Answers, Median],
        is_charted: false,
    };
    let blocking =
        |name, stream| Workload { sizes: vec![128, 256, 512], goals: &[Answers], ..computing(name, &[stream]) };
    let mixed = |name, routing, goals| Workload {
        routing,
        goals,
        sizes: vec![16, 64, 128, 256],
        ..computing(name, &[remote(75.0), second(compression(1.3))])
    };
    let headline = |workload| Workload { field: &Contestant::ALL, is_charted: true, ..workload };
    let after = |before, workload| Workload { before: Some(before), ..workload };
    let beside_tokio =
        |name, stream, goals| Workload { field: &[Corepool, SpawnBlocking], goals, ..blocking(name, stream) };
    let short_among_long = |name, threads| {
        let short = stream("short", Work::Remote(ms(1)), Threads(0.2), 500);
        let long = stream("long", Work::Remote(ms(50)), Threads(threads), 500);
        Workload {
            ceiling: Some(8),
            sizes: vec![8],
            goals: &[ShortAmongLong],
            ..computing(name, &[short, second(long)])
        }
    };
    let behind_long = |name, job| Workload {
        background: Some(stream("long", Work::Compute(ms(10_000)), Batch(cores, ms(0)), 60_000)),
        repeats: 3,
        ..beside_tokio(name, job, &[PromptStart])
    };
    let meeting = |name, work, jobs| beside_tokio(name, stream("jobs", work, Batch(jobs, ms(0)), 5_000), &[Finish]);

    let argon2 = stream("Argon2", Work::Argon2(argon2::Params::DEFAULT_M_COST), Capacity(2.0), 500);
    let sqlite = stream("SQLite", Work::Sqlite(4_000), Capacity(1.5), 100);
    let database = stream("database", Work::Database(ms(5)), Capacity(1.5), 100);
    let burst = stream("remote", Work::Remote(ms(25)), Batch(60, ms(0)), 1_000);
    let brief = stream("1 ms", Work::Compute(ms(1)), Batch(1, ms(300)), 1_000);
    vec![
        headline(Workload {
            goals: &[Answers, TwiceThePeers, Median, Memory],
            ..computing("Argon2, overloaded", &[argon2])
        }),
        Workload { field: &Contestant::ALL, ..computing("compression, just overloaded", &[compression(1.3)]) },
        headline(Workload {
            goals: &[Answers, Median, AsyncTask],
            ..computing("compression, overloaded", &[compression(2.5)])
        }),
        headline(Workload { sizes: vec![1, 2, 4, 16], ..computing("SQLite writers", &[sqlite]) }),
        headline(Workload { sizes: vec![4, 8, 12, 32], ..computing("database that thrashes", &[database]) }),
        headline(blocking("remote calls", remote(175.0))),
        headline(mixed("remote calls + compression", Routing::Direct, &[Answers, TwiceThePeers, Median, BothKinds])),
        Workload {
            sizes: vec![cores, 4 * cores],
            ..beside_tokio("below capacity: compression", compression(0.5), &[BelowCapacity])
        },
        beside_tokio("below capacity: remote", remote(40.0), &[BelowCapacity]),
        short_among_long("short among long, busy", 6.8),
        short_among_long("short among long, full", 16.0),
        Workload { repeats: 5, ..beside_tokio("first burst", burst, &[FirstBurst]) },
        after(compression(2.0), blocking("change: computing to blocking", remote(175.0))),
        after(remote(175.0), computing("change: blocking to computing", &[compression(2.0)])),
        after(Stream { work: Work::Remote(ms(10)), ..remote(70.0) }, blocking("change: slower service", remote(175.0))),
        after(compression(0.5), computing("change: load steps up", &[compression(2.5)])),
        behind_long("behind long computations: same kind", brief),
        behind_long("behind long computations: another kind", second(brief)),
        meeting("waiting for each other: barrier", Work::Barrier(500), 500),
        meeting("waiting for each other: spin", Work::Spin(16 * cores.min(32)), 16 * cores.min(32)),
        Workload {
            routing: Routing::PoolEach,
            sizes: vec![cores.div_ceil(2), cores, 2 * cores],
            ..computing("two pools", &[compression(1.3), second(compression(1.3))])
        },
        Workload { is_on_one_core: true, sizes: vec![1, 2, 4], ..computing("one core", &[compression(2.0)]) },
        // Through one wrapper the two streams are one kind, so a pool cannot favour either.
        mixed("one wrapper", Routing::Boxed, &[Answers, Median]),
        mixed("a name for each job", Routing::Named, &[Answers, Median, BothKinds]),
        Workload {
            field: &[Corepool, Fixed, SpawnBlocking],
            goals: &[Answers, AsyncTask],
            ..computing("HTTP", &[Stream { arrivals: Http(2.0), ..compression(1.0) }])
        },
    ]
}
