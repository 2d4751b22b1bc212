//! The rows of each engine, worker or run, kept apart from the others' and joined across files.

use std::collections::BTreeMap;

use serde::Serialize;

use super::read::{HexId, LogFile, Occurrence};
use super::repeats::SeenRows;
use common::{Result, invalid};

/// The most engines, workers or runs of one kind. Each has state of its own.
const MAX_SERIES: usize = 1024;

/// The engine or worker process that wrote some rows. It is empty for `sweep` and `probe`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Writer {
    pub session: Option<HexId>,
    pub dp_rank: Option<u64>,
    pub rank: Option<u64>,
}

pub struct RowOrigin<'a> {
    pub log: &'a LogFile,
    pub writer: Writer,
    /// A number that none of the writer's other rows has.
    pub number: Option<u64>,
    pub text: &'a [u8],
}

/// The rows of one writer. Two writers' rows are never mixed, because their caches differ.
#[derive(Serialize)]
pub struct Series<T> {
    #[serde(flatten)]
    pub name: SeriesName,
    #[serde(flatten)]
    pub data: T,
}

#[derive(Clone, Serialize)]
pub struct SeriesName {
    /// A short name that distinguishes it from the other series of its kind.
    pub label: String,
    /// The start of that, which is its log's label.
    #[serde(skip)]
    pub log: String,
    /// That log's place among those that the user named.
    #[serde(skip)]
    order: usize,
    /// The shortest name in `files`. In a rotated log, that is the current file.
    file: String,
    /// Every file that has rows of it, in the order that they were read.
    files: Vec<String>,
    #[serde(skip)]
    pub folder: usize,
    #[serde(flatten)]
    pub writer: Writer,
}

/// The series of one kind of log.
#[derive(Default)]
pub struct SeriesSet<T> {
    /// For a file's index and a writer, the index in `members`.
    places: BTreeMap<(usize, Writer), usize>,
    members: Vec<Member<T>>,
}

#[derive(Default)]
struct Member<T> {
    writer: Writer,
    logs: Vec<LogFile>,
    seen: SeenRows,
    tally: T,
}

impl<T: Default> SeriesSet<T> {
    /// Calls `add` with the tally of the row's writer, unless the row is a repeat.
    pub fn take(&mut self, origin: &RowOrigin, add: impl FnOnce(&mut T)) -> Result<Occurrence> {
        let Some(place) = self.place_if_new(origin)? else { return Ok(Occurrence::Repeat) };
        add(&mut self.members[place].tally);
        Ok(Occurrence::First)
    }

    /// The index of the row's series, in order of their first rows, unless the row is a repeat.
    pub fn place_if_new(&mut self, origin: &RowOrigin) -> Result<Option<usize>> {
        let place = match self.places.get(&(origin.log.index, origin.writer)) {
            Some(&place) => place,
            None => self.find_place(origin)?,
        };
        let seen = &mut self.members[place].seen;
        Ok(origin.number.is_none_or(|number| seen.insert(number, origin.text)).then_some(place))
    }

    /// Each one's name, by that index.
    pub fn names(&self) -> Vec<SeriesName> {
        self.members.iter().map(|member| member.name(&self.members)).collect()
    }

    /// Finds or starts the series for a writer's first row in a file. A session is one process, so
    /// its rows are one series whichever files they are in.
    fn find_place(&mut self, origin: &RowOrigin) -> Result<usize> {
        let RowOrigin { log, writer, number, text } = *origin;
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
            return Err(invalid!(
                "{}: over the limit of {MAX_SERIES} engines, workers or runs; report on fewer logs",
                log.path.display()
            ));
        }
        self.members[place].logs.push(log.clone());
        self.places.insert((log.index, writer), place);
        Ok(place)
    }

    /// Each tally's `summary`, in the order that the user named their files.
    pub fn finish<S>(self, summary: impl Fn(T) -> S) -> Vec<Series<S>> {
        let all = self.names().into_iter().zip(self.members);
        let mut all =
            Vec::from_iter(all.map(|(name, member)| Series { name, data: summary(member.tally) }));
        all.sort_by_key(|series| series.name.order);
        all
    }
}

impl SeriesName {
    /// The name of the part of it that is in `log`.
    pub fn in_log(&self, log: &LogFile) -> Self {
        let (label, file) =
            (self.label.replacen(&self.log, &log.label, 1), log.path.display().to_string());
        Self { label, log: log.label.clone(), file, ..self.clone() }
    }
}

impl<T> Member<T> {
    fn main_log(&self) -> &LogFile {
        let logs = self.logs.iter();
        logs.min_by_key(|log| (log.label.len(), log.index)).expect("a member comes with a log")
    }

    fn name(&self, all: &[Self]) -> SeriesName {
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
        SeriesName {
            label: format!("{}{rank}{session}", log.label),
            log: log.label.clone(),
            order: log.index,
            file: path(log),
            files: self.logs.iter().map(path).collect(),
            folder: log.folder,
            writer,
        }
    }
}
