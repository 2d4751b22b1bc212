//! A temporary overlay on which a command is run with one part of a stack after another.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;

use super::child::{self, Ending};
use crate::base::{Error, Finding, Result, Severity, interrupt};
use crate::engine::{Environment, Report};
use crate::launch::Launch;
use crate::patch::{Patch, Test};
use crate::plan::in_order;

pub struct Lab {
    environment: Environment,
    /// In the order in which they are applied.
    pub(super) patches: Vec<Patch>,
    /// How long one run may take.
    limit: Option<Duration>,
    /// The parts of the commands that go without the overlay.
    warnings: Vec<Finding>,
    /// Whether a command has run on the overlay, and so may have left files in it.
    is_used: bool,
    folder: TempDir,
}

impl Lab {
    /// From here on, Ctrl-C ends the command that is running, and is then an error.
    pub fn new(environment: Environment, all: &[Patch], limit: Option<Duration>) -> Result<Self> {
        child::catch_interrupts()?;
        let folder = tempfile::Builder::new().prefix("vllm-patch-experiment-").tempdir()?;
        Ok(Self {
            environment: environment.overlay(folder.path().join("overlay")),
            patches: in_order(&Vec::from_iter(all))?.into_iter().cloned().collect(),
            limit,
            warnings: Vec::new(),
            is_used: false,
            folder,
        })
    }

    /// All that there is to say at the end: of the `whole` stack, of the commands, and `own`.
    pub(super) fn conclude(self, whole: &Report, own: Vec<Finding>) -> Vec<Finding> {
        let mut findings = [self.warnings, own].concat();
        if self.environment.checks.strict {
            let warnings = findings.iter_mut().filter(|one| one.severity == Severity::Warning);
            warnings.for_each(|finding| finding.severity = Severity::Error);
        }
        [whole.findings(), findings].concat()
    }

    /// Puts the stack in force, less the patches with these names, unless the report fails.
    pub fn sync(&mut self, without: &[String]) -> Result<Report> {
        if std::mem::take(&mut self.is_used) {
            fs_err::remove_dir_all(self.folder.path().join("overlay"))?;
        }
        // Switched off, a patch still brings its package into the overlay, and so hides whatever
        // the install has applied.
        let switch = |patch: &Patch| Patch {
            is_off: patch.is_off || without.contains(&patch.name),
            ..patch.clone()
        };
        let report = self.environment.sync(&Vec::from_iter(self.patches.iter().map(switch)));
        interrupt::check().and(report)
    }

    /// Runs a command on the overlay that `report` is of.
    pub(super) fn run(&mut self, words: &[OsString], report: &Report) -> Result<Ending> {
        self.run_with(words, report, None)
    }

    /// Runs a patch's test in its folder. The programs beside `--python` come first, as if its
    /// virtualenv were active.
    pub(super) fn run_test(&mut self, test: &Test, report: &Report) -> Result<Ending> {
        let python = self.environment.python.as_ref().filter(|path| path.components().count() > 1);
        let bin = python.map(|path| std::path::absolute(path.with_file_name(""))).transpose()?;
        let mut words = Vec::from_iter(test.words.iter().map(OsString::from));
        let own = bin.as_ref().map(|bin| bin.join(&words[0])).filter(|own| own.is_file());
        if let Some(own) = own.filter(|_| !words[0].as_encoded_bytes().contains(&b'/')) {
            words[0] = own.into();
        }
        // `Launch` reads the command's scripts, so it must be there too.
        let here = env::current_dir()?;
        env::set_current_dir(here.join(&test.folder))?;
        let ending = self.run_with(&words, report, bin);
        env::set_current_dir(here)?;
        ending
    }

    fn run_with(
        &mut self,
        words: &[OsString],
        report: &Report,
        bin: Option<PathBuf>,
    ) -> Result<Ending> {
        let launch = Launch::new(words)?;
        // Ctrl-C also ends the Python that this asks where it imports from.
        let mut command =
            launch.prepare(report).or_else(|error| interrupt::check().and(Err(error)))?;
        if let Some(bin) = bin {
            let path = env::var_os("PATH").unwrap_or_default();
            let folders = [bin].into_iter().chain(env::split_paths(&path));
            command.env("PATH", env::join_paths(folders).map_err(Error::invalid)?);
        }
        for warning in launch.warnings {
            if self.warnings.iter().all(|known| known.message != warning.message) {
                self.warnings.push(warning);
            }
        }
        self.is_used = true;
        child::run(command, self.limit)
    }
}
