//! The flags of `probe`.

use std::path::{self, PathBuf};
use std::time::{Duration, SystemTime};

use clap::builder::NonEmptyStringValueParser;
use serde_json::{Map, Value};

use crate::{files, flag, server};
use common::{Result, invalid, refused};

pub const EXAMPLES: &str = "\
Examples:
  vllm-patch probe --contexts 131072 250000 --corpus books.jsonl
  vllm-patch probe --contexts 131072 250000 --corpus books.jsonl --output probe.jsonl --execute
  vllm-patch probe --contexts 1024 --partial-suffix 512 --output-tokens 16 --hit-slack 128 \\
      --corpus docs/*.md --output small.jsonl --execute";

/// Fields that `--sampling` may not set, as they would change the prompt or the measurement.
const RESERVED_FIELDS: [&str; 9] = [
    "model",
    "messages",
    "chat_template_kwargs",
    "stream",
    "stream_options",
    "max_tokens",
    "max_completion_tokens",
    "cache_salt",
    "n",
];

/// How much of a measured prompt is in the cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Mode {
    /// None of it
    Cold,
    /// All of it
    Full,
    /// All but the last --partial-suffix tokens
    Partial,
}

/// The flags of `probe`.
#[derive(clap::Args)]
pub struct Args {
    /// Prompt lengths in tokens, the chat template's included, up to 500000
    #[arg(long, value_name = "N", required = true, num_args = 1.., value_parser = context)]
    pub contexts: Vec<u64>,
    /// Text to cut prompts from: JSON Lines with a `text` field, or text files
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    pub corpus: Vec<PathBuf>,
    /// The JSON Lines file to write, which must be new
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Send the requests. Without this, only the plan is printed
    #[arg(long, requires = "output")]
    pub execute: bool,

    /// The cases to measure at each context
    #[arg(long, help_heading = "Cases", value_name = "MODE", num_args = 1.., value_delimiter = ',', default_values = ["cold", "full", "partial"])]
    pub modes: Vec<Mode>,
    /// Repetitions of each case, each with other text, up to 100
    #[arg(long, help_heading = "Cases", value_name = "N", default_value_t = 2, value_parser = flag::count(100))]
    pub reps: u64,
    /// Tokens at the end of a partial case that are not cached
    #[arg(long, help_heading = "Cases", value_name = "N", default_value_t = 100_000, value_parser = flag::count(flag::MAX_TOKENS))]
    pub partial_suffix: u64,
    /// The seed of the corpus's shuffle
    #[arg(long, help_heading = "Cases", value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Take the cuts from this earlier output, after re-hashing and recounting them
    #[arg(long, help_heading = "Cases", value_name = "FILE")]
    pub reuse_cuts: Option<PathBuf>,
    /// Derive each case's cache_salt from this text, for paired runs [default: random]
    #[arg(long, help_heading = "Cases", value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    pub cache_salt_prefix: Option<String>,
    /// First send one forced-length request that is not measured
    #[arg(long, help_heading = "Cases")]
    pub warmup: bool,

    /// The most tokens in an answer
    #[arg(long, help_heading = "Generation", value_name = "N", default_value_t = 1500, value_parser = flag::count(flag::MAX_TOKENS))]
    pub output_tokens: u64,
    /// The sampling temperature
    #[arg(long, help_heading = "Generation", value_name = "T", default_value_t = 0.0, value_parser = flag::number(0.0..=100.0))]
    temperature: f64,
    /// Other request fields, such as '{"top_p": 0.95, "top_k": 20, "seed": 1}'
    #[arg(long, help_heading = "Generation", value_name = "JSON", value_parser = sampling)]
    sampling: Option<Map<String, Value>>,
    /// Arguments for the chat template, such as '{"enable_thinking": false}'
    #[arg(long, help_heading = "Generation", value_name = "JSON", value_parser = flag::json_object)]
    pub chat_template_kwargs: Option<Map<String, Value>>,

    /// Stop unless the server's max_model_len is exactly this
    #[arg(long, help_heading = "Checks", value_name = "N")]
    pub cap: Option<u64>,
    /// Tokens by which a hit may fall short of what was primed
    #[arg(long, help_heading = "Checks", value_name = "N", default_value_t = 2048)]
    pub hit_slack: u64,
    /// How long to wait, before each request, for the server to be idle
    #[arg(long, help_heading = "Checks", value_name = "SECONDS", default_value = "30", value_parser = flag::seconds)]
    pub idle_timeout: Duration,
    /// Send nothing after this time, such as 2030-01-31T18:00:00Z
    #[arg(long, help_heading = "Checks", value_name = "TIME", value_parser = flag::utc_time)]
    deadline_utc: Option<SystemTime>,

    /// The server's VPATCH_TRACE_RUN, so that rows join its cache trace by `trace_request`
    #[arg(long, help_heading = "Records", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub trace_run: Option<String>,
    /// Append a sent, opened, and completed or failed event for each request to this file
    #[arg(long, help_heading = "Records", value_name = "FILE")]
    pub ledger: Option<PathBuf>,

    #[command(flatten)]
    pub server: server::Args,
}

impl Args {
    /// The sampling fields of a measured request.
    pub fn sampling_fields(&self) -> Map<String, Value> {
        let mut fields = self.sampling.clone().unwrap_or_default();
        fields.entry("temperature").or_insert(self.temperature.into());
        fields
    }

    /// Fails once `--deadline-utc` has passed.
    pub fn check_deadline(&self) -> Result<()> {
        match self.deadline_utc {
            Some(deadline) if SystemTime::now() >= deadline => Err(refused!(
                "the deadline of {} has passed, so nothing more is sent",
                humantime::format_rfc3339_seconds(deadline)
            )),
            _ => Ok(()),
        }
    }

    /// Refuses an output that exists, and a ledger that would be appended to another of the files.
    pub fn check_outputs(&self) -> Result<()> {
        self.output.as_deref().map_or(Ok(()), files::ensure_absent)?;
        let Some(ledger) = &self.ledger else {
            return Ok(());
        };
        let real = |file: &PathBuf| file.canonicalize().or_else(|_| path::absolute(file)).ok();
        let mut others = self.corpus.iter().chain(&self.output).chain(&self.reuse_cuts);
        if others.any(|other| real(other) == real(ledger)) {
            let ledger = ledger.display();
            return Err(invalid!("--ledger needs a file of its own, not {ledger}"));
        }
        Ok(())
    }
}

/// One context. A comma is refused, since `128,000` could be one length or two.
fn context(text: &str) -> Result<u64, String> {
    let tokens = text.parse().ok().filter(|tokens| (1..=flag::MAX_TOKENS).contains(tokens));
    tokens.ok_or_else(|| {
        format!("expected plain numbers from 1 to {}, with spaces between them", flag::MAX_TOKENS)
    })
}

fn sampling(text: &str) -> Result<Map<String, Value>, String> {
    let fields = flag::json_object(text)?;
    match RESERVED_FIELDS.iter().find(|field| fields.contains_key(**field)) {
        Some(field) => Err(format!("the probe sets `{field}` itself")),
        None => Ok(fields),
    }
}
