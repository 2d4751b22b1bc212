//! Finds the causes that depend on other requests, by replaying all of a server's engines together.

use super::causes::{Cause, Span};
use super::history::History;
use super::replay::{Action, timeline};
use super::servers::Engine;

/// The causes of one request's unattributed tokens.
pub struct Attribution {
    /// The index of the engine that served it, and its index in that engine's workload.
    pub engine: usize,
    pub index: usize,
    pub spans: Vec<Span>,
    /// How many of those tokens another engine had cached, whatever their cause.
    pub elsewhere_tokens: u32,
}

/// Calls `take` for each stored request that has unattributed tokens.
pub fn attribute(engines: &[Engine], mut take: impl FnMut(Attribution)) {
    let mut histories = Vec::from_iter(engines.iter().map(|engine| History::new(engine.workload)));
    let mut events = Vec::new();
    for (place, engine) in engines.iter().enumerate() {
        events.extend(timeline(&engine.workload.requests).into_iter().map(|event| (place, event)));
    }
    events.sort_by_key(|(_, event)| event.time_ns);

    for (engine, event) in events {
        let index = event.index as usize;
        let needs_causes = !engines[engine].workload.requests[index].unattributed.is_empty();
        if event.action == Action::Admit && needs_causes {
            take(attribute_one(engines, &histories, engine, index));
        }
        histories[engine].play(event);
    }
}

/// Finds the causes for a request that is about to be admitted.
fn attribute_one(
    engines: &[Engine],
    histories: &[History],
    engine: usize,
    index: usize,
) -> Attribution {
    let (own, workload) = (&histories[engine], engines[engine].workload);
    let request = &workload.requests[index];
    let (tokens, size) = (&request.unattributed, workload.block_size);
    let first = tokens.start / size;
    let blocks = workload.prompt_of(request).get(first as usize..).unwrap_or_default();

    let others = (0..engines.len()).filter(|&other| {
        other != engine && engines[other].could_serve(workload, request.admitted_ns)
    });
    let cached =
        |other: usize| histories[other].cached_prefix(workload, blocks, request.cache_resets);
    let elsewhere_end = first + others.map(cached).max().unwrap_or(0) as u32;

    let mut spans: Vec<Span> = Vec::new();
    let mut from = tokens.start;
    for position in first.. {
        let last_cause = spans.last().map(|span| span.cause);
        let (cause, end) = match blocks.get((position - first) as usize) {
            Some(&content) => {
                let unknown =
                    if position < elsewhere_end { Cause::OtherEngine } else { Cause::FirstSeen };
                let cause = own.cause(request, position, content).unwrap_or(unknown);
                (cause, (position + 1) * size)
            }
            // It was aborted before it got this far, so the row has no more hashes. What follows a
            // new block is new.
            None if last_cause == Some(Cause::FirstSeen) => (Cause::FirstSeen, tokens.end),
            None => (Cause::Unexplained, tokens.end),
        };
        let to = end.min(tokens.end);
        match spans.last_mut() {
            Some(last) if last.cause == cause => last.to = to,
            _ => spans.push(Span { from, to, cause }),
        }
        from = to;
        if from == tokens.end {
            break;
        }
    }
    let elsewhere_tokens = (elsewhere_end * size).clamp(tokens.start, tokens.end) - tokens.start;
    Attribution { engine, index, spans, elsewhere_tokens }
}
