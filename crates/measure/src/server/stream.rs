//! Reading a streamed chat completion. Times are kept; text never is.

use std::io::{BufRead, BufReader, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use ureq::BodyReader;

use super::Failure;
use crate::clock;

/// The longest line of a stream. A chunk is a few hundred bytes.
const MAX_LINE_BYTES: u64 = 16 << 20;

/// A response whose headers have arrived.
pub struct Stream(pub(super) BufReader<BodyReader<'static>>);

/// What a stream carried, and when. Times are from [`clock::now_ns`].
#[derive(Default)]
pub struct Received {
    /// The request's id, by which its row in the cache trace is found.
    pub id: Option<String>,
    /// When each chunk with text or a higher token count arrived. One with only a role is left out.
    pub chunks_ns: Vec<u64>,
    /// When each chunk of reasoning arrived.
    pub reasoning_ns: Vec<u64>,
    /// When each chunk of the answer arrived.
    pub answer_ns: Vec<u64>,
    pub finish_reason: Option<String>,
    pub usage: Option<Usage>,
}

/// The server's token counts for one request.
#[derive(Clone, Copy, Deserialize)]
pub struct Usage {
    /// Tokens in the prompt, with the chat template's.
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Clone, Copy, Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
}

impl Usage {
    /// Prompt tokens that came from the cache, if the server says.
    pub fn cached_tokens(&self) -> Option<u64> {
        self.prompt_tokens_details?.cached_tokens
    }
}

impl Stream {
    /// Reads to `[DONE]`. After a failure, `received` has what arrived before it.
    pub fn read_into(mut self, received: &mut Received) -> Result<Usage, Failure> {
        let mut line = Vec::new();
        loop {
            line.clear();
            let read = (&mut self.0).take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            if read.map_err(ureq::Error::from)? as u64 == MAX_LINE_BYTES {
                return Err(Failure::Malformed("a line is longer than 16 MiB".to_owned()));
            }
            match line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) {
                Some(b"[DONE]") => break,
                _ if !line.ends_with(b"\n") => return Err(Failure::Incomplete("[DONE]")),
                // Blank lines between events, and a proxy's keep-alive comments.
                None | Some(b"") => {}
                Some(data) => received.record(data, clock::now_ns())?,
            }
        }
        let reason = received.finish_reason.as_deref();
        let reason = reason.ok_or(Failure::Incomplete("a finish reason"))?;
        Failure::of_finish_reason(reason).map_or(Ok(()), Err)?;
        received.usage.ok_or(Failure::Incomplete("usage"))
    }
}

impl Received {
    fn record(&mut self, data: &[u8], now_ns: u64) -> Result<(), Failure> {
        let chunk: Chunk =
            serde_json::from_slice(data).map_err(|error| Failure::Malformed(error.to_string()))?;
        if let Some(error) = chunk.error {
            return Err(Failure::reported(&error));
        }
        self.id = self.id.take().or(chunk.id);
        let tokens = |usage: Option<Usage>| usage.map_or(0, |usage| usage.completion_tokens);
        let counts_more = tokens(chunk.usage) > tokens(self.usage);
        self.usage = chunk.usage.or(self.usage);
        let Some(Choice { delta, finish_reason }) = chunk.choices.into_iter().next() else {
            return Ok(());
        };
        let has_text = |text: Option<&RawValue>| text.is_some_and(|text| text.get() != r#""""#);
        let reasons = has_text(delta.reasoning) || has_text(delta.reasoning_content);
        let calls_tools = delta.tool_calls.is_some_and(|calls| !calls.is_empty());
        let answers = has_text(delta.content) || calls_tools;
        if reasons {
            self.reasoning_ns.push(now_ns);
        }
        if answers {
            self.answer_ns.push(now_ns);
        }
        // A token may have no text, such as the first bytes of a character. A higher token count or
        // the finish reason proves that there was one. An empty chunk does not, because vLLM 0.6.3
        // sends those during prefill.
        let ends_without_text = finish_reason.is_some() && self.chunks_ns.is_empty();
        if reasons || answers || counts_more || ends_without_text {
            self.chunks_ns.push(now_ns);
        }
        self.finish_reason = finish_reason.or(self.finish_reason.take());
        Ok(())
    }
}

#[derive(Deserialize)]
struct Chunk<'a> {
    id: Option<String>,
    #[serde(default, borrow)]
    choices: Vec<Choice<'a>>,
    usage: Option<Usage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(default, borrow)]
    delta: Delta<'a>,
    finish_reason: Option<String>,
}

/// Texts stay where they are in the line, and are never copied.
#[derive(Default, Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    reasoning: Option<&'a RawValue>,
    /// Older releases' name for `reasoning`. Some send both, so it cannot be an alias.
    #[serde(borrow)]
    reasoning_content: Option<&'a RawValue>,
    tool_calls: Option<Vec<IgnoredAny>>,
}
