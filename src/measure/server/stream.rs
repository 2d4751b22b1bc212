//! Reading a streamed chat completion. Times are kept; text never is.

use std::fmt;
use std::io::{BufRead, BufReader, Read};

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, Visitor};
use serde_json::Value;
use ureq::BodyReader;

use super::Failure;
use crate::measure::clock;

/// The longest line of a stream. A chunk is a few hundred bytes.
const MAX_LINE_BYTES: u64 = 16 << 20;

/// A response whose headers have arrived.
pub struct Stream(BufReader<BodyReader<'static>>);

/// What a stream carried, and when. Times are from [`clock::now_ns`].
#[derive(Default)]
pub struct Transcript {
    /// The request's id, which joins it to the cache trace.
    pub id: Option<String>,
    /// When each chunk with text, or with a higher count of tokens, arrived. A role is neither.
    pub chunks_ns: Vec<u64>,
    /// When the first and the last reasoning arrived.
    pub reasoning_ns: Option<(u64, u64)>,
    /// When the first and the last of the answer arrived.
    pub answer_ns: Option<(u64, u64)>,
    /// Why the model stopped.
    pub finish_reason: Option<String>,
    /// The server's token counts.
    pub usage: Option<Usage>,
}

/// The server's token counts for one request.
#[derive(Clone, Copy, Deserialize)]
pub struct Usage {
    /// Tokens in the prompt, with the chat template's.
    pub prompt_tokens: u64,
    /// Tokens generated.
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
    pub(super) fn new(body: BodyReader<'static>) -> Self {
        Self(BufReader::new(body))
    }

    /// Reads to `[DONE]`. After a failure, `transcript` has what arrived before it.
    pub fn read_into(mut self, transcript: &mut Transcript) -> Result<Usage, Failure> {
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
                Some(data) => transcript.record(data, clock::now_ns())?,
            }
        }
        if transcript.finish_reason.is_none() {
            return Err(Failure::Incomplete("a finish reason"));
        }
        transcript.usage.ok_or(Failure::Incomplete("usage"))
    }
}

impl Transcript {
    fn record(&mut self, data: &[u8], now_ns: u64) -> Result<(), Failure> {
        let chunk: Chunk =
            serde_json::from_slice(data).map_err(|error| Failure::Malformed(error.to_string()))?;
        if let Some(error) = chunk.error {
            return Err(Failure::reported(&error));
        }
        if self.id.is_none() {
            self.id = chunk.id;
        }
        let tokens = |usage: Option<Usage>| usage.map_or(0, |usage| usage.completion_tokens);
        let counts_more = tokens(chunk.usage) > tokens(self.usage);
        self.usage = chunk.usage.or(self.usage);
        let Some(Choice { delta, finish_reason }) = chunk.choices.into_iter().next() else {
            return Ok(());
        };
        let reasons = delta.reasoning.0 || delta.reasoning_content.0;
        let answers = delta.content.0 || delta.tool_calls.is_some_and(|calls| !calls.is_empty());
        for (present, span) in [(reasons, &mut self.reasoning_ns), (answers, &mut self.answer_ns)] {
            if present {
                *span = Some((span.map_or(now_ns, |(first, _)| first), now_ns));
            }
        }
        // A token may have no text, such as the start of a character. An empty chunk does not prove
        // one, since 0.6.3 sends those during prefill, but a running count or the finish does.
        let is_only_sign = finish_reason.is_some() && self.chunks_ns.is_empty();
        if reasons || answers || counts_more || is_only_sign {
            self.chunks_ns.push(now_ns);
        }
        if finish_reason.is_some() {
            self.finish_reason = finish_reason;
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Chunk {
    id: Option<String>,
    #[serde(default)]
    choices: Vec<Choice>,
    usage: Option<Usage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default)]
    delta: Delta,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: HasText,
    reasoning: HasText,
    /// Older releases' name for `reasoning`. Some send both, so it cannot be an alias.
    reasoning_content: HasText,
    tool_calls: Option<Vec<IgnoredAny>>,
}

/// Whether a string is neither null nor empty. The text itself is never copied.
#[derive(Default)]
struct HasText(bool);

impl<'de> Deserialize<'de> for HasText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(false))
    }
}

impl Visitor<'_> for HasText {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("text or null")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(!text.is_empty()))
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self(false))
    }
}
