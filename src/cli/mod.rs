//! Arguments, rendering and exit codes.

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(version, about)]
struct Cli {}

pub fn run() -> ExitCode {
    Cli::parse();
    ExitCode::SUCCESS
}
