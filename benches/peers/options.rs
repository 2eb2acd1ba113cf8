//! The command line.

use std::error::Error;
use std::num::NonZero;

const USAGE: &str = "\
usage: cargo bench --bench peers -- [SUITE] [OPTIONS]

Suites: real, headline, sweep, backlog, overload, observed. The default is headline, then overload.

  --rounds N      runs of each contestant, interleaved; the median is shown
  --millis N      the length of one run
  --match TEXT    only the workloads whose name contains TEXT; a final $ marks the name's end
  --only A,B      only these contestants
  --full          every figure for the sweep; every contestant on every real workload
  --chart FILE    also draw the results as SVG

For the suite real:

  --scale F       multiply the jobs' sizes and deadlines
  --load F        multiply the offered load
  --series        print each run as a time series; a * marks the lines that count
  --results FILE  save the results as JSON, keeping those in FILE that are not measured again
  --redraw        measure nothing: show and draw what --results holds";

#[derive(Default)]
pub struct Options {
    pub suite: Option<String>,
    pub rounds: Option<usize>,
    pub millis: Option<u64>,
    pub matches: Vec<String>,
    pub only: Vec<String>,
    pub is_full: bool,
    pub chart: Option<String>,
    pub scale: Option<f64>,
    pub load: Option<f64>,
    pub prints_series: bool,
    pub results: Option<String>,
    pub is_redraw: bool,
}

impl Options {
    pub fn parse(mut args: impl Iterator<Item = String>) -> Result<Self, Box<dyn Error>> {
        let mut options = Self::default();
        while let Some(arg) = args.next() {
            let mut value = || args.next().ok_or_else(|| format!("{arg} needs a value"));
            let factor = |text: String| {
                let factor = text.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor > 0.0);
                factor.ok_or_else(|| format!("{arg} needs a number above 0"))
            };
            match arg.as_str() {
                "--bench" => {}
                "--rounds" => options.rounds = Some(value()?.parse::<NonZero<usize>>()?.get()),
                "--millis" => options.millis = Some(value()?.parse::<NonZero<u64>>()?.get()),
                "--match" => options.matches.push(value()?),
                "--only" => options.only.extend(value()?.split(',').map(String::from)),
                "--full" => options.is_full = true,
                "--chart" => options.chart = Some(value()?),
                "--scale" => options.scale = Some(factor(value()?)?),
                "--load" => options.load = Some(factor(value()?)?),
                "--series" => options.prints_series = true,
                "--results" => options.results = Some(value()?),
                "--redraw" => options.is_redraw = true,
                "real" | "headline" | "sweep" | "backlog" | "overload" | "observed" => options.suite = Some(arg),
                _ => {
                    eprintln!("{USAGE}");
                    std::process::exit(2);
                }
            }
        }
        Ok(options)
    }

    pub fn wants_workload(&self, name: &str) -> bool {
        self.matches.is_empty() || self.matches.iter().any(|text| format!("{name}$").contains(text))
    }

    pub fn wants_contestant(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only == name)
    }
}
