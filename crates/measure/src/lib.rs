//! Experiments on a running server, and the report made from their logs.
//!
//! Nothing here knows about patching: `sweep` and `probe` speak HTTP, and `report` and `watch` read JSON
//! Lines. A "recorder" is a patch that makes vLLM write a step log or a cache trace. The "readiness
//! gate" is a patch that replays saved requests to warm the cache before clients are let in.

mod clock;
mod files;
mod findings;
mod flag;
mod interrupt;
mod probe;
mod report;
mod server;
mod sweep;
mod watch;

use std::process::ExitCode;

use serde::Serialize;

use common::{Error, Output, Result, console};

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
    Report(Box<report::Args>),
    /// Follow cache traces and step logs, and serve what they say as Prometheus metrics
    #[command(after_help = watch::EXAMPLES)]
    Watch(watch::Args),
}

impl Command {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        match self {
            Self::Sweep(args) => sweep::run(&args)?.show(output),
            Self::Probe(args) => probe::run(&args, output)?.show(output),
            Self::Report(args) => report::run(&args)?.show(output),
            Self::Watch(args) => watch::run(&args)?.show(output),
        }
    }
}

/// What a command has to show. A run that fails part way has a result as well as an error.
struct CommandResult<T> {
    json: T,
    /// What is printed without `--json`. It may be empty.
    text: String,
    error: Option<Error>,
}

impl<T: Serialize> CommandResult<T> {
    fn show(self, output: Output) -> Result<ExitCode> {
        let is_quiet = output.json || self.text.is_empty();
        let printed = if is_quiet { Ok(()) } else { console::print(self.text + "\n") };
        let (findings, json) = (findings::all(), files::versioned(self.json));
        match self.error {
            None => output.show(&findings, json, || printed),
            Some(error) => Ok(output.fail(&error, &findings, json)),
        }
    }
}
