//! The causes that need other rows: a server's engines are played together, in order of time.

use super::causes::{Cause, Span};
use super::history::History;
use super::replay::{Action, timeline};
use super::servers::Engine;

/// The causes of one request's open tokens.
pub struct Verdict {
    /// Which of the server's engines took it, and its place in that one's workload.
    pub engine: usize,
    pub index: usize,
    pub spans: Vec<Span>,
    /// Those of its open tokens that another engine had, whatever their cause.
    pub elsewhere_tokens: u32,
}

/// Calls `take` for each stored request that has open tokens.
pub fn attribute(engines: &[Engine], mut take: impl FnMut(Verdict)) {
    let mut histories = Vec::from_iter(engines.iter().map(|engine| History::new(engine.workload)));
    let mut events = Vec::new();
    for (place, engine) in engines.iter().enumerate() {
        events.extend(timeline(&engine.workload.requests).into_iter().map(|event| (place, event)));
    }
    events.sort_by_key(|(_, event)| event.time_ns);

    for (engine, event) in events {
        let index = event.index as usize;
        let is_open = !engines[engine].workload.requests[index].open_tokens.is_empty();
        if event.action == Action::Admit && is_open {
            take(judge(engines, &histories, engine, index));
        }
        histories[engine].play(event);
    }
}

/// Finds the causes for a request that is about to be admitted.
fn judge(engines: &[Engine], histories: &[History], engine: usize, index: usize) -> Verdict {
    let (own, workload) = (&histories[engine], engines[engine].workload);
    let request = &workload.requests[index];
    let (open, size) = (&request.open_tokens, workload.block_size);
    let first = open.start / size;
    let blocks = workload.prompt_of(request).get(first as usize..).unwrap_or_default();

    let others = (0..engines.len()).filter(|&other| {
        other != engine && engines[other].could_serve(workload, request.admitted_ns)
    });
    let offered = others.map(|other| histories[other].offer(workload, request, blocks)).max();
    let elsewhere_end = first + offered.unwrap_or(0) as u32;

    let mut spans: Vec<Span> = Vec::new();
    let mut from = open.start;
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
            None if last_cause == Some(Cause::FirstSeen) => (Cause::FirstSeen, open.end),
            None => (Cause::Unexplained, open.end),
        };
        let to = end.min(open.end);
        match spans.last_mut() {
            Some(last) if last.cause == cause => last.to = to,
            _ => spans.push(Span { from, to, cause }),
        }
        from = to;
        if from == open.end {
            break;
        }
    }
    let elsewhere_tokens = (elsewhere_end * size).clamp(open.start, open.end) - open.start;
    Verdict { engine, index, spans, elsewhere_tokens }
}
