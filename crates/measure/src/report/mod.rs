//! `report`: from logs to answers.
//!
//! ```text
//! paths ─► read (rows) ─► tally (bounded state) ─► Report ─┬─► --json
//!                                                          └─► view ─► terminal, --html
//! ```
//!
//! Each kind of log has a module with a `Summary` of its rows. Where that cannot be kept up to date
//! row by row, a `Tally` takes the rows and becomes the `Summary` at the end.

mod cache;
mod probes;
mod read;
mod repeats;
mod series;
mod stats;
mod steps;
mod sweeps;
mod tally;
mod view;
mod workers;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use self::cache::RequestId;
use self::read::{FileScan, LogFile};
use self::tally::{Report, Tallies};
use super::{CommandResult, findings, flag};
use common::{Result, invalid};

pub const EXAMPLES: &str = "\
Examples:
  vllm-patch report steps.jsonl trace.jsonl
  vllm-patch report before/ after/ --html compare.html
  vllm-patch report trace.jsonl --request chatcmpl-8f3c2a91d04e47b6
  vllm-patch report trace.jsonl --capacity 40000 80000 --json
  docker logs vllm 2>&1 | vllm-patch report -";

#[derive(clap::Args)]
pub struct Args {
    /// Logs, plain or in gzip or zstd; folders of them; a container's log; or - for stdin
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Also write one self-contained page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also predict the hit rate at these cache sizes, in vLLM's num_gpu_blocks
    #[arg(long, value_name = "BLOCKS", num_args = 1.., value_parser = flag::count(u32::MAX.into()))]
    capacity: Vec<u64>,
    /// Explain one request, by the id in its response or by its request_id_sha256
    #[arg(long, value_name = "ID")]
    request: Option<RequestId>,
}

/// Reads the logs and makes the report.
///
/// Bad rows fail the command, but the good rows are still reported.
pub(super) fn run(args: &Args) -> Result<CommandResult<Report>> {
    args.html.as_deref().map_or(Ok(()), ensure_replaceable)?;
    let mut tallies = Tallies::new(args.request.clone());
    let files = read_all(LogFile::find(&args.paths)?, &mut tallies)?;
    let bad_rows: u64 = files.iter().map(|scan| scan.bad_rows).sum();
    let report = tallies.into_report(files, &args.capacity);
    let sections = view::sections(&report);
    if sections.is_empty() {
        let cause = report.files.iter().find_map(FileScan::first_problem);
        return Err(invalid!(
            "found no rows of a step log, a cache trace, a sweep or a probe{}",
            cause.map(|cause| format!("; {cause}")).unwrap_or_default()
        ));
    }
    if let Some(RequestId { text: id, .. }) = &args.request
        && report.traces.requests.is_empty()
    {
        return Err(invalid!(
            "no row of a cache trace is of the request `{id}`; give the `id` in its response, or \
             its request_id_sha256. A row is written once its request has ended"
        ));
    }
    if let Some(path) = &args.html {
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        fs_err::write(path, view::page(&sections, &report.files))?;
        findings::note("written", format_args!("wrote {}", path.display()));
    }
    let error =
        (bad_rows > 0).then(|| invalid!("bad rows were left out of this report: {bad_rows}"));
    // The request's section is the first, and the rest would scroll it away.
    let shown = if args.request.is_some() { &sections[..1] } else { &sections };
    Ok(CommandResult { json: report, text: view::terminal(shown), error })
}

/// Reads the parts of a rotated step log oldest first. The scans are in the order of `logs`.
fn read_all(mut logs: Vec<LogFile>, tallies: &mut Tallies) -> Result<Vec<FileScan>> {
    logs.sort_by_cached_key(LogFile::first_step_ns);
    let mut scans = BTreeMap::new();
    for log in logs {
        let scan = log.scan(u64::MAX, |found| tallies.add(&log, found))?;
        scan.announce();
        scans.insert(log.index, scan);
    }
    Ok(scans.into_values().collect())
}

/// Lets `--html` replace only an earlier page, so that `--html *.jsonl` cannot overwrite a log.
fn ensure_replaceable(path: &Path) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let mut start = Vec::new();
    fs_err::File::open(path)?.take(view::PAGE_START.len() as u64).read_to_end(&mut start)?;
    if start.is_empty() || start == view::PAGE_START.as_bytes() {
        return Ok(());
    }
    Err(invalid!(
        "--html would replace {}, which is not an earlier report; name another file",
        path.display()
    ))
}
