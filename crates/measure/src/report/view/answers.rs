//! The sections that say why the cache missed, and what to do about it.

use super::Block;
use super::card::Card;
use crate::report::cache::{Cause, Explanation, Server, Summary};
use crate::report::series::Series;
use crate::report::stats::share;
use common::table::{NONE, Table, count, counted, duration, percent};

/// How many of each cache's prefixes are shown. `--json` has more.
const SHOWN_PREFIXES: usize = 5;

const PREFIX_NOTE: &str = "Requests share the first tokens, and differ within the block after \
    them. Nearly as many ways as requests means that something there changes each time. \
    `report --request EXAMPLE` explains one.";

fn with_clients(servers: &[Server]) -> impl Iterator<Item = &Server> {
    servers.iter().filter(|server| server.prompt_tokens > 0)
}

/// Each server's hit rate, the causes of its misses, and the change that would help most.
pub fn cards(servers: &[Server]) -> Vec<Block> {
    with_clients(servers).map(|server| Block::Card(Card::of(server))).collect()
}

/// Each server's misses in numbers, and what every cause implies.
pub fn misses(servers: &[Server]) -> Vec<Block> {
    let mut blocks = Vec::new();
    for server in with_clients(servers) {
        let missed = server.prompt_tokens - server.cached_tokens;
        blocks.push(Block::Text(format!(
            "{}: {} of {} prompt tokens missed.",
            server.label,
            count(missed),
            count(server.prompt_tokens)
        )));
        let mut table = Table::new(&["cause"], &["tokens", "of the misses", "of prompt tokens"]);
        for cause in Cause::ALL {
            let tokens = server.misses[cause];
            let shares = [missed, server.prompt_tokens].map(|whole| percent(share(tokens, whole)));
            if tokens > 0 || cause == Cause::Unexplained {
                table.push([cause.name().to_owned(), count(tokens)].into_iter().chain(shares));
            }
        }
        blocks.push(Block::Table(table));
        let advice = server.advice.iter().map(|advice| (advice.cause.name(), advice.text.clone()));
        blocks.push(Block::Terms(advice.collect()));
    }
    blocks
}

/// The shared prefixes that matter most.
pub fn prefixes(caches: &[Series<Summary>]) -> Vec<Block> {
    let mut table = Table::new(
        &["trace"],
        &["shared tokens", "part within", "requests", "ways", "uncached after", "example"],
    );
    for Series { name, data: cache } in caches {
        for prefix in cache.prefixes.iter().take(SHOWN_PREFIXES) {
            let shared = u64::from(prefix.shared_tokens);
            table.push([
                name.label.clone(),
                count(shared),
                format!("{} to {}", count(shared), count(shared + u64::from(cache.block_size) - 1)),
                count(prefix.requests),
                if prefix.branches > 1 { count(prefix.branches) } else { NONE.to_owned() },
                count(prefix.uncached_tokens_after),
                prefix.example.map_or(NONE.to_owned(), |id| id.to_string()),
            ]);
        }
    }
    if table.rows.is_empty() {
        return Vec::new();
    }
    vec![Block::Table(table), Block::Text(PREFIX_NOTE.to_owned())]
}

/// What each row of one request hit, and why it got no more.
pub fn request(rows: &[Explanation], servers: &[Server]) -> Vec<Block> {
    let mut blocks = Vec::new();
    for row in rows {
        let Explanation { cache, ordinal, prompt_tokens, cached_tokens, .. } = row;
        let heading = format!("Request {} of {cache}", count(*ordinal));
        if !row.admitted {
            blocks.push(Block::Text(format!("{heading} ended in the queue, and met no cache.")));
            continue;
        }
        blocks.push(Block::Text(format!(
            "{heading} found {} of its {} cached.",
            count((*cached_tokens).into()),
            counted((*prompt_tokens).into(), "prompt token"),
        )));
        blocks.extend([Block::Table(spans(row)), Block::Text(closest(row))]);
    }
    let met = |server: &&Server| rows.iter().any(|row| server.caches.contains(&row.cache));
    let caveats = servers.iter().filter(met).flat_map(|server| &server.caveats);
    blocks.extend(caveats.cloned().map(Block::Text));
    blocks
}

fn spans(row: &Explanation) -> Table {
    let mut table = Table::new(&["what"], &["from token", "to", "tokens"]);
    let misses = row.misses.iter().map(|span| (span.cause.name(), span.from, span.to));
    for (name, from, to) in [("cached", 0, row.cached_tokens)].into_iter().chain(misses) {
        if from < to {
            let numbers = [from, to - 1, to - from].map(|number| count(number.into()));
            table.push([name.to_owned()].into_iter().chain(numbers));
        }
    }
    table
}

fn closest(row: &Explanation) -> String {
    let Some(other) = &row.closest else {
        return if row.prompt_tokens < row.block_size {
            format!("Its prompt is shorter than a block of {} tokens.", row.block_size)
        } else if row.stored.is_none() {
            "Without its block hashes, it cannot be compared with earlier requests.".to_owned()
        } else {
            "No earlier request in the trace has its first block.".to_owned()
        };
    };
    let (shared, size) = (u64::from(other.shared_tokens), u64::from(row.block_size));
    let parting = if shared + size > row.prompt_tokens.into() {
        "That is every whole block of the prompt".to_owned()
    } else {
        format!("They part within tokens {} to {}", count(shared), count(shared + size - 1))
    };
    format!(
        "It shared most with request {} of {}{}{}, admitted {} before it: {} tokens. {parting}.",
        count(other.ordinal),
        other.cache,
        other.request_id_sha256.map(|id| format!(" ({id})")).unwrap_or_default(),
        if other.replay { ", a replay by the gate" } else { "" },
        duration(other.earlier_s),
        count(shared),
    )
}
