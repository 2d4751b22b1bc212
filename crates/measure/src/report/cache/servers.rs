//! Which engines served together, so that a request could have gone to any of them.

use itertools::Itertools;

use super::tally::Tally;
use super::workload::Workload;
use crate::report::series::{Series, SeriesName};

/// For how long after its last row a replica is assumed to be still running.
const REPLICA_GRACE_NS: u64 = 60_000_000_000;

/// One engine of a server.
pub struct Engine<'a> {
    pub name: &'a SeriesName,
    pub workload: &'a Workload,
    /// When it stopped, as far as the traces show.
    ended_ns: u64,
}

impl Engine<'_> {
    /// Whether it was running at `time_ns`, with blocks that a request of `other` could use.
    pub fn could_serve(&self, other: &Workload, time_ns: u64) -> bool {
        time_ns <= self.ended_ns && self.workload.block_size == other.block_size
    }
}

/// The indexes in `traces` of each server's engines.
///
/// Logs in different folders are different runs. Within a folder, an engine joins the server before
/// it if they ran at the same time, or if that server has no engine of its data-parallel rank.
pub fn group(traces: &[Series<Tally>]) -> Vec<Vec<usize>> {
    let span = |place: usize| traces[place].data.workload.span_ns.unwrap_or_default();
    let name = |place: usize| &traces[place].name;
    let rank = |place: usize| name(place).writer.dp_rank;
    let places = (0..traces.len()).sorted_by_key(|&place| (&name(place).folder, span(place)));

    let mut servers: Vec<Vec<usize>> = Vec::new();
    for place in places {
        let can_join = |server: &&mut Vec<usize>| {
            let overlaps = |&other: &usize| span(place).0 <= span(other).1;
            let has_other_rank = |&other: &usize| rank(other) != rank(place);
            name(server[0]).folder == name(place).folder
                && (server.iter().any(overlaps) || server.iter().all(has_other_rank))
        };
        match servers.last_mut().filter(can_join) {
            Some(server) => server.push(place),
            None => servers.push(vec![place]),
        }
    }
    servers.iter_mut().for_each(|server| server.sort_unstable());
    servers.sort_unstable();
    servers
}

/// The engines at the indexes `places`. A trace does not say when its engine stopped. A rank's only
/// engine is assumed to last as long as its server, but a replica or a restarted one may have gone.
pub fn engines<'a>(traces: &'a [Series<Tally>], places: &[usize]) -> Vec<Engine<'a>> {
    let engine = |&place: &usize| {
        let Series { name, data: Tally { workload, .. } } = &traces[place];
        let has_rank = |&&other: &&usize| traces[other].name.writer.dp_rank == name.writer.dp_rank;
        let ended_ns = match workload.span_ns {
            Some((_, last_ns)) if places.iter().filter(has_rank).count() > 1 => {
                last_ns.saturating_add(REPLICA_GRACE_NS)
            }
            _ => u64::MAX,
        };
        Engine { name, workload, ended_ns }
    };
    places.iter().map(engine).collect()
}
