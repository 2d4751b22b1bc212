//! What is missing from a server's traces, and how that distorts the causes.

use super::curve::NO_HASHES;
use super::servers::Engine;
use super::tally::Tally;
use super::workload::{MAX_BLOCKS, Workload};
use crate::report::series::Series;
use common::table::{count, counted};

/// The caveats of one server's `engines`, which are among `all`.
pub fn of(engines: &[Engine], all: &[Series<Tally>]) -> Vec<String> {
    let mut caveats = Vec::new();
    for engine in engines {
        let found = gaps(engine.workload).into_iter().chain(no_shared_block(engine, engines));
        caveats.extend(found.map(|caveat| format!("{}: {caveat}.", engine.name.label)));
    }
    caveats.extend(engines.iter().find_map(|engine| replica_elsewhere(engine, all)));
    caveats
}

fn gaps(workload: &Workload) -> Vec<String> {
    let mut gaps = Vec::new();
    let earlier = workload.earlier_requests();
    if earlier > 0 {
        gaps.push(format!(
            "the first rows are missing: the trace begins at request {}. A block that was last \
             used before then counts as never seen, though it may have been evicted",
            count(earlier + 1)
        ));
    }
    if let later @ 1.. = workload.missing_requests().saturating_sub(earlier) {
        gaps.push(format!(
            "the trace lacks {} that had not ended, or whose rows were lost. Their blocks count as \
             never seen",
            counted(later, "request")
        ));
    }
    if workload.lacks_hashes {
        gaps.push(format!("misses are unexplained, because {NO_HASHES}"));
    }
    if workload.truncated {
        gaps.push(format!(
            "misses after the first {} are unexplained, because a report stores at most {} blocks",
            counted(workload.requests.len() as u64, "request"),
            count(MAX_BLOCKS)
        ));
    }
    gaps
}

/// Warns of an engine that shares no block with another, as only that proves that they hash alike.
fn no_shared_block(engine: &Engine, engines: &[Engine]) -> Option<String> {
    let has_blocks = |engine: &&Engine| engine.workload.contents.len() > 0;
    let others = || engines.iter().filter(has_blocks).filter(|other| !std::ptr::eq(*other, engine));
    let shares = others().any(|other| engine.workload.shares_with(other.workload));
    (has_blocks(&engine) && others().next().is_some() && !shares).then(|| {
        "it has no block in common with another engine, so their hashes may not be comparable, and \
         blocks that were on another engine would count as never seen. Engines need one block size \
         and, before vLLM 0.29 or with xxhash, one PYTHONHASHSEED"
            .to_owned()
    })
}

/// Warns of a likely replica whose log is in another folder, and so counts as a separate run.
fn replica_elsewhere(engine: &Engine, all: &[Series<Tally>]) -> Option<String> {
    let (from_ns, to_ns) = engine.workload.span_ns?;
    let other = all.iter().find(|Series { name, data: Tally { workload, .. } }| {
        name.folder != engine.name.folder
            && workload.span_ns.is_some_and(|(from, to)| from <= to_ns && from_ns <= to)
            && engine.workload.shares_with(workload)
    })?;
    Some(format!(
        "{} ran at the same time, and counts as another run. If they are replicas, put their logs \
         in one folder.",
        other.name.label
    ))
}
