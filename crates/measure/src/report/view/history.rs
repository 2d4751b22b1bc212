//! The sections that compare: one run with another, and one moment with the next.

use itertools::{Itertools, chain};

use super::{Block, Section, area};
use crate::clock::moment;
use crate::report::analysis::Cause;
use crate::report::cache::{Interval, ServerSummary};
use common::table::{Table, count, percent};

/// More runs than this are not put side by side.
const MAX_COMPARED: usize = 6;

/// The difference between runs, by cause.
pub fn comparison(out: &mut Section, servers: &[&ServerSummary]) {
    let ([first, .., last], ..=MAX_COMPARED) = (servers, servers.len()) else { return };
    for (before, after) in servers.iter().tuple_windows() {
        let (label, rate) = (&after.label, percent(after.all.hit_rate));
        out.text(format!(
            "{label} has {rate}, against {} in {}. {}",
            percent(before.all.hit_rate),
            before.label,
            why(&before.all, &after.all)
        ));
    }
    let columns =
        Vec::from_iter(chain!(servers.iter().map(|server| server.label.as_str()), ["points"]));
    let mut table = Table::new(&["of prompt tokens"], &columns);
    let mut row = |name: &str, share: &dyn Fn(&Interval) -> f64| {
        let difference = format!("{:+.1}", (share(&last.all) - share(&first.all)) * 100.0);
        let shares = servers.iter().map(|server| percent(share(&server.all)));
        table.push(chain!([name.to_owned()], shares, [difference]));
    };
    row("cached", &Interval::rate);
    let size = |cause| (last.all.share_of(cause) - first.all.share_of(cause)).abs();
    let causes =
        Cause::ALL.into_iter().filter(|&cause| servers.iter().any(|one| one.all.misses[cause] > 0));
    for cause in causes.sorted_by(|&a, &b| size(b).total_cmp(&size(a))) {
        row(cause.name(), &|interval| interval.share_of(cause));
    }
    out.table(table);
}

fn why(before: &Interval, after: &Interval) -> String {
    match after.main_difference(before) {
        _ if (after.rate() - before.rate()).abs() < 0.01 => "That is within a point.".into(),
        (cause, change) => {
            format!(
                "The largest part of that is \"{}\", at {:+.1} points.",
                cause.name(),
                change * 100.0
            )
        }
    }
}

/// Each server's hit rate over time, and the moments at which it changed.
pub fn over_time(out: &mut Section, servers: &[&ServerSummary]) {
    for server in servers {
        if server.phases.len() > 1 {
            out.text(format!(
                "{}: the hit rate changed. Compare two sides with --split-at TIME.",
                server.label
            ));
            let mut table = Table::new(&["from", "what changed"], &["requests", "hit rate"]);
            for (before, phase) in
                chain!([None], server.phases.iter().map(Some)).zip(&server.phases)
            {
                let change = before.map(|before| phase.main_difference(before));
                let change = change.map(|(cause, points)| {
                    format!("{}, {:+.1} points", cause.name(), points * 100.0)
                });
                table.push([
                    moment(phase.from_unix_ns),
                    change.unwrap_or_default(),
                    count(phase.requests),
                    percent(phase.hit_rate),
                ]);
            }
            out.table(table);
        }
        out.blocks.extend(area::svg(server).map(Block::Picture));
    }
}
