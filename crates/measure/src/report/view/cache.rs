//! What each cache gave, and what another size would give.

use itertools::{Itertools, chain};

use super::plot::{Mark, Plot};
use super::{FLEET, MAX_OUTLIERS, Section, cell, time_cells};
use crate::report::cache::{CacheSummary, Curve, HIT_SHARES, ServerSummary, TraceReport, Traffic};
use crate::report::stats::share;
use common::table::{Table, count, figure, percent};

/// An engine stands out if its hit rate is this far from its fleet's, over this many requests.
const OUTLIER: f64 = 0.1;
const MIN_REQUESTS: u64 = 50;

/// Each engine, except that a fleet is one.
fn shown(report: &TraceReport) -> Vec<(&str, &CacheSummary)> {
    let of = |server| -> Vec<_> {
        let server: &ServerSummary = server;
        let engines = server.members.iter().map(|&index| &report.caches[index]);
        match server.members.len() {
            FLEET.. => vec![(server.label.as_str(), &server.fleet)],
            _ => engines.map(|one| (one.name.label.as_str(), &one.data)).collect(),
        }
    };
    report.servers.iter().flat_map(of).collect()
}

/// The engines of each fleet whose hit rate is far from the rest's.
pub fn outliers(out: &mut Section, report: &TraceReport) {
    for server in report.servers.iter().filter(|server| server.members.len() >= FLEET) {
        let engines = server.members.iter().map(|&index| &report.caches[index]);
        let engines = engines.filter(|one| one.data.live.requests >= MIN_REQUESTS);
        let distance = |live: &Traffic| (live.hit_rate.unwrap_or(0.0) - server.all.rate()).abs();
        let far = engines.filter(|one| distance(&one.data.live) >= OUTLIER);
        let far = far
            .sorted_by(|a, b| distance(&b.data.live).total_cmp(&distance(&a.data.live)))
            .collect_vec();
        let (label, all, points) = (&server.label, server.members.len(), OUTLIER * 100.0);
        out.text(format!(
            "{label}: {} of {all} engines are {points} points or more from the fleet's hit rate. --json has each one's figures.",
            far.len()
        ));
        let mut table =
            Table::new(&["engine", "host", "what differs most"], &["requests", "hit rate"]);
        for engine in far.into_iter().take(MAX_OUTLIERS) {
            let CacheSummary { live, misses, engine_info, .. } = &engine.data;
            let mut own = server.all;
            (own.prompt_tokens, own.hit_rate, own.misses) =
                (live.prompt_tokens, live.hit_rate, *misses);
            let (cause, change) = own.main_difference(&server.all);
            let host = cell(engine_info.as_ref().and_then(|info| info.host.clone()), |host| host);
            let change = format!("{}, {:+.1} points", cause.name(), change * 100.0);
            table.push([
                engine.name.label.clone(),
                host,
                change,
                count(live.requests),
                percent(live.hit_rate),
            ]);
        }
        out.table(table);
    }
}

