//! The rows of each engine, worker or run, kept apart from the others' and joined across files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::read::{HexId, LogFile, Taken};
use super::repeats::Seen;
use common::{Error, Result};

/// The most engines, workers or runs of one kind. Each has state of its own.
const MAX_SERIES: usize = 1024;

/// Who wrote some rows.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Writer {
    pub session: Option<HexId>,
    pub dp_rank: Option<u64>,
    pub rank: Option<u64>,
}

/// Where a row comes from.
pub struct Origin<'a> {
    pub log: &'a LogFile,
    pub writer: Writer,
    /// What tells it from its writer's other rows.
    pub number: Option<u64>,
    pub text: &'a [u8],
}

/// The rows of one writer. Two are never mixed: they saw different caches.
#[derive(Serialize)]
pub struct Series<T> {
    #[serde(flatten)]
    pub name: Name,
    #[serde(flatten)]
    pub data: T,
}

/// Which series this is.
#[derive(Serialize)]
pub struct Name {
    /// A short name that tells it from the others of its kind.
    pub label: String,
    /// The same without the data-parallel rank.
    #[serde(skip)]
    pub run: String,
    /// Of `files`, the one with the shortest name, which is the one that the others rotate out of.
    file: String,
    /// Every file that has rows of it, in the order that they were read.
    files: Vec<String>,
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(flatten)]
    pub writer: Writer,
}

/// The tallies of one kind.
#[derive(Default)]
pub struct Group<T> {
    /// Which member takes a writer's rows in a file.
    places: BTreeMap<(usize, Writer), usize>,
    members: Vec<Member<T>>,
}

#[derive(Default)]
struct Member<T> {
    writer: Writer,
    logs: Vec<LogFile>,
    seen: Seen,
    tally: T,
}

impl<T: Default> Group<T> {
    /// Lets `add` put a row in its writer's tally, unless it is there already.
    pub fn take(&mut self, origin: &Origin, add: impl FnOnce(&mut T)) -> Result<Taken> {
        let place = match self.places.get(&(origin.log.index, origin.writer)) {
            Some(&place) => place,
            None => self.find_place(origin)?,
        };
        let Member { seen, tally, .. } = &mut self.members[place];
        if origin.number.is_some_and(|number| !seen.insert(number, origin.text)) {
            return Ok(Taken::Before);
        }
        add(tally);
        Ok(Taken::Now)
    }

    /// For a writer's first row in a file. A session is one process, whichever files it is in.
    fn find_place(&mut self, &Origin { log, writer, number, text }: &Origin) -> Result<usize> {
        let continues = |member: &Member<T>| {
            writer.session.is_some()
                && member.writer == writer
                && number.is_some_and(|number| !member.seen.is_contradicted_by(number, text))
        };
        let place = self.members.iter().position(continues).unwrap_or_else(|| {
            self.members.push(Member { writer, ..Member::default() });
            self.members.len() - 1
        });
        if place == MAX_SERIES {
            return Err(Error::invalid(format!(
                "{}: over the limit of {MAX_SERIES} engines, workers or runs; report on fewer logs",
                log.path.display()
            )));
        }
        self.members[place].logs.push(log.clone());
        self.places.insert((log.index, writer), place);
        Ok(place)
    }

    /// Each tally's `summary`, in the order that the user named their files.
    pub fn finish<S>(mut self, summary: impl Fn(T) -> S) -> Vec<Series<S>> {
        self.members.sort_by_key(|member| member.main_log().index);
        let names = Vec::from_iter(self.members.iter().map(|member| member.name(&self.members)));
        let summaries = self.members.into_iter().map(|member| summary(member.tally));
        names.into_iter().zip(summaries).map(|(name, data)| Series { name, data }).collect()
    }
}

impl<T> Member<T> {
    fn main_log(&self) -> &LogFile {
        let logs = self.logs.iter();
        logs.min_by_key(|log| (log.label.len(), log.index)).expect("a member comes with a log")
    }

    fn name(&self, all: &[Self]) -> Name {
        let (log, writer) = (self.main_log(), self.writer);
        let in_same_log = all.iter().filter(|other| other.main_log().index == log.index);
        let mut neighbours = in_same_log.map(|other| other.writer);
        let is_parallel = neighbours.clone().any(|other| other.dp_rank > Some(0));
        let was_restarted = neighbours
            .any(|other| other.dp_rank == writer.dp_rank && other.session != writer.session);
        let rank = match writer.dp_rank {
            Some(rank) if is_parallel => format!(" dp{rank}"),
            _ => String::new(),
        };
        let session = match writer.session {
            Some(id) if was_restarted => format!(" {:.6}", id.to_string()),
            _ => String::new(),
        };
        let path = |log: &LogFile| log.path.display().to_string();
        Name {
            label: format!("{}{rank}{session}", log.label),
            run: format!("{}{session}", log.label),
            file: path(log),
            files: self.logs.iter().map(path).collect(),
            folder: log.folder(),
            writer,
        }
    }
}
