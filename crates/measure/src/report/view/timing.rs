//! The section made from engines' step logs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use super::plot::Plot;
use super::{Block, median_cell, micros, time_cells};
use crate::report::series::Series;
use crate::report::stats::Slope;
use crate::report::steps::{self, Batch, Phase};
use common::table::{NONE, Table, count, counted, duration, figure};

const SLOPE_NOTE: &str = "A slope is microseconds per 1,000 cached blocks, between steps with the \
    same batch. Anything else that drifts as the cache fills, such as the machine's load, is slope too.";

const OVERLAP_NOTE: &str = " Its steps overlap, as with async scheduling, so a step's time is what \
    it adds after the end of the step before it.";

/// Each engine's phases and batch sizes, then plots with the engines overlaid.
pub fn engines(engines: &[Series<steps::Summary>]) -> Vec<Block> {
    let mut blocks = Vec::new();
    for Series { name, data: engine } in engines {
        blocks.push(Block::Text(format!(
            "{}: {}, with {} to {} of {} blocks cached.{}",
            name.label,
            counted(engine.all.times.steps, "step"),
            count(engine.cache_size_min),
            count(engine.cache_size_max),
            count(engine.capacity_blocks),
            if engine.overlaps() { OVERLAP_NOTE } else { "" },
        )));
        blocks.push(Block::Text(verdict(engine)));
        blocks.extend(stalls(engine));
        blocks.extend([batch_table(engine), phase_table(engine)].map(Block::Table));
    }
    if !engines.is_empty() {
        blocks.push(Block::Text(SLOPE_NOTE.to_owned()));
    }
    blocks.extend(batches_to_plot(engines).into_iter().enumerate().map(
        |(place, (batch, steps))| {
            let plots = Phase::SHOWN.map(|phase| phase_plot(engines, batch, phase)).into();
            match place {
                0 => Block::Plots(plots),
                _ => Block::FoldedPlots(format!("{batch}: {}", counted(steps, "step")), plots),
            }
        },
    ));
    blocks
}

/// Each batch and its steps, the commonest first. But steps at one cache size make a single dot, so
/// of those with a quarter as many or more, the one with the most at other sizes leads.
fn batches_to_plot(engines: &[Series<steps::Summary>]) -> Vec<(Batch, u64)> {
    let mut counts = BTreeMap::<Batch, (u64, u64)>::new();
    for summary in engines.iter().flat_map(|engine| &engine.data.batches) {
        let (steps, spread) = counts.entry(summary.batch).or_default();
        let in_one_bin = summary.bins.iter().map(|bin| bin.times.steps).max().unwrap_or(0);
        *steps += summary.all.times.steps;
        *spread += summary.all.times.steps - in_one_bin;
    }
    let most = counts.values().map(|&(steps, _)| steps).max().unwrap_or(0);
    let common = counts.iter().filter(|(_, (steps, _))| 4 * steps >= most);
    let leader = common.max_by_key(|(_, (steps, spread))| (spread, steps)).map(|(&batch, _)| batch);
    let mut batches = Vec::from_iter(counts.into_iter().map(|(batch, (steps, _))| (batch, steps)));
    batches.sort_by_key(|&(batch, steps)| (Some(batch) != leader, Reverse(steps)));
    batches
}

/// What people call a phase. To them a step's time is its cost.
fn name(phase: Phase) -> &'static str {
    match phase {
        Phase::Step | Phase::Cost => "step",
        Phase::Schedule => "schedule",
        Phase::Execute => "execute",
        Phase::Update => "update",
        Phase::Connector => "connector",
    }
}

