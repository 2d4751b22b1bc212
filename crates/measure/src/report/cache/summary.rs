//! The part of the report that comes from cache traces.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::advice::{Advice, Adviser};
use super::caveats;
use super::changes::Change;
use super::curve::Curve;
use super::explain::Explanation;
use super::prefixes::Prefix;
use super::tally::Tally;
use super::timeline::Interval;
use super::traces::{Counts, Period, ServerTally};
use super::traffic::Traffic;
use crate::clock;
use crate::report::analysis::{Analysis, Cause, Engine, Misses};
use crate::report::read::{EngineInfo, HexId};
use crate::report::series::{Series, SeriesName};
use common::table::counted;

#[derive(Default, Serialize)]
pub struct TraceReport {
    pub caches: Vec<Series<CacheSummary>>,
    pub servers: Vec<ServerSummary>,
    /// The rows of `--request`.
    pub requests: Vec<Explanation>,
    /// For each session, from when to when the gate's requests ran.
    #[serde(skip)]
    pub warm_ups: BTreeMap<HexId, (u64, u64)>,
}

/// One engine's cache, in one period.
#[derive(Serialize)]
pub struct CacheSummary {
    pub block_size: u32,
    pub capacity_blocks: u32,
    pub engine_info: Option<EngineInfo>,
    /// Requests that ended in the queue, and so never used the cache.
    pub never_admitted: u64,
    /// Clients' requests.
    pub live: Traffic,
    /// The readiness gate's requests, which would distort the others' figures.
    pub replayed: Traffic,
    /// The uncached tokens of clients' requests.
    pub misses: Misses,
    /// Those of its server.
    pub prefixes: Vec<Prefix>,
    pub capacity_curve: Option<Curve>,
    pub no_curve_because: Option<&'static str>,
}

/// The clients' requests to engines that served together, in one period.
#[derive(Serialize)]
pub struct ServerSummary {
    pub label: String,
    /// The labels of its engines' caches.
    pub caches: Vec<String>,
    #[serde(flatten)]
    pub all: Interval,
    /// One hash in this many was analysed.
    pub sample: u64,
    /// Half of the 95% interval of a cause's share of the prompt tokens, where that is over 1.
    pub sampling_error: Option<f64>,
    pub prefix_changes: Vec<Change>,
    pub advice: Vec<Advice>,
    /// The cause whose advice would help most.
    pub best_advice: Option<Cause>,
    pub caveats: Vec<String>,
    pub timeline: Vec<Interval>,
    /// The stretches between the moments at which the hit rate changed.
    pub phases: Vec<Interval>,
    /// Its engines taken together, with the indexes of each one's own summary.
    #[serde(skip)]
    pub fleet: CacheSummary,
    #[serde(skip)]
    pub members: Vec<usize>,
}

/// One engine in one period.
struct Member<'a> {
    name: SeriesName,
    index: usize,
    tally: &'a Tally,
}

impl TraceReport {
    /// `names` are those of the engines, and `capacities` the user's points on each curve.
    pub(super) fn of(
        mut counts: Counts,
        names: &[SeriesName],
        analysis: &Analysis,
        capacities: &[u64],
    ) -> Self {
        let mut report =
            Self { requests: std::mem::take(&mut counts.explained), ..Self::default() };
        report.requests.iter_mut().for_each(|row| row.name_engines(names));
        for (name, engine) in names.iter().zip(&analysis.engines) {
            report.warm_ups.extend(name.writer.session.zip(engine.warm_up_ns));
        }
        let mut groups = Vec::new();
        for (engines, periods) in analysis.servers.iter().zip(&counts.servers) {
            for (&period, whole) in periods {
                let members =
                    engines.iter().filter_map(|&index| member(&counts, names, index, period));
                let members = members.sorted_by_key(|one| (one.tally.log, one.index)).collect_vec();
                groups.push((
                    members,
                    whole,
                    period,
                    periods.len() == 1 && counts.selection.is_all(),
                ));
            }
        }
        groups.sort_by_key(|(members, _, period, _)| (members[0].tally.log, period.part));
        for (members, whole, period, is_whole) in groups {
            let prefixes = whole.prefixes.summary(analysis, is_whole);
            let mut server = ServerSummary::of(&members, whole, analysis, &prefixes, capacities);
            server.label += &suffix(&counts, period);
            server.caveats.extend(caveats::replica_elsewhere(analysis, names, members[0].index));
            for Member { mut name, index, tally } in members {
                name.label += &suffix(&counts, period);
                server.caches.push(name.label.clone());
                server.members.push(report.caches.len());
                let data =
                    CacheSummary::of(tally, &[&analysis.engines[index]], &prefixes, capacities);
                report.caches.push(Series { name, data });
            }
            report.servers.push(server);
        }
        report
    }
}

