//! The sections that say why the cache missed, and what to do about it.

use itertools::chain;

use super::{Block, Section, card, cell};
use crate::report::analysis::{Cause, Pattern};
use crate::report::cache::{Explanation, ServerSummary};
use crate::report::stats::share;
use common::table::{NONE, Table, count, counted, duration, percent};

/// How many of each server's prefixes are shown. `--json` has more.
const SHOWN_PREFIXES: usize = 5;

const PREFIX_NOTE: &str = "Requests share the first tokens, and differ within the block after \
    them. Nearly as many variants as requests means that something there changes each time. \
    `report --request EXAMPLE` explains one.";

/// Each server's hit rate, the causes of its misses, and the change that would help most.
pub fn cards(out: &mut Section, servers: &[&ServerSummary]) {
    for server in servers {
        out.blocks.push(Block::Card { text: card::text(server), html: card::html(server) });
    }
}

/// Each server's misses in numbers, and what every cause implies.
pub fn misses(out: &mut Section, servers: &[&ServerSummary]) {
    for server in servers {
        let (label, all) = (&server.label, server.all.prompt_tokens);
        let missed = all - server.all.cached_tokens;
        out.text(format!("{label}: {} of {} prompt tokens missed.", count(missed), count(all)));
        let mut table = Table::new(&["cause"], &["tokens", "of the misses", "of prompt tokens"]);
        for cause in Cause::ALL {
            let tokens = server.all.misses[cause];
            let shares = [missed, all].map(|whole| percent(share(tokens, whole)));
            if tokens > 0 || cause == Cause::Unexplained {
                table.push(chain!([cause.name().to_owned(), count(tokens)], shares));
            }
        }
        out.table(table);
        let terms = server.advice.iter().map(|advice| {
            (advice.pattern.map_or(advice.cause.name(), Pattern::name), advice.text.clone())
        });
        if !server.advice.is_empty() {
            out.blocks.push(Block::Terms(terms.collect()));
        }
    }
}

/// The shared prefixes that matter most.
pub fn prefixes(out: &mut Section, servers: &[&ServerSummary]) {
    let columns =
        ["shared tokens", "diverge within", "requests", "variants", "uncached after", "example"];
    let mut table = Table::new(&["trace"], &columns);
    for ServerSummary { label, fleet: cache, .. } in servers {
        for prefix in cache.prefixes.iter().take(SHOWN_PREFIXES) {
            let shared = u64::from(prefix.shared_tokens);
            table.push([
                label.clone(),
                count(shared),
                format!("{} to {}", count(shared), count(shared + u64::from(cache.block_size) - 1)),
                count(prefix.requests),
                if prefix.branches > 1 { count(prefix.branches) } else { NONE.to_owned() },
                count(prefix.uncached_tokens_after),
                cell(prefix.example, |id| id.to_string()),
            ]);
        }
    }
    if !table.rows.is_empty() {
        out.table(table);
        out.text(PREFIX_NOTE);
    }
}

/// What each row of one request hit, and why it got no more.
pub fn request(out: &mut Section, rows: &[Explanation], servers: &[&ServerSummary]) {
    for row in rows {
        let heading = format!("Request {} of {}", count(row.ordinal), row.cache);
        if !row.admitted {
            out.text(format!("{heading} ended in the queue, and met no cache."));
            continue;
        }
        let all = counted(row.prompt_tokens.into(), "prompt token");
        out.text(format!(
            "{heading} found {} of its {all} cached.",
            count(row.cached_tokens.into())
        ));
        out.table(spans(row));
        out.text(closest(row));
        if row.sampled {
            out.text("Its hashes are sampled, so one request's causes are only a rough guess.");
        }
    }
    let met = |server: &&&ServerSummary| rows.iter().any(|row| server.caches.contains(&row.cache));
    let caveats = servers.iter().filter(met).flat_map(|server| &server.caveats);
    caveats.for_each(|caveat| out.text(caveat));
}

fn spans(row: &Explanation) -> Table {
    let mut table = Table::new(&["what"], &["from token", "to", "tokens"]);
    let misses = row.misses.iter().map(|span| (span.cause.name(), span.from, span.to));
    for (name, from, to) in chain!([("cached", 0, row.cached_tokens)], misses) {
        if from < to {
            let numbers = [from, to - 1, to - from].map(|number| count(number.into()));
            table.push(chain!([name.to_owned()], numbers));
        }
    }
    table
}

fn closest(row: &Explanation) -> String {
    let Some(other) = &row.closest else {
        return if row.prompt_tokens < row.block_size {
            format!("Its prompt is shorter than a block of {} tokens.", row.block_size)
        } else if !row.is_comparable {
            "The earlier request that shared most with it is not known.".to_owned()
        } else {
            "No earlier request in the trace has its first block.".to_owned()
        };
    };
    let (shared, size) = (u64::from(other.shared_tokens), u64::from(row.block_size));
    let divergence = if shared + size > row.prompt_tokens.into() {
        "That is every whole block of the prompt".to_owned()
    } else {
        format!("They diverge within tokens {} to {}", count(shared), count(shared + size - 1))
    };
    format!(
        "It shared most with request {} of {}{}{}, admitted {} before it: {} tokens. {divergence}.",
        count(other.ordinal),
        other.cache,
        other.request_id_sha256.map(|id| format!(" ({id})")).unwrap_or_default(),
        if other.replay { ", a replay by the gate" } else { "" },
        duration(other.earlier_s),
        count(shared),
    )
}
