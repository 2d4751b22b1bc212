//! A model of engines that works on tokens, and shares nothing with the report's analysis.
//!
//! It writes the rows that `cache-trace` would, and knows why each token missed.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::logs::{START_NS, request, with};

pub const BLOCK: usize = 16;

/// A request comes each second.
const SECOND_NS: u64 = 1_000_000_000;

/// Each token of a text is its own, so that a token's id tells whether it was computed before.
pub type Text = Vec<u32>;

/// Prompt tokens.
#[derive(Default)]
pub struct Truth {
    pub prompt: u64,
    pub hit: u64,
    pub evicted: u64,
    pub other_engine: u64,
    /// Those in blocks that no engine had, though the tokens had been computed.
    pub seen_before: u64,
}

pub struct Fleet {
    pub rows: Vec<Value>,
    pub truth: Truth,
    capacity: usize,
    sample: u64,
    caches: Vec<Cache>,
    computed: HashSet<u32>,
    next_token: u32,
}

#[derive(Default)]
struct Cache {
    /// The next to be evicted is first.
    queue: Vec<u64>,
    /// Whether each block that it ever had is still cached.
    blocks: HashMap<u64, bool>,
    requests: u64,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Fleet {
    /// Each engine has `capacity` blocks, and records one hash in `sample`.
    pub fn new(engines: usize, capacity: usize, sample: u64) -> Self {
        let caches = Vec::from_iter((0..engines).map(|_| Cache::default()));
        let (rows, truth, computed) = Default::default();
        Self { rows, truth, capacity, sample, caches, computed, next_token: 0 }
    }

    pub fn new_text(&mut self, tokens: usize) -> Text {
        self.next_token += tokens as u32;
        (self.next_token - tokens as u32..self.next_token).collect()
    }

    pub fn hit_rate(&self) -> f64 {
        self.truth.hit as f64 / self.truth.prompt as f64
    }

    /// Serves one request, alone, and returns its answer.
    pub fn serve(&mut self, engine: usize, prompt: &[u32], answer_tokens: usize) -> Text {
        let answer = self.new_text(answer_tokens);
        let computed = &[prompt, &answer].concat()[..prompt.len() + answer_tokens - 1];
        let chain = |parent: &mut u64, block| {
            *parent = hash((*parent, block));
            Some(*parent)
        };
        let blocks = Vec::from_iter(computed.chunks_exact(BLOCK).scan(0, chain));
        let hits = self.count(engine, prompt, &blocks[..(prompt.len() - 1) / BLOCK]);
        self.computed.extend(computed);

        // A prefix loses its last block first. One block is reserved, and one may be partial.
        let (cache, allocated) = (&mut self.caches[engine], computed.len().div_ceil(BLOCK));
        let own = HashSet::<u64>::from_iter(blocks.iter().copied());
        cache.queue.retain(|block| !own.contains(block));
        let evicted = (cache.queue.len() + allocated + 1).saturating_sub(self.capacity);
        cache.blocks.extend(cache.queue.drain(..evicted).map(|block| (block, false)));
        cache.blocks.extend(blocks.iter().map(|&block| (block, true)));
        cache.queue.extend(blocks.iter().rev());
        cache.requests += 1;

        let now_ns = START_NS + self.rows.len() as u64 * SECOND_NS;
        let fields = json!({
            "trace_session_sha256": format!("{engine:016x}"), "hash_key_id": "0000000000000001",
            "prompt_tokens": prompt.len(), "generated_tokens": answer_tokens,
            "observed_effective_cached_tokens": hits * BLOCK,
            "initial_raw_kv_contiguous_hit_blocks": hits, "block_size": BLOCK,
            "capacity_blocks": self.capacity, "evicted_blocks": evicted,
            "prompt_allocated_blocks": prompt.len().div_ceil(BLOCK), "allocated_blocks": allocated,
            "full_blocks": blocks.len(), "admitted_unix_ns": now_ns, "finished_unix_ns": now_ns + 1_000_000,
            "engine_info": { "prefix_caching": true, "bytes_per_block": 1 << 20 },
        });
        let row = with(request(cache.requests, "", 0), fields);
        self.rows.push(with(row, self.hashes(&blocks, computed)));
        answer
    }

    /// Adds a prompt to the truth, and returns how many of its `hittable` blocks hit.
    fn count(&mut self, engine: usize, prompt: &[u32], hittable: &[u64]) -> usize {
        let is_cached = |cache: &Cache, block| cache.blocks.get(block) == Some(&true);
        let own = &self.caches[engine];
        let hits = hittable.iter().take_while(|&block| is_cached(own, block)).count();
        self.truth.prompt += prompt.len() as u64;
        self.truth.hit += (hits * BLOCK) as u64;
        for (block, tokens) in hittable.iter().zip(prompt.chunks(BLOCK)).skip(hits) {
            if own.blocks.contains_key(block) {
                self.truth.evicted += BLOCK as u64;
            } else if self.caches.iter().any(|other| is_cached(other, block)) {
                self.truth.other_engine += BLOCK as u64;
            } else if self.caches.iter().all(|other| !other.blocks.contains_key(block)) {
                let seen = tokens.iter().filter(|token| self.computed.contains(token));
                self.truth.seen_before += seen.count() as u64;
            }
        }
        hits
    }

    fn hashes(&self, blocks: &[u64], tokens: &[u32]) -> Value {
        let (mut chunks, mut start) = (Vec::new(), 0);
        for end in 1..=tokens.len() {
            let length = end - start;
            let may_end = length > 16 && hash(tokens[end - 1]).is_multiple_of(16);
            if may_end || length == 255 || end == tokens.len() {
                chunks.push((start, hash(&tokens[start..end]) & !0xff | length as u64));
                start = end;
            }
        }
        let encode = |all: Vec<(usize, u64)>| {
            let kept = all.into_iter().filter(|&(_, hash)| hash <= u64::MAX / self.sample);
            let (positions, hashes): (Vec<_>, Vec<_>) =
                kept.map(|(position, hash)| (position, hash.to_be_bytes())).unzip();
            (BASE64_STANDARD.encode(hashes.concat()), (self.sample > 1).then_some(positions))
        };
        let (blocks, chunks) =
            (encode(blocks.iter().copied().enumerate().collect()), encode(chunks));
        json!({
            "hash_sample": self.sample,
            "hash_encoding": if self.sample > 1 { "sampled:8" } else { "base64:8" },
            "block_hashes": blocks.0, "block_positions": blocks.1,
            "chunks": chunks.0, "chunk_positions": chunks.1,
        })
    }
}

/// What an agent's client does to its prompts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    Timestamp,
    ShuffledTools,
    BlankedResults,
    ChangedAnswer,
}

/// Conversations that take turns, behind one system prompt with six tools.
pub fn run_agent(fleet: &mut Fleet, fault: Fault, conversations: usize, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let [greeting, rules, blank] = [40, 400, 5].map(|tokens| fleet.new_text(tokens));
    let mut tools = [150; 6].map(|tokens| fleet.new_text(tokens));
    let mut histories = vec![Vec::<Text>::new(); conversations];
    for turn in 0..6 {
        for history in &mut histories {
            history.push(fleet.new_text(random.usize(200..300)));
            let time = fleet.new_text(if fault == Fault::Timestamp { 8 } else { 0 });
            let mut order = random.fork();
            if fault == Fault::ShuffledTools {
                order.shuffle(&mut tools);
            } else if fault == Fault::BlankedResults && turn >= 3 {
                history[2 * (turn - 3)] = blank.clone();
            }
            let prompt =
                [&greeting[..], &time, &rules, &tools.concat(), &history.concat()].concat();
            let answer = fleet.serve(random.usize(..fleet.caches.len()), &prompt, 300);
            history.push(answer[if fault == Fault::ChangedAnswer { 40 } else { 0 }..].to_vec());
        }
    }
}
