//! Experiments on a running server, and the report made from their logs.
//!
//! Nothing here knows about patching: the drivers speak HTTP, and the report reads JSON Lines.

mod clock;
mod console;
mod digest;
mod ending;
mod error;
mod files;
mod flag;
mod interrupt;
mod probe;
mod report;
mod server;
mod sweep;
mod table;

use std::process::ExitCode;

/// The commands that measure.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Fill a server's prefix cache with unique requests, to see what a full cache costs
    #[command(after_help = sweep::EXAMPLES)]
    Sweep(sweep::Args),
    /// Time cold, full-hit and partial-hit requests at exact context lengths
    #[command(after_help = probe::EXAMPLES)]
    Probe(Box<probe::Args>),
    /// Summarise step logs, cache traces, sweeps and probes, in the terminal or as a page
    #[command(after_help = report::EXAMPLES)]
    Report(report::Args),
}

impl Command {
    /// Runs the command, and shows how it ended.
    pub fn run(self) -> ExitCode {
        match self {
            Self::Sweep(args) => ending::show(sweep::run(&args), args.json),
            Self::Probe(args) => ending::show(probe::run(&args), args.json),
            Self::Report(args) => ending::show(report::run(&args), args.json),
        }
    }
}
