//! One engine's cache at each moment of its trace: who had a block last, and what became of it.

use super::causes::Cause;
use super::contents::Content;
use super::replay::{Action, Event, Replay};
use super::workload::{Request, Workload};

/// In `holders`, a block that no request has had yet.
const NOBODY: u32 = u32::MAX;

/// An engine, as far as its events have been played.
pub struct History<'a> {
    workload: &'a Workload,
    /// At the traced capacity.
    replay: Replay<'a>,
    /// For each content, the request that holds it for longest, of those admitted so far.
    holders: Vec<u32>,
    admitted: Turnover,
    finished: Turnover,
    /// For each request, what had finished when it released its blocks.
    finished_by: Vec<Turnover>,
    /// The blocks that requests had taken when the server first evicted one. It is under the
    /// capacity where the rows do not show all that fills the cache.
    room: Option<u64>,
    /// The resets that each admission still to come has seen, the next one last.
    resets_ahead: Vec<u32>,
}

/// Sums over some requests.
#[derive(Clone, Copy, Default)]
struct Turnover {
    blocks: u64,
    evictions: u64,
}

impl<'a> History<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        let mut resets_ahead = Vec::from_iter(workload.requests.iter().map(|r| r.cache_resets));
        resets_ahead.sort_unstable_by(|a, b| b.cmp(a));
        Self {
            workload,
            replay: Replay::new(workload, workload.capacity_blocks.into()),
            holders: vec![NOBODY; workload.contents.len()],
            admitted: Turnover::default(),
            finished: Turnover::default(),
            finished_by: vec![Turnover::default(); workload.requests.len()],
            room: None,
            resets_ahead,
        }
    }

    pub fn play(&mut self, event: Event) {
        self.replay.play(event);
        let requests = &self.workload.requests;
        let request = &requests[event.index as usize];
        let (blocks, evictions) = (request.total_blocks, request.evicted_blocks);
        match event.action {
            Action::Admit => {
                self.resets_ahead.pop();
                self.admitted.blocks += u64::from(blocks);
                self.admitted.evictions += u64::from(evictions);
                self.room = self.room.or((evictions > 0).then_some(self.admitted.blocks));
                for &content in self.workload.blocks_of(request) {
                    let holder = &mut self.holders[content as usize];
                    if *holder == NOBODY
                        || requests[*holder as usize].finished_ns <= request.finished_ns
                    {
                        *holder = event.index;
                    }
                }
            }
            Action::Grow => {}
            Action::Finish => {
                // Its own evictions are over, but its other blocks may outlast any one of them.
                self.finished.evictions += u64::from(evictions);
                self.finished_by[event.index as usize] = self.finished;
                self.finished.blocks += u64::from(blocks);
            }
        }
    }

    /// Why `request`, about to be admitted, misses the block at `position`. `None` if no request
    /// has had that block here.
    pub fn cause(&self, request: &Request, position: u32, content: Content) -> Option<Cause> {
        let index = self.holders[content as usize] as usize;
        let holder = self.workload.requests.get(index)?;
        let now_ns = request.admitted_ns;
        let is_running = holder.finished_ns > now_ns;
        let is_in_answer = position >= holder.prompt_tokens / self.workload.block_size;
        let is_computing = position >= holder.measured_hit_blocks
            && (is_in_answer || now_ns <= holder.first_token_ns);
        Some(if holder.cache_resets < request.cache_resets {
            Cause::Reset
        } else if is_running && is_computing {
            Cause::InFlight
        } else if is_running {
            if holder.was_preempted { Cause::Evicted } else { Cause::Unexplained }
        } else if !self.replay.pool.has(content) || self.has_turned_over(self.finished_by[index]) {
            Cause::Evicted
        } else {
            Cause::Unexplained
        })
    }

    /// Whether the server can have evicted a block since `then`, though the model still has it.
    ///
    /// A block goes only after every other has been used. Half of them will do here, for what the
    /// model cannot know: lookahead slots, sliding windows, and requests with no row.
    fn has_turned_over(&self, then: Turnover) -> bool {
        let room = self.room.unwrap_or(u64::MAX).min(self.workload.capacity_blocks.into());
        self.admitted.evictions > then.evictions && self.admitted.blocks - then.blocks >= room / 2
    }

    /// How many of `blocks`, which are `owner`'s and from `request`, are cached here in a row.
    pub fn offer(&self, owner: &Workload, request: &Request, blocks: &[Content]) -> usize {
        // A server resets all its engines at once, but each one's rows show it only at its next
        // admission.
        let resets = self.replay.cache_resets;
        if request.cache_resets > resets && self.resets_ahead.last() != Some(&resets) {
            return 0;
        }
        let translate = |&theirs| self.workload.contents.translate(&owner.contents, theirs);
        let ours = blocks.iter().map_while(translate);
        ours.take_while(|&content| self.replay.pool.has(content)).count()
    }
}
