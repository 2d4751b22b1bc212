//! Sends each row to the tally of the engine, worker or run that wrote it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::read::{Row, Scan, Session, Source};
use super::{cache, probes, steps, sweeps, workers};
use crate::measure::error::{Error, Result};

/// The most engines, workers or runs of one kind. Each has state of its own.
const MAX_SERIES: usize = 1024;

/// Everything that the logs say. This is the output of `--json`.
#[derive(Serialize)]
pub struct Report {
    /// What was read.
    pub files: Vec<Scan>,
    /// Step times, for each engine.
    pub engines: Vec<Series<steps::Summary>>,
    /// Worker times, for each engine's workers.
    pub workers: Vec<Series<workers::Summary>>,
    /// Hits, evictions and the capacity curve, for each engine's cache.
    pub caches: Vec<Series<cache::Summary>>,
    /// Each sweep.
    pub sweeps: Vec<Series<sweeps::Summary>>,
    /// Each probe's output.
    pub probes: Vec<Series<probes::Summary>>,
    /// Each probe's ledger.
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
    /// What its rows say.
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
    /// Takes one row.
    pub fn add(&mut self, source: &Source, row: &Row) -> Result<()> {
        let engine = |session, dp_rank| Writer { session, dp_rank: Some(dp_rank), rank: None };
        let driver = Writer::default();
        match row {
            Row::Step(row) => {
                self.engines.of(source, engine(Some(row.session), row.dp_rank))?.add(row)
            }
            Row::Worker(row) => {
                let writer = Writer { rank: Some(row.rank), ..engine(row.session, row.dp_rank) };
                self.workers.of(source, writer)?.add(row);
            }
            Row::Trace(row) => {
                let writer = engine(Some(row.trace_session_sha256), row.dp_rank);
                self.caches.of(source, writer)?.add(row, &mut self.budget);
            }
            Row::Sweep(row) => self.sweeps.of(source, driver)?.add(row),
            Row::ProbeIdentity(row) => self.probes.of(source, driver)?.start(row),
            Row::Probe(row) => self.probes.of(source, driver)?.add(row),
            Row::Ledger(event) => self.ledgers.of(source, driver)?.add(*event),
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
    tallies: Vec<(Source, Writer, T)>,
}

impl<T: Default> Group<T> {
    fn of(&mut self, source: &Source, writer: Writer) -> Result<&mut T> {
        let place = *self.places.entry((source.index, writer)).or_insert_with(|| {
            self.tallies.push((source.clone(), writer, T::default()));
            self.tallies.len() - 1
        });
        if place == MAX_SERIES {
            return Err(Error::Input(format!(
                "{}: over the limit of {MAX_SERIES} engines, workers or runs; report on fewer logs",
                source.path.display()
            )));
        }
        Ok(&mut self.tallies[place].2)
    }

    fn finish<S>(self, summary: impl Fn(T) -> S) -> Vec<Series<S>> {
        let series = |(source, writer, tally): (Source, Writer, T)| {
            let neighbours = || {
                let same_file = self.places.keys().filter(|(index, _)| *index == source.index);
                same_file.map(|(_, other)| other)
            };
            let mut label = source.label.clone();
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
            Series { label, file: source.path.display().to_string(), writer, data: summary(tally) }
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
