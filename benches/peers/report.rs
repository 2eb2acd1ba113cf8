//! Medians, tables and the chart.

use std::fmt::Write;

use crate::cells::{Cell, Shape};
use crate::contestants::Contestant;
use crate::measure::Reading;

/// One workload's medians.
pub struct Row {
    pub cell: Cell,
    pub readings: Vec<(Contestant, Reading)>,
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

pub fn medians(readings: &[Reading]) -> Option<Reading> {
    let of = |field: fn(&Reading) -> Option<f64>| median(readings.iter().filter_map(field));
    Some(Reading {
        wall: of(|reading| Some(reading.wall))?,
        cpu: of(|reading| Some(reading.cpu))?,
        switches: of(|reading| reading.switches),
        p50: of(|reading| reading.p50),
        p99: of(|reading| reading.p99),
        bytes: of(|reading| reading.bytes),
    })
}

pub fn show(value: Option<f64>, decimals: usize) -> String {
    value.filter(|value| value.is_finite()).map_or_else(String::new, |value| format!("{value:.decimals$}"))
}

impl Row {
    fn of(&self, wanted: Contestant) -> Option<&Reading> {
        self.readings.iter().find(|(contestant, _)| *contestant == wanted).map(|(_, reading)| reading)
    }

    /// The fastest of those that `qualifies` accepts.
    fn best(&self, qualifies: fn(Contestant) -> bool) -> Option<&(Contestant, Reading)> {
        self.readings
            .iter()
            .filter(|(contestant, _)| qualifies(*contestant))
            .min_by(|a, b| a.1.wall.total_cmp(&b.1.wall))
    }

    /// A paced or idle pool takes as long as the clock says, so only its CPU time means anything.
    fn is_timed(&self) -> bool {
        !matches!(self.cell.shape, Shape::Paced | Shape::Idle)
    }

    pub fn print_full_header() {
        println!("Nanoseconds, switches and bytes are per job. A ratio above 1 means that corepool is ahead.\n");
        println!(
            "{:<42}{:>10}{:>10}{:>9}{:>10}{:>10}{:>7}{:>8}{:>8}",
            "", "wall ns", "CPU ns", "switches", "p50 µs", "p99 µs", "bytes", "wall ×", "CPU ×"
        );
    }

    pub fn print_full(&self) {
        println!("{}", self.cell.name());
        let ours = self.of(Contestant::Corepool);
        for (contestant, theirs) in &self.readings {
            let timed = |value: Option<f64>| value.filter(|_| self.is_timed());
            let micros = |nanos: Option<f64>| show(nanos.map(|nanos| nanos / 1e3), 1);
            let compared = ours.filter(|_| *contestant != Contestant::Corepool && self.cell.shape != Shape::Idle);
            println!(
                "  {:<40}{:>10}{:>10.0}{:>9}{:>10}{:>10}{:>7}{:>8}{:>8}",
                contestant.name(),
                show(timed(Some(theirs.wall)), 0),
                theirs.cpu,
                show(theirs.switches, 3),
                micros(theirs.p50),
                micros(theirs.p99),
                show(theirs.bytes, 0),
                show(timed(compared.map(|ours| theirs.wall / ours.wall)), 2),
                show(compared.map(|ours| theirs.cpu / ours.cpu), 2),
            );
        }
        if matches!(self.cell.shape, Shape::Burst | Shape::RoundTrip)
            && let (Some(adaptive), Some(tokio)) = (self.of(Contestant::Adaptive), self.of(Contestant::SpawnBlocking))
        {
            let lead = tokio.wall / adaptive.wall;
            let verdict = if lead >= 10.0 { "met" } else { "NOT met" };
            println!("  adaptive is {lead:.1}× spawn_blocking, and the goal is 10×: {verdict}");
        }
    }

    pub fn print_brief_header() {
        println!("Wall nanoseconds per job. A ratio above 1 means that corepool is ahead.\n");
        println!("{:<52}{:>10}{:>10}{:>10} {:<15}{:>6}", "", "corepool", "tokio", "best", "peer", "×");
    }

    pub fn print_brief(&self) {
        let wall = |contestant| self.of(contestant).map(|reading| reading.wall);
        let best = self.best(Contestant::is_peer);
        let lead = self.lead();
        println!(
            "{:<52}{:>10}{:>10}{:>10} {:<15}{:>6}{}",
            self.cell.name(),
            show(wall(Contestant::Corepool), 0),
            show(wall(Contestant::SpawnBlocking), 0),
            show(best.map(|best| best.1.wall), 0),
            best.map_or("", |best| best.0.name()),
            show(lead, 2),
            if self.is_behind() { "  behind" } else { "" },
        );
    }

    fn lead(&self) -> Option<f64> {
        Some(self.best(Contestant::is_peer)?.1.wall / self.of(Contestant::Corepool)?.wall)
    }

    /// More than 10% slower than some peer.
    pub fn is_behind(&self) -> bool {
        self.lead().is_some_and(|lead| lead < 1.0 / 1.1)
    }
}

/// Bars of wall time per job, each workload on its own scale.
pub fn chart(rows: &[Row]) -> String {
    const BAR: usize = 17;
    let (mut body, mut y) = (String::new(), 52);
    for row in rows.iter().filter(|row| row.is_timed() && !matches!(row.cell.shape, Shape::Backlog(_))) {
        let wanted: [fn(Contestant) -> bool; 3] =
            [|c| c == Contestant::Corepool, Contestant::is_other_crate, |c| c == Contestant::SpawnBlocking];
        let bars: Vec<_> = wanted.into_iter().filter_map(|qualifies| row.best(qualifies)).collect();
        let longest = bars.iter().map(|bar| bar.1.wall).fold(0.0, f64::max);
        let _ = writeln!(body, r#"<text x="16" y="{}" font-weight="bold">{}</text>"#, y + 12, row.cell.name());
        for (contestant, reading) in bars {
            let width = 340.0 * reading.wall / longest;
            let fill = if *contestant == Contestant::Corepool { "#0b6bcb" } else { "#a9b1bb" };
            let _ = writeln!(body, r#"<rect x="280" y="{y}" width="{width:.1}" height="{}" fill="{fill}"/>"#, BAR - 3);
            let label = format!("{:.0} {}", reading.wall, contestant.name());
            let _ = writeln!(body, r#"<text x="{:.1}" y="{}">{label}</text>"#, 286.0 + width, y + 12);
            y += BAR;
        }
        y += 12;
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="790" height="{y}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="28" font-size="15">Wall time per job, in nanoseconds: corepool, the best other crate, and tokio. Shorter is better.</text>
{body}</svg>
"##
    )
}
