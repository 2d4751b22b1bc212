//! Sends each row to the tally of the engine, worker or run that wrote it.

use serde::Serialize;

use super::read::{FileScan, FoundRow, LogFile, Occurrence, Row};
use super::repeats::fingerprint;
use super::series::{RowOrigin, Series, SeriesSet, Writer};
use super::{cache, probes, steps, sweeps, workers};
use common::Result;

/// Everything that the logs say. This is the output of `--json`.
#[derive(Serialize)]
pub struct Report {
    pub files: Vec<FileScan>,
    pub engines: Vec<Series<steps::Summary>>,
    pub workers: Vec<Series<workers::Summary>>,
    #[serde(flatten)]
    pub traces: cache::TraceReport,
    pub sweeps: Vec<Series<sweeps::Summary>>,
    pub probes: Vec<Series<probes::Summary>>,
    pub ledgers: Vec<Series<probes::Ledger>>,
}

/// The state of a report while rows stream in.
#[derive(Default)]
pub struct Tallies {
    engines: SeriesSet<steps::Tally>,
    workers: SeriesSet<workers::Summary>,
    caches: SeriesSet<cache::Tally>,
    sweeps: SeriesSet<sweeps::Tally>,
    probes: SeriesSet<probes::Tally>,
    ledgers: SeriesSet<probes::Ledger>,
    budget: cache::BlockBudget,
    /// The request of `--request`.
    explain: Option<cache::RequestId>,
}

impl Tallies {
    pub fn new(explain: Option<cache::RequestId>) -> Self {
        Self { explain, ..Self::default() }
    }

    pub fn add(&mut self, log: &LogFile, found: &FoundRow) -> Result<Occurrence> {
        let FoundRow { ref row, text } = *found;
        let engine = |session, dp_rank| Writer { session, dp_rank: Some(dp_rank), rank: None };
        let from = |writer, number| RowOrigin { log, writer, number, text };
        let unnumbered = || from(Writer::default(), Some(fingerprint(text)));
        match row {
            Row::Step(row) => {
                let origin = from(engine(Some(row.session), row.dp_rank), row.step);
                self.engines.take(&origin, |tally| tally.add(row))
            }
            Row::Worker(row) => {
                let writer = Writer { rank: Some(row.rank), ..engine(row.session, row.dp_rank) };
                // Without a session, steps count from 1 again after a restart, and are not unique.
                let number = |step| if row.session.is_some() { step } else { fingerprint(text) };
                self.workers.take(&from(writer, row.step.map(number)), |tally| tally.add(row))
            }
            Row::Trace(row) => {
                let writer = engine(Some(row.trace_session_sha256), row.dp_rank);
                let explain = self.explain.as_ref().is_some_and(|id| id.matches(row));
                let add = |tally: &mut cache::Tally| tally.add(row, explain, &mut self.budget);
                self.caches.take(&from(writer, Some(row.ordinal)), add)
            }
            Row::Sweep(row) => self.sweeps.take(&unnumbered(), |tally| tally.add(row)),
            Row::ProbeIdentity(row) => self.probes.take(&unnumbered(), |tally| tally.start(row)),
            Row::Probe(row) => self.probes.take(&unnumbered(), |tally| tally.add(row)),
            Row::Ledger(row) => self.ledgers.take(&unnumbered(), |ledger| ledger.add(row.event)),
            Row::Dropped(_) | Row::SweepSummary => Ok(Occurrence::First),
        }
    }

    /// `capacities` are extra points on each capacity curve.
    pub fn into_report(self, files: Vec<FileScan>, capacities: &[u64]) -> Report {
        Report {
            files,
            engines: self.engines.finish(steps::Tally::summary),
            workers: self.workers.finish(|summary| summary),
            traces: cache::TraceReport::of(self.caches.finish(|tally| tally), capacities),
            sweeps: self.sweeps.finish(sweeps::Tally::summary),
            probes: self.probes.finish(probes::Tally::summary),
            ledgers: self.ledgers.finish(|ledger| ledger),
        }
    }
}