/// Hit rates, and TTFT by how much of the prompt hit.
pub fn hits(out: &mut Section, report: &TraceReport) {
    let caches = shown(report);
    let columns = [
        "requests",
        "prompt tokens",
        "cached",
        "hit rate",
        "by connector",
        "evicted blocks",
        "preemptions",
    ];
    let mut totals = Table::new(&["trace"], &columns);
    let columns = ["requests", "prompt p50", "TTFT p50", "p90", "p99"];
    let mut bands = Table::new(&["trace", "cached share"], &columns);
    let plot =
        Plot::new("Median TTFT by cached share", "share of the prompt that was cached", "ms");
    let mut plot = plot.with_categories(HIT_SHARES);
    let traffics = caches.iter().flat_map(|(label, cache)| {
        [(label.to_string(), &cache.live), (format!("{label} (replayed)"), &cache.replayed)]
    });
    for (index, (name, traffic)) in traffics.filter(|(_, each)| each.requests > 0).enumerate() {
        let sizes = [traffic.requests, traffic.prompt_tokens, traffic.cached_tokens].map(count);
        let loaded =
            share(traffic.connector_tokens, traffic.prompt_tokens).filter(|&share| share > 0.0);
        let losses = [traffic.evicted_blocks, traffic.preemptions].map(count);
        totals.push(chain!([name.clone()], sizes, [traffic.hit_rate, loaded].map(percent), losses));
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
    for (label, cache) in caches.iter().filter(|(_, cache)| cache.never_admitted > 0) {
        let requests = count(cache.never_admitted);
        out.text(format!("{label}: requests that ended in the queue are left out: {requests}."));
    }
}

/// What other sizes of cache would have given.
pub fn capacity(out: &mut Section, report: &TraceReport) {
    let caches = shown(report);
    out.plots(None, [capacity_plot(&caches)]);
    for (label, cache) in caches {
        let Some(curve) = &cache.capacity_curve else {
            let reason = cache.no_curve_because.unwrap_or_default();
            out.text(format!("{label}: no curve, because {reason}."));
            continue;
        };
        out.text(format!("{label}: {}", capacity_headline(cache, curve)));
        let columns = ["size", "blocks", "tokens", "GiB", "predicted hit rate", "evicted blocks"];
        let mut table = Table::new(&[], &columns);
        for point in &curve.points {
            table.push([
                cell(share(point.capacity_blocks, cache.capacity_blocks.into()), |size| {
                    format!("{size:.2}x")
                }),
                count(point.capacity_blocks),
                count(tokens(cache, point.capacity_blocks)),
                cell(point.capacity_gib, figure),
                percent(point.hit_rate),
                count(point.evicted_blocks),
            ]);
        }
        out.table(table);
        curve.caveats.iter().for_each(|caveat| out.text(caveat));
    }
}

fn capacity_headline(cache: &CacheSummary, curve: &Curve) -> String {
    let (traced, unlimited) = (u64::from(cache.capacity_blocks), percent(curve.unlimited_hit_rate));
    if traced == 0 {
        return format!(
            "with blocks of {} tokens, no limit would give {unlimited}.",
            cache.block_size
        );
    }
    format!(
        "measured {}{} with {} blocks an engine. Twice as many would give {}, and no limit {unlimited}.",
        percent(curve.measured_hit_rate),
        if cache.live.connector_tokens > 0 {
            " locally, without the KV connector's hits,"
        } else {
            ""
        },
        count(traced),
        percent(curve.at(2 * traced)),
    )
}

fn capacity_plot(caches: &[(&str, &CacheSummary)]) -> Plot {
    let title = "Hit rate against cache capacity";
    let mut plot =
        Plot::new(title, "an engine's cache capacity in tokens", "prompt tokens cached, %");
    plot.explain("predicted", Mark::Line);
    plot.explain("measured", Mark::Ring);
    for (index, &(label, cache)) in caches.iter().enumerate() {
        let Some(curve) = &cache.capacity_curve else { continue };
        let traced = u64::from(cache.capacity_blocks);
        // Once it is within a point of its limit the line is flat, and would squeeze the rest.
        let roomy =
            curve.points.iter().find(|point| curve.unlimited_hit_rate - point.hit_rate < 0.01);
        let end = roomy.map_or(u64::MAX, |point| point.capacity_blocks.max(traced));
        let place = |blocks, rate: f64| (tokens(cache, blocks) as f64, rate * 100.0);
        let shown = curve.points.iter().filter(|point| point.capacity_blocks <= end);
        plot.draw(
            (index, label),
            Mark::Line,
            shown.map(|point| place(point.capacity_blocks, point.hit_rate)),
        );
        plot.draw(
            (index, label),
            Mark::Ring,
            (traced > 0).then(|| place(traced, curve.measured_hit_rate)),
        );
    }
    plot
}

fn tokens(cache: &CacheSummary, blocks: u64) -> u64 {
    blocks.saturating_mul(cache.block_size.into())
}
