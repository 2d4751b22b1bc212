//! The requests that a probe will send, in order, and what each should find in the cache.

use std::fmt;

use itertools::{Itertools, chain, iproduct};
use serde::{Deserialize, Serialize};

use super::args::{Args, Mode};
use common::table::{Table, count};
use common::{Result, invalid};

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Pays the server's first-request costs, so that no measured request does.
    Warmup,
    /// Puts a prefix in the cache for the next request.
    Prime,
    /// Repeats a request, to learn whether the server reports cache hits at all.
    Recheck,
    /// A first request that `/tokenize` had counted wrongly, so all prompts were cut again.
    Recount,
    /// Measured, with nothing cached.
    Cold,
    /// Measured, with the whole prompt cached.
    Full,
    /// Measured, with all but the suffix cached.
    Partial,
}

impl Kind {
    /// Whether the request's times are a result.
    pub fn is_measured(self) -> bool {
        matches!(self, Self::Cold | Self::Full | Self::Partial)
    }

    /// Whether the plan has such requests. The others are added because of the server's answers.
    pub fn is_planned(self) -> bool {
        !matches!(self, Self::Recheck | Self::Recount)
    }
}

/// The name that rows use.
impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PlannedRequest {
    pub kind: Kind,
    /// The case that it belongs to, such as `partial-131072-r1`. A case has one cache salt.
    pub case: String,
    /// The length of the case's measured prompt.
    pub context_tokens: u64,
    /// The repetition, from 1. It picks the shuffle of the corpus.
    pub rep: u64,
    /// The length of this request's prompt.
    pub prompt_tokens: u64,
    /// How much of the prompt the case has already sent.
    pub primed_tokens: u64,
    pub max_tokens: u64,
}

impl PlannedRequest {
    /// Says what is wrong, if a hit of `cached` tokens is not what this request should have found.
    pub fn check_hit(&self, cached: u64, slack: u64) -> Option<String> {
        let primed = self.primed_tokens;
        if primed == 0 && cached > 0 {
            Some(format!(
                "{cached} tokens were cached, and none should be; either the server has seen this \
                 --cache-salt-prefix before, or it ignores cache_salt"
            ))
        } else if primed > 0 && cached == 0 {
            // No hit is never within the slack, whose default is more than a small model's prompts.
            Some(format!(
                "none of the {primed} primed tokens was cached; the server needs \
                 --enable-prefix-caching, and a cache that holds the whole prompt"
            ))
        } else if cached > primed || primed - cached > slack {
            Some(format!(
                "{cached} tokens were cached, but {primed} were primed and --hit-slack is {slack}"
            ))
        } else {
            None
        }
    }
}

/// Every request, in the order sent.
pub struct Plan {
    pub requests: Vec<PlannedRequest>,
}

impl Plan {
    /// Repetitions are the outer loop, so a drift in the server's speed affects all cases alike.
    pub fn new(args: &Args) -> Result<Self> {
        let shortest = args.contexts.iter().copied().min().expect("clap requires a context");
        if args.modes.contains(&Mode::Partial) && shortest <= args.partial_suffix {
            return Err(invalid!(
                "a partial case needs a context longer than --partial-suffix ({}), and {shortest} is \
                 not; lower it, or use --modes cold full",
                args.partial_suffix
            ));
        }
        let measured = |kind, context, rep, primed_tokens| PlannedRequest {
            kind,
            case: format!("{kind}-{context}-r{rep}"),
            context_tokens: context,
            rep,
            prompt_tokens: context,
            primed_tokens,
            max_tokens: args.output_tokens,
        };
        let warmup = args.warmup.then(|| measured(Kind::Warmup, shortest, 1, 0));
        let mut requests = Vec::from_iter(warmup);
        // A case that is given twice runs once, because it would hit its own first run.
        let (contexts, modes) = (args.contexts.iter().unique(), args.modes.iter().unique());
        for (rep, &context, mode) in iproduct!(1..=args.reps, contexts, modes) {
            let (kind, primed) = match mode {
                Mode::Cold => (Kind::Cold, 0),
                Mode::Full => (Kind::Full, context),
                Mode::Partial => (Kind::Partial, context - args.partial_suffix),
            };
            if primed > 0 {
                let case = measured(kind, context, rep, 0);
                requests.push(PlannedRequest {
                    kind: Kind::Prime,
                    prompt_tokens: primed,
                    max_tokens: 1,
                    ..case
                });
            }
            requests.push(measured(kind, context, rep, primed));
        }
        Ok(Self { requests })
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut table = Table::new(&["case", "request"], &["prompt", "primed", "max output"]);
        for request in &self.requests {
            let tokens = [request.prompt_tokens, request.primed_tokens, request.max_tokens];
            table.push(chain!([request.case.clone(), request.kind.to_string()], tokens.map(count)));
        }
        let requests = self.requests.iter();
        write!(
            out,
            "Plan: {} requests, about {} tokens to prefill and at most {} to generate\n{table}",
            requests.len(),
            count(requests.clone().map(|each| each.prompt_tokens - each.primed_tokens).sum()),
            count(requests.map(|each| each.max_tokens).sum()),
        )
    }
}
