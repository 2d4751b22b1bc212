//! The command line: each command's arguments, and the call that they make.

mod args;
mod blame;
mod capture;
mod describe;
mod install;
mod preview;
mod rebase;
mod refresh;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::term::output::Output;

#[derive(Parser)]
#[command(
    version,
    about,
    arg_required_else_help = true,
    after_help = "\
Examples:
  vllm-patch diff                      Preview the three built-in patches
  vllm-patch apply cache-trace fix.toml
  vllm-patch run fix.toml -- vllm serve MODEL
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
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    json: bool,
    /// Show every edit and every release, and not only what needs attention
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Apply(install::Apply),
    Sync(install::Sync),
    Run(run::Run),
    Diff(preview::Diff),
    Check(preview::Check),
    Status(install::ShowStatus),
    Verify(install::Verify),
    Rollback(install::Rollback),
    Blame(blame::Blame),
    Show(blame::Show),
    List(describe::List),
    Lock(preview::WriteLock),
    Capture(capture::Capture),
    Refresh(refresh::Refresh),
    Rebase(rebase::Rebase),
    #[command(flatten)]
    Measure(crate::measure::Command),
    Schema(describe::Schema),
    Completions(describe::Completions),
}

/// Runs the command line. It is public only so that the binary can call it.
pub fn main() -> ExitCode {
    let Cli { command, json, verbose } = Cli::parse();
    let output = Output { json, verbose };
    let result = match command {
        Command::Apply(command) => command.run(output),
        Command::Sync(command) => command.run(output),
        Command::Run(command) => command.run(output),
        Command::Blame(command) => command.run(output),
        Command::Show(command) => command.run(output),
        Command::Diff(command) => command.run(output),
        Command::Check(command) => command.run(output),
        Command::Status(command) => command.run(output),
        Command::Verify(command) => command.run(output),
        Command::Rollback(command) => command.run(output),
        Command::List(command) => command.run(output),
        Command::Lock(command) => command.run(output),
        Command::Capture(command) => command.run(output),
        Command::Refresh(command) => command.run(output),
        Command::Rebase(command) => command.run(output),
        Command::Measure(command) => command.run(output),
        Command::Schema(command) => command.run(),
        Command::Completions(command) => command.run(output),
    };
    result.unwrap_or_else(|error| output.fail(&error, ()))
}
