//! What each cache gave, and what another size would give.

use super::plot::{Mark, Plot};
use super::{Block, time_cells};
use crate::report::cache::{HIT_SHARES, Summary};
use crate::report::series::{Name, Series};
use common::table::{NONE, Table, count, percent};

/// Hit rates, and TTFT by how much of the prompt hit.
pub fn hits(caches: &[Series<Summary>]) -> Vec<Block> {
    let mut totals = Table::new(
        &["trace"],
        &["requests", "prompt tokens", "cached", "hit rate", "evicted blocks", "preemptions"],
    );
    let mut bands = Table::new(
        &["trace", "cached share"],
        &["requests", "prompt p50", "TTFT p50", "p90", "p99"],
    );
    let mut plot =
        Plot::new("Median TTFT by cached share", "share of the prompt that was cached", "ms")
            .with_categories(HIT_SHARES);
    let traffics = caches.iter().flat_map(|Series { name: Name { label, .. }, data }| {
        [(label.clone(), &data.live), (format!("{label} (replayed)"), &data.replayed)]
    });
    for (index, (name, traffic)) in traffics.filter(|(_, traffic)| traffic.requests > 0).enumerate()
    {
        totals.push([
            name.clone(),
            count(traffic.requests),
            count(traffic.prompt_tokens),
            count(traffic.cached_tokens),
            percent(traffic.hit_rate),
            count(traffic.evicted_blocks),
            count(traffic.preemptions),
        ]);
        for band in &traffic.by_hit_share {
            let Some(lengths) = band.prompt_tokens else {
                continue;
            };
            let cells =
                [name.clone(), band.hit_share.to_owned(), count(band.requests), count(lengths.p50)];
            bands.push(cells.into_iter().chain(time_cells(band.ttft_us)));
        }
        let bars = traffic.by_hit_share.iter().enumerate();
        let bars =
            bars.filter_map(|(place, band)| Some((place as f64, band.ttft_us?.p50 as f64 / 1e3)));
        plot.draw((index, &name), Mark::Bar, bars);
    }
    let mut blocks = vec![Block::Table(totals), Block::Table(bands), Block::Plots(vec![plot])];
    blocks.extend(caches.iter().filter(|cache| cache.data.never_admitted > 0).map(|cache| {
        let requests = count(cache.data.never_admitted);
        Block::Text(format!(
            "{}: requests that ended in the queue are left out: {requests}.",
            cache.name.label
        ))
    }));
    blocks
}

/// What other sizes of cache would have given.
pub fn capacity(caches: &[Series<Summary>]) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut plot = Plot::new(
        "Hit rate against cache capacity",
        "cache capacity in tokens",
        "prompt tokens cached, %",
    );
    plot.explain("predicted", Mark::Line);
    plot.explain("measured", Mark::Ring);
    for (index, Series { name: Name { label, .. }, data: cache }) in caches.iter().enumerate() {
        let Some(curve) = &cache.capacity_curve else {
            let reason = cache.no_curve_because.unwrap_or_default();
            blocks.push(Block::Text(format!("{label}: no curve, because {reason}.")));
            continue;
        };
        let (traced, block_size) = (u64::from(cache.capacity_blocks), u64::from(cache.block_size));
        let tokens = |blocks: u64| blocks.saturating_mul(block_size);
        blocks.push(Block::Text(format!(
            "{label}: measured {} with {} blocks. Twice as many would give {}, and no limit {}.",
            percent(curve.measured_hit_rate),
            count(traced),
            percent(curve.at(2 * traced)),
            percent(curve.unlimited_hit_rate),
        )));
        let mut table =
            Table::new(&[], &["size", "blocks", "tokens", "predicted hit rate", "evicted blocks"]);
        for point in &curve.points {
            let size = (traced > 0)
                .then(|| format!("{:.2}x", point.capacity_blocks as f64 / traced as f64));
            table.push([
                size.unwrap_or(NONE.to_owned()),
                count(point.capacity_blocks),
                count(tokens(point.capacity_blocks)),
                percent(point.hit_rate),
                count(point.evicted_blocks),
            ]);
        }
        blocks.push(Block::Table(table));
        blocks.extend(curve.caveats.iter().cloned().map(Block::Text));

        // Past the first capacity that evicts nothing the line is flat, and would squeeze the rest.
        let roomy = curve.points.iter().find(|point| point.evicted_blocks == 0);
        let end = roomy.map_or(u64::MAX, |point| point.capacity_blocks.max(traced));
        let line = curve.points.iter().filter(|point| point.capacity_blocks <= end);
        let place = |blocks, rate: f64| (tokens(blocks) as f64, rate * 100.0);
        plot.draw(
            (index, label),
            Mark::Line,
            line.map(|point| place(point.capacity_blocks, point.hit_rate)),
        );
        plot.draw((index, label), Mark::Ring, [place(traced, curve.measured_hit_rate)]);
    }
    blocks.insert(0, Block::Plots(vec![plot]));
    blocks
}
