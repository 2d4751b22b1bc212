//! A server's prompt tokens over time, as stacked areas in SVG: the hits, and each cause of a miss.

use super::card::parts;
use super::escaped;
use crate::clock::moment;
use crate::report::cache::{Interval, ServerSummary};
use common::table::percent;

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 48.0;
const RIGHT: f64 = WIDTH - 12.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = 230.0;

/// Columns are few and full enough that single requests do not show as noise.
const MAX_COLUMNS: u64 = 120;
const MIN_REQUESTS: u64 = 10;

/// `None` if there would be only one column.
pub fn svg(server: &ServerSummary) -> Option<String> {
    let columns = columns(server);
    columns.get(1)?;
    let (start_ns, end_ns) = (server.all.from_unix_ns, server.all.to_unix_ns);
    let x = |time_ns: u64| {
        LEFT + (RIGHT - LEFT) * (time_ns - start_ns) as f64 / (end_ns - start_ns) as f64
    };
    let y = |share: f64| BOTTOM + (TOP - BOTTOM) * share;
    let text = |x: f64, y: f64, anchor: &str, text: &str| {
        format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, escaped(text))
            + "\n"
    };
    let title = format!("Prompt tokens over time: {}", server.label);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} 256" role="img" aria-label="{}" font-family="system-ui, sans-serif" font-size="13" fill="#59636e" shape-rendering="crispEdges">"##,
        escaped(&title)
    );
    svg += &format!(
        r##"<g font-weight="600" fill="#1f2328">{}</g>"##,
        text(LEFT, 18.0, "start", &title)
    );
    for (index, column) in columns.iter().enumerate() {
        let (left, right) = (
            x(column.from_unix_ns),
            x(columns.get(index + 1).map_or(end_ns, |next| next.from_unix_ns)),
        );
        let mut below = 0.0;
        for (name, colour, share) in parts(column) {
            let (top, width, height) = (y(below + share), right - left, (BOTTOM - TOP) * share);
            let hint = format!("{}: {name} {}", moment(column.from_unix_ns), percent(share));
            svg += &format!(
                r#"<rect x="{left:.1}" y="{top:.1}" width="{width:.1}" height="{height:.1}" fill="{colour}"><title>{hint}</title></rect>"#
            );
            below += share;
        }
    }
    for phase in &server.phases[1..] {
        let at = x(phase.from_unix_ns);
        svg += &format!(
            r##"<path d="M{at:.1} {TOP}V{BOTTOM}" stroke="#1f2328" stroke-dasharray="4 3"/>"##
        );
    }
    svg.extend(
        [0.0, 0.25, 0.5, 0.75, 1.0]
            .map(|share| text(LEFT - 6.0, y(share) + 4.0, "end", &format!("{}%", share * 100.0))),
    );
    for (time_ns, anchor) in
        [(start_ns, "start"), (start_ns.midpoint(end_ns), "middle"), (end_ns, "end")]
    {
        svg += &text(x(time_ns), BOTTOM + 18.0, anchor, &moment(time_ns));
    }
    Some(svg + "</svg>")
}

/// A column also starts at each change.
fn columns(server: &ServerSummary) -> Vec<Interval> {
    let width_ns = (server.all.to_unix_ns - server.all.from_unix_ns) / MAX_COLUMNS;
    let mut columns: Vec<Interval> = Vec::new();
    for interval in &server.timeline {
        let is_change =
            server.phases.iter().any(|phase| phase.from_unix_ns == interval.from_unix_ns);
        let has_room = |last: &&mut Interval| {
            !is_change
                && (last.requests < MIN_REQUESTS
                    || interval.from_unix_ns - last.from_unix_ns < width_ns)
        };
        match columns.last_mut().filter(has_room) {
            Some(last) => last.merge(interval),
            None => columns.push(*interval),
        }
    }
    columns
}
