//! What is missing from a server's traces, and how that distorts the causes.

use itertools::Itertools;

use super::curve::NO_HASHES;
use crate::report::analysis::{Analysis, Engine};
use crate::report::series::SeriesName;
use common::table::{count, counted};

type Check<'a> = &'a dyn Fn(&Engine) -> Option<String>;

/// The caveats of one server's `engines`, which have labels. `sample` is its rate and its error.
pub fn of(engines: &[(&str, &Engine)], sample: Option<(u64, f64)>) -> Vec<String> {
    let hashed =
        || engines.iter().map(|(_, engine)| engine).filter(|engine| engine.domain.is_some());
    let (keys, domains) = (
        hashed().map(|one| one.key).unique().count(),
        hashed().map(|one| one.domain).unique().count(),
    );
    let is_apart = |engine: &Engine| {
        (engine.domain.is_some() && domains == 1 && hashed().count() > 1 && !engine.shares_blocks).then(|| {
            "it has no block in common with another engine, so their hashes may not be comparable, \
             and blocks that were on another engine would count as never seen. Before vLLM 0.29, or \
             with xxhash, engines need one PYTHONHASHSEED"
                .to_owned()
        })
    };
    let checks: [Check; 6] = [&first_rows, &gaps, &hashes, &fingerprints, &order, &is_apart];
    // A fleet's engines tend to have the same ones, so each is told once.
    let mut caveats = Vec::from_iter(checks.into_iter().filter_map(|check| {
        let mut found = engines.iter().filter_map(|(label, engine)| Some((label, check(engine)?)));
        let (label, caveat) = found.next()?;
        Some(match found.count() as u64 {
            0 => format!("{label}: {caveat}."),
            more => {
                format!("{label}: {caveat}. The same holds for {}.", counted(more, "more engine"))
            }
        })
    }));
    let effect = "so a block or a text that was on another engine counts as never seen";
    if keys > 1 {
        caveats.push(format!(
            "These engines have {keys} keys, {effect}. Give them one VPATCH_TRACE_KEY."
        ));
    } else if domains > 1 {
        caveats.push(format!(
            "These engines differ in VPATCH_TRACE_SAMPLE or in block size, {effect}."
        ));
    }
    caveats.extend(sample.map(|(rate, error)| {
        format!(
            "One hash in {} was analysed. The hit rate is exact, and a cause is within about {:.1} \
             points. A shared passage of under {} tokens may go unseen.",
            count(rate),
            error * 100.0,
            count(rate.saturating_mul(96))
        )
    }));
    caveats
}

fn first_rows(engine: &Engine) -> Option<String> {
    let earlier = Some(engine.earlier_requests()).filter(|&earlier| earlier > 0)?;
    Some(format!(
        "the first rows are missing: the trace begins at request {}. A block that was last used \
         before then counts as never seen, though it may have been evicted",
        count(earlier + 1)
    ))
}

fn gaps(engine: &Engine) -> Option<String> {
    let later = engine
        .missing_requests()
        .checked_sub(engine.earlier_requests())
        .filter(|&later| later > 0)?;
    Some(format!(
        "the trace lacks {} that had not ended, or whose rows were lost. Their blocks count as never seen",
        counted(later, "request")
    ))
}

fn hashes(engine: &Engine) -> Option<String> {
    (engine.lacks_hashes && !engine.has_caching_off())
        .then(|| format!("misses are unexplained, because {NO_HASHES}"))
}

fn fingerprints(engine: &Engine) -> Option<String> {
    let effect = "so text that follows a change in a prompt counts as never seen";
    (engine.domain.is_some() && !engine.has_chunks).then(|| match engine.capacity_blocks {
        0 => format!("a Mooncake trace has no cache, so this is one with no limit. It has no fingerprints, {effect}"),
        _ if engine.info.is_some() => format!("its rows have no fingerprints, {effect}"),
        _ => format!("an earlier cache-trace wrote it, with no fingerprints or settings, {effect}, and speculative decoding does not show"),
    })
}

fn order(engine: &Engine) -> Option<String> {
    (engine.late_rows > 0).then(|| {
        let rows = counted(engine.late_rows, "row");
        format!("{rows} came long after later ones, which blurs the causes. Name the logs, and do not join them")
    })
}

/// Warns of a likely replica of the engine at `index`, whose log is in another folder.
pub fn replica_elsewhere(
    analysis: &Analysis,
    names: &[SeriesName],
    index: usize,
) -> Option<String> {
    let engine = &analysis.engines[index];
    let (from_ns, to_ns) = engine.span_ns.filter(|_| engine.capacity_blocks > 0)?;
    let (name, _) = names.iter().zip(&analysis.engines).find(|(name, other)| {
        name.folder != names[index].folder
            && other.server != engine.server
            && other.span_ns.is_some_and(|(from, to)| from <= to_ns && from_ns <= to)
            && analysis.share_a_block(engine, other)
    })?;
    Some(format!(
        "{} ran at the same time, and counts as another run. If they are replicas, put their logs \
         in one folder.",
        name.label
    ))
}
