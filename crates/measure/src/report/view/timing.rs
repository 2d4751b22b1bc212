//! The section made from engines' step logs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use itertools::{Itertools, chain};

use super::plot::Plot;
use super::{FLEET, MAX_OUTLIERS, Section, cell, micros, time_cells};
use crate::report::series::Series;
use crate::report::stats::Slope;
use crate::report::steps::{self, Batch, Phase};
use common::table::{Table, count, counted, duration, figure};

const SLOPE_NOTE: &str = "A slope is microseconds per 1,000 cached blocks, between steps with the \
    same batch. Anything else that drifts as the cache fills, such as the machine's load, is slope too.";

const OVERLAP_NOTE: &str = " Its steps overlap, as with async scheduling, so a step's time is what \
    it adds after the end of the step before it.";

/// Each engine's phases and batch sizes, then plots with the engines overlaid.
pub fn engines(out: &mut Section, engines: &[Series<steps::Summary>]) {
    let engines =
        &if engines.len() < FLEET { engines.iter().collect() } else { fleet(out, engines) };
    for Series { name, data: engine } in engines {
        out.text(format!(
            "{}: {}, with {} to {} of {} blocks cached.{}",
            name.label,
            counted(engine.all.times.steps, "step"),
            count(engine.cache_size_min),
            count(engine.cache_size_max),
            count(engine.capacity_blocks),
            if engine.overlaps() { OVERLAP_NOTE } else { "" },
        ));
        out.text(verdict(engine));
        stalls(out, engine);
        out.table(batch_table(engine));
        out.table(phase_table(engine));
    }
    if !engines.is_empty() {
        out.text(SLOPE_NOTE);
    }
    for (place, (batch, steps)) in batches_to_plot(engines).enumerate() {
        let heading = (place > 0).then(|| format!("{batch}: {}", counted(steps, "step")));
        out.plots(heading, Phase::SHOWN.map(|phase| phase_plot(engines, batch, phase)));
    }
}

/// A row for the fleet, and one for each engine that stands out. Returns the engine to show in full.
fn fleet<'a>(
    out: &mut Section,
    engines: &'a [Series<steps::Summary>],
) -> Vec<&'a Series<steps::Summary>> {
    let cost_us = |one: &Series<steps::Summary>| {
        one.data.all.times.steady_us[Phase::Cost].map_or(0, |cost| cost.p50)
    };
    let stalled_us =
        |one: &Series<steps::Summary>| one.data.stalls.total_us - one.data.stalls.warm_up_us;
    let by_cost = engines.iter().sorted_by_key(|one| cost_us(one)).collect_vec();
    let typical = by_cost[by_cost.len() / 2];
    let usual_stalls_us =
        engines.iter().map(stalled_us).sorted().nth(engines.len() / 2).unwrap_or(0);
    let stands_out = |one: &&&Series<_>| {
        cost_us(one) / 3 > cost_us(typical) / 2
            || stalled_us(one) / 3 > usual_stalls_us.max(1_000_000)
    };
    let outliers = by_cost.iter().rev().filter(stands_out).collect_vec();
    out.text(format!(
        "Of {} engines, {} have steps half as long again as the median engine's, or stall far more. That engine is shown in full, and --json has all.",
        engines.len(),
        outliers.len()
    ));
    let mut table = Table::new(&["engine"], &["steps", "step p50", "p90", "p99", "stalled"]);
    for &engine in chain!([&typical], outliers.into_iter().take(MAX_OUTLIERS)) {
        let times = &engine.data.all.times;
        let cells = [engine.name.label.clone(), count(times.steps)];
        table.push(chain!(
            cells,
            time_cells(times.steady_us[Phase::Cost]),
            [micros(stalled_us(engine))]
        ));
    }
    out.table(table);
    vec![typical]
}

/// Each batch and its number of steps, the commonest first. But steps at one cache size plot as a
/// single dot. So the very first is the batch with the most steps outside its fullest bin, among
/// those with at least a quarter of the commonest one's steps.
fn batches_to_plot(engines: &[&Series<steps::Summary>]) -> impl Iterator<Item = (Batch, u64)> {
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
    let batches = counts.into_iter().map(|(batch, (steps, _))| (batch, steps));
    batches.sorted_by_key(|&(batch, steps)| (Some(batch) != leader, Reverse(steps)))
}

