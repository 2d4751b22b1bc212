//! Takes the rows of cache traces, has them analysed, and adds the outcomes up.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use super::explain::{Explanation, MAX_EXPLAINED, RequestId};
use super::export::Export;
use super::prefixes::Prefixes;
use super::summary::TraceReport;
use super::tally::Tally;
use super::timeline::Timeline;
use crate::report::analysis::{Analysis, Arrival, Outcome};
use crate::report::read::{LogFile, MooncakeRow, Occurrence, TraceRow};
use crate::report::series::{RowOrigin, SeriesSet, Writer};
use common::{Result, invalid};

/// How many rows of a Mooncake trace its block size is worked out from.
const MOONCAKE_ROWS: usize = 1000;

/// Which requests are counted, and where a comparison divides them.
#[derive(Clone, Default)]
pub struct Selection {
    pub since_ns: Option<u64>,
    pub until_ns: Option<u64>,
    /// In order.
    pub splits_ns: Vec<u64>,
}

impl Selection {
    pub fn has(&self, time_ns: u64) -> bool {
        self.since_ns.is_none_or(|since| since <= time_ns)
            && self.until_ns.is_none_or(|until| time_ns < until)
    }

    pub fn is_all(&self) -> bool {
        self.since_ns.is_none() && self.until_ns.is_none()
    }
}

/// Requests that are counted together. One engine's may be in several, and its cache goes on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period {
    /// The [`LogFile::run`] of their rows.
    pub run: usize,
    /// How many splits came before them.
    pub part: usize,
}

/// What is kept for a server as a whole.
#[derive(Default)]
pub struct ServerTally {
    pub timeline: Timeline,
    pub prefixes: Prefixes,
}

/// The outcomes so far.
pub struct Counts<'a> {
    pub logs: &'a [LogFile],
    pub selection: Selection,
    /// By engine, and by server.
    pub engines: Vec<BTreeMap<Period, Tally>>,
    pub servers: Vec<BTreeMap<Period, ServerTally>>,
    request: Option<RequestId>,
    pub explained: Vec<Explanation>,
    export: Option<Export>,
}

#[derive(Default)]
struct Mooncake {
    /// The rows that wait for the block size to be known.
    first_rows: Vec<MooncakeRow>,
    block_size: Option<NonZeroU32>,
    count: u64,
}

pub struct Traces<'a> {
    series: SeriesSet<()>,
    analysis: Analysis,
    counts: Counts<'a>,
    /// By the index of its log.
    mooncakes: BTreeMap<usize, Mooncake>,
    capacities: Vec<u64>,
}

impl<'a> Traces<'a> {
    /// `capacities` are extra points on each capacity curve.
    pub fn new(
        logs: &'a [LogFile],
        selection: Selection,
        capacities: &[u64],
        request: Option<RequestId>,
        export: Option<Export>,
    ) -> Self {
        let (engines, servers, explained) = Default::default();
        Self {
            series: SeriesSet::default(),
            analysis: Analysis::new(capacities),
            counts: Counts { logs, selection, engines, servers, request, explained, export },
            mooncakes: BTreeMap::new(),
            capacities: capacities.to_vec(),
        }
    }

    pub fn add(&mut self, origin: &RowOrigin, row: Box<TraceRow>) -> Result<Occurrence> {
        let Some(engine) = self.series.place_if_new(origin)? else { return Ok(Occurrence::Repeat) };
        // Mooncake traces' ids and times are each one's own, so no two are one server.
        let folder = if row.is_simulated { usize::MAX - engine } else { origin.log.folder };
        let arrival = Arrival { engine, folder, tag: origin.log.index, row };
        self.analysis.push(arrival, &mut |outcome| self.counts.add(outcome));
        Ok(Occurrence::First)
    }

    pub fn add_mooncake(&mut self, log: &LogFile, row: MooncakeRow) -> Result<Occurrence> {
        let trace = self.mooncakes.entry(log.index).or_default();
        trace.first_rows.push(row);
        if trace.block_size.is_some() || trace.first_rows.len() == MOONCAKE_ROWS {
            self.convert_mooncake(log)?;
        }
        Ok(Occurrence::First)
    }

    fn convert_mooncake(&mut self, log: &LogFile) -> Result<()> {
        let mut trace = self.mooncakes.remove(&log.index).unwrap_or_default();
        trace.block_size = trace.block_size.or_else(|| MooncakeRow::block_size(&trace.first_rows));
        for row in trace.first_rows.drain(..) {
            trace.count += 1;
            let size =
                trace.block_size.filter(|size| row.has_blocks_of(size.get())).ok_or_else(|| {
                    let path = log.path.display();
                    invalid!(
                        "{path}: no one block size fits every row's `input_length` and `hash_ids`"
                    )
                })?;
            let origin = RowOrigin { log, writer: Writer::default(), number: None, text: &[] };
            self.add(&origin, Box::new(row.into_trace_row(size, trace.count)))?;
        }
        self.mooncakes.insert(log.index, trace);
        Ok(())
    }

    /// Also returns the export, which has all its rows now.
    pub fn finish(mut self) -> Result<(TraceReport, Option<Export>)> {
        for index in Vec::from_iter(self.mooncakes.keys().copied()) {
            self.convert_mooncake(&self.counts.logs[index])?;
        }
        self.analysis.advance(u64::MAX, &mut |outcome| self.counts.add(outcome));
        let export = self.counts.export.take();
        Ok((
            TraceReport::of(self.counts, &self.series.names(), &self.analysis, &self.capacities),
            export,
        ))
    }
}

impl Counts<'_> {
    fn add(&mut self, outcome: &Outcome) {
        let (row, log) = (outcome.row, &self.logs[outcome.tag]);
        if self.request.as_ref().is_some_and(|id| id.matches(row))
            && self.explained.len() < MAX_EXPLAINED
        {
            self.explained.push(Explanation::of(outcome));
        }
        if !self.selection.has(row.time_ns()) {
            return;
        }
        let part = self.selection.splits_ns.partition_point(|&split| split <= row.time_ns());
        let period = Period { run: log.run, part };
        of_period(&mut self.engines, outcome.engine_index, period).add(outcome, log);
        let server =
            of_period(&mut self.servers, outcome.engine.server.unwrap_or_default(), period);
        if row.admitted_unix_ns.is_some() && !row.replay {
            server.timeline.add(outcome);
            server.prefixes.add(outcome);
            self.export.iter_mut().for_each(|export| export.add(row));
        }
    }
}

fn of_period<T: Default>(
    all: &mut Vec<BTreeMap<Period, T>>,
    index: usize,
    period: Period,
) -> &mut T {
    if all.len() <= index {
        all.resize_with(index + 1, BTreeMap::new);
    }
    all[index].entry(period).or_default()
}
