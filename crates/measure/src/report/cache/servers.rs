//! Which engines served together, so that a request could have gone to any of them.

use itertools::Itertools;

use super::tally::Tally;
use super::workload::Workload;
use crate::report::series::{Name, Series};

/// For how long after its last row a replica is taken to be still there.
const REPLICA_GRACE_NS: u64 = 60_000_000_000;

/// One engine of a server.
pub struct Engine<'a> {
    pub name: &'a Name,
    pub workload: &'a Workload,
    /// When its cache was gone, as far as can be told.
    ended_ns: u64,
}

impl Engine<'_> {
    /// Whether it was there at `time_ns`, with blocks that a request of `other` could use.
    pub fn could_serve(&self, other: &Workload, time_ns: u64) -> bool {
        time_ns <= self.ended_ns && self.workload.block_size == other.block_size
    }
}

/// The places in `traces` of each server's engines.
///
/// Logs in different folders are different runs. Within a folder, an engine belongs to the server
/// before it if they ran at the same time, or if it has a data-parallel rank that this lacks.
pub fn group(traces: &[Series<Tally>]) -> Vec<Vec<usize>> {
    let span = |place: usize| traces[place].data.workload.span_ns.unwrap_or_default();
    let name = |place: usize| &traces[place].name;
    let rank = |place: usize| name(place).writer.dp_rank;
    let places = (0..traces.len()).sorted_by_key(|&place| (&name(place).folder, span(place)));

    let mut servers: Vec<Vec<usize>> = Vec::new();
    for place in places {
        let takes_it = |server: &&mut Vec<usize>| {
            let overlaps = |&other: &usize| span(place).0 <= span(other).1;
            let has_other_rank = |&other: &usize| rank(other) != rank(place);
            name(server[0]).folder == name(place).folder
                && (server.iter().any(overlaps) || server.iter().all(has_other_rank))
        };
        match servers.last_mut().filter(takes_it) {
            Some(server) => server.push(place),
            None => servers.push(vec![place]),
        }
    }
    servers.iter_mut().for_each(|server| server.sort_unstable());
    servers.sort_unstable();
    servers
}

/// The engines at `places`. A trace does not say when its engine stopped. One that is alone in its
/// rank lasts as long as its server; a replica, or one that was restarted, may have gone.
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
