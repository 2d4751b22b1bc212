//! The section made from workers' logs.

use super::plot::{Mark, Plot};
use super::{Block, median_cell, micros, time_cells};
use crate::report::series::Series;
use crate::report::stats::Quantiles;
use crate::report::workers;
use common::table::{Table, count};

/// Every worker in one table, and as bars side by side.
pub fn workers(workers: &[Series<workers::Summary>]) -> Vec<Block> {
    let mut table = Table::new(
        &["worker"],
        &["rank", "steps", "execute p50", "p90", "p99", "sample p50", "device p50", "p90", "p99"],
    );
    for worker in workers {
        let workers::Summary { steps, execute_us, sample_us, device_us, .. } = worker.data;
        let cells = [worker.name.label.clone(), rank(worker).to_string(), count(steps)].into_iter();
        table.push(
            cells
                .chain(time_cells(execute_us))
                .chain([median_cell(sample_us)])
                .chain(time_cells(device_us)),
        );
    }
    let plot = |title: &str, times: fn(&workers::Summary) -> Option<Quantiles>| {
        let ranks = workers.iter().map(|worker| rank(worker).to_string());
        let mut plot = Plot::new(title, "rank, in the table's order", "ms").with_categories(ranks);
        for (index, name) in Quantiles::NAMES.into_iter().enumerate() {
            let bars = workers.iter().enumerate().filter_map(|(place, worker)| {
                Some((place as f64, times(&worker.data)?.values()[index] as f64 / 1e3))
            });
            plot.draw((index, name), Mark::Bar, bars);
        }
        plot
    };
    let plots = vec![
        plot("Host time in execute_model", |worker| worker.execute_us),
        plot("Host time in sample_tokens", |worker| worker.sample_us),
        plot("GPU time", |worker| worker.device_us),
    ];
    let slowest = workers.iter().max_by_key(|worker| worker.data.slowest.host_us);
    let slowest = slowest.and_then(|Series { name, data }| {
        let (step, time) = (count(data.slowest.step?), micros(data.slowest.host_us));
        Some(Block::Text(format!(
            "The slowest was step {step} of {}: {time} on the host.",
            name.label
        )))
    });
    [Block::Table(table)].into_iter().chain(slowest).chain([Block::Plots(plots)]).collect()
}

fn rank(worker: &Series<workers::Summary>) -> u64 {
    worker.name.writer.rank.unwrap_or_default()
}
