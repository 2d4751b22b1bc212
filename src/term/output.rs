//! Prints a command's [`Report`], and gives its exit code.

use std::borrow::Cow;
use std::process::ExitCode;

use serde::Serialize;

use super::console::{self, eprint, print, print_diff};
use super::report::{self, View};
use crate::base::{Finding, Output, Result};
use crate::engine::Report;

pub fn show(output: Output, report: &Report, view: View) -> Result<ExitCode> {
    #[serde_with::skip_serializing_none]
    #[derive(Serialize)]
    struct WithDiff<'a> {
        #[serde(flatten)]
        report: &'a Report,
        diff: Option<Cow<'a, str>>,
    }
    let diff = (view == View::Diff).then(|| String::from_utf8_lossy(&report.diff));
    let text = || print_report(report, view, output.verbose);
    match output.show(&report.findings(), WithDiff { report, diff }, text) {
        // Failing to print must not give exit code 3, which promises that nothing was changed.
        Err(error) if view == View::Change && report.is_ok() => {
            console::finding(&Finding::warning("io", format!("the work is done, but {error}")));
            Ok(ExitCode::SUCCESS)
        }
        result => result,
    }
}

/// Shows a report on standard error, since standard output is for the command that `run` starts.
/// If the report fails, no command starts, and so its JSON goes to standard output as usual.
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