fn verdict(engine: &steps::Summary) -> String {
    let slopes = &engine.all.slope_us_per_1000_blocks;
    let trends = Vec::from_iter(engine.trends.iter().filter_map(|&phase| {
        let change = engine.change_us(slopes[phase]?) / 1e6;
        let direction = if change > 0.0 { "grows" } else { "shrinks" };
        Some(format!("{} time {direction} by {}", name(phase), duration(change.abs())))
    }));
    if slopes[Phase::Cost].is_none() {
        "Too few steps have the same batch at different cache sizes to show a trend.".to_owned()
    } else if trends.is_empty() {
        "No phase changes with the cache by more than its noise, and by enough to matter."
            .to_owned()
    } else {
        format!("Over this range, {}.", trends.join(", "))
    }
}

fn stalls(engine: &steps::Summary) -> Vec<Block> {
    let stalls = &engine.stalls;
    if stalls.count == 0 {
        return Vec::new();
    }
    let mut table = Table::new(&["stall at", "batch"], &["step", "tokens", "took", "usually"]);
    for stall in &stalls.longest {
        let time = stall.t_unix_ns.map(|ns| UNIX_EPOCH + Duration::from_nanos(ns));
        table.push([
            time.map_or(NONE.to_owned(), |time| humantime::format_rfc3339_millis(time).to_string()),
            stall.batch.to_string(),
            stall.step.map_or(NONE.to_owned(), count),
            count(stall.scheduled_tokens),
            micros(stall.cost_us),
            micros(stall.usual_us),
        ]);
    }
    let text = format!(
        "{} took {} in all. Stalls are left out of the times, slopes and plots below.",
        counted(stalls.count, "stall"),
        micros(stalls.total_us),
    );
    vec![Block::Text(text), Block::Table(table)]
}

fn phase_table(engine: &steps::Summary) -> Table {
    let mut table =
        Table::new(&["phase"], &["p50", "p90", "p99", "slope", "95% interval", "over this range"]);
    for phase in engine.phases() {
        let slope = engine.all.slope_us_per_1000_blocks[phase];
        let interval = |slope: Slope| format!("{} to {}", figure(slope.low), figure(slope.high));
        let trend = [
            slope_cell(slope),
            slope.map_or(NONE.to_owned(), interval),
            duration(slope.map(|slope| engine.change_us(slope) / 1e6)),
        ];
        let times = time_cells(engine.all.times.steady_us[phase]);
        table.push([name(phase).to_owned()].into_iter().chain(times).chain(trend));
    }
    table
}

fn batch_table(engine: &steps::Summary) -> Table {
    let mut table = Table::new(
        &["batch"],
        &["steps", "step p50", "p90", "p99", "slope", "schedule p50", "slope"],
    );
    let mut batches = Vec::from_iter(&engine.batches);
    batches.sort_by_key(|summary| Reverse(summary.all.times.steps));
    for steps::BatchSummary { batch, all, .. } in batches {
        let (times, slopes) = (&all.times.steady_us, &all.slope_us_per_1000_blocks);
        let rest = [
            slope_cell(slopes[Phase::Cost]),
            median_cell(times[Phase::Schedule]),
            slope_cell(slopes[Phase::Schedule]),
        ];
        let cells = [batch.to_string(), count(all.times.steps)];
        table.push(cells.into_iter().chain(time_cells(times[Phase::Cost])).chain(rest));
    }
    table
}

fn slope_cell(slope: Option<Slope>) -> String {
    slope.map_or(NONE.to_owned(), |slope| figure(slope.estimate))
}

fn phase_plot(engines: &[Series<steps::Summary>], batch: Batch, phase: Phase) -> Plot {
    let mut plot = Plot::new(format!("{} time ({batch})", name(phase)), "cached blocks", "ms");
    for (index, Series { name, data: engine }) in engines.iter().enumerate() {
        let is_shown = engine.phases().any(|shown| shown == phase);
        let summaries = engine.batches.iter().filter(|summary| is_shown && summary.batch == batch);
        let bins = summaries.flat_map(|summary| &summary.bins).filter_map(|bin| {
            let middle = (bin.cache_size_from as f64).midpoint(bin.cache_size_to as f64);
            Some((middle, bin.times.steady_us[phase]?))
        });
        plot.draw_quantiles((index, &name.label), bins);
    }
    plot
}
