//! The durable backlog beside apalis, on the same stores with every commit synced.
//!
//! `cargo run --release --manifest-path benches/backlog/Cargo.toml [FILTER...]` runs the rows whose names hold every
//! `FILTER`. It needs `redis-server` on the `PATH` or in `COREPOOL_REDIS`. `COREPOOL_SECONDS` is the length of a run.

mod contestant;
mod workload;

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use workload::{WORKLOADS, Workload};

const ROUNDS: usize = 3;
/// Well within a backlog's default limit, and memory.
const MAX_JOBS: usize = 5_000_000;
/// apalis's runs of the first do not always end, and it stores all jobs alike, however they come.
const UNOPPOSED: [&str; 2] = ["64 KiB", "drain"];
const HOME: &str = env!("CARGO_MANIFEST_DIR");

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if let [store, location, workload, jobs] = &arguments[..]
        && jobs.parse::<usize>().is_ok()
    {
        return println!("{}", contestant::time(store, location, Workload::parse(workload, jobs)).as_secs_f64());
    }
    let seconds = env::var("COREPOOL_SECONDS").map_or(0.5, |seconds| seconds.parse().unwrap());
    let (corepool, apalis) = (env::current_exe().unwrap(), build_apalis());
    println!("This disk appends to a file and syncs it {} times a second.", syncs_a_second());
    println!("Jobs a second: the median of {ROUNDS} runs of about {seconds} s, and their range.\n");
    println!(
        "| Workload | corepool | apalis, tuned | Ratio | apalis's fetch size, connections |\n|---|--:|--:|--:|--:|"
    );
    for store in ["sqlite", "redis"] {
        for workload in WORKLOADS {
            let row = format!("{store}: {}", workload.name);
            if !arguments.iter().all(|filter| row.contains(filter)) {
                continue;
            }
            // The first guess includes warming up.
            let guess = rate(&corepool, store, lasting(workload, rate(&corepool, store, workload, &[]), 0.2), &[]);
            let our_load = lasting(workload, guess, seconds);
            if UNOPPOSED.iter().any(|words| row.contains(words)) {
                let (_, text) = summarise((0..ROUNDS).map(|_| rate(&corepool, store, our_load, &[])).collect());
                println!("| {row} | {text} | | | |");
                continue;
            }
            let trials = tunings(store, workload).map(|tuning| (rate(&apalis, store, workload, &tuning), tuning));
            let (guess, tuning) = trials.max().unwrap();
            let their_load = lasting(workload, guess, seconds);
            // Interleaved, so that a busy moment costs both alike.
            let round = |_| (rate(&corepool, store, our_load, &[]), rate(&apalis, store, their_load, &tuning));
            let (ours, theirs) = (0..ROUNDS).map(round).unzip();
            let [(ours, our_text), (theirs, their_text)] = [ours, theirs].map(summarise);
            println!("| {row} | {our_text} | {their_text} | {:.1} | {} |", ours / theirs, tuning.join(", "));
        }
    }
}

/// The workload with as many jobs as take `seconds` at `rate`.
fn lasting(workload: Workload, rate: u64, seconds: f64) -> Workload {
    let jobs = ((rate as f64 * seconds) as usize).clamp(1, MAX_JOBS);
    Workload { jobs: jobs.next_multiple_of(workload.producers * workload.batch), ..workload }
}

/// Not in the system's temporary directory, which may be in memory.
fn data_directory() -> tempfile::TempDir {
    tempfile::tempdir_in(format!("{HOME}/apalis/target")).unwrap()
}

/// What bounds a caller that waits for each job to be appended to a log.
fn syncs_a_second() -> u64 {
    const SYNCS: u32 = 2_000;
    let data = data_directory();
    let (mut file, start) = (std::fs::File::create(data.path().join("log")).unwrap(), Instant::now());
    for _ in 0..SYNCS {
        file.write_all(&[b'x'; 200]).and_then(|()| file.sync_data()).unwrap();
    }
    (f64::from(SYNCS) / start.elapsed().as_secs_f64()) as u64
}

/// The fetch sizes and numbers of connections to try. apalis's defaults are 10 and 10.
fn tunings(store: &str, workload: Workload) -> impl Iterator<Item = [&'static str; 2]> {
    let fetch_sizes: &[_] = if workload.is_end_to_end { &["100", "1000", "4000"] } else { &["10"] };
    let connections: &[_] = if store == "sqlite" { &["1", "10"] } else { &["1"] };
    fetch_sizes.iter().flat_map(|&fetch| connections.iter().map(move |&connections| [fetch, connections]))
}

fn summarise(mut rates: Vec<u64>) -> (f64, String) {
    rates.sort_unstable();
    let median = rates[ROUNDS / 2];
    (median as f64, format!("{median} ({} to {})", rates[0], rates[ROUNDS - 1]))
}

fn build_apalis() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--locked", "--target-dir", "target"]).current_dir(format!("{HOME}/apalis"));
    assert!(cargo.status().unwrap().success());
    format!("{HOME}/apalis/target/release/apalis-contestant").into()
}

/// Runs a contestant once, in a new process on a new store.
fn rate(program: &Path, store: &str, workload: Workload, tuning: &[&str]) -> u64 {
    let data = data_directory();
    let redis = (store == "redis").then(|| Redis::start(data.path()));
    let location = redis.as_ref().map_or(format!("{}/jobs.db", data.path().display()), |redis| redis.url.clone());
    let mut contestant = Command::new(program);
    contestant.args([store, &location, workload.name, &workload.jobs.to_string()]).args(tuning);
    let output = contestant.stderr(Stdio::inherit()).output();
    let seconds: f64 = String::from_utf8(output.unwrap().stdout).unwrap().trim().parse().expect("a contestant failed");
    (workload.jobs as f64 / seconds) as u64
}

struct Redis {
    process: Child,
    url: String,
}

impl Redis {
    fn start(data: &Path) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let mut server = Command::new(env::var_os("COREPOOL_REDIS").unwrap_or("redis-server".into()));
        server.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]);
        server.args(["--appendonly", "yes", "--appendfsync", "always"]).current_dir(data).stdout(Stdio::piped());
        let process = server.spawn().expect("put redis-server on the PATH, or set COREPOOL_REDIS");
        let mut redis = Self { process, url: format!("redis://127.0.0.1:{port}") };
        let mut log = BufReader::new(redis.process.stdout.as_mut().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().contains("Ready to accept connections")), "redis-server does not start");
        redis
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
