//! The sections made from step logs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::plot::{Mark, Plot};
use super::{Block, median_cell, time_cells};
use crate::measure::report::stats::{Quantiles, Slope};
use crate::measure::report::steps::{self, Batch, PHASES};
use crate::measure::report::tally::Series;
use crate::measure::report::workers;
use crate::term::table::{NONE, Table, count, counted, duration, figure};

const SLOPE_NOTES: [&str; 2] = [
    "A slope is microseconds per 1,000 cached blocks, between steps with the same batch.",
    "Anything else that drifts as the cache fills, such as the machine's load, is slope too.",
];

/// Each engine's phases and batch sizes, then plots with the engines overlaid.
pub fn engines(engines: &[Series<steps::Summary>]) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut steps_by_batch = BTreeMap::<Batch, (u64, u64)>::new();
    for Series { label, data: engine, .. } in engines {
        blocks.push(Block::Text(format!(
            "{label}: {}, with {} to {} of {} blocks cached.",
            counted(engine.all.steps, "step"),
            count(engine.cache_size_min),
            count(engine.cache_size_max),
            count(engine.capacity_blocks),
        )));
        blocks.push(Block::Text(verdict(engine)));
        blocks.extend([phase_table(engine), batch_table(engine)].map(Block::Table));
        for summary in &engine.batches {
            let (spread, steps) = steps_by_batch.entry(summary.batch).or_default();
            let in_one_bin = summary.bins.iter().map(|bin| bin.steps).max().unwrap_or(0);
            *spread += summary.all.steps - in_one_bin;
            *steps += summary.all.steps;
        }
    }
    if !engines.is_empty() {
        blocks.extend(SLOPE_NOTES.map(|note| Block::Text(note.to_owned())));
    }
    // Steps at one cache size make a single dot, so the batch shown first has the most at others.
    let mut batches = Vec::from_iter(steps_by_batch);
    batches.sort_by_key(|&(_, steps)| Reverse(steps));
    blocks.extend(batches.into_iter().enumerate().map(|(place, (batch, (_, steps)))| {
        let plots = (0..PHASES.len()).map(|phase| phase_plot(engines, batch, phase)).collect();
        match place {
            0 => Block::Plots(plots),
            _ => Block::FoldedPlots(format!("{batch}: {}", counted(steps, "step")), plots),
        }
    }));
    blocks
}

/// Names the phases whose slope has an interval that leaves out zero.
fn verdict(engine: &steps::Summary) -> String {
    let slopes = PHASES.iter().zip(engine.all.slope_us_per_1000_blocks.0);
    let slopes: Vec<_> = slopes.filter_map(|(phase, slope)| Some((phase, slope?))).collect();
    let trends: Vec<String> = slopes
        .iter()
        .filter(|(_, slope)| slope.low > 0.0 || slope.high < 0.0)
        .map(|(phase, slope)| {
            let change = change_s(engine, *slope);
            let direction = if change > 0.0 { "grows" } else { "shrinks" };
            format!("{phase} time {direction} by {}", duration(change.abs()))
        })
        .collect();
    if slopes.is_empty() {
        "Too few steps have the same batch at different cache sizes to show a trend.".to_owned()
    } else if trends.is_empty() {
        "No phase changes with the cache by more than its noise.".to_owned()
    } else {
        format!("Over this range, {}.", trends.join(", "))
    }
}

/// What a slope adds between the emptiest cache in the log and the fullest.
fn change_s(engine: &steps::Summary, slope: Slope) -> f64 {
    let thousands = (engine.cache_size_max - engine.cache_size_min) as f64 / 1000.0;
    slope.estimate * thousands / 1e6
}

fn phase_table(engine: &steps::Summary) -> Table {
    let mut table =
        Table::new(&["phase"], &["p50", "p90", "p99", "slope", "95% interval", "over this range"]);
    let phases = PHASES.iter().zip(engine.all.time_us.0).zip(engine.all.slope_us_per_1000_blocks.0);
    for ((phase, times), slope) in phases {
        let interval = |slope: Slope| format!("{} to {}", figure(slope.low), figure(slope.high));
        let trend = [
            slope_cell(slope),
            slope.map_or(NONE.to_owned(), interval),
            duration(slope.map(|slope| change_s(engine, slope))),
        ];
        table.push([phase.to_string()].into_iter().chain(time_cells(times)).chain(trend));
    }
    table
}

fn batch_table(engine: &steps::Summary) -> Table {
    let mut table = Table::new(
        &["batch"],
        &["steps", "step p50", "p90", "p99", "slope", "schedule p50", "slope"],
    );
    for steps::BatchSummary { batch, all, .. } in &engine.batches {
        let ([step, schedule, ..], [step_slope, schedule_slope, ..]) =
            (all.time_us.0, all.slope_us_per_1000_blocks.0);
        let rest = [slope_cell(step_slope), median_cell(schedule), slope_cell(schedule_slope)];
        table.push(
            [batch.to_string(), count(all.steps)].into_iter().chain(time_cells(step)).chain(rest),
        );
    }
    table
}

fn slope_cell(slope: Option<Slope>) -> String {
    slope.map_or(NONE.to_owned(), |slope| figure(slope.estimate))
}

fn phase_plot(engines: &[Series<steps::Summary>], batch: Batch, phase: usize) -> Plot {
    let mut plot = Plot::new(format!("{} time ({batch})", PHASES[phase]), "cached blocks", "ms");
    for (index, engine) in engines.iter().enumerate() {
        let summaries = engine.data.batches.iter().filter(|summary| summary.batch == batch);
        let bins = summaries.flat_map(|summary| &summary.bins).filter_map(|bin| {
            Some((
                (bin.cache_size_from as f64).midpoint(bin.cache_size_to as f64),
                bin.time_us.0[phase]?,
            ))
        });
        plot.draw_quantiles((index, &engine.label), bins);
    }
    plot
}

/// Every worker in one table, and as bars side by side.
pub fn workers(workers: &[Series<workers::Summary>]) -> Vec<Block> {
    let mut table = Table::new(
        &["worker"],
        &["rank", "steps", "execute p50", "p90", "p99", "sample p50", "device p50", "p90", "p99"],
    );
    for worker in workers {
        let workers::Summary { steps, execute_us, sample_us, device_us } = worker.data;
        let cells = [worker.label.clone(), worker.rank().to_string(), count(steps)].into_iter();
        table.push(
            cells
                .chain(time_cells(execute_us))
                .chain([median_cell(sample_us)])
                .chain(time_cells(device_us)),
        );
    }
    let plot = |title: &str, times: fn(&workers::Summary) -> Option<Quantiles>| {
        let ranks = workers.iter().map(|worker| worker.rank().to_string());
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
    vec![Block::Table(table), Block::Plots(plots)]
}
