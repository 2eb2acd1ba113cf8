//! The figures of a run, as they are saved and as tables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::contestants::Contestant;
use super::log::Reading;
use super::trial::Setup;
use super::workloads::Workload;
use crate::report::show;

#[derive(Serialize, Deserialize)]
pub struct Results {
    pub setup: Setup,
    /// By the workload's name.
    pub rows: BTreeMap<String, Row>,
}

/// One workload's medians.
#[derive(Default, Serialize, Deserialize)]
pub struct Row {
    /// Each size that was tried, from the smallest, with its answers in time.
    pub sweep: Vec<(usize, f64)>,
    pub size: Option<usize>,
    pub readings: BTreeMap<Contestant, Reading>,
}

impl Row {
    /// Marks the readings of contestants that are not in `measured` as saved ones.
    pub fn print(&self, workload: &Workload, setup: &Setup, measured: &[Contestant]) {
        println!("\n{}", workload.name);
        for stream in &workload.streams {
            let capacity = setup.capacity(workload, stream.work).map(|rate| format!(", capacity {rate:.0}/s"));
            println!("  {:?}, deadline {:?}{}", stream.work, stream.deadline, capacity.unwrap_or_default());
        }
        if !self.sweep.is_empty() {
            let sweep: Vec<_> = self.sweep.iter().map(|(size, in_time)| format!("{size}: {in_time:.0}")).collect();
            println!("  in time by size: {}", sweep.join(", "));
        }
        print_line("", ["offered", "in time", "p50 ms", "p99 ms", "MiB", "shed", "limit", "probe ms", "lag ms"], "");
        for (contestant, reading) in &self.readings {
            let size = self.size.filter(|_| contestant.needs_size()).map(|size| format!(" at {size}"));
            let saved = if measured.contains(contestant) { "" } else { "  (saved)" };
            let cut = if reading.is_cut_short { "  (stopped: out of memory)" } else { "" };
            let mut label = format!("{}{}", contestant.name(), size.unwrap_or_default());
            let mut process = [
                show(Some(reading.peak_mib), 0),
                show(reading.shed, 0),
                show(reading.limit, 0),
                show(reading.probe_p99, 1),
                show(reading.lag_p99, 1),
            ];
            for (stream, served) in workload.streams.iter().zip(&reading.streams) {
                let name = if workload.streams.len() > 1 { stream.name } else { "" };
                let counts = [served.offered, served.in_time].map(|count| show(Some(count), 0));
                let times = [served.p50, served.p99].map(|time| show(time, 1));
                let cells = counts.into_iter().chain(times).chain(std::mem::take(&mut process));
                print_line(&format!("{:<17}{name}", std::mem::take(&mut label)), cells, &format!("{saved}{cut}"));
            }
        }
    }
}

fn print_line(label: &str, cells: impl IntoIterator<Item = impl AsRef<str>>, note: &str) {
    let cells: String = cells.into_iter().map(|cell| format!("{:>9}", cell.as_ref())).collect();
    println!("  {label:<28}{}{note}", cells.trim_end());
}
