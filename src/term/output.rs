//! How a command that has a [`Report`] ends.

use std::borrow::Cow;
use std::process::ExitCode;

use serde::Serialize;

use super::console::{self, eprint, print, print_diff};
use super::report::{self, View};
use crate::base::{Finding, Output, Result};
use crate::engine::Report;

pub fn show(output: Output, report: &Report, view: View) -> Result<ExitCode> {
    #[derive(Serialize)]
    struct WithDiff<'a> {
        #[serde(flatten)]
        report: &'a Report,
        #[serde(skip_serializing_if = "Option::is_none")]
        diff: Option<Cow<'a, str>>,
    }
    let diff = (view == View::Diff).then(|| String::from_utf8_lossy(&report.diff));
    match output.show(&report.findings(), WithDiff { report, diff }, || {
        print_report(report, view, output.verbose)
    }) {
        // An exit code of 3 would say that the tree is as it was.
        Err(error) if view == View::Change && report.is_ok() => {
            console::finding(&Finding::warning("io", format!("the work is done, but {error}")));
            Ok(ExitCode::SUCCESS)
        }
        result => result,
    }
}

/// Shows a report on standard error, since standard output is for the command that follows. In
/// JSON, one that stops the command goes where any other does.
pub fn show_before_command(output: Output, report: &Report) -> Result<ExitCode> {
    if output.json && report.is_ok() {
        eprint(Output::to_json(&report.findings(), report)?);
        return Ok(ExitCode::SUCCESS);
    }
    output.show(&report.findings(), report, || {
        eprint(report::overview(report, View::Change, output.verbose));
        report::findings(report);
        if !report.is_ok() {
            eprint(report::conclusion(report, View::Change));
        }
        Ok(())
    })
}

/// Findings go to standard error, and the rest to standard output, unless that is for the diff.
pub fn print_report(report: &Report, view: View, verbose: bool) -> Result<()> {
    if view == View::Diff {
        eprint(report::overview(report, view, verbose));
        print_diff(&report.diff)?;
    } else {
        print(report::overview(report, view, verbose))?;
    }
    report::findings(report);
    match report::conclusion(report, view) {
        conclusion if report.is_ok() && view != View::Diff => print(conclusion)?,
        conclusion => eprint(conclusion),
    }
    Ok(())
}
