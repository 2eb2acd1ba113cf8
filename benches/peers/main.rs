//! corepool beside `spawn_blocking` and other pools. `docs/performance.md` explains the method.

mod cells;
mod contestants;
mod jobs;
mod launch;
mod measure;
#[cfg(all(feature = "alarms", feature = "prometheus"))]
mod observed;
#[cfg(not(all(feature = "alarms", feature = "prometheus")))]
mod observed {
    pub fn watch(_: &tokio::runtime::Runtime, _: Option<&corepool::Pool>) {
        panic!("the suite `observed` needs `--features alarms,prometheus`");
    }
}
mod overload;
mod report;

use std::time::Duration;
use std::{env, fs};

use cells::Cell;
use contestants::Contestant;
use measure::Trial;
use report::Row;

const USAGE: &str = "\
usage: cargo bench --bench peers -- [SUITE] [OPTIONS]

Suites: headline, sweep, backlog, overload, observed. The default is headline, then overload.

  --rounds N     runs of each contestant, interleaved; the median is shown
  --millis N     the length of one run
  --match TEXT   only the workloads whose name contains TEXT; a final $ marks the name's end
  --only A,B     only these contestants
  --full         every figure for the sweep too
  --chart FILE   also draw the results as SVG";

#[derive(Default)]
struct Options {
    suite: Option<String>,
    rounds: Option<usize>,
    millis: Option<u64>,
    matches: Vec<String>,
    only: Option<String>,
    is_full: bool,
    chart: Option<String>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut options = Options::default();
    let mut args = env::args().skip(1);
    while let Some(arg) = args.next() {
        let mut value = || args.next().ok_or_else(|| format!("{arg} needs a value"));
        match arg.as_str() {
            "--trial" => return Ok(answer(&serde_json::from_str::<Trial>(&value()?)?.run())?),
            "--overload-trial" => return Ok(answer(&serde_json::from_str::<overload::Trial>(&value()?)?.run())?),
            "--bench" => {}
            "--rounds" => options.rounds = Some(value()?.parse::<std::num::NonZero<usize>>()?.get()),
            "--millis" => options.millis = Some(value()?.parse()?),
            "--match" => options.matches.push(value()?),
            "--only" => options.only = Some(value()?),
            "--full" => options.is_full = true,
            "--chart" => options.chart = Some(value()?),
            "headline" | "sweep" | "backlog" | "overload" | "observed" => options.suite = Some(arg),
            _ => {
                eprintln!("{USAGE}");
                std::process::exit(2);
            }
        }
    }
    let rows = match options.suite.as_deref() {
        Some("overload") => Vec::new(),
        Some("sweep") => options.compare(cells::sweep(), &Contestant::ALL, 3, 300, options.is_full),
        Some("observed") => options.compare_observed(),
        Some("backlog") => options.compare(cells::backlogs(), &Contestant::ALL, 3, 300, true),
        _ => options.compare(cells::headline(), &Contestant::ALL, 5, 300, true),
    };
    if let Some(file) = &options.chart {
        fs::write(file, report::chart(&rows))?;
    }
    if options.suite.as_deref().map_or(options.matches.is_empty(), |suite| suite == "overload") {
        overload::print_table(options.rounds.unwrap_or(1));
    }
    Ok(())
}

fn answer(reading: &impl serde::Serialize) -> serde_json::Result<()> {
    serde_json::to_writer(std::io::stdout(), reading)
}

impl Options {
    /// Each run is one period of the checks and scrapes.
    fn compare_observed(&self) -> Vec<Row> {
        self.compare(
            cells::headline(),
            &[Contestant::Corepool, Contestant::Control, Contestant::Observed],
            9,
            1_000,
            true,
        )
    }

    fn compare(
        &self,
        cells: Vec<Cell>,
        field: &[Contestant],
        usual_rounds: usize,
        usual_millis: u64,
        is_full: bool,
    ) -> Vec<Row> {
        let (steps_per_micro, length) = (jobs::calibrate(), Duration::from_millis(self.millis.unwrap_or(usual_millis)));
        let is_wanted = |contestant: &Contestant| {
            self.only.as_ref().is_none_or(|only| only.split(',').any(|name| name == contestant.name()))
        };
        let contestants: Vec<_> = field.iter().copied().filter(is_wanted).collect();
        if is_full {
            Row::print_full_header()
        } else {
            Row::print_brief_header()
        }
        let mut rows = Vec::new();
        for cell in cells {
            let name = format!("{}$", cell.name());
            if !self.matches.is_empty() && !self.matches.iter().any(|text| name.contains(text)) {
                continue;
            }
            let mut runs = vec![Vec::new(); contestants.len()];
            for round in 0..self.rounds.unwrap_or(usual_rounds) {
                // Each round starts with a different contestant.
                for turn in (0..contestants.len()).map(|turn| (turn + round) % contestants.len()) {
                    runs[turn].extend(launch::trial(&Trial {
                        cell,
                        contestant: contestants[turn],
                        steps_per_micro,
                        length,
                    }));
                }
            }
            let medians = contestants.iter().zip(&runs).filter_map(|(who, runs)| Some((*who, report::medians(runs)?)));
            let row = Row { cell, readings: medians.collect() };
            if is_full {
                row.print_full()
            } else {
                row.print_brief()
            }
            rows.push(row);
        }
        if !is_full {
            let behind = rows.iter().filter(|row| row.is_behind()).count();
            println!("\ncorepool is more than 10% behind a peer in {behind} of {} workloads.", rows.len());
        }
        rows
    }
}
