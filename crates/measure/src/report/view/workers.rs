//! The section made from workers' logs.

use std::cmp::Reverse;

use itertools::chain;

use super::plot::{Mark, Plot};
use super::{MAX_OUTLIERS, Section, micros, time_cells};
use crate::report::series::Series;
use crate::report::stats::{Histogram, Quantiles};
use crate::report::workers::Summary;
use common::table::{Table, count};

/// More than one large engine has.
const MAX_WORKERS: usize = 32;

/// Every worker in one table, and as bars side by side.
pub fn workers(out: &mut Section, workers: &[Series<Summary>]) {
    let mut workers = Vec::from_iter(workers);
    if workers.len() > MAX_WORKERS {
        out.text(format!("Of {} workers, these are the slowest. --json has all.", workers.len()));
        workers.sort_by_key(|worker| {
            Reverse(worker.data.execute_us.quantiles().map(|times| times.p50))
        });
        workers.truncate(MAX_OUTLIERS);
    }
    let rank = |worker: &Series<_>| worker.name.writer.rank.unwrap_or_default().to_string();
    let columns =
        ["rank", "steps", "execute p50", "p90", "p99", "sample p50", "device p50", "p90", "p99"];
    let mut table = Table::new(&["worker"], &columns);
    for worker @ Series { name, data } in &workers {
        let cells = [name.label.clone(), rank(worker), count(data.steps)];
        let times = [&data.execute_us, &data.sample_us, &data.device_us].map(Histogram::quantiles);
        let [execute, [sample, ..], device] = times.map(time_cells);
        table.push(chain!(cells, execute, [sample], device));
    }
    out.table(table);
    let slowest = workers.iter().max_by_key(|worker| worker.data.slowest.host_us);
    if let Some(Series { name, data: Summary { slowest, .. } }) = slowest
        && let Some(step) = slowest.step.map(count)
    {
        let time = micros(slowest.host_us);
        out.text(format!("The slowest was step {step} of {}: {time} on the host.", name.label));
    }
    let plot = |title: &str, times: fn(&Summary) -> &Histogram| {
        let ranks = workers.iter().copied().map(rank);
        let mut plot = Plot::new(title, "rank, in the table's order", "ms").with_categories(ranks);
        for (index, name) in Quantiles::NAMES.into_iter().enumerate() {
            let bars = workers.iter().enumerate().filter_map(|(place, worker)| {
                Some((place as f64, times(&worker.data).quantiles()?.values()[index] as f64 / 1e3))
            });
            plot.draw((index, name), Mark::Bar, bars);
        }
        plot
    };
    let execute = plot("Host time in execute_model", |worker| &worker.execute_us);
    let sample = plot("Host time in sample_tokens", |worker| &worker.sample_us);
    out.plots(None, [execute, sample, plot("GPU time", |worker| &worker.device_us)]);
}
