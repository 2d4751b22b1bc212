//! `refresh`.

use std::borrow::Cow;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use super::args::Comparing;
use crate::author::{self, Refreshed};
use crate::base::{RelPath, Result};
use crate::engine::Report;
use crate::term::report;
use common::Output;
use common::console::{self, eprint, print_diff};

/// Fold the install's hand edits into a patch that is applied there
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch refresh patches/fix.toml --dry-run    Show the change to fix.toml
  vllm-patch refresh patches/pr-1234.patch")]
pub struct Refresh {
    /// The manifest or the diff
    file: PathBuf,
    /// Print the change to the patch, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    comparing: Comparing,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    report: &'a Report,
    folded: &'a [RelPath],
    written: Vec<String>,
    diff: Cow<'a, str>,
}

impl Refresh {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let (edits, dry_run) = (self.comparing.hand_edits()?, self.dry_run);
        let Refreshed { folded, unsaved, diff, report } =
            author::Refresh { file: &self.file, edits, dry_run }.run()?;
        let mut written = Vec::new();
        if report.is_ok() && !dry_run {
            written.extend(unsaved.keys().map(|path| author::shown(path)));
        }
        let body = Body {
            report: &report,
            folded: &folded,
            written,
            diff: String::from_utf8_lossy(&diff),
        };
        output.show(&report.findings(), &body, || {
            print_diff(if report.is_ok() { &diff } else { &[] })?;
            report::findings(&report);
            let files = Vec::from_iter(folded.iter().map(RelPath::as_str)).join(", ");
            eprint(console::printable_lines(&match self.file.display() {
                _ if !report.is_ok() => report::conclusion(&report, report::View::Change),
                _ if folded.is_empty() => "Nothing to do: no file was edited.\n".into(),
                file if self.dry_run => format!("Would fold the edits to {files} into {file}.\n"),
                file => format!("Folded the edits to {files} into {file}, and recorded it.\n"),
            }));
            Ok(())
        })
    }
}
