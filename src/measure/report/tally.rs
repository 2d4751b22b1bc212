//! Sends each row to the tally of the engine, worker or run that wrote it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::read::{LogFile, Row, Scan, Session};
use super::{cache, probes, steps, sweeps, workers};
use crate::base::{Error, Result};

/// The most engines, workers or runs of one kind. Each has state of its own.
const MAX_SERIES: usize = 1024;

/// Everything that the logs say. This is the output of `--json`.
#[derive(Serialize)]
pub struct Report {
    pub files: Vec<Scan>,
    pub engines: Vec<Series<steps::Summary>>,
    pub workers: Vec<Series<workers::Summary>>,
    /// Hits, evictions and the capacity curve, for each engine's cache.
    pub caches: Vec<Series<cache::Summary>>,
    pub sweeps: Vec<Series<sweeps::Summary>>,
    pub probes: Vec<Series<probes::Summary>>,
    pub ledgers: Vec<Series<probes::Ledger>>,
}

/// Who wrote some rows.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Writer {
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<Session>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dp_rank: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rank: Option<u64>,
}

/// The rows of one writer in one file. Two are never mixed: they saw different caches.
#[derive(Serialize)]
pub struct Series<T> {
    /// A short name that tells it from the others of its kind.
    pub label: String,
    file: String,
    #[serde(flatten)]
    writer: Writer,
    #[serde(flatten)]
    pub data: T,
}

/// The state of a report while rows stream in.
#[derive(Default)]
pub struct Tallies {
    engines: Group<steps::Tally>,
    workers: Group<workers::Tally>,
    caches: Group<cache::Tally>,
    sweeps: Group<sweeps::Tally>,
    probes: Group<probes::Tally>,
    ledgers: Group<probes::Ledger>,
    budget: cache::Budget,
}

impl Tallies {
    pub fn add(&mut self, log: &LogFile, row: &Row) -> Result<()> {
        let engine = |session, dp_rank| Writer { session, dp_rank: Some(dp_rank), rank: None };
        let driver = Writer::default();
        match row {
            Row::Step(row) => {
                self.engines.of(log, engine(Some(row.session), row.dp_rank))?.add(row)
            }
            Row::Worker(row) => {
                let writer = Writer { rank: Some(row.rank), ..engine(row.session, row.dp_rank) };
                self.workers.of(log, writer)?.add(row);
            }
            Row::Trace(row) => {
                let writer = engine(Some(row.trace_session_sha256), row.dp_rank);
                self.caches.of(log, writer)?.add(row, &mut self.budget);
            }
            Row::Sweep(row) => self.sweeps.of(log, driver)?.add(row),
            Row::ProbeIdentity(row) => self.probes.of(log, driver)?.start(row),
            Row::Probe(row) => self.probes.of(log, driver)?.add(row),
            Row::Ledger(event) => self.ledgers.of(log, driver)?.add(*event),
            Row::Dropped(_) | Row::SweepSummary => {}
        }
        Ok(())
    }

    /// Works out the answers. `capacities` are extra points on each capacity curve.
    pub fn into_report(self, files: Vec<Scan>, capacities: &[u64]) -> Report {
        Report {
            files,
            engines: self.engines.finish(steps::Tally::summary),
            workers: self.workers.finish(workers::Tally::summary),
            caches: self.caches.finish(|tally| tally.summary(capacities)),
            sweeps: self.sweeps.finish(sweeps::Tally::summary),
            probes: self.probes.finish(probes::Tally::summary),
            ledgers: self.ledgers.finish(|ledger| ledger),
        }
    }
}

/// The tallies of one kind, in the order that they first appeared.
#[derive(Default)]
struct Group<T> {
    places: BTreeMap<(usize, Writer), usize>,
    tallies: Vec<(LogFile, Writer, T)>,
}

impl<T: Default> Group<T> {
    fn of(&mut self, log: &LogFile, writer: Writer) -> Result<&mut T> {
        let place = *self.places.entry((log.index, writer)).or_insert_with(|| {
            self.tallies.push((log.clone(), writer, T::default()));
            self.tallies.len() - 1
        });
        if place == MAX_SERIES {
            return Err(Error::invalid(format!(
                "{}: over the limit of {MAX_SERIES} engines, workers or runs; report on fewer logs",
                log.path.display()
            )));
        }
        Ok(&mut self.tallies[place].2)
    }

    fn finish<S>(self, summary: impl Fn(T) -> S) -> Vec<Series<S>> {
        let series = |(log, writer, tally): (LogFile, Writer, T)| {
            let neighbours = || {
                let same_file = self.places.keys().filter(|(index, _)| *index == log.index);
                same_file.map(|(_, other)| other)
            };
            let mut label = log.label.clone();
            if let Some(dp_rank) =
                writer.dp_rank.filter(|_| neighbours().any(|other| other.dp_rank > Some(0)))
            {
                label += &format!(" dp{dp_rank}");
            }
            let restarted = neighbours()
                .any(|other| other.dp_rank == writer.dp_rank && other.session != writer.session);
            if let Some(session) = writer.session.filter(|_| restarted) {
                label += &format!(" {:.6}", session.to_string());
            }
            Series { label, file: log.path.display().to_string(), writer, data: summary(tally) }
        };
        self.tallies.into_iter().map(series).collect()
    }
}

impl<T> Series<T> {
    /// The worker's rank, in a series of worker rows.
    pub fn rank(&self) -> u64 {
        self.writer.rank.unwrap_or_default()
    }
}
