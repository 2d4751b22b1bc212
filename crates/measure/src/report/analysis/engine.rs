//! One engine: what its rows say of it, and the state of its cache.

use std::collections::BTreeMap;

use super::capacities::Capacities;
use super::causes::Cause;
use super::estimate::Carry;
use super::recency::{Holder, Recency, Totals};
use crate::report::read::{EngineInfo, HexId, TraceRow};
use crate::report::stats::widen;

/// For how long after its last row a replica is assumed to be still running.
const REPLICA_GRACE_NS: u64 = 60_000_000_000;

/// How many first blocks of prompts are kept, to find replicas by.
const FIRST_BLOCKS: usize = 16;

#[derive(Default)]
pub struct Engine {
    pub dp_rank: u64,
    pub vllm_version: String,
    pub block_size: u32,
    /// It is 0 for a trace that no engine wrote.
    pub capacity_blocks: u32,
    /// V1 keeps one block back as a placeholder.
    pub reserved_blocks: u64,
    pub key: Option<HexId>,
    /// Traces of earlier versions have none.
    pub info: Option<EngineInfo>,
    /// Whether the model has several KV cache groups.
    pub is_hybrid: bool,
    /// The cause of a miss that nothing else explains, where the kind of cache implies one.
    implied_cause: Option<Cause>,
    pub lacks_hashes: bool,
    pub has_chunks: bool,
    /// From the first admission to the last release, of all its rows and of the gate's.
    pub span_ns: Option<(u64, u64)>,
    pub warm_up_ns: Option<(u64, u64)>,
    /// The rows that were read, and their least and greatest ordinal.
    rows: u64,
    ordinals: Option<(u64, u64)>,
    /// Those that came long after later ones.
    pub late_rows: u64,

    pub server: Option<usize>,
    pub(super) folder: Option<usize>,
    /// Whether its server has another engine of its rank.
    pub(super) is_replica: bool,
    pub domain: Option<usize>,
    /// Whether it has had a block that another engine has had, which proves that they hash alike.
    pub shares_blocks: bool,
    pub(super) first_blocks: Vec<u64>,
    pub capacities: Capacities,
    pub(super) recency: Recency,
    pub(super) carry: Carry,
    admitted: Totals,
    /// How many blocks requests had taken when the server first evicted one. This is less than the
    /// capacity if something that has no rows also fills the cache.
    blocks_at_first_eviction: Option<u64>,
    cache_resets: u32,
    /// How many of the requests that wait to be analysed have seen each number of resets.
    resets_ahead: BTreeMap<u32, u64>,
}

impl Engine {
    /// Takes note of a row as it is read, which is before it is analysed.
    pub(super) fn read(&mut self, row: &TraceRow) {
        if self.rows == 0 {
            let version = row.vllm_version.strip_prefix("0.").unwrap_or_default();
            let minor = version.split('.').next().and_then(|minor| minor.parse().ok());
            let is_v1 = row.engine == "v1";
            // In V1 before 0.24, an empty block joined the back of the queue.
            self.recency.reuses_empty_first = !is_v1 || !matches!(minor, Some(1..24_u32));
            (self.dp_rank, self.reserved_blocks) = (row.dp_rank, is_v1.into());
            (self.block_size, self.capacity_blocks) = (row.block_size.get(), row.capacity_blocks);
            (self.vllm_version, self.key) = (row.vllm_version.clone(), row.hash_key_id.0);
        }
        self.rows += 1;
        widen(&mut self.ordinals, row.ordinal, row.ordinal);
        if let Some(info) = row.engine_info.as_deref().filter(|_| self.info.is_none()) {
            self.implied_cause =
                self.implied_cause.or(info.sliding_window.and(Some(Cause::Window)));
            self.info = Some(info.clone());
        }
        let Some(admitted_ns) = row.admitted_unix_ns else { return };
        widen(&mut self.span_ns, admitted_ns, row.ended_ns());
        if row.replay {
            widen(&mut self.warm_up_ns, admitted_ns, row.ended_ns());
        }
        match row.kv_groups.as_deref() {
            Some([_, _, ..]) => (self.is_hybrid, self.implied_cause) = (true, None),
            Some([only]) if only.kind == "mamba" => self.implied_cause = Some(Cause::KvGroup),
            Some([only]) if only.kind != "full_attention" => {
                self.implied_cause = Some(Cause::Window)
            }
            _ => {}
        }
        self.lacks_hashes |= !row.has_hashes();
        self.has_chunks |= row.has_chunks();
        *self.resets_ahead.entry(row.cache_resets).or_default() += 1;
    }

