//! What each cache gave, and what another size would give.

use itertools::chain;

use super::plot::{Mark, Plot};
use super::{Section, cell, time_cells};
use crate::report::cache::{CacheSummary, HIT_SHARES};
use crate::report::series::{Series, SeriesName};
use crate::report::stats::share;
use common::table::{Table, count, percent};

/// Hit rates, and TTFT by how much of the prompt hit.
pub fn hits(out: &mut Section, caches: &[Series<CacheSummary>]) {
    let columns =
        ["requests", "prompt tokens", "cached", "hit rate", "evicted blocks", "preemptions"];
    let mut totals = Table::new(&["trace"], &columns);
    let columns = ["requests", "prompt p50", "TTFT p50", "p90", "p99"];
    let mut bands = Table::new(&["trace", "cached share"], &columns);
    let plot =
        Plot::new("Median TTFT by cached share", "share of the prompt that was cached", "ms");
    let mut plot = plot.with_categories(HIT_SHARES);
    let traffics = caches.iter().flat_map(|Series { name: SeriesName { label, .. }, data }| {
        [(label.clone(), &data.live), (format!("{label} (replayed)"), &data.replayed)]
    });
    for (index, (name, traffic)) in traffics.filter(|(_, each)| each.requests > 0).enumerate() {
        let sizes = [traffic.requests, traffic.prompt_tokens, traffic.cached_tokens].map(count);
        let losses = [traffic.evicted_blocks, traffic.preemptions].map(count);
        totals.push(chain!([name.clone()], sizes, [percent(traffic.hit_rate)], losses));
        let mut bars = Vec::new();
        for (place, band) in traffic.by_hit_share.0.iter().enumerate() {
            let Some(lengths) = band.prompt_tokens.quantiles() else { continue };
            let labels = [name.clone(), band.hit_share.to_owned()];
            let ttft_us = band.ttft_us.quantiles();
            bands.push(chain!(
                labels,
                [band.requests, lengths.p50].map(count),
                time_cells(ttft_us)
            ));
            bars.extend(ttft_us.map(|times| (place as f64, times.p50 as f64 / 1e3)));
        }
        plot.draw((index, &name), Mark::Bar, bars);
    }
    out.table(totals);
    out.table(bands);
    out.plots(None, [plot]);
    for Series { name, data } in caches.iter().filter(|cache| cache.data.never_admitted > 0) {
        let (label, requests) = (&name.label, count(data.never_admitted));
        out.text(format!("{label}: requests that ended in the queue are left out: {requests}."));
    }
}

/// What other sizes of cache would have given.
pub fn capacity(out: &mut Section, caches: &[Series<CacheSummary>]) {
    out.plots(None, [capacity_plot(caches)]);
    for Series { name: SeriesName { label, .. }, data: cache } in caches {
        let Some(curve) = &cache.capacity_curve else {
            let reason = cache.no_curve_because.unwrap_or_default();
            out.text(format!("{label}: no curve, because {reason}."));
            continue;
        };
        let traced = u64::from(cache.capacity_blocks);
        out.text(format!(
            "{label}: measured {} with {} blocks. Twice as many would give {}, and no limit {}.",
            percent(curve.measured_hit_rate),
            count(traced),
            percent(curve.at(2 * traced)),
            percent(curve.unlimited_hit_rate),
        ));
        let columns = ["size", "blocks", "tokens", "predicted hit rate", "evicted blocks"];
        let mut table = Table::new(&[], &columns);
        for point in &curve.points {
            table.push([
                cell(share(point.capacity_blocks, traced), |size| format!("{size:.2}x")),
                count(point.capacity_blocks),
                count(tokens(cache, point.capacity_blocks)),
                percent(point.hit_rate),
                count(point.evicted_blocks),
            ]);
        }
        out.table(table);
        curve.caveats.iter().for_each(|caveat| out.text(caveat));
    }
}

fn capacity_plot(caches: &[Series<CacheSummary>]) -> Plot {
    let title = "Hit rate against cache capacity";
    let mut plot = Plot::new(title, "cache capacity in tokens", "prompt tokens cached, %");
    plot.explain("predicted", Mark::Line);
    plot.explain("measured", Mark::Ring);
    for (index, Series { name, data: cache }) in caches.iter().enumerate() {
        let Some(curve) = &cache.capacity_curve else { continue };
        let traced = u64::from(cache.capacity_blocks);
        // Past the first capacity that evicts nothing the line is flat, and would squeeze the rest.
        let roomy = curve.points.iter().find(|point| point.evicted_blocks == 0);
        let end = roomy.map_or(u64::MAX, |point| point.capacity_blocks.max(traced));
        let place = |blocks, rate: f64| (tokens(cache, blocks) as f64, rate * 100.0);
        let shown = curve.points.iter().filter(|point| point.capacity_blocks <= end);
        let line = shown.map(|point| place(point.capacity_blocks, point.hit_rate));
        plot.draw((index, &name.label), Mark::Line, line);
        plot.draw((index, &name.label), Mark::Ring, [place(traced, curve.measured_hit_rate)]);
    }
    plot
}

fn tokens(cache: &CacheSummary, blocks: u64) -> u64 {
    blocks.saturating_mul(cache.block_size.into())
}
