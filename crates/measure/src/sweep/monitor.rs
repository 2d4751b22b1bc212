//! Warnings about a sweep's requests as they end, and when the sweep gives up.

use std::collections::HashSet;

use super::arrivals::Ended;
use super::rows::DROPPED;
use crate::findings;
use crate::server::Failure;
use common::console::Progress;
use common::{Error, Result};

/// After this many connections in a row have failed, the server is gone rather than busy.
const MAX_FAILED_CONNECTIONS: u32 = 20;

/// A prompt may be off its length by one part in this many, since a tokenizer may split a word.
const LENGTH_SLACK: u64 = 50;

/// Warns once about each kind of trouble, so that a run that is going wrong can be stopped early.
#[derive(Default)]
pub struct Monitor {
    /// A cache hit of up to this many tokens is only the start of the chat template.
    template_tokens: u64,
    /// The kinds of trouble that the user has been warned about.
    warned: HashSet<String>,
    failed_connections: u32,
}

impl Monitor {
    pub fn new(template_tokens: u64) -> Self {
        Self { template_tokens, ..Self::default() }
    }

    /// Takes a request that has ended, and fails if the server has gone.
    pub fn check(&mut self, ended: &Ended, progress: &Progress) -> Result<()> {
        let Ended { row, failure } = ended;
        let (id, input, output) = (row.req_id, row.input_tokens_target, row.output_tokens_target);
        let mut warn_once = |code: &str, detail: &str, message: String| {
            if self.warned.insert(format!("{code}{detail}")) {
                progress.aside(|| findings::warning(code, format!("request {id} {message}")));
            }
        };
        if let Some(error) = &row.error {
            let cause = failure.as_ref().map(Failure::to_string);
            let cause = cause.as_deref().unwrap_or("--inflight-cap is reached");
            warn_once("request-failed", error, format!("is the first {error}: {cause}"));
        }
        // The chat route may put more before a prompt than `/tokenize` does, as for gpt-oss.
        let uncounted = row.prompt_tokens.unwrap_or(0).saturating_sub(input);
        let cached = row.cached_tokens.unwrap_or(0);
        if cached > self.template_tokens.saturating_add(uncounted) {
            let message = format!(
                "found {cached} tokens in the cache, so the server has seen this --seed; restart \
                 it, or use another"
            );
            warn_once("repeated-seed", "", message);
        }
        if let (Some(prompt), Some(answer), None) =
            (row.prompt_tokens, row.completion_tokens, failure)
            && (prompt.abs_diff(input) > input / LENGTH_SLACK || answer != output)
        {
            let message = format!(
                "had {prompt} input and {answer} output tokens, not the {input} and {output} that \
                 were asked for; each row has its own counts"
            );
            warn_once("other-length", "", message);
        }
        match failure {
            Some(Failure::Connection(_)) => self.failed_connections += 1,
            _ if row.error.as_deref() == Some(DROPPED) => {}
            _ => self.failed_connections = 0,
        }
        if self.failed_connections == MAX_FAILED_CONNECTIONS {
            return Err(Error::io(format!(
                "stopped after {MAX_FAILED_CONNECTIONS} failed connections in a row; is the server up?"
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sweep::rows::SweepRow;

    #[test]
    fn a_hit_on_an_opening_that_tokenize_left_out_is_not_a_repeated_seed() {
        let warns = |prompt_tokens| {
            let mut row = SweepRow { input_tokens_target: 200, ..SweepRow::default() };
            (row.prompt_tokens, row.cached_tokens) = (Some(prompt_tokens), Some(64));
            let mut monitor = Monitor::new(8);
            monitor.check(&Ended { row, failure: None }, &Progress::new("sweep", 1)).unwrap();
            monitor.warned.contains("repeated-seed")
        };
        assert_eq!([261, 200].map(warns), [false, true]);
    }
}
