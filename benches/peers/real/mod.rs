//! Jobs of real size under deadlines: a pool with no size, beside the best fixed size and the peers.

mod chart;
mod clients;
mod contestants;
mod goals;
mod log;
mod results;
mod trial;
mod work;
mod workloads;

use std::collections::BTreeMap;
use std::error::Error;
use std::num::NonZero;
use std::process::Command;
use std::time::Duration;
use std::{fs, io, thread};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::launch;
use crate::options::Options;
use contestants::Contestant;
use log::Reading;
use results::{Results, Row};
use trial::Setup;
pub use trial::Trial;
pub use work::Work;
use workloads::{Arrivals, Workload};

const LEGEND: &str = "\
Requests are per second, or in all for a batch. Latencies are of the answers in time. `probe` is the p99 lateness of
an async task, or of the health endpoint over HTTP. `lag` is the p99 lateness of the load generator.";

fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

pub fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let mut results = load(options)?;
    let all = workloads::all(results.setup.scale, results.setup.load);
    let chosen: Vec<_> = all.iter().filter(|workload| options.wants_workload(workload.name)).cloned().collect();
    if chosen.is_empty() {
        return Err(format!("no workload matches: {:?}", all.iter().map(|each| each.name).collect::<Vec<_>>()).into());
    }
    let names = Contestant::ALL.map(Contestant::name);
    if let Some(name) = options.only.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(format!("{name} is not one of {names:?}").into());
    }
    println!("{LEGEND}");
    for workload in &chosen {
        let field = field(workload, options);
        if !field.is_empty() {
            calibrate(workload, &mut results.setup);
            measure(workload, &field, options, &results.setup, results.rows.entry(workload.name.into()).or_default());
            if let Some(file) = &options.results {
                fs::write(file, serde_json::to_string_pretty(&results)? + "\n")?;
            }
        }
        if let Some(row) = results.rows.get(workload.name) {
            row.print(workload, &results.setup, &field);
        }
    }
    goals::print(&chosen, &results);
    if let Some(file) = &options.chart {
        fs::write(file, chart::draw(&all, &results))?;
    }
    Ok(())
}

/// The saved results, if there are any. Their capacities are kept, so that old and new trials have the same load.
fn load(options: &Options) -> Result<Results, Box<dyn Error>> {
    let (scale, load) = (options.scale.unwrap_or(1.0), options.load.unwrap_or(1.0));
    match options.results.as_ref().map_or(Err(io::ErrorKind::NotFound.into()), fs::read) {
        Ok(bytes) => {
            let results: Results = serde_json::from_slice(&bytes)?;
            let Setup { scale: its_scale, load: its_load, cores: its_cores, .. } = results.setup;
            if !options.is_redraw && (its_scale, its_load, its_cores) != (scale, load, cores()) {
                return Err(
                    format!("the results are for --scale {its_scale} --load {its_load} on {its_cores} cores").into()
                );
            }
            Ok(results)
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
        Err(_) if options.is_redraw => Err("--redraw needs --results with a file that exists".into()),
        Err(_) => {
            Ok(Results { setup: Setup { scale, load, cores: cores(), capacities: Vec::new() }, rows: BTreeMap::new() })
        }
    }
}

/// The contestants to measure now.
fn field(workload: &Workload, options: &Options) -> Vec<Contestant> {
    if options.is_redraw {
        return Vec::new();
    }
    let needs =
        [("wrk", matches!(workload.streams[0].arrivals, Arrivals::Http(_))), ("taskset", workload.is_on_one_core)];
    for (program, is_needed) in needs {
        if is_needed && Command::new(program).arg("--version").output().is_err() {
            println!("\n{}: not measured, since {program} is not installed", workload.name);
            return Vec::new();
        }
    }
    let field = if options.is_full || !options.only.is_empty() { &Contestant::ALL } else { workload.field };
    field.iter().copied().filter(|contestant| options.wants_contestant(contestant.name())).collect()
}

fn calibrate(workload: &Workload, setup: &mut Setup) {
    for stream in workload.streams.iter().chain(&workload.before) {
        let is_needed = matches!(stream.arrivals, Arrivals::Capacity(_) | Arrivals::Http(_));
        if is_needed && setup.capacity(workload, stream.work).is_none() {
            let capacity = in_new_process(workload, "--capacity", &stream.work);
            setup.capacities.push((stream.work, workload.is_on_one_core, capacity));
        }
    }
}

fn measure(workload: &Workload, field: &[Contestant], options: &Options, setup: &Setup, row: &mut Row) {
    let usual = Trial {
        workload: workload.name.into(),
        setup: setup.clone(),
        contestant: Contestant::Fixed,
        size: None,
        window: Duration::from_millis(options.millis.unwrap_or(2_000)),
        seed: 0,
        prints_series: false,
    };
    let run = |trial: Trial| -> Reading { in_new_process(workload, "--real-trial", &trial) };
    if let [size] = workload.sizes[..] {
        row.size = Some(size);
    } else if field.contains(&Contestant::Fixed) || (field.contains(&Contestant::Semaphore) && row.size.is_none()) {
        // A window of few deadlines would mostly measure whether the queue grew or shrank in it.
        let window = (4 * workload.streams[0].deadline).clamp(usual.window / 4, usual.window);
        // The winner is measured afresh, so that a lucky run in the sweep does not become its figure.
        let brief = |&size| (size, run(Trial { size: Some(size), window, ..usual.clone() }).in_time());
        row.sweep = workload.sizes.iter().map(brief).collect();
        let most = row.sweep.iter().map(|(_, in_time)| *in_time).fold(0.0, f64::max);
        row.size = row.sweep.iter().find(|(_, in_time)| *in_time >= 0.99 * most).map(|(size, _)| *size);
        row.readings.retain(|contestant, _| !contestant.needs_size());
    }
    let mut runs = vec![Vec::new(); field.len()];
    for round in 0..options.rounds.unwrap_or(1) * workload.repeats {
        // Each round has its own arrivals, and starts with a different contestant.
        for turn in (0..field.len()).map(|turn| (turn + round) % field.len()) {
            let contestant = field[turn];
            let size = if contestant.needs_size() { row.size } else { workload.ceiling };
            let (seed, prints_series) = (round as u64 + 1, options.prints_series);
            runs[turn].push(run(Trial { contestant, size, seed, prints_series, ..usual.clone() }));
        }
    }
    row.readings.extend(field.iter().zip(&runs).filter_map(|(who, runs)| Some((*who, Reading::median(runs)?))));
}

fn in_new_process<T: DeserializeOwned>(workload: &Workload, mode: &str, task: &impl Serialize) -> T {
    let mut command = launch::this_program(mode, task);
    if workload.is_on_one_core {
        let mut pinned = Command::new("taskset");
        pinned.args(["-c", "0"]).arg(command.get_program()).args(command.get_args());
        command = pinned;
    }
    // The directory is removed here, since a trial exits without running destructors.
    let scratch = tempfile::tempdir().expect("a temporary directory");
    command.env(work::SCRATCH, scratch.path());
    launch::output_of(command)
}
