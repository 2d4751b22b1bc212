//! The sections made from the outputs of `probe` and `sweep`.

use std::collections::BTreeSet;

use super::plot::{Mark, Plot};
use super::{Block, median_cell, time_cells};
use crate::probe::rows::Kind;
use crate::report::series::{Name, Series};
use crate::report::stats::Quantiles;
use crate::report::{probes, sweeps};
use common::table::{NONE, Table, count, duration, figure};

/// Each probe's cold, full and partial medians.
pub fn probes(probes: &[Series<probes::Summary>]) -> Vec<Block> {
    let mut blocks = Vec::new();
    for Series { name: Name { label, .. }, data: probe } in probes {
        blocks.push(Block::Text(match &probe.model {
            Some(model) => format!(
                "{label}: {model}, {} of {} planned requests. Figures are medians.",
                probe.passed_requests, probe.planned_requests
            ),
            None => format!("{label}: no identity row. Figures are medians."),
        }));
        blocks.extend(
            probe.failed_check.iter().map(|check| Block::Text(format!("It failed at {check}."))),
        );
        let mut table =
            Table::new(&["mode"], &["context", "reps", "cached", "TTFT", "total", "TTFT speed-up"]);
        for case in &probe.cases {
            table.push([
                case.kind.to_string(),
                count(case.context_tokens),
                case.reps.to_string(),
                count(case.cached_tokens.unwrap_or_default() as u64),
                duration(case.ttft_s),
                duration(case.total_s),
                case.ttft_speedup.map_or(NONE.to_owned(), |ratio| format!("{}x", figure(ratio))),
            ]);
        }
        blocks.push(Block::Table(table));
    }
    blocks.push(Block::Plots(probes.iter().map(probe_plot).collect()));
    blocks
}

fn probe_plot(Series { name: Name { label, .. }, data: probe }: &Series<probes::Summary>) -> Plot {
    let contexts: BTreeSet<u64> = probe.cases.iter().map(|case| case.context_tokens).collect();
    let mut plot = Plot::new(format!("Median TTFT ({label})"), "context in tokens", "s")
        .with_categories(contexts.iter().copied().map(count));
    for (index, kind) in [Kind::Cold, Kind::Partial, Kind::Full].into_iter().enumerate() {
        let cases = probe.cases.iter().filter(|case| case.kind == kind);
        let bars = cases.filter_map(|case| {
            Some((contexts.range(..case.context_tokens).count() as f64, case.ttft_s?))
        });
        plot.draw((index, &kind.to_string()), Mark::Bar, bars);
    }
    plot
}

/// The events in each ledger.
pub fn ledgers(ledgers: &[Series<probes::Ledger>]) -> Vec<Block> {
    let mut table = Table::new(&["ledger"], &["sent", "opened", "completed", "failed"]);
    for Series { name: Name { label, .. }, data } in ledgers {
        let events = [data.sent, data.opened, data.completed, data.failed].map(count);
        table.push([label.clone()].into_iter().chain(events));
    }
    vec![Block::Table(table)]
}

/// Each sweep's latency, overall and as the cache filled.
pub fn sweeps(sweeps: &[Series<sweeps::Summary>]) -> Vec<Block> {
    let mut table = Table::new(
        &["sweep"],
        &["requests", "most in flight", "TTFT p50", "p90", "p99", "per token p50", "sent late p99"],
    );
    let mut errors = Table::new(&["sweep", "error"], &["requests"]);
    for Series { name: Name { label, .. }, data: sweep } in sweeps {
        let [.., lateness] = time_cells(sweep.send_lateness_us);
        let cells = [label.clone(), count(sweep.requests), count(sweep.inflight_max)].into_iter();
        table.push(
            cells
                .chain(time_cells(sweep.all.ttft_us))
                .chain([median_cell(sweep.all.time_per_token_us), lateness]),
        );
        for (error, &requests) in &sweep.errors {
            errors.push([label.clone(), error.clone(), count(requests)]);
        }
    }
    let plot = |title: &str, times: fn(&sweeps::Latency) -> Option<Quantiles>| {
        let mut plot = Plot::new(title, "request, in order of arrival", "ms");
        for (index, sweep) in sweeps.iter().enumerate() {
            let bins = sweep.data.bins.iter().filter_map(|bin| {
                Some((
                    (bin.req_id_from as f64).midpoint(bin.req_id_to as f64),
                    times(&bin.latency)?,
                ))
            });
            plot.draw_quantiles((index, &sweep.name.label), bins);
        }
        plot
    };
    let plots = vec![
        plot("Time to first token", |latency| latency.ttft_us),
        plot("Time per later token", |latency| latency.time_per_token_us),
    ];
    vec![Block::Table(table), Block::Table(errors), Block::Plots(plots)]
}
