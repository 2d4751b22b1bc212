//! `refresh`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use super::args::{Checking, Target};
use crate::author::{self, Refreshed};
use crate::base::{Globs, RelPath, Result};
use crate::engine::{Environment, Release, Report};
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
    /// The originals of files that no patch has changed [default: the installed version's wheel]
    #[arg(long, value_name = "DIR|WHEEL")]
    against: Option<PathBuf>,
    /// Leave out the edits to files that match (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = |glob: &str| Globs::check(glob.to_owned()))]
    exclude: Vec<String>,
    /// Use only a release that is cached
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    checking: Checking,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    report: &'a Report,
    folded: &'a [RelPath],
    written: Vec<String>,
    diff: String,
}

impl Refresh {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let Refreshed { folded, unsaved, diff, report } = author::Refresh {
            file: &self.file,
            environment: &Environment {
                checks: self.checking.options(),
                ..self.target.environment()
            },
            against: self.against.clone().map(Release::Path),
            offline: self.offline,
            exclude: Globs::new(&self.exclude)?,
            dry_run: self.dry_run,
        }
        .run()?;
        let written = unsaved
            .keys()
            .filter(|_| report.is_ok() && !self.dry_run)
            .map(|path| path.display().to_string());
        let body = Body {
            report: &report,
            folded: &folded,
            written: written.collect(),
            diff: String::from_utf8_lossy(&diff).into(),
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
