//! What a sweep says about its requests as they end, and when it gives up.

use super::arrivals::Finished;
use super::rows::DROPPED;
use crate::remarks;
use crate::server::Failure;
use common::console::Progress;
use common::{Error, Result};

/// After this many connections in a row have failed, the server is gone rather than busy.
const MAX_FAILED_CONNECTIONS: u32 = 20;

/// A prompt may be off its length by one part in this many, since a tokenizer may split a word.
const LENGTH_SLACK: u64 = 50;

/// Warns once about each kind of trouble, so that a run that is going wrong can be stopped early.
#[derive(Default)]
pub struct Watch {
    /// A hit of up to this many tokens is the chat template's own opening.
    template_tokens: u64,
    warned_of_hit: bool,
    warned_of_lengths: bool,
    warned_of_errors: Vec<String>,
    failed_connections: u32,
}

impl Watch {
    /// Starts a run whose chat template has about `template_tokens`.
    pub fn new(template_tokens: u64) -> Self {
        Self { template_tokens, ..Self::default() }
    }

    /// Takes a request that has ended, and fails if the server has gone.
    pub fn check(
        &mut self,
        Finished { row, failure }: &Finished,
        progress: &Progress,
    ) -> Result<()> {
        let id = row.req_id;
        if let Some(code) = row.error.as_ref().filter(|code| !self.warned_of_errors.contains(code))
        {
            let cause =
                failure.as_ref().map_or("--inflight-cap is reached".to_owned(), Failure::to_string);
            let message = format!("request {id} is the first {code}: {cause}");
            progress.aside(|| remarks::warning("request-failed", message));
            self.warned_of_errors.push(code.clone());
        }
        // The chat route may put more before a prompt than `/tokenize` does, as for gpt-oss.
        let uncounted = row.prompt_tokens.unwrap_or(0).saturating_sub(row.input_tokens_target);
        let template_tokens = self.template_tokens.saturating_add(uncounted);
        if let Some(cached) = row.cached_tokens.filter(|&cached| cached > template_tokens)
            && !self.warned_of_hit
        {
            let message = format!(
                "request {id} found {cached} tokens in the cache, so the server has seen this \
                 --seed; restart it, or use another"
            );
            progress.aside(|| remarks::warning("repeated-seed", message));
            self.warned_of_hit = true;
        }
        if let Some((prompt, answer)) = row.prompt_tokens.zip(row.completion_tokens)
            && failure.is_none()
            && (prompt.abs_diff(row.input_tokens_target) > row.input_tokens_target / LENGTH_SLACK
                || answer != row.output_tokens_target)
            && !self.warned_of_lengths
        {
            let message = format!(
                "request {id} had {prompt} input and {answer} output tokens, not the {} and {} \
                 that were asked for; each row has its own counts",
                row.input_tokens_target, row.output_tokens_target
            );
            progress.aside(|| remarks::warning("other-length", message));
            self.warned_of_lengths = true;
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
    use crate::sweep::rows::Request;

    #[test]
    fn a_hit_on_an_opening_that_tokenize_left_out_is_not_a_repeated_seed() {
        let warns = |prompt_tokens| {
            let (prompt_tokens, cached_tokens) = (Some(prompt_tokens), Some(64));
            let row = Request {
                input_tokens_target: 200,
                prompt_tokens,
                cached_tokens,
                ..Request::default()
            };
            let mut watch = Watch::new(8);
            watch.check(&Finished { row, failure: None }, &Progress::new("sweep", 1)).unwrap();
            watch.warned_of_hit
        };
        assert_eq!([261, 200].map(warns), [false, true]);
    }
}