/// A phase's name in tables and plots, where a step's cost is called its time.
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
        "No phase changes with the cache by more than its noise, and by enough to matter.".into()
    } else {
        format!("Over this range, {}.", trends.join(", "))
    }
}

fn stalls(out: &mut Section, steps::Summary { stalls, .. }: &steps::Summary) {
    if stalls.count == 0 {
        return;
    }
    let (number, total) = (counted(stalls.count, "stall"), micros(stalls.total_us));
    let warm_up = match stalls.warm_up_count {
        0 => String::new(),
        some => format!(
            " Of those, {} came in the gate's warm-up, and took {}.",
            count(some),
            micros(stalls.warm_up_us)
        ),
    };
    out.text(format!(
        "{number} took {total} in all.{warm_up} Stalls are left out of the times, slopes and plots below."
    ));
    let mut table = Table::new(&["stall at", "batch"], &["step", "tokens", "took", "usually"]);
    for stall in &stalls.longest {
        let time = stall.t_unix_ns.map(|ns| UNIX_EPOCH + Duration::from_nanos(ns));
        table.push([
            cell(time, |time| humantime::format_rfc3339_millis(time).to_string()),
            format!("{}{}", stall.batch, if stall.warm_up { " (warm-up)" } else { "" }),
            cell(stall.step, count),
            count(stall.scheduled_tokens),
            micros(stall.cost_us),
            micros(stall.usual_us),
        ]);
    }
    out.table(table);
}

fn phase_table(engine: &steps::Summary) -> Table {
    let mut table =
        Table::new(&["phase"], &["p50", "p90", "p99", "slope", "95% interval", "over this range"]);
    for phase in engine.phases() {
        let slope = engine.all.slope_us_per_1000_blocks[phase];
        let interval = |slope: Slope| format!("{} to {}", figure(slope.low), figure(slope.high));
        let change = duration(slope.map(|slope| engine.change_us(slope) / 1e6));
        let trend = [slope_cell(slope), cell(slope, interval), change];
        let times = time_cells(engine.all.times.steady_us[phase]);
        table.push(chain!([name(phase).to_owned()], times, trend));
    }
    table
}

fn batch_table(engine: &steps::Summary) -> Table {
    let columns = ["steps", "step p50", "p90", "p99", "slope", "schedule p50", "slope"];
    let mut table = Table::new(&["batch"], &columns);
    let batches = engine.batches.iter().sorted_by_key(|summary| Reverse(summary.all.times.steps));
    for steps::BatchSummary { batch, all, .. } in batches {
        let times = |phase| time_cells(all.times.steady_us[phase]);
        let slope = |phase| slope_cell(all.slope_us_per_1000_blocks[phase]);
        let [schedule, ..] = times(Phase::Schedule);
        let rest = [slope(Phase::Cost), schedule, slope(Phase::Schedule)];
        table.push(chain!([batch.to_string(), count(all.times.steps)], times(Phase::Cost), rest));
    }
    table
}

fn slope_cell(slope: Option<Slope>) -> String {
    cell(slope, |slope| figure(slope.estimate))
}

fn phase_plot(engines: &[&Series<steps::Summary>], batch: Batch, phase: Phase) -> Plot {
    let mut plot = Plot::new(format!("{} time ({batch})", name(phase)), "cached blocks", "ms");
    for (index, Series { name, data: engine }) in engines.iter().enumerate() {
        let is_shown = engine.phases().any(|shown| shown == phase);
        let summaries = engine.batches.iter().filter(|summary| is_shown && summary.batch == batch);
        let bins = summaries.flat_map(|summary| &summary.bins).filter_map(|bin| {
            let middle = (bin.cache_size_from as f64).midpoint(bin.cache_size_to as f64);
            Some((middle, bin.times.steady_us[phase]?))
        });
        plot.draw_quantiles((index, &name.label), &bins.collect_vec());
    }
    plot
}
