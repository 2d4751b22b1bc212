//! The command line: arguments, rendering and exit codes.

mod args;
mod capture;
mod describe;
mod install;
mod matrix;
mod output;
mod rebase;
mod render;
mod stock;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::Result;
use output::{Output, Status};

#[derive(Parser)]
#[command(
    version,
    about,
    arg_required_else_help = true,
    after_help = "\
Examples:
  vllm-patch diff                      Preview the three built-in patches
  vllm-patch apply cache-trace fix.toml
  vllm-patch verify
  vllm-patch rollback

Exit codes:
  0  done, or nothing to do
  1  the tree does not fit or verify; nothing was written
  2  bad usage or a bad manifest
  3  an I/O failure; the tree is as it was"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Apply(install::Apply),
    Diff(stock::Diff),
    Check(stock::Check),
    Status(install::ShowStatus),
    Verify(install::Verify),
    Rollback(install::Rollback),
    List(describe::List),
    Lock(stock::WriteLock),
    Capture(capture::Capture),
    Rebase(rebase::Rebase),
    #[command(flatten)]
    Measure(crate::measure::Command),
    Schema(describe::Schema),
    Completions(describe::Completions),
}

/// A command's arguments.
trait Run {
    fn output(&self) -> Output;
    fn run(&self) -> Result<Status>;

    fn exit_code(&self) -> ExitCode {
        self.run().unwrap_or_else(|error| self.output().error(&error)).into()
    }
}

/// Runs the command line. It is public only so that the binary can call it.
pub fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Apply(command) => command.exit_code(),
        Command::Diff(command) => command.exit_code(),
        Command::Check(command) => command.exit_code(),
        Command::Status(command) => command.exit_code(),
        Command::Verify(command) => command.exit_code(),
        Command::Rollback(command) => command.exit_code(),
        Command::List(command) => command.exit_code(),
        Command::Lock(command) => command.exit_code(),
        Command::Capture(command) => command.exit_code(),
        Command::Rebase(command) => command.exit_code(),
        Command::Measure(command) => command.run(),
        Command::Schema(command) => command.exit_code(),
        Command::Completions(command) => command.exit_code(),
    }
}
