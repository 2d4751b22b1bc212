//! The commands that also work with nothing installed: `diff`, `check` and `lock`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use itertools::Itertools;

use super::args::{Locked, Planning, Wheels};
use crate::base::{Error, Finding, Output, Result, refused};
use crate::check::Checks;
use crate::engine::{Access, ChangeRequest, Environment, Lock, Report, Run};
use crate::patch::Patch;
use crate::term::matrix::{Matrix, Merged};
use crate::term::output::{print_report, show};
use crate::term::report::View;
use common::console::{self, print, print_bytes};

/// Print what `apply` would change, as a unified diff
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch diff fix.toml
  vllm-patch diff cache-trace --release 0.36.0 > review.diff
  vllm-patch diff patches/ --base main/patches/ --release 0.36.0")]
pub struct Diff {
    /// Show only the net change from this earlier version of the stack (repeatable)
    #[arg(long, value_name = "PATCH")]
    base: Vec<PathBuf>,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    wheels: Wheels,
}

impl Diff {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let patches = self.planning.patches()?;
        if !self.base.is_empty() {
            return show(output, &self.net_change(&patches)?, View::Diff);
        } else if !self.wheels.is_given() {
            return show(output, &self.planning.environment().preview(&patches)?, View::Diff);
        }
        let (mut report, diff) =
            self.wheels.run(&self.planning.environment(), &patches, |run| run.diff())?;
        if !report.packages.iter().map(|tree| &tree.package).all_unique() {
            return Err(one_release());
        }
        if report.is_ok() {
            report.diff = diff;
        }
        show(output, &report, View::Diff)
    }

    /// Only the new stack is checked, since a fault of the old one may be what it mends.
    fn net_change(&self, patches: &[Patch]) -> Result<Report> {
        let (base, environment) = (
            self.planning.loader().load(&self.base)?,
            self.planning.environment().cache_key(false),
        );
        self.wheels.with_trees(&environment, &[&base, patches].concat(), |trees| {
            if !trees.iter().map(|tree| tree.package()).all_unique() {
                return Err(one_release());
            }
            let old = Run::new(trees.iter().copied(), &base, None)?;
            if let Some(failure) = old.report().failures().first() {
                return Err(refused!("the stack of --base does not fit: {failure}"));
            }
            let checks = Checks::new(environment.interpreter(), &environment.checks);
            Run::of_present(trees.to_vec(), patches, None, &checks)?.report_against(&old)
        })
    }
}

fn one_release() -> Error {
    Error::invalid("a diff is of one release").advise("`check` takes several")
}

/// Show whether patches fit and would run, on an install or on releases, and write nothing
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch check patches/
  vllm-patch check patches/ --release latest
  vllm-patch check patches/ --release '>=0.30' --markdown")]
pub struct Check {
    /// Print the matrix of patches by releases as Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    locked: Locked,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    wheels: Wheels,
}

impl Check {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        #[derive(Serialize)]
        struct WithMerged<'a> {
            #[serde(flatten)]
            report: &'a Report,
            merged: Vec<Merged<'a>>,
        }
        let (patches, lock) = (self.planning.patches()?, self.locked.read()?);
        let report = if !self.wheels.is_given() {
            let environment = Environment { lock, ..self.planning.environment() };
            environment.propose(ChangeRequest::Add(&patches))?.report
        } else if lock.is_none() {
            self.wheels.run(&self.planning.environment(), &patches, |_| ())?.0
        } else {
            let advice = "for releases, run `lock` again and compare";
            return Err(Error::invalid("--locked checks an install").advise(advice));
        };
        let matrix = Matrix::new(&report, output.verbose);
        let json = WithMerged { report: &report, merged: matrix.merged() };
        output.show(&report.findings(), json, || {
            if self.markdown {
                return print_bytes(matrix.markdown().as_bytes());
            } else if self.wheels.is_given() && report.packages.len() != 1 {
                return print(matrix.terminal());
            }
            for line in matrix.droppable() {
                console::finding(&Finding::note("merged-upstream", line));
            }
            print_report(&report, View::Check, output.verbose)
        })
    }
}

/// Write a lock file: the hash of each patch, and of each file before and after
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch lock patches/
  vllm-patch lock patches/ --release 0.35.0 --release 0.36.0 --output vllm-patch.lock
  vllm-patch lock patches/ --release 0.36.0 --check")]
pub struct WriteLock {
    /// The file to write
    #[arg(long = "output", short = 'o', value_name = "FILE", default_value = "vllm-patch.lock")]
    file: PathBuf,
    /// Write nothing, and fail if the file is not what would be written
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    wheels: Wheels,
}

impl WriteLock {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        Lock::may_replace(&self.file)?;
        let patches = self.planning.patches()?;
        // A lock holds only what was named.
        let environment = self.planning.environment().cache_key(false);
        let (mut report, lock) = if self.wheels.is_given() {
            self.wheels.run(&environment, &patches, Lock::of)?
        } else {
            let opened = environment.open_intact(&patches, Access::Read)?;
            let run = opened.run(&patches)?;
            (run.report(), Lock::of(&run))
        };
        let file = self.file.display();
        if report.is_ok() && self.check {
            report.packages[0].fail("lock", lock.compare_with(&self.file)?);
        } else if report.is_ok() {
            lock.write(&self.file)?;
        }
        let status = show(output, &report, View::Lock)?;
        if report.is_ok() && !output.json {
            let done =
                if self.check { format!("{file} is up to date") } else { format!("Wrote {file}") };
            print(done + ".\n")?;
        }
        Ok(status)
    }
}
