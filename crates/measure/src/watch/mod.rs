//! `watch`: follows logs as they are written, and serves what they say as Prometheus metrics.
//!
//! ```text
//! follow (rows) ─► monitor (the report's analysis) ─► metrics ─► GET /metrics
//! ```

mod follow;
mod metrics;
mod monitor;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tiny_http::{Header, Response, Server};

use self::follow::Follower;
use self::metrics::Metrics;
use self::monitor::Monitor;
use crate::{CommandResult, findings, interrupt};
use common::{Case, Result, invalid};

/// How often the logs are read. The recorders write as often.
const INTERVAL: Duration = Duration::from_secs(1);

pub const EXAMPLES: &str = "\
Examples:
  vllm-patch watch /var/log/vllm
  vllm-patch watch trace.jsonl steps.jsonl --listen 0.0.0.0:9464";

#[derive(clap::Args)]
pub struct Args {
    /// Cache traces and step logs, or folders of them. They need not be there yet
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Serve /metrics at this address. Anyone who can reach it can read them
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9464")]
    listen: SocketAddr,
}

/// Runs until it is interrupted.
pub(super) fn run(
    args: &Args,
) -> Result<CommandResult<serde_json::Map<String, serde_json::Value>>> {
    let server = Server::http(args.listen)
        .map_err(|error| invalid!("cannot listen on {}: {error}", args.listen))?;
    let (mut follower, metrics) = (Follower::new(&args.paths)?, Metrics::new());
    let mut monitor = Monitor::new(metrics.clone());
    interrupt::catch()?;
    findings::note("listening", format_args!("serving http://{}/metrics", server.server_addr()));
    let mut server = Some(server);
    let stopped = loop {
        let began = Instant::now();
        if let Err(error) = follower.poll(&mut monitor) {
            break error;
        }
        monitor.update(server.is_some());
        // Only now that the logs' earlier rows are counted, or they would show as a burst.
        if let Some(server) = server.take() {
            let metrics = metrics.clone();
            std::thread::spawn(move || serve(&server, &metrics));
        }
        while began.elapsed() < INTERVAL && interrupt::check().is_ok() {
            std::thread::sleep(interrupt::POLL);
        }
    };
    // Being stopped is how it ends.
    let error = Some(stopped).filter(|error| error.case != Case::Interrupted);
    Ok(CommandResult { json: serde_json::Map::new(), text: String::new(), error })
}

fn serve(server: &Server, metrics: &Metrics) {
    let kind = Header::from_bytes("Content-Type", prometheus::TEXT_FORMAT).expect("it is ASCII");
    for request in server.incoming_requests() {
        let response = match request.url().split('?').next() {
            Some("/metrics") => Response::from_string(metrics.text()).with_header(kind.clone()),
            _ => Response::from_string("The metrics are at /metrics.\n").with_status_code(404),
        };
        // A scraper that has hung up will come again.
        _ = request.respond(response);
    }
}
