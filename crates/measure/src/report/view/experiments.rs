//! The sections made from the outputs of `probe` and `sweep`.

use std::collections::BTreeSet;

use itertools::{Itertools, chain};

use super::plot::{Mark, Plot};
use super::{Section, cell, time_cells};
use crate::probe::rows::Kind;
use crate::report::series::{Series, SeriesName};
use crate::report::stats::Histogram;
use crate::report::{probes, sweeps};
use common::table::{Table, count, duration, figure};

/// Each probe's cold, full and partial medians.
pub fn probes(out: &mut Section, probes: &[Series<probes::Summary>]) {
    for Series { name: SeriesName { label, .. }, data: probe } in probes {
        out.text(match &probe.model {
            Some(model) => format!(
                "{label}: {model}, {} of {} planned requests. Figures are medians.",
                probe.passed_requests, probe.planned_requests
            ),
            None => format!("{label}: no identity row. Figures are medians."),
        });
        probe.failed_check.iter().for_each(|check| out.text(format!("It failed at {check}.")));
        let columns = ["context", "reps", "cached", "TTFT", "total", "TTFT speed-up"];
        let mut table = Table::new(&["mode"], &columns);
        for case in &probe.cases {
            table.push([
                case.kind.to_string(),
                count(case.context_tokens),
                case.reps.to_string(),
                count(case.cached_tokens.unwrap_or_default() as u64),
                duration(case.ttft_s),
                duration(case.total_s),
                cell(case.ttft_speedup, |ratio| format!("{}x", figure(ratio))),
            ]);
        }
        out.table(table);
    }
    out.plots(None, probes.iter().map(probe_plot));
}

fn probe_plot(Series { name, data: probe }: &Series<probes::Summary>) -> Plot {
    let contexts: BTreeSet<u64> = probe.cases.iter().map(|case| case.context_tokens).collect();
    let mut plot = Plot::new(format!("Median TTFT ({})", name.label), "context in tokens", "s")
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
pub fn ledgers(out: &mut Section, ledgers: &[Series<probes::Ledger>]) {
    let mut table = Table::new(&["ledger"], &["sent", "opened", "completed", "failed"]);
    for Series { name: SeriesName { label, .. }, data } in ledgers {
        let events = [data.sent, data.opened, data.completed, data.failed].map(count);
        table.push(chain!([label.clone()], events));
    }
    out.table(table);
}

/// Each sweep's latency, overall and as the cache filled.
pub fn sweeps(out: &mut Section, sweeps: &[Series<sweeps::Summary>]) {
    let columns =
        ["requests", "most in flight", "TTFT p50", "p90", "p99", "per token p50", "sent late p99"];
    let mut table = Table::new(&["sweep"], &columns);
    let mut errors = Table::new(&["sweep", "error"], &["requests"]);
    for Series { name: SeriesName { label, .. }, data: sweep } in sweeps {
        let cells = [label.clone(), count(sweep.requests), count(sweep.inflight_max)];
        let [per_token, ..] = time_cells(sweep.all.time_per_token_us.quantiles());
        let [.., lateness] = time_cells(sweep.send_lateness_us.quantiles());
        table.push(chain!(cells, time_cells(sweep.all.ttft_us.quantiles()), [per_token, lateness]));
        for (error, &requests) in &sweep.errors {
            errors.push([label.clone(), error.clone(), count(requests)]);
        }
    }
    let plot = |title: &str, times: fn(&sweeps::Latency) -> &Histogram| {
        let mut plot = Plot::new(title, "request, in order of arrival", "ms");
        for (index, sweep) in sweeps.iter().enumerate() {
            let bins = sweep.data.bins.iter().filter_map(|bin| {
                let middle = (bin.req_id_from as f64).midpoint(bin.req_id_to as f64);
                Some((middle, times(&bin.latency).quantiles()?))
            });
            plot.draw_quantiles((index, &sweep.name.label), &bins.collect_vec());
        }
        plot
    };
    let first = plot("Time to first token", |latency| &latency.ttft_us);
    let later = plot("Time per later token", |latency| &latency.time_per_token_us);
    out.table(table);
    out.table(errors);
    out.plots(None, [first, later]);
}
