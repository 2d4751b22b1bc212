//! `sweep`: fill an empty prefix cache under a steady load.

mod arrivals;
mod monitor;
mod prompts;
pub mod rows;

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use self::arrivals::{Ended, LoadGenerator};
use self::monitor::Monitor;
use self::prompts::Prompts;
use self::rows::RunSummary;
use super::files::{self, RowWriter};
use super::server::{self, Server};
use super::{CommandResult, clock, findings, flag, interrupt};
use common::console::{self, Progress};
use common::table::{count, duration};
use common::{Result, refused};

pub const EXAMPLES: &str = "\
Examples:
  vllm-patch sweep --output-dir run1
  vllm-patch sweep --url https://llm.example/v1 --rate 4 --duration 900 --output-dir run2
  vllm-patch report run1 steps.jsonl --html run1.html";

#[derive(Clone, clap::Args)]
pub struct Args {
    /// The folder for requests.jsonl and run_summary.json
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// Mean requests per second, up to 10000. Arrivals are Poisson, and never wait for an answer
    #[arg(long, default_value_t = 1.5, value_parser = flag::number(0.001..=10_000.0))]
    rate: f64,
    /// How long to keep sending
    #[arg(long, value_name = "SECONDS", default_value = "480", value_parser = flag::seconds)]
    duration: Duration,
    /// Tokens in each prompt, the chat template's included
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = flag::count(flag::MAX_TOKENS))]
    input_tokens: u64,
    /// Tokens in each answer
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = flag::count(flag::MAX_TOKENS))]
    output_tokens: u64,
    /// Drop an arrival that finds this many requests in flight, up to 4096
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = flag::count(4096))]
    inflight_cap: u64,
    /// Repeat a run's arrivals and prompts, on a restarted server [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    server: server::Args,
}

pub(super) fn run(args: &Args) -> Result<CommandResult<RunSummary>> {
    let requests_path = args.output_dir.join("requests.jsonl");
    let summary_path = args.output_dir.join("run_summary.json");
    files::ensure_absent(&requests_path)?;
    files::ensure_absent(&summary_path)?;

    let server = args.server.connect(None)?;
    // A fixed default would make a second sweep of the same server hit the first one's blocks.
    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let prompts = Prompts::calibrate(&server, args.input_tokens, args.output_tokens)?;
    let mut summary = RunSummary {
        rate: args.rate,
        input_tokens: args.input_tokens,
        output_tokens: args.output_tokens,
        duration_target_s: args.duration.as_secs_f64(),
        inflight_cap: args.inflight_cap,
        seed,
        model: server.model.clone(),
        cache_capacity_tokens: cache_capacity(&server, args),
        ..RunSummary::default()
    };

    interrupt::catch()?;
    let mut requests = RowWriter::create(&requests_path)?;
    let start_ns = clock::now_ns();
    let mut monitor = Monitor::new(prompts.shortest_tokens);
    let load = LoadGenerator::new(server, prompts, args);
    let finished = load.start(seed)?;
    let outcome = collect(&finished, args.duration, &mut requests, &mut summary, &mut monitor);
    summary.duration_actual_s = clock::seconds_between(start_ns, clock::now_ns());
    summary.n_abandoned = load.stop();
    summary.completed = outcome.is_ok();
    RowWriter::create(&summary_path)?.write(&summary)?;

    let RunSummary { n_requests, n_failed, n_dropped, .. } = summary;
    let text = format!(
        "{n_requests} requests in {}: {n_failed} failed, {n_dropped} dropped. Seed {seed}. Rows are in {}",
        duration(summary.duration_actual_s),
        console::printable(&requests_path.display().to_string()),
    );
    let failures = (n_failed > 0).then(|| refused!("{n_failed} of {n_requests} requests failed"));
    Ok(CommandResult { json: summary, text, error: outcome.err().or(failures) })
}

/// Asks how large the cache is, and warns before the run if the run cannot fill it.
fn cache_capacity(server: &Server, args: &Args) -> Option<u64> {
    // The sweep itself needs no metrics, so a gateway that hides them is no obstacle.
    let capacity = server.metrics().ok()?.cache_tokens()?;
    let tokens_per_second = args.rate * (args.input_tokens + args.output_tokens) as f64;
    let seconds_to_fill = capacity as f64 / tokens_per_second;
    if seconds_to_fill > args.duration.as_secs_f64() {
        let (tokens, seconds) = (count(capacity), seconds_to_fill.ceil());
        let advice = format!("to fill it at this rate, use --duration {seconds:.0} or more");
        findings::warning("cache-not-filled", format!("the cache holds {tokens} tokens; {advice}"));
    }
    Some(capacity)
}

/// Saves each request as it ends, until none is in flight.
fn collect(
    finished: &Receiver<Ended>,
    duration: Duration,
    requests: &mut RowWriter,
    summary: &mut RunSummary,
    monitor: &mut Monitor,
) -> Result<()> {
    let start_ns = clock::now_ns();
    let mut progress = Progress::new("sweep", duration.as_millis() as u64);
    let mut save = |request: Ended, summary: &mut RunSummary, progress: &Progress| {
        requests.write(&request.row)?;
        summary.count(&request.row);
        monitor.check(&request, progress)
    };
    loop {
        match finished.recv_timeout(interrupt::POLL) {
            Ok(request) => save(request, summary, &progress)?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        if let Err(interrupted) = interrupt::check() {
            finished.try_iter().try_for_each(|request| save(request, summary, &progress))?;
            return Err(interrupted);
        }
        let elapsed = Duration::from_nanos(clock::now_ns() - start_ns);
        let RunSummary { n_requests, n_failed, n_dropped, .. } = summary;
        let phase = if elapsed < duration { "sending" } else { "draining" };
        let status = format!("{phase}, {n_requests} ended, {n_failed} failed, {n_dropped} dropped");
        progress.set(elapsed.as_millis() as u64, status);
    }
}