fn member<'a>(
    counts: &'a Counts,
    names: &[SeriesName],
    index: usize,
    period: Period,
) -> Option<Member<'a>> {
    let periods = counts.engines.get(index)?;
    let (tally, name) = (periods.get(&period)?, &names[index]);
    let is_split = periods.keys().any(|other| other.run != period.run);
    let name = if is_split { name.in_log(&counts.logs[tally.log?.0]) } else { name.clone() };
    Some(Member { name, index, tally })
}

/// What tells a part of `--split-at` from the others.
fn suffix(counts: &Counts, period: Period) -> String {
    match (&counts.selection.splits_ns[..], period.part) {
        ([], _) => String::new(),
        ([first, ..], 0) => format!(" before {}", clock::moment(*first)),
        (splits, part) => format!(" from {}", clock::moment(splits[part - 1])),
    }
}

impl CacheSummary {
    fn of(tally: &Tally, engines: &[&Engine], prefixes: &[Prefix], capacities: &[u64]) -> Self {
        let curve = Curve::of(tally, engines, capacities);
        let all_blocks: u64 = engines.iter().map(|engine| u64::from(engine.capacity_blocks)).sum();
        Self {
            block_size: engines.iter().map(|engine| engine.block_size).max().unwrap_or(1),
            capacity_blocks: (all_blocks / engines.len() as u64) as u32,
            engine_info: engines.iter().find_map(|engine| engine.info.clone()),
            never_admitted: tally.never_admitted,
            live: tally.live.clone(),
            replayed: tally.replayed.clone(),
            misses: tally.misses,
            prefixes: prefixes.to_vec(),
            no_curve_because: curve.as_ref().err().copied(),
            capacity_curve: curve.ok(),
        }
    }
}

impl ServerSummary {
    fn of(
        members: &[Member],
        whole: &ServerTally,
        analysis: &Analysis,
        prefixes: &[Prefix],
        capacities: &[u64],
    ) -> Self {
        let engines = members.iter().map(|one| &analysis.engines[one.index]).collect_vec();
        let (mut tally, mut all) = (Tally::default(), Interval::default());
        members.iter().for_each(|one| tally.merge(one.tally));
        let timeline = whole.timeline.intervals();
        timeline.iter().for_each(|interval| all.merge(interval));
        let fleet = CacheSummary::of(&tally, &engines, prefixes, capacities);
        let sample = tally.evidence.sample.max(1);
        let precision = u64::from(fleet.block_size).saturating_mul(sample);
        let prefix_changes = tally.changes.summary(precision.try_into().unwrap_or(u32::MAX));
        let advice =
            Adviser { tally: &tally, cache: &fleet, engines: &engines, changes: &prefix_changes }
                .advise();
        let error = tally.evidence.spreads.iter().map(|spread| spread.error()).fold(0.0, f64::max);
        let sampling_error = (sample > 1).then(|| error / all.prompt_tokens.max(1) as f64);
        let labels = members.iter().map(|one| one.name.label.as_str()).zip(engines).collect_vec();
        let first = &members[0].name;
        Self {
            label: match members.len() {
                1 => first.label.clone(),
                many if members.iter().all(|one| one.name.log == first.log) => {
                    format!("{} ({many} engines)", first.log)
                }
                many => format!("{} and {}", first.label, counted(many as u64 - 1, "more engine")),
            },
            caches: Vec::new(),
            all,
            sample,
            sampling_error,
            prefix_changes,
            best_advice: Advice::best(&advice).map(|advice| advice.cause),
            advice,
            caveats: caveats::of(&labels, sampling_error.map(|error| (sample, error))),
            timeline,
            phases: whole.timeline.phases(),
            fleet,
            members: Vec::new(),
        }
    }

    /// The change that would help most, if any would add a point.
    pub fn best_change(&self) -> Option<&str> {
        Advice::best(&self.advice).map(|advice| advice.text.as_str())
    }
}
