//! The commands that also work with nothing installed: `diff`, `check` and `lock`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::Run;
use super::args::{Locked, Planned};
use super::matrix::{Matrix, Merged};
use super::output::{Output, Status, eprint, print, print_bytes, write_whole};
use super::render::{self, View};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::lockfile::Lock;
use crate::patch::Patch;
use crate::preflight::Preflight;
use crate::report::Report;
use crate::target::{ReleaseCache, Selector, Tree, Wheel};

/// Wheels to plan on, in place of an install.
#[derive(Args)]
#[command(next_help_heading = "With nothing installed")]
struct Stock {
    /// Use this wheel (repeatable)
    #[arg(long, value_name = "FILE", conflicts_with_all = ["root", "assume_version"])]
    wheel: Vec<PathBuf>,
    /// Use this release, fetched with pip: a version, a range like '>=0.30', or latest (repeatable)
    #[arg(long, value_name = "VERSION", conflicts_with_all = ["root", "assume_version"])]
    release: Vec<Selector>,
    /// Use only releases that are cached
    #[arg(long)]
    offline: bool,
}

impl Stock {
    fn is_given(&self) -> bool {
        !self.wheel.is_empty() || !self.release.is_empty()
    }

    fn plan<'a>(&self, planned: &Planned, patches: &'a [Patch]) -> Result<(Preflight<'a>, Report)> {
        let mut preflight = Preflight::new(patches)?;
        let packages: BTreeSet<_> = patches.iter().map(|patch| patch.package.as_str()).collect();
        let (mut covered, mut notes) = (BTreeSet::new(), Vec::new());
        for path in &self.wheel {
            let wheels = packages
                .iter()
                .map(|package| Wheel::open(path, package))
                .collect::<Result<Vec<_>>>()?;
            if wheels.iter().all(Option::is_none) {
                return Err(Error::invalid(format!(
                    "{} holds no package that these patches are for",
                    path.display()
                )));
            }
            for wheel in wheels.into_iter().flatten() {
                covered.insert(wheel.package().to_owned());
                preflight.add(&wheel)?;
            }
        }
        if !self.release.is_empty() {
            let only = packages.first().filter(|_| packages.len() == 1).copied();
            let package =
                planned.target.package.as_deref().or(only).unwrap_or(crate::patch::DEFAULT_PACKAGE);
            let cache = ReleaseCache::new(planned.target.interpreter(), self.offline)?;
            let mut versions = BTreeSet::new();
            for selector in &self.release {
                versions.extend(cache.resolve(package, selector, &mut notes)?);
            }
            for version in versions {
                preflight.add(&cache.open(package, &version)?)?;
            }
            covered.insert(package.to_owned());
        }
        if let Some(package) = packages.iter().find(|package| !covered.contains(**package)) {
            let error = Error::invalid(format!(
                "some patches are for `{package}`, and no wheel of it was given"
            ));
            return Err(error.advise("add one with --wheel"));
        }
        let report = preflight
            .check(Some(planned.target.interpreter()).filter(|_| !planned.no_python_check))?;
        Ok((preflight, Report { notes, ..report }))
    }
}

/// Print what `apply` would change, as a unified diff
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch diff fix.toml
  vllm-patch diff cache-trace --release 0.35.0 > review.diff")]
pub struct Diff {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    planned: Planned,
    #[command(flatten)]
    stock: Stock,
}

impl Run for Diff {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        let patches = self.planned.patches()?;
        if !self.stock.is_given() {
            return self.output.report(&self.planned.environment().preview(&patches)?, View::Diff);
        }
        let (preflight, mut report) = self.stock.plan(&self.planned, &patches)?;
        if report.packages.iter().map(|tree| &tree.package).collect::<BTreeSet<_>>().len()
            < report.packages.len()
        {
            return Err(Error::invalid("a diff is of one release").advise("`check` takes several"));
        }
        if report.is_ok() {
            report.diff = preflight.diff();
        }
        self.output.report(&report, View::Diff)
    }
}

/// Show every edit's outcome, on an install or on releases, and write nothing
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch check patches/
  vllm-patch check patches/ --release latest
  vllm-patch check patches/ --release '>=0.30' --markdown")]
pub struct Check {
    #[command(flatten)]
    output: Output,
    /// Print the matrix of patches by releases as Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    locked: Locked,
    #[command(flatten)]
    planned: Planned,
    #[command(flatten)]
    stock: Stock,
}

impl Run for Check {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        #[derive(Serialize)]
        struct WithMerged<'a> {
            #[serde(flatten)]
            report: &'a Report,
            merged: Vec<Merged<'a>>,
        }
        let (patches, lock) = (self.planned.patches()?, self.locked.read()?);
        let report = match lock {
            Some(_) if self.stock.is_given() => {
                return Err(Error::invalid("--locked checks an install")
                    .advise("for releases, run `lock` again and compare"));
            }
            _ if self.stock.is_given() => self.stock.plan(&self.planned, &patches)?.1,
            lock => Environment { lock, ..self.planned.environment() }.preview(&patches)?,
        };
        let matrix = Matrix::new(&report);
        if self.output.json {
            Output::print_json(
                report.is_ok(),
                &WithMerged { report: &report, merged: matrix.merged() },
            )?;
        } else if self.markdown {
            print_bytes(matrix.markdown().as_bytes())?;
        } else if !self.stock.is_given() {
            return self.output.report(&report, View::Check);
        } else {
            // With several releases the details would bury the matrix.
            if report.packages.len() == 1 {
                print(&render::overview(&report, View::Check))?;
                eprint(&render::failures(&report));
            }
            print(&matrix.terminal())?;
        }
        Ok(Status::of(&report))
    }
}

/// Write a lock file: the hash of each patch, and of each file before and after
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch lock patches/
  vllm-patch lock patches/ --release 0.34.0 --release 0.35.0 --output vllm-patch.lock")]
pub struct WriteLock {
    #[command(flatten)]
    output: Output,
    /// The file to write
    #[arg(long = "output", short = 'o', value_name = "FILE", default_value = "vllm-patch.lock")]
    file: PathBuf,
    #[command(flatten)]
    planned: Planned,
    #[command(flatten)]
    stock: Stock,
}

impl WriteLock {
    fn plan_on_install<'a>(&self, patches: &'a [Patch]) -> Result<(Preflight<'a>, Report)> {
        let opened = self.planned.environment().read(patches)?;
        let mut preflight = Preflight::new(patches)?;
        for package in &opened.packages {
            if patches.iter().any(|patch| patch.package == package.package()) {
                preflight.add(package)?;
            }
        }
        let report =
            preflight.check(Some(&*opened.python).filter(|_| !self.planned.no_python_check))?;
        Ok((preflight, report))
    }
}

impl Run for WriteLock {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        if self.file.metadata().is_ok_and(|file| file.len() > 0) && Lock::read(&self.file).is_err()
        {
            let message = format!(
                "{} exists, and is not a lock file that this version reads",
                self.file.display()
            );
            return Err(Error::invalid(message).advise("delete it, or give another --output"));
        }
        let patches = self.planned.patches()?;
        let (preflight, report) = if self.stock.is_given() {
            self.stock.plan(&self.planned, &patches)?
        } else {
            self.plan_on_install(&patches)?
        };
        if report.is_ok() {
            write_whole(&self.file, &preflight.lock.text())?;
        }
        let status = self.output.report(&report, View::Lock)?;
        if report.is_ok() && !self.output.json {
            print(&format!("Wrote {}.\n", self.file.display()))?;
        }
        Ok(status)
    }
}
