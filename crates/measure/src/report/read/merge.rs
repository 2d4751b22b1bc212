//! Reads many logs as one stream, in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{FileScan, FoundRow, LogFile, Occurrence, Reader};
use common::Result;

/// A file is read this far ahead of the others, so that they do not take turns at every row.
const TURN_NS: u64 = 1_000_000_000;

/// How far into a file its first time is looked for.
const PEEK_BYTES: u64 = 2 << 20;

/// Reads sources that start at the times `starts_ns`. `read` is given a source's index and a time
/// to read it up to, and returns the time that it got to, or `None` at its end.
pub fn in_order(
    starts_ns: impl IntoIterator<Item = u64>,
    mut read: impl FnMut(usize, u64) -> Result<Option<u64>>,
) -> Result<()> {
    let mut waiting = BinaryHeap::from_iter(starts_ns.into_iter().zip(0..).map(Reverse));
    while let Some(Reverse((_, index))) = waiting.pop() {
        let limit_ns = waiting.peek().map_or(u64::MAX, |next| next.0.0.saturating_add(TURN_NS));
        waiting.extend(read(index, limit_ns)?.map(|time_ns| Reverse((time_ns, index))));
    }
    Ok(())
}

/// A fleet may have more logs than the usual soft limit. If this fails, an open says so.
pub fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// How a file begins.
#[derive(Default)]
struct Start {
    time_ns: u64,
    orphan: Option<Vec<u8>>,
}

impl Start {
    fn of(log: &LogFile) -> Option<Self> {
        let mut reader = log.can_peek().then(|| log.open(PEEK_BYTES))?.ok()?;
        let time_ns = reader.read_until(0, |_| Ok(Occurrence::First)).ok()?;
        // A file with no time in it is at most the very end of a log.
        let time_ns = time_ns.unwrap_or(if reader.orphan.is_some() { u64::MAX } else { 0 });
        Some(Self { time_ns, orphan: reader.orphan })
    }
}

/// Gives `take` every row of `logs`. A file is open only while its time lasts.
pub fn read_all(
    logs: &[LogFile],
    mut take: impl FnMut(&LogFile, FoundRow) -> Result<Occurrence>,
) -> Result<Vec<FileScan>> {
    raise_file_limit();
    let mut starts = Vec::from_iter(logs.iter().map(|log| Start::of(log).unwrap_or_default()));
    let mut rotated = Vec::from_iter(logs);
    rotated.sort_by_key(|log| {
        let start = &starts[log.index];
        (log.folder, start.time_ns, start.orphan.is_some())
    });
    let mut continuations = vec![None; logs.len()];
    for pair in rotated.windows(2).filter(|pair| pair[0].folder == pair[1].folder) {
        continuations[pair[0].index] = starts[pair[1].index].orphan.take();
    }
    let mut readers = Vec::from_iter(logs.iter().map(|_| None));
    let mut scans = Vec::from_iter(logs.iter().map(|_| FileScan::default()));
    in_order(starts.iter().map(|start| start.time_ns), |index, limit_ns| {
        let log = &logs[index];
        let mut reader: Box<Reader> = match readers[index].take() {
            Some(reader) => reader,
            None => Box::new(log.open(u64::MAX)?),
        };
        continuations[index].take().into_iter().for_each(|end| reader.continue_with(end));
        let time_ns = reader.read_until(limit_ns, |found| take(log, found))?;
        match time_ns {
            Some(_) => readers[index] = Some(reader),
            None => scans[index] = reader.finish(),
        }
        Ok(time_ns)
    })?;
    Ok(scans)
}
