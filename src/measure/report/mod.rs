//! `report`: from logs to answers.
//!
//! ```text
//! paths ─► read (rows) ─► tally (bounded state) ─► Report ─┬─► --json
//!                                                          └─► view ─► terminal, --html
//! ```
//!
//! Each kind of log has a module with a `Tally` that takes rows and a `Summary` that it becomes.

mod cache;
mod probes;
mod read;
mod stats;
mod steps;
mod sweeps;
mod tally;
mod view;
mod workers;

use std::io::Read;
use std::path::{Path, PathBuf};

use self::read::{LogFile, Scan};
use self::tally::{Report, Tallies};
use super::{Measured, flag};
use crate::base::{Error, Result};
use crate::term::console;

/// The end of `--help`.
pub const EXAMPLES: &str = "\
Examples:
  vllm-patch report steps.jsonl trace.jsonl
  vllm-patch report before/ after/ --html compare.html
  vllm-patch report trace.jsonl --capacity 40000 80000 --json
  docker logs vllm 2>&1 | vllm-patch report -";

/// The flags of `report`.
#[derive(clap::Args)]
pub struct Args {
    /// Logs, folders of them, server logs with prefixed trace lines, or - for stdin
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Also write one self-contained page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also predict the hit rate at these cache sizes, in vLLM's num_gpu_blocks
    #[arg(long, value_name = "BLOCKS", num_args = 1.., value_parser = flag::count(u32::MAX.into()))]
    capacity: Vec<u64>,
}

/// Reads the logs and makes the report.
///
/// Bad rows do not withhold what the good ones say, but they do fail the command.
pub(super) fn run(args: &Args) -> Result<Measured<Report>> {
    args.html.as_deref().map_or(Ok(()), ensure_replaceable)?;
    let mut tallies = Tallies::default();
    let mut files = Vec::new();
    for log in LogFile::find(&args.paths)? {
        let scan = log.scan(|row| tallies.add(&log, row))?;
        scan.announce();
        files.push(scan);
    }
    let bad_rows: u64 = files.iter().map(|scan| scan.bad_rows).sum();
    let report = tallies.into_report(files, &args.capacity);
    let sections = view::sections(&report);
    if sections.is_empty() {
        let cause = report.files.iter().find_map(Scan::first_complaint);
        return Err(Error::invalid(format!(
            "found no rows of a step log, a cache trace, a sweep or a probe{}",
            cause.map(|cause| format!("; {cause}")).unwrap_or_default()
        )));
    }
    if let Some(path) = &args.html {
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        fs_err::write(path, view::Page { sections: &sections, files: &report.files }.to_string())?;
        console::note(format_args!("wrote {}", path.display()));
    }
    let error = (bad_rows > 0)
        .then(|| Error::invalid(format!("bad rows were left out of this report: {bad_rows}")));
    Ok(Measured { json: report, text: view::Terminal(&sections).to_string(), error })
}

/// Lets `--html` replace an earlier page and nothing else: `--html *.jsonl` must not eat a log.
fn ensure_replaceable(path: &Path) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let mut start = Vec::new();
    fs_err::File::open(path)?.take(view::PAGE_START.len() as u64).read_to_end(&mut start)?;
    if start.is_empty() || start == view::PAGE_START.as_bytes() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "--html would replace {}, which is not an earlier report; name another file",
        path.display()
    )))
}
