//! The goals of an adaptive pool, each beside its figure.

use super::contestants::Contestant::{self, Corepool, Fixed, Gradient2, Rayon, SpawnBlocking, Vegas};
use super::log::Reading;
use super::results::{Results, Row};
use super::trial::Setup;
use super::workloads::{Arrivals, Goal, Workload};

struct Check {
    goal: String,
    /// The figure, and whether it meets the goal. It is `None` without the contestant to compare with.
    outcome: Option<(String, bool)>,
}

fn at_least(what: &str, value: Option<f64>, bound: f64, unit: &str) -> Check {
    let outcome = value.map(|value| (format!("{value:.1}{unit}"), value >= bound));
    Check { goal: format!("{what} ≥ {bound}{unit}"), outcome }
}

fn at_most(what: &str, value: Option<f64>, bound: f64, unit: &str) -> Check {
    let outcome = value.map(|value| (format!("{value:.1}{unit}"), value <= bound));
    Check { goal: format!("{what} ≤ {bound}{unit}"), outcome }
}

/// A stream with no answer in time has an endless latency.
fn p50(reading: &Reading, stream: usize) -> f64 {
    reading.streams[stream].p50.unwrap_or(f64::INFINITY)
}

/// The p99 of all of the first stream's requests, in which those that failed count as endless.
fn p99(reading: &Reading) -> f64 {
    reading.streams[0].p99.filter(|_| reading.streams[0].share() >= 0.99).unwrap_or(f64::INFINITY)
}

fn checks(goal: Goal, workload: &Workload, row: &Row, setup: &Setup, ours: &Reading) -> Vec<Check> {
    // The highest figure among those of `rivals` that ran.
    let theirs = |rivals: &[Contestant], figure: &dyn Fn(&Reading) -> f64| {
        rivals.iter().filter_map(|rival| row.readings.get(rival)).map(figure).reduce(f64::max)
    };
    let ratio = |rivals: &[Contestant], figure: &dyn Fn(&Reading) -> f64| Some(figure(ours) / theirs(rivals, figure)?);
    let percent = |rivals: &[Contestant], figure: &dyn Fn(&Reading) -> f64| Some(100.0 * ratio(rivals, figure)?);
    let deadline = |stream: usize| workload.streams[stream].deadline.as_secs_f64() * 1e3;
    let served = || Some(100.0 * ours.streams[0].share());
    match goal {
        Goal::Answers => {
            let peers = percent(&[SpawnBlocking, Vegas, Gradient2], &Reading::in_time);
            let has_peers = peers.is_some() || workload.field.contains(&SpawnBlocking);
            let fixed = at_least("answers, of the best fixed size's", percent(&[Fixed], &Reading::in_time), 90.0, "%");
            let peers = has_peers.then(|| at_least("answers, of spawn_blocking's or tower-acc's", peers, 97.0, "%"));
            [fixed].into_iter().chain(peers).collect()
        }
        Goal::TwiceThePeers => {
            let lead = ratio(&[SpawnBlocking, Rayon, Vegas, Gradient2], &Reading::in_time);
            vec![at_least("answers, over any peer with no size", lead, 2.0, "×")]
        }
        Goal::Median => (workload.streams.iter().enumerate())
            .filter(|(_, stream)| matches!(stream.arrivals, Arrivals::Capacity(times) if times >= 1.3))
            .map(|(index, _)| at_most("median latency", Some(p50(ours, index)), deadline(index) / 4.0, " ms"))
            .collect(),
        Goal::BelowCapacity => vec![
            at_most("median, of spawn_blocking's", percent(&[SpawnBlocking], &|run| p50(run, 0)), 110.0, "%"),
            at_most("p99, of spawn_blocking's", percent(&[SpawnBlocking], &p99), 110.0, "%"),
            at_most("jobs shed", ours.shed, 0.0, ""),
        ],
        Goal::BothKinds => {
            let cores = setup.capacity(workload, workload.streams[1].work).map(|rate| ours.streams[1].in_time / rate);
            vec![
                at_least("blocking kind served", served(), 99.0, "%"),
                at_least("computing kind, of the cores' capacity", cores.map(|share| 100.0 * share), 80.0, "%"),
            ]
        }
        Goal::ShortAmongLong => {
            // The fixed pool's failures count only as the deadline, or any p99 would be a tenth of it.
            let short = theirs(&[Fixed], &|run| p99(run).min(deadline(0))).map(|fixed| 100.0 * p99(ours) / fixed);
            let long = percent(&[Fixed], &|run| run.streams[1].in_time);
            vec![
                at_most("short jobs' p99, of a fixed pool's", short, 10.0, "%"),
                at_least("long jobs' answers, of a fixed pool's", long, 95.0, "%"),
            ]
        }
        Goal::AsyncTask => vec![at_most("async task's lateness at p99", ours.probe_p99, 5.0, " ms")],
        Goal::Memory => {
            vec![at_most("memory, over the best fixed size's", ratio(&[Fixed], &|run| run.peak_mib), 2.0, "×")]
        }
        Goal::FirstBurst => {
            let behind = theirs(&[SpawnBlocking], &p99).map(|theirs| p99(ours) - theirs);
            vec![at_most("last answer, after spawn_blocking's", behind, 5.0, " ms")]
        }
        Goal::PromptStart => vec![at_most("the short job's latency", Some(p99(ours)), 100.0, " ms")],
        Goal::Finish => vec![at_least("jobs that finish", served(), 100.0, "%")],
    }
}

pub fn print(workloads: &[Workload], results: &Results) {
    println!("\nGoals\n");
    let (mut met, mut judged) = (0, 0);
    for workload in workloads {
        let Some(row) = results.rows.get(workload.name) else { continue };
        let Some(ours) = row.readings.get(&Corepool) else { continue };
        let mut name = workload.name;
        for check in workload.goals.iter().flat_map(|goal| checks(*goal, workload, row, &results.setup, ours)) {
            let (figure, verdict) = match &check.outcome {
                Some((figure, true)) => (figure.as_str(), "met"),
                Some((figure, false)) => (figure.as_str(), "NOT met"),
                None => ("", "no rival ran"),
            };
            println!("{:<40}{:<52}{figure:>10}  {verdict}", std::mem::take(&mut name), check.goal);
            judged += usize::from(check.outcome.is_some());
            met += usize::from(matches!(check.outcome, Some((_, true))));
        }
    }
    println!("\n{met} of {judged} goals are met.");
}
