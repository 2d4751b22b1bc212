//! The commands on an install: `apply`, `rollback`, `status` and `verify`.

use std::path::Path;

use clap::Args;

use super::Run;
use super::args::{Diffs, Locked, Planned, Target};
use super::output::{Output, Status};
use super::render::View;
use crate::environment::Environment;
use crate::error::Result;
use crate::manifest::is_loadable;
use crate::patch::Patch;

/// Add patches to those already applied, all or none
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch apply                       The three built-ins
  vllm-patch apply cache-trace fix.toml pr-1234.patch
  vllm-patch apply patches/ --locked vllm-patch.lock --python /opt/venv/bin/python")]
pub struct Apply {
    #[command(flatten)]
    output: Output,
    /// Print the diff and write nothing, as `diff` does
    #[arg(long)]
    dry_run: bool,
    /// Overwrite patched files that were edited since, after saving copies
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    locked: Locked,
    #[command(flatten)]
    planned: Planned,
}

impl Run for Apply {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        let patches = self.planned.patches()?;
        let environment = Environment {
            force: self.force,
            lock: self.locked.read()?,
            ..self.planned.environment()
        };
        if self.dry_run {
            return self.output.report(&environment.preview(&patches)?, View::Diff);
        }
        self.output.report(&environment.apply(&patches)?, View::Change)
    }
}

/// Remove patches, and restore the files that they changed
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch rollback               Every patch
  vllm-patch rollback step-timing   One patch; the others stay")]
pub struct Rollback {
    /// The patches to remove, by name or by file [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    output: Output,
    /// Overwrite patched files that were edited since, after saving copies
    #[arg(long)]
    force: bool,
    /// Do not check the files that stay patched
    #[arg(long)]
    no_python_check: bool,
    #[command(flatten)]
    target: Target,
}

impl Run for Rollback {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        let is_path = |name: &&String| {
            name.contains('/') || (Path::new(name).is_file() && is_loadable(Path::new(name)))
        };
        let (paths, names): (Vec<_>, Vec<_>) = self.names.iter().partition(is_path);
        let patches = Patch::load(paths)?;
        let names: Vec<_> =
            names.into_iter().map(String::as_str).chain(patches.iter().map(Patch::name)).collect();
        let environment = Environment { force: self.force, ..self.target.environment() };
        self.output.report(
            &environment.python_check(!self.no_python_check).rollback(&names)?,
            View::Change,
        )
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
    output: Output,
    #[command(flatten)]
    target: Target,
}

impl Run for ShowStatus {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        self.output.report(&self.target.environment().status()?, View::Status)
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
    #[command(flatten)]
    output: Output,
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

impl Run for Verify {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        let all = self.patches.iter().map(String::as_str);
        let (files, names): (Vec<_>, Vec<_>) =
            all.partition(|name| name.contains('/') || is_loadable(Path::new(name)));
        let patches = self.diffs.load(files, &self.target)?;
        let environment = Environment { lock: self.locked.read()?, ..self.target.environment() };
        self.output.report(&environment.verify_with(&patches, &names, self.all)?, View::Verify)
    }
}
