//! Sends each row to the tally of the engine, worker or run that wrote it.

use serde::Serialize;

use super::cache::{Export, Selection, TraceReport, Traces};
use super::read::{FileScan, FoundRow, LogFile, Occurrence, Row};
use super::repeats::fingerprint;
use super::series::{RowOrigin, Series, SeriesSet, Writer};
use super::{probes, steps, sweeps, workers};
use common::Result;

/// Everything that the logs say. This is the output of `--json`.
#[derive(Serialize)]
pub struct Report {
    pub files: Vec<FileScan>,
    pub engines: Vec<Series<steps::Summary>>,
    pub workers: Vec<Series<workers::Summary>>,
    #[serde(flatten)]
    pub traces: TraceReport,
    pub sweeps: Vec<Series<sweeps::Summary>>,
    pub probes: Vec<Series<probes::Summary>>,
    pub ledgers: Vec<Series<probes::Ledger>>,
}

/// The state of a report while rows stream in.
pub struct Tallies<'a> {
    selection: Selection,
    traces: Traces<'a>,
    engines: SeriesSet<steps::Tally>,
    workers: SeriesSet<workers::Summary>,
    sweeps: SeriesSet<sweeps::Tally>,
    probes: SeriesSet<probes::Tally>,
    ledgers: SeriesSet<probes::Ledger>,
}

impl<'a> Tallies<'a> {
    pub fn new(selection: Selection, traces: Traces<'a>) -> Self {
        let (engines, workers, sweeps, probes, ledgers) = Default::default();
        Self { selection, traces, engines, workers, sweeps, probes, ledgers }
    }

    pub fn add(&mut self, log: &LogFile, FoundRow { row, text }: FoundRow) -> Result<Occurrence> {
        let engine = |session, dp_rank| Writer { session, dp_rank: Some(dp_rank), rank: None };
        let from = |writer, number| RowOrigin { log, writer, number, text };
        let unnumbered = || from(Writer::default(), Some(fingerprint(text)));
        let is_left_out = |time_ns: Option<u64>| time_ns.is_some_and(|ns| !self.selection.has(ns));
        match row {
            Row::Step(row) if is_left_out(row.t_unix_ns) => Ok(Occurrence::First),
            Row::Step(row) => {
                let origin = from(engine(Some(row.session), row.dp_rank), row.step);
                self.engines.take(&origin, |tally| tally.add(&row))
            }
            Row::Worker(row) if is_left_out(row.t_unix_ns) => Ok(Occurrence::First),
            Row::Worker(row) => {
                let writer = Writer { rank: Some(row.rank), ..engine(row.session, row.dp_rank) };
                // Without a session, steps count from 1 again after a restart, and are not unique.
                let number = |step| if row.session.is_some() { step } else { fingerprint(text) };
                self.workers.take(&from(writer, row.step.map(number)), |tally| tally.add(&row))
            }
            Row::Trace(row) => {
                let writer = engine(Some(row.trace_session_sha256), row.dp_rank);
                self.traces.add(&from(writer, Some(row.ordinal)), row)
            }
            Row::Mooncake(row) => self.traces.add_mooncake(log, row),
            Row::Sweep(row) => self.sweeps.take(&unnumbered(), |tally| tally.add(&row)),
            Row::ProbeIdentity(row) => self.probes.take(&unnumbered(), |tally| tally.start(&row)),
            Row::Probe(row) => self.probes.take(&unnumbered(), |tally| tally.add(&row)),
            Row::Ledger(row) => self.ledgers.take(&unnumbered(), |ledger| ledger.add(row.event)),
            Row::Dropped(_) | Row::SweepSummary => Ok(Occurrence::First),
        }
    }

    pub fn into_report(self, files: Vec<FileScan>) -> Result<(Report, Option<Export>)> {
        let (traces, export) = self.traces.finish()?;
        let mut engines = self.engines.finish(steps::Tally::summary);
        for Series { name, data } in &mut engines {
            data.stalls
                .conclude(name.writer.session.and_then(|id| traces.warm_ups.get(&id).copied()));
        }
        let report = Report {
            files,
            engines,
            workers: self.workers.finish(|summary| summary),
            traces,
            sweeps: self.sweeps.finish(sweeps::Tally::summary),
            probes: self.probes.finish(probes::Tally::summary),
            ledgers: self.ledgers.finish(|ledger| ledger),
        };
        Ok((report, export))
    }
}
