//! How a command ends: its result as text or as JSON, and its exit code.

use std::process::ExitCode;

use serde::Serialize;

use super::console::{eprint, print, print_bytes, print_diff};
use super::report::{self, View};
use crate::base::{Case, Error, ErrorKind, Result};
use crate::engine::Report;

/// `--json`, or text.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub verbose: bool,
}

/// Every JSON result has `ok`, which is true when the exit code is 0.
#[derive(Serialize)]
struct Envelope<'a, T> {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
    #[serde(flatten)]
    body: T,
}

impl<T: Serialize> Envelope<'_, T> {
    fn text(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self).map_err(Error::io)? + "\n")
    }

    fn print(&self) -> Result<()> {
        print_bytes(self.text()?.as_bytes())
    }
}

/// A report, with its failures and warnings as lines of text.
#[derive(Serialize)]
pub struct Summary<'a> {
    #[serde(flatten)]
    report: &'a Report,
    failures: Vec<String>,
    warnings: Vec<String>,
}

impl<'a> Summary<'a> {
    pub fn of(report: &'a Report) -> Self {
        Self { report, failures: report.failures(), warnings: report.warnings() }
    }
}

impl Output {
    /// Shows a result: as `body`, or by whatever `text` prints.
    pub fn show(
        self,
        ok: bool,
        body: impl Serialize,
        text: impl FnOnce() -> Result<()>,
    ) -> Result<ExitCode> {
        if self.json { Envelope { ok, error: None, body }.print() } else { text() }?;
        Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Shows an error. In JSON, `body` is what the command had got done.
    pub fn fail(self, error: &Error, body: impl Serialize) -> ExitCode {
        report::error(error);
        if self.json {
            // The error is on standard error already, if this fails too.
            _ = Envelope { ok: false, error: Some(error), body }.print();
        }
        ExitCode::from(match error.kind() {
            _ if error.case == Case::Interrupted => 130,
            ErrorKind::Refused => 1,
            ErrorKind::Invalid => 2,
            ErrorKind::Io => 3,
        })
    }

    pub fn report(self, report: &Report, view: View) -> Result<ExitCode> {
        #[derive(Serialize)]
        struct WithDiff<'a> {
            #[serde(flatten)]
            report: Summary<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            diff: Option<std::borrow::Cow<'a, str>>,
        }
        let diff = (view == View::Diff).then(|| String::from_utf8_lossy(&report.diff));
        match self.show(report.is_ok(), WithDiff { report: Summary::of(report), diff }, || {
            self.print_report(report, view)
        }) {
            // An exit code of 3 would say that the tree is as it was.
            Err(error) if view == View::Change && report.is_ok() => {
                super::console::warning(format_args!("the work is done, but {error}"));
                Ok(ExitCode::SUCCESS)
            }
            result => result,
        }
    }

    /// Shows a report on standard error, since standard output is for the command that follows. In
    /// JSON, one that stops the command goes where any other does.
    pub fn prelude(self, report: &Report) -> Result<ExitCode> {
        if self.json && report.is_ok() {
            eprint(Envelope { ok: true, error: None, body: Summary::of(report) }.text()?);
            return Ok(ExitCode::SUCCESS);
        }
        self.show(report.is_ok(), Summary::of(report), || {
            eprint(report::overview(report, View::Change, self.verbose));
            report::remarks(report);
            eprint(if report.is_ok() {
                String::new()
            } else {
                report::conclusion(report, View::Change)
            });
            Ok(())
        })
    }

    /// Failures and notes go to standard error, and the rest to standard output, unless that is for the
    /// diff.
    pub fn print_report(self, report: &Report, view: View) -> Result<()> {
        if view == View::Diff {
            eprint(report::overview(report, view, self.verbose));
            print_diff(&report.diff)?;
        } else {
            print(report::overview(report, view, self.verbose))?;
        }
        report::remarks(report);
        match report::conclusion(report, view) {
            conclusion if report.is_ok() && view != View::Diff => print(conclusion)?,
            conclusion => eprint(conclusion),
        }
        Ok(())
    }
}
