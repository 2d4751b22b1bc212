//! The commands on an install: `apply`, `sync`, `rollback`, `status` and `verify`.

use std::process::ExitCode;

use clap::Args;

use super::args::{KeyedTarget, Leniency, Loading, Locked, Planning, Target};
use crate::base::Result;
use crate::engine::{ChangeRequest, Environment};
use crate::patch::{Selection, is_builtin};
use crate::term::output::show;
use crate::term::report::View;
use common::Output;

/// Add patches to those already applied, all or none
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch apply                       The three built-ins
  vllm-patch apply cache-trace fix.toml pr-1234.patch
  gh pr diff 1234 | vllm-patch apply - --name pr-1234
  vllm-patch apply patches/ --locked vllm-patch.lock --python /opt/venv/bin/python")]
pub struct Apply {
    #[command(flatten)]
    change: Change,
}

/// Make these the only patches, in this order, all or none
#[derive(Args)]
#[command(
    mut_arg("patches", |patches| patches.required(true).help("A series file, or any PATCH that `apply` takes")),
    after_help = "\
Examples:
  vllm-patch sync patches/prod.series --strict --locked vllm-patch.lock
  vllm-patch sync cache-trace fix.toml --dry-run"
)]
pub struct Sync {
    /// Work in the overlay that `run` would. This is for `vllm_patch.activate`
    #[arg(long, hide = true)]
    private_overlay: bool,
    #[command(flatten)]
    change: Change,
}

#[derive(Args)]
struct Change {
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

impl Change {
    fn environment(&self) -> Result<Environment> {
        Ok(Environment {
            force: self.force,
            lock: self.locked.read()?,
            ..self.planning.environment()
        })
    }

    fn run(&self, target: Environment, request: ChangeRequest, output: Output) -> Result<ExitCode> {
        match self.dry_run {
            true => show(output, &target.propose(request)?.with_diff(), View::Diff),
            false => show(output, &target.change(request)?, View::Change),
        }
    }
}

impl Apply {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let patches = self.change.planning.patches()?;
        self.change.run(self.change.environment()?, ChangeRequest::Add(&patches), output)
    }
}

impl Sync {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let (patches, target) = (self.change.planning.patches()?, self.change.environment()?);
        let target = if self.private_overlay { target.beside_install(None) } else { target };
        self.change.run(target, ChangeRequest::Exactly(&patches), output)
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
    #[command(flatten)]
    leniency: Leniency,
    #[command(flatten)]
    target: KeyedTarget,
}

impl Rollback {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let (force, checks) = (self.force, self.leniency.options());
        let environment = Environment { force, checks, ..self.target.environment() };
        show(output, &environment.rollback_selected(&self.names)?, View::Change)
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
        show(output, &self.target.environment().status()?, View::Status)
    }
}

/// Exit 0 only if the patches are applied and intact
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch verify
  vllm-patch verify cache-trace patches/
  vllm-patch verify --exact patches/prod.series
  vllm-patch verify --locked vllm-patch.lock --all")]
pub struct Verify {
    /// Patches that must be applied in this revision; or names, for any revision
    #[arg(value_name = "PATCH")]
    patches: Vec<String>,
    /// Fail unless `sync` of these patches would have nothing to do
    #[arg(long, requires = "patches")]
    exact: bool,
    /// Also compare every other file of the package with RECORD
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    locked: Locked,
    #[command(flatten)]
    loading: Loading,
}

impl Verify {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let (loader, lock) = (self.loading.loader(), self.locked.read()?);
        let environment = Environment { lock, ..self.loading.target.environment() };
        let report = if self.exact {
            let patches = loader.load(&self.patches)?;
            environment.verify_with(ChangeRequest::Exactly(&patches), &[], self.all)?
        } else {
            // A built-in changes with the tool, so its name too stands for any revision.
            let (builtins, others): (Vec<_>, Vec<_>) =
                self.patches.iter().partition(|name| is_builtin(name));
            let Selection { patches, names, .. } = loader.select(others)?;
            let names = Vec::from_iter(names.iter().chain(builtins).map(String::as_str));
            environment.verify_with(ChangeRequest::Add(&patches), &names, self.all)?
        };
        show(output, &report, View::Verify)
    }
}
