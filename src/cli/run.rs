//! `run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::args::{Locked, Planning};
use crate::base::{Finding, Result, Severity, invalid};
use crate::engine::Environment;
use crate::experiment::coverage;
use crate::launch::{Launch, exec};
use crate::patch::Patch;
use crate::plan::in_order;
use crate::term::output::show_before_command;
use common::Output;

/// Run a command with exactly these patches in force, and leave the install as it is
#[derive(Args)]
#[command(
    // `mut_arg` would move the patches behind the command.
    mut_args(|arg| match arg.get_id().as_str() {
        "patches" => arg.required(true).help("A series file, or any PATCH that `apply` takes"),
        "overlay" => arg.help("Keep the patched package in DIR [default: a folder of your own for these patches]"),
        "python" => arg.help("The interpreter that serves [default: the active virtualenv's, else the command's]"),
        _ => arg,
    }),
    after_help = "\
Examples:
  vllm-patch run cache-trace fix.toml -- vllm serve Qwen/Qwen3-8B
  vllm-patch run /patches --overlay /overlay --strict -- vllm serve Qwen/Qwen3-8B
  vllm-patch run /patches --coverage lines.jsonl -- vllm serve Qwen/Qwen3-8B"
)]
pub struct Run {
    /// Overwrite the overlay's patched files that were edited since, after saving copies
    #[arg(long)]
    force: bool,
    /// Record in FILE which of the patches' lines run, for `coverage` to show
    #[arg(long, value_name = "FILE")]
    coverage: Option<PathBuf>,
    /// Leave out the patches that come after this one
    #[arg(long, value_name = "NAME")]
    until: Option<String>,
    #[command(flatten)]
    locked: Locked,
    #[command(flatten)]
    planning: Planning,
    /// The program and its arguments
    #[arg(last = true, required = true, help_heading = None)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let (patches, lock) = (self.patches()?, self.locked.read()?);
        let launch = Launch::new(&self.command)?;
        let environment = Environment { force: self.force, lock, ..self.planning.environment() };
        let severity = if environment.checks.strict { Severity::Error } else { Severity::Warning };
        let environment = environment.beside_install(launch.python());
        let mut report = environment.sync(&patches)?;
        let warnings = launch.warnings.iter().map(|one| Finding { severity, ..one.clone() });
        report.packages[0].findings.extend(warnings);
        let mut command = report.is_ok().then(|| launch.prepare(&report)).transpose()?;
        if let (Some(command), Some(path)) = (&mut command, &self.coverage) {
            coverage::start(path, &environment, &report, command)?;
        }
        let status = show_before_command(output, &report)?;
        command.map_or(Ok(status), |command| Err(exec(command)))
    }

    fn patches(&self) -> Result<Vec<Patch>> {
        let all = self.planning.patches()?;
        let Some(last) = &self.until else { return Ok(all) };
        let ordered = in_order(&Vec::from_iter(&all))?;
        let end = ordered.iter().position(|patch| patch.name == *last);
        let end =
            end.ok_or_else(|| invalid!("--until names `{last}`, which is not among the patches"))?;
        let switched = |(index, patch): (usize, &Patch)| Patch {
            is_off: patch.is_off || index > end,
            ..patch.clone()
        };
        Ok(ordered.into_iter().enumerate().map(switched).collect())
    }
}
