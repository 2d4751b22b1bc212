//! `report`: from logs to answers.
//!
//! ```text
//! paths ─► read (rows) ─► tally (bounded state) ─► Report ─┬─► --json
//!                                                          └─► view ─► terminal, --html
//! ```
//!
//! Each kind of log has a module with a `Summary` of its rows. Where that cannot be kept up to date
//! row by row, a `Tally` takes the rows and becomes the `Summary` at the end. Cache
//! traces go through `analysis` first, which `watch` shares.

pub mod analysis;
mod cache;
mod probes;
pub mod read;
pub mod repeats;
mod series;
mod stats;
pub mod steps;
mod sweeps;
mod tally;
mod view;
mod workers;

use std::io::Read;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use self::cache::{Export, RequestId, Selection, Traces};
use self::read::{FileScan, LogFile, read_all};
use self::tally::{Report, Tallies};
use super::{CommandResult, clock, findings, flag};
use common::{Result, invalid};

pub const EXAMPLES: &str = "\
Examples:
  vllm-patch report steps.jsonl trace.jsonl
  vllm-patch report before/ after/ --html compare.html
  vllm-patch report logs/ --split-at 2030-01-31T18:00:00Z
  vllm-patch report trace.jsonl --request chatcmpl-8f3c2a91d04e47b6
  vllm-patch report trace.jsonl --capacity 40000 80000 --json
  docker logs vllm 2>&1 | vllm-patch report -";

#[derive(clap::Args)]
pub struct Args {
    /// Logs or Mooncake traces, plain or in gzip or zstd; folders of them; a container's log; or - for stdin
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
    /// Count only from this time on. Earlier rows still tell what was cached
    #[arg(long, value_name = "TIME", value_parser = flag::moment)]
    since: Option<u64>,
    /// Count only before this time
    #[arg(long, value_name = "TIME", value_parser = flag::moment)]
    until: Option<u64>,
    /// Compare the requests before this time with those from it on (repeatable)
    #[arg(long, value_name = "TIME", value_parser = flag::moment)]
    split_at: Vec<u64>,
    /// Also write clients' requests as a Mooncake trace, for `vllm bench` and AIPerf to replay
    #[arg(long, value_name = "FILE")]
    export_mooncake: Option<PathBuf>,
}

/// Reads the logs and makes the report.
///
/// Bad rows fail the command, but the good rows are still reported.
pub(super) fn run(args: &Args) -> Result<CommandResult<Report>> {
    args.html.as_deref().map_or(Ok(()), ensure_replaceable)?;
    let splits_ns = args.split_at.iter().copied().sorted().dedup().collect();
    let selection = Selection { since_ns: args.since, until_ns: args.until, splits_ns };
    if args.since.zip(args.until).is_some_and(|(since, until)| since >= until) {
        return Err(invalid!("--since must be before --until"));
    }
    let logs = LogFile::find(&args.paths)?;
    let export = args.export_mooncake.as_deref().map(Export::new).transpose()?;
    let traces =
        Traces::new(&logs, selection.clone(), &args.capacity, args.request.clone(), export);
    let mut tallies = Tallies::new(selection.clone(), traces);
    let files = read_all(&logs, |log, found| tallies.add(log, found))?;
    files.iter().for_each(FileScan::announce);
    let bad_rows: u64 = files.iter().map(|scan| scan.bad_rows).sum();
    let (report, export) = tallies.into_report(files)?;
    let sections = view::sections(&report);
    if sections.is_empty() && !selection.is_all() && report.files.iter().any(|scan| scan.rows > 0) {
        return Err(invalid!("no row lies between --since and --until").advise("times are in UTC"));
    } else if sections.is_empty() {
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
    export.map(Export::finish).transpose()?;
    for &split_ns in &selection.splits_ns {
        let mut all = report.traces.servers.iter().map(|server| server.all);
        if all.clone().all(|one| one.from_unix_ns >= split_ns)
            || all.all(|one| one.to_unix_ns < split_ns)
        {
            let split = clock::moment(split_ns);
            findings::warning(
                "split",
                format_args!("all requests are on one side of {split}; times are in UTC"),
            );
        }
    }
    if let Some(path) = &args.html {
        ensure_replaceable(path)?; // The export may have taken its name.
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
