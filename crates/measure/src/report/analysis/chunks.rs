//! For each chunk's fingerprint, where that text was last seen.

use std::collections::VecDeque;

use hashbrown::HashTable;

use super::sampling::{Sample, mixed};
use crate::report::read::TraceRow;

/// A request's answer, and this many chunks before it, are its tail.
const TAIL_CHUNKS: usize = 3;

/// A request's time is noted this often, so that old chunks can be forgotten.
const MARK_NS: u64 = 60_000_000_000;

/// There may be millions, so it is packed.
struct Chunk {
    hash: u64,
    /// The number of the request that had it last. It wraps.
    request: u32,
    /// Its first token in that request, little-endian.
    start: [u8; 3],
    /// The requests that have had it, up to [`Repeat::MANY`], and the three flags.
    state: u8,
}

const IS_TAIL: u8 = 0x80;
const IS_TWICE: u8 = 0x40;
const HAS_MOVED: u8 = 0x20;

/// A chunk of a request that earlier requests have had too.
pub struct Repeat {
    pub hash: u64,
    pub start: u32,
    pub end: u32,
    /// The latest of them, and where it had the chunk, unless either has it more than once.
    pub request: u32,
    pub earlier_start: Option<u32>,
    /// How many they are.
    pub uses: u8,
    /// Whether it was in that request's tail.
    pub was_tail: bool,
    /// Whether they have had it in different places.
    pub had_moved: bool,
}

impl Repeat {
    /// Uses are counted no further.
    pub const MANY: u8 = 0x1f;

    pub fn is_in_place(&self) -> bool {
        self.earlier_start == Some(self.start)
    }

    /// Its tokens from `from` up to `to`.
    pub fn tokens_within(&self, from: u32, to: u32) -> u32 {
        self.end.min(to).saturating_sub(self.start.max(from))
    }
}

/// Text that has moved by no more tokens than this stands where it stood. A value's length varies.
pub const SLACK: u32 = 24;

/// Where in a prompt text has moved that an earlier request has had.
#[derive(Clone, Copy, Default)]
pub struct Moves {
    /// Whether some is later than it last was, and whether some is earlier.
    pub directions: [bool; 2],
    pub from: Option<u32>,
    pub to: u32,
}

pub struct Chunks {
    pub sample: Sample,
    table: HashTable<Chunk>,
    request: u32,
    /// Some requests' times and numbers, oldest first.
    marks: VecDeque<(u64, u32)>,
}

impl Chunks {
    pub fn new(sample: Sample) -> Self {
        Self { sample, table: HashTable::new(), request: 0, marks: VecDeque::new() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Remembers a request's chunks. Those that were known, and have a part of its prompt from
    /// token `from` on, are added to `repeats`.
    pub fn touch(&mut self, row: &TraceRow, from: u32, repeats: &mut Vec<Repeat>) -> Moves {
        let mut moves = Moves::default();
        self.request = self.request.wrapping_add(1);
        if self.marks.back().is_none_or(|&(ns, _)| row.time_ns() > ns.saturating_add(MARK_NS)) {
            self.marks.push_back((row.time_ns(), self.request));
        }
        let chunks = row.chunks().map(|(hash, start, end)| (mixed(hash), start, end));
        let chunks = chunks.filter(|&(hash, ..)| self.sample.keeps(hash));
        let in_prompt = chunks.clone().filter(|&(_, start, _)| start < row.prompt_tokens).count();
        for (index, (hash, start, end)) in chunks.enumerate() {
            let new =
                || Chunk { hash, request: self.request.wrapping_sub(1), start: [0; 3], state: 0 };
            let entry = self.table.entry(hash, |chunk| chunk.hash == hash, |chunk| chunk.hash);
            let chunk = entry.or_insert_with(new).into_mut();
            let is_twice = chunk.request == self.request;
            let uses = (chunk.state & Repeat::MANY).saturating_sub(is_twice.into());
            let mut has_moved = chunk.state & HAS_MOVED != 0;
            if uses > 0 && index < in_prompt {
                let had_moved = has_moved;
                let ([low, middle, high], request) = (chunk.start, chunk.request);
                let is_placed = !is_twice && chunk.state & IS_TWICE == 0;
                let earlier_start = is_placed.then(|| u32::from_le_bytes([low, middle, high, 0]));
                if let Some(earlier) = earlier_start.filter(|old| old.abs_diff(start) > SLACK) {
                    has_moved = true;
                    moves.directions[usize::from(start < earlier)] = true;
                    (moves.from, moves.to) = (moves.from.or(Some(start)), end);
                }
                let was_tail = chunk.state & IS_TAIL != 0 && !is_twice;
                let repeat =
                    Repeat { hash, start, end, request, earlier_start, uses, was_tail, had_moved };
                repeats.extend((end > from).then_some(repeat));
            }
            let [low, middle, high, _] = start.to_le_bytes();
            (chunk.request, chunk.start) = (self.request, [low, middle, high]);
            chunk.state = (uses + 1).min(Repeat::MANY)
                | if has_moved { HAS_MOVED } else { 0 }
                | if is_twice { IS_TWICE } else { 0 }
                | if index + TAIL_CHUNKS >= in_prompt { IS_TAIL } else { 0 };
        }
        moves
    }

    /// Keeps half of the chunks.
    pub fn thin(&mut self) {
        self.sample.halve();
        let sample = self.sample;
        self.retain(|chunk| sample.keeps(chunk.hash));
    }

    pub fn forget_before(&mut self, time_ns: u64) {
        let old = self.marks.partition_point(|&(ns, _)| ns.saturating_add(MARK_NS) < time_ns);
        self.marks.drain(..old);
        let (now, first) = (self.request, self.marks.front().map(|&(_, first)| first));
        let age = |request: u32| now.wrapping_sub(request);
        self.retain(|chunk| first.is_some_and(|first| age(chunk.request) <= age(first)));
    }

    fn retain(&mut self, keep: impl Fn(&Chunk) -> bool) {
        self.table.retain(|chunk| keep(chunk));
        self.table.shrink_to(self.table.len(), |chunk| chunk.hash);
    }
}