    /// Takes note of an admitted request as it is analysed.
    pub(super) fn admit(&mut self, row: &TraceRow) {
        if let Some(count) = self.resets_ahead.get_mut(&row.cache_resets) {
            *count -= 1;
        }
        if row.cache_resets > self.cache_resets {
            self.cache_resets = row.cache_resets;
            self.resets_ahead.retain(|_, count| *count > 0);
            self.capacities.reset();
        }
    }

    /// Counts its blocks and its evictions, once its own misses have their causes.
    pub(super) fn count(&mut self, holder: &Holder, first_block: Option<u64>) {
        self.admitted.blocks += u64::from(holder.full_blocks) + u64::from(holder.empty);
        self.admitted.evictions += u64::from(holder.evicted_blocks);
        if holder.evicted_blocks > 0 {
            self.blocks_at_first_eviction.get_or_insert(self.admitted.blocks);
        }
        if self.first_blocks.len() < FIRST_BLOCKS {
            self.first_blocks.extend(first_block.filter(|hash| !self.first_blocks.contains(hash)));
        }
    }

    pub fn last_ns(&self) -> u64 {
        self.span_ns.map_or(0, |(_, last_ns)| last_ns)
    }

    /// Requests that were admitted before the trace's first.
    pub fn earlier_requests(&self) -> u64 {
        self.ordinals.map_or(0, |(first, _)| first.saturating_sub(1))
    }

    /// Requests that used the cache and have no row: still running, dropped, or before a rotation.
    pub fn missing_requests(&self) -> u64 {
        self.ordinals.map_or(0, |(_, last)| last.saturating_sub(self.rows))
    }

    pub fn has_caching_off(&self) -> bool {
        self.info.as_ref().is_some_and(|info| info.prefix_caching == Some(false))
    }

    /// Whether a block at this distance is still cached.
    pub(super) fn fits(&self, distance: u64) -> bool {
        self.capacity_blocks == 0 || distance + self.reserved_blocks <= self.capacity_blocks.into()
    }

    /// Why `row` misses the block at `position`, which `holder` has had here at this `distance`.
    pub(super) fn cause(
        &self,
        row: &TraceRow,
        position: u32,
        holder: &Holder,
        distance: u64,
    ) -> Cause {
        let now_ns = row.time_ns();
        let is_in_answer = position >= holder.prompt_tokens / self.block_size;
        let is_computing =
            position >= holder.hit_blocks && (is_in_answer || now_ns <= holder.first_token_ns);
        // A window's blocks are freed early, so there the distance says too much.
        let is_too_far = self.implied_cause.is_none() && !self.fits(distance);
        if holder.cache_resets < row.cache_resets {
            Cause::Reset
        } else if holder.finished_ns > now_ns && (is_computing || holder.admitted_ns > now_ns) {
            Cause::InFlight
        } else if holder.finished_ns > now_ns && holder.was_preempted
            || holder.slot.is_some() && (is_too_far || self.may_have_evicted(holder.finished_by))
        {
            Cause::Evicted
        } else {
            self.implied_cause.unwrap_or(Cause::Unexplained)
        }
    }

    /// Whether the server can have evicted a block since `then`, though the model still has it.
    ///
    /// A block is evicted only after every other has been used. Half of them are enough here, as
    /// the model cannot see lookahead slots, sliding windows, and requests with no row.
    fn may_have_evicted(&self, then: Totals) -> bool {
        let room =
            self.blocks_at_first_eviction.unwrap_or(u64::MAX).min(self.capacity_blocks.into());
        self.admitted.evictions > then.evictions && self.admitted.blocks - then.blocks >= room / 2
    }

    /// Whether it could have served `row`, of another engine, the block that `holder` has had here.
    pub(super) fn has_cached(&self, row: &TraceRow, position: u32, holder: &Holder) -> bool {
        // A trace does not say when its engine stopped. A rank's only engine is assumed to last as
        // long as its server, but a replica or a restarted one may have gone.
        let is_gone =
            self.is_replica && row.time_ns() > self.last_ns().saturating_add(REPLICA_GRACE_NS);
        // A server resets all its engines at once, but each one's rows show it only at its next
        // admission.
        let goes_on = self.resets_ahead.get(&self.cache_resets).is_some_and(|&count| count > 0);
        let was_reset = holder.cache_resets < self.cache_resets
            || (row.cache_resets > self.cache_resets && !goes_on);
        let is_unwritten =
            holder.slot.is_none() && position >= holder.prompt_tokens / self.block_size;
        // What is left of a holder's blocks is their end.
        let behind = u64::from(holder.full_blocks.saturating_sub(position).saturating_sub(1));
        let rank = (holder.blocks - holder.stale).saturating_sub(behind).max(1);
        let fits = self.recency.distance(holder).is_none_or(|distance| self.fits(distance + rank));
        !is_gone && !was_reset && !is_unwritten && fits
    }
}
