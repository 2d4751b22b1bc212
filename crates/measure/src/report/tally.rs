//! Sends each row to the tally of the engine, worker or run that wrote it.

use serde::Serialize;

use super::read::{Found, LogFile, Row, Scan, Taken};
use super::repeats::fingerprint;
use super::series::{Group, Origin, Series, Writer};
use super::{cache, probes, steps, sweeps, workers};
use common::Result;

/// Everything that the logs say. This is the output of `--json`.
#[derive(Serialize)]
pub struct Report {
    pub files: Vec<Scan>,
    pub engines: Vec<Series<steps::Summary>>,
    pub workers: Vec<Series<workers::Summary>>,
    #[serde(flatten)]
    pub traces: cache::Findings,
    pub sweeps: Vec<Series<sweeps::Summary>>,
    pub probes: Vec<Series<probes::Summary>>,
    pub ledgers: Vec<Series<probes::Ledger>>,
}

/// The state of a report while rows stream in.
#[derive(Default)]
pub struct Tallies {
    engines: Group<steps::Tally>,
    workers: Group<workers::Summary>,
    caches: Group<cache::Tally>,
    sweeps: Group<sweeps::Tally>,
    probes: Group<probes::Tally>,
    ledgers: Group<probes::Ledger>,
    budget: cache::Budget,
    asked: Option<cache::RequestId>,
}

impl Tallies {
    /// `asked` is a request to explain.
    pub fn new(asked: Option<cache::RequestId>) -> Self {
        Self { asked, ..Self::default() }
    }

    pub fn add(&mut self, log: &LogFile, &Found { ref row, text }: &Found) -> Result<Taken> {
        let engine = |session, dp_rank| Writer { session, dp_rank: Some(dp_rank), rank: None };
        let from = |writer, number| Origin { log, writer, number, text };
        let driver = || from(Writer::default(), Some(fingerprint(text)));
        match row {
            Row::Step(row) => {
                let origin = from(engine(Some(row.session), row.dp_rank), row.step);
                self.engines.take(&origin, |tally| tally.add(row))
            }
            Row::Worker(row) => {
                let writer = Writer { rank: Some(row.rank), ..engine(row.session, row.dp_rank) };
                // Without a session, a restart is seen only as steps that count from 1 again.
                let number = |step| if row.session.is_some() { step } else { fingerprint(text) };
                self.workers.take(&from(writer, row.step.map(number)), |tally| tally.add(row))
            }
            Row::Trace(row) => {
                let writer = engine(Some(row.trace_session_sha256), row.dp_rank);
                let is_asked = self.asked.as_ref().is_some_and(|id| id.names(row));
                let add = |tally: &mut cache::Tally| tally.add(row, is_asked, &mut self.budget);
                self.caches.take(&from(writer, Some(row.ordinal)), add)
            }
            Row::Sweep(row) => self.sweeps.take(&driver(), |tally| tally.add(row)),
            Row::ProbeIdentity(row) => self.probes.take(&driver(), |tally| tally.start(row)),
            Row::Probe(row) => self.probes.take(&driver(), |tally| tally.add(row)),
            Row::Ledger(row) => self.ledgers.take(&driver(), |ledger| ledger.add(row.event)),
            Row::Dropped(_) | Row::SweepSummary => Ok(Taken::Now),
        }
    }

    /// Works out the answers. `capacities` are extra points on each capacity curve.
    pub fn into_report(self, files: Vec<Scan>, capacities: &[u64]) -> Report {
        Report {
            files,
            engines: self.engines.finish(steps::Tally::summary),
            workers: self.workers.finish(|summary| summary),
            traces: cache::Findings::of(self.caches.finish(|tally| tally), capacities),
            sweeps: self.sweeps.finish(sweeps::Tally::summary),
            probes: self.probes.finish(probes::Tally::summary),
            ledgers: self.ledgers.finish(|ledger| ledger),
        }
    }
}
