//! The commands on an install: `apply`, `rollback`, `status` and `verify`.

use std::process::ExitCode;

use clap::Args;

use super::args::{Diffs, Locked, Planning, Target};
use crate::base::Result;
use crate::engine::Environment;
use crate::patch::Selection;
use crate::term::output::Output;
use crate::term::report::View;

/// Add patches to those already applied, all or none
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch apply                       The three built-ins
  vllm-patch apply cache-trace fix.toml pr-1234.patch
  vllm-patch apply patches/ --locked vllm-patch.lock --python /opt/venv/bin/python")]
pub struct Apply {
    /// Print the diff and write nothing, as `diff` does
    #[arg(long)]
    dry_run: bool,
    /// Overwrite patched files that were edited since, after saving copies
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    locked: Locked,
    #[command(flatten)]
    planning: Planning,
}

impl Apply {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let patches = self.planning.patches()?;
        let environment = Environment {
            force: self.force,
            lock: self.locked.read()?,
            ..self.planning.environment()
        };
        if self.dry_run {
            return output.report(&environment.preview(&patches)?, View::Diff);
        }
        output.report(&environment.apply(&patches)?, View::Change)
    }
}

/// Remove patches, and restore the files that they changed
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch rollback               Every patch
  vllm-patch rollback step-timing   One patch; the others stay")]
pub struct Rollback {
    /// The patches to remove, by name or as `apply` took them [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Overwrite patched files that were edited since, after saving copies
    #[arg(long)]
    force: bool,
    /// Do not check the files that stay patched
    #[arg(long)]
    no_python_check: bool,
    #[command(flatten)]
    target: Target,
}

impl Rollback {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let environment = Environment { force: self.force, ..self.target.environment() };
        let environment = environment.python_check(!self.no_python_check);
        output.report(&environment.rollback_selected(&self.names)?, View::Change)
    }
}

/// Show the install, its patches, and the state of each touched file
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch status
  vllm-patch status --root /opt/venv/lib/python3.12/site-packages --json")]
pub struct ShowStatus {
    #[command(flatten)]
    target: Target,
}

impl ShowStatus {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        output.report(&self.target.environment().status()?, View::Status)
    }
}

/// Exit 0 only if the patches are applied and intact
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch verify
  vllm-patch verify cache-trace patches/
  vllm-patch verify --locked vllm-patch.lock --all")]
pub struct Verify {
    /// Patches that must be applied in this revision; or names, for any revision
    #[arg(value_name = "PATCH")]
    patches: Vec<String>,
    /// Also compare every other file of the package with RECORD
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    locked: Locked,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    diffs: Diffs,
}

impl Verify {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let Selection { patches, names } = self.diffs.loader(&self.target).select(&self.patches)?;
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let environment = Environment { lock: self.locked.read()?, ..self.target.environment() };
        output.report(&environment.verify_with(&patches, &names, self.all)?, View::Verify)
    }
}
