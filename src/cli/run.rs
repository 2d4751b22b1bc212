//! `run`.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Args;

use super::args::{Locked, Planning};
use crate::base::{Finding, Result, Severity};
use crate::engine::Environment;
use crate::launch::{Launch, exec};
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
  vllm-patch run /patches --overlay /overlay --strict -- vllm serve Qwen/Qwen3-8B"
)]
pub struct Run {
    /// Overwrite the overlay's patched files that were edited since, after saving copies
    #[arg(long)]
    force: bool,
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
        let (patches, lock) = (self.planning.patches()?, self.locked.read()?);
        let launch = Launch::new(&self.command)?;
        let environment = Environment { force: self.force, lock, ..self.planning.environment() };
        let severity = if environment.checks.strict { Severity::Error } else { Severity::Warning };
        let mut report = environment.beside_install(launch.python()).sync(&patches)?;
        let warnings = launch.warnings.iter().map(|one| Finding { severity, ..one.clone() });
        report.packages[0].findings.extend(warnings);
        let command = report.is_ok().then(|| launch.prepare(&report)).transpose()?;
        let status = show_before_command(output, &report)?;
        command.map_or(Ok(status), |command| Err(exec(command)))
    }
}
