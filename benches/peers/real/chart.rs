//! The results as SVG: a panel for each workload, with bars for answers in time and for their median latency.

use std::fmt::Write;

use super::contestants::Contestant;
use super::results::{Results, Row};
use super::workloads::Workload;

const PANEL: (usize, usize) = (440, 186);
const LINE: usize = 18;
/// Where each column of bars begins in its panel, and the length of its longest bar.
const ANSWERS: (f64, f64) = (150.0, 120.0);
const LATENCY: (f64, f64) = (322.0, 66.0);

/// The chart paints its own background, so it is readable even where the page and the system differ in theme.
const STYLE: &str = "\
text{fill:#1f2328}.page{fill:#fff}.note{fill:#59636e}.ours{font-weight:bold}\
rect.ours{fill:#0969da}rect.tuned{fill:#8cbcf5}rect.peer{fill:#afb8c1}\
@media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}.note{fill:#9198a1}\
rect.ours{fill:#4493f8}rect.tuned{fill:#2a5590}rect.peer{fill:#59636e}}";

pub fn draw(workloads: &[Workload], results: &Results) -> String {
    let charted = workloads.iter().filter(|workload| workload.is_charted);
    let rows = charted.filter_map(|workload| Some((workload, results.rows.get(workload.name)?)));
    let panels: Vec<_> = (rows.enumerate())
        .map(|(index, (workload, row))| {
            let (x, y) = (16 + index % 2 * PANEL.0, 76 + index / 2 * PANEL.1);
            format!("<g transform=\"translate({x} {y})\">\n{}</g>\n", panel(workload, row))
        })
        .collect();
    let (width, height) = (2 * PANEL.0 + 16, 56 + panels.len().div_ceil(2) * PANEL.1);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">
<style>{STYLE}</style>
<rect class="page" width="100%" height="100%" rx="6"/>
<text x="16" y="26" font-size="16" font-weight="bold">Requests answered within their deadline, on {} cores</text>
<text x="16" y="45" class="note">More answers are better, and a lower median latency. A full latency bar is the deadline.</text>
{}</svg>
"#,
        results.setup.cores,
        panels.concat()
    )
}

fn panel(workload: &Workload, row: &Row) -> String {
    let (initial, rest) = workload.name.split_at(1);
    let mut svg = format!(r#"<text font-size="14" font-weight="bold">{}{rest}</text>"#, initial.to_uppercase());
    _ = write!(svg, r#"<text x="{}" y="{LINE}" class="note">answers a second</text>"#, ANSWERS.0);
    _ = writeln!(svg, r#"<text x="{}" y="{LINE}" class="note">median, ms</text>"#, LATENCY.0);
    let most = row.readings.values().map(|reading| reading.in_time()).fold(1.0, f64::max);
    let deadline = workload.streams[0].deadline.as_secs_f64() * 1e3;
    for (line, (contestant, reading)) in row.readings.iter().enumerate() {
        let (y, size) = ((line + 2) * LINE, row.size.unwrap_or_default());
        let (class, label) = match contestant {
            Contestant::Corepool => ("ours", "corepool, no size".into()),
            Contestant::Fixed => ("tuned", format!("corepool, max({size})")),
            Contestant::Semaphore => ("peer", format!("semaphore of {size}")),
            Contestant::Vegas => ("peer", "tower-acc Vegas".into()),
            Contestant::Gradient2 => ("peer", "tower-acc Gradient2".into()),
            Contestant::SpawnBlocking | Contestant::Rayon => ("peer", contestant.name().into()),
        };
        _ = write!(svg, r#"<text y="{y}" class="{class}">{label}</text>"#);
        let mut bar = |(x, longest): (f64, f64), share: f64, value: f64| {
            let width = longest * share;
            _ = write!(svg, r#"<rect x="{x}" y="{}" width="{width:.1}" height="13" class="{class}"/>"#, y - 11);
            _ = writeln!(svg, r#"<text x="{:.1}" y="{y}" class="{class}">{value:.0}</text>"#, x + width + 4.0);
        };
        bar(ANSWERS, reading.in_time() / most, reading.in_time());
        // Of several streams, the slowest is shown.
        if let Some(median) = reading.streams.iter().filter_map(|stream| stream.p50).reduce(f64::max) {
            bar(LATENCY, median / deadline, median);
        }
    }
    svg
}
