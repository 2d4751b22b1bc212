//! Carrying out a plan: one request at a time, each checked before the next is sent.

use std::path::Path;
use std::thread;
use std::time::Instant;

use serde_json::json;

use super::args::Args;
use super::plan::{Kind, Plan, Step};
use super::prompts::Prompts;
use super::rows::{Event, Identity, LedgerEntry, Request};
use crate::files::RowWriter;
use crate::server::{self, Failure, Server, Transcript, Usage};
use crate::{clock, interrupt, remarks};
use common::console::Progress;
use common::{Error, Result, Sha256};

/// A run in progress.
pub struct Session<'a> {
    server: &'a Server,
    args: &'a Args,
    prompts: Prompts<'a>,
    output: RowWriter,
    ledger: Option<RowWriter>,
    started_ns: u64,
    salt_prefix: String,
    /// Whether any response has had a cache count. After one has, a missing count means zero.
    reports_hits: bool,
}

/// A stream that ended whole.
struct Answer {
    sent_ns: u64,
    ended_ns: u64,
    transcript: Transcript,
    usage: Usage,
}

impl<'a> Session<'a> {
    /// Opens the files, and writes the identity row.
    pub fn start(
        server: &'a Server,
        args: &'a Args,
        prompts: Prompts<'a>,
        output: &Path,
        identity: Identity,
    ) -> Result<Self> {
        let salt_prefix = args.cache_salt_prefix.clone().map_or_else(random_text, Ok)?;
        let ledger = args.ledger.as_deref().map(RowWriter::append).transpose()?;
        let mut output = RowWriter::create(output)?;
        output.write(&identity)?;
        let (started_ns, reports_hits) = (identity.t_unix_ns, false);
        Ok(Self { server, args, prompts, output, ledger, started_ns, salt_prefix, reports_hits })
    }

    /// Sends the plan. `done` gets the rows that were saved, even if a later request fails.
    pub fn run(mut self, plan: &Plan, done: &mut Vec<Request>) -> Result<()> {
        let total = plan.steps.len();
        let mut progress = Progress::new("probe", total as u64);
        for (index, step) in plan.steps.iter().enumerate() {
            progress.set(index as u64, format!("{} of {total}, {}", index + 1, name(step)));
            let mut answer = self.exchange(step)?;
            // Only an answer shows how the chat route counts. Reused cuts must stay as they are.
            let prompt_tokens = answer.usage.prompt_tokens;
            if index == 0 && prompt_tokens != step.prompt_tokens && self.args.reuse_cuts.is_none() {
                let message = format!(
                    "the first prompt had {prompt_tokens} tokens, though /tokenize counted {}; \
                     cutting the prompts again to allow for that",
                    step.prompt_tokens
                );
                progress.aside(|| remarks::warning("recount", message));
                let recount = Step { kind: Kind::Recount, prompt_tokens, ..step.clone() };
                done.push(self.save(&recount, step, &answer)?);
                self.prompts.cut_again(plan, prompt_tokens as i64 - step.prompt_tokens as i64)?;
                self.salt_prefix += ":recounted";
                answer = self.exchange(step)?;
            }
            done.push(self.save(step, step, &answer)?);
            if !self.reports_hits {
                // Some releases leave the count out when it is zero, just as all do without their
                // flag. Only a request that must hit tells the two apart.
                let primed_tokens = step.prompt_tokens;
                let again =
                    Step { kind: Kind::Recheck, primed_tokens, max_tokens: 1, ..step.clone() };
                let answer = self.exchange(&again)?;
                done.push(self.save(&again, step, &answer)?);
            }
        }
        Ok(())
    }

    /// Sends one request to an idle server, and keeps the ledger.
    fn exchange(&mut self, step: &Step) -> Result<Answer> {
        let mut fields = if step.kind.is_measured() {
            self.args.sampling_fields()
        } else {
            server::forced_length(step.max_tokens)
        };
        // A count in every chunk shows a first token that has no text yet.
        let stream_options = json!({ "include_usage": true, "continuous_usage_stats": true });
        fields.insert("stream_options".into(), stream_options);
        fields.insert("max_tokens".into(), step.max_tokens.into());
        fields.insert("cache_salt".into(), self.salt(step).into());
        let body = self.server.chat_body(&self.prompts.of(step).text, fields);
        self.wait_until_idle()?;
        self.args.check_deadline()?;

        self.log(Event::Sent, step, None)?;
        match self.stream(step, body) {
            Ok(Ok(answer)) => {
                self.log(Event::Completed, step, None)?;
                self.reports_hits |= answer.usage.cached_tokens().is_some();
                Ok(answer)
            }
            Ok(Err(failure)) => {
                self.log(Event::Failed, step, Some(&failure.code()))?;
                let message = format!("{}: {failure}", name(step));
                Err(match failure {
                    Failure::Incomplete(_) | Failure::Malformed(_) | Failure::GivenUp(_) => {
                        Error::refused(message)
                    }
                    _ => Error::io(message),
                })
            }
            Err(error) => {
                self.log(Event::Failed, step, Some("interrupted"))?;
                Err(error)
            }
        }
    }

    /// The outer error ends the run from our side; the inner one is the server's.
    fn stream(&mut self, step: &Step, body: String) -> Result<Result<Answer, Failure>> {
        let server = self.server.clone();
        let (sent_ns, opened) =
            interrupt::spawn(move || (clock::now_ns(), server.open_chat(&body)))?.wait()?;
        let stream = match opened {
            Ok(stream) => stream,
            Err(failure) => return Ok(Err(failure)),
        };
        // Reading starts before the ledger is written, so a slow disk is not timed as the server.
        let reading = interrupt::spawn(move || {
            let mut transcript = Transcript::default();
            let usage = stream.read_into(&mut transcript)?;
            Ok(Answer { sent_ns, ended_ns: clock::now_ns(), transcript, usage })
        })?;
        self.log(Event::Opened, step, None)?;
        reading.wait()
    }

    /// Other traffic would share the batch and the cache, and be measured too.
    fn wait_until_idle(&self) -> Result<()> {
        let start = Instant::now();
        loop {
            let Some(active) = self.server.metrics()?.active_requests() else {
                return Err(Error::refused(
                    "/metrics has no vllm:num_requests_running, so the server cannot be seen to be \
                     idle; start it without --disable-log-stats",
                ));
            };
            if active == 0.0 {
                return Ok(());
            }
            if start.elapsed() >= self.args.idle_timeout {
                return Err(Error::refused(format!(
                    "the server is not idle: {active} requests are running or waiting; stop its other \
                     clients, or raise --idle-timeout"
                )));
            }
            self.args.check_deadline()?;
            // The gauges lag the previous request's end by a moment.
            thread::sleep(2 * interrupt::POLL);
        }
    }

    /// Saves the row of `step`, which sent the prompt of `planned`, and then fails if a check did.
    fn save(&mut self, step: &Step, planned: &Step, answer: &Answer) -> Result<Request> {
        let prompt = self.prompts.of(planned);
        let Answer { sent_ns, ended_ns, transcript, usage } = answer;
        let after = |time_ns: &u64| clock::seconds_between(*sent_ns, *time_ns);
        let id = transcript.id.as_deref();
        let id_in_run = self.args.trace_run.as_ref().zip(id).map(|(run, id)| format!("{run}:{id}"));
        let cached_tokens = usage.cached_tokens().unwrap_or(0);
        let row = Request {
            step: step.clone(),
            cut: prompt.cut,
            tokenize_offset: self.prompts.tokenize_offset,
            prompt_sha256: Sha256::of(&prompt.text),
            cache_salt_sha256: Sha256::of(self.salt(step)),
            request_id_sha256: id.map(|id| format!("{:.16}", Sha256::of(id))),
            trace_request: id_in_run.map(|id| format!("{:.24}", Sha256::of(id))),
            cached_tokens,
            uncached_tokens: usage.prompt_tokens.saturating_sub(cached_tokens),
            completion_tokens: usage.completion_tokens,
            finish_reason: transcript.finish_reason.clone(),
            t_send_ns: *sent_ns,
            ttft_s: transcript.chunks_ns.first().map(after),
            total_s: after(ended_ns),
            first_reasoning_s: transcript.reasoning_ns.first().map(after),
            last_reasoning_s: transcript.reasoning_ns.last().map(after),
            first_answer_s: transcript.answer_ns.first().map(after),
            last_answer_s: transcript.answer_ns.last().map(after),
            chunk_times_s: transcript.chunks_ns.iter().map(after).collect(),
            failed_check: self.judge(step, usage),
        };
        self.output.write(&row)?;
        match row.failed_check {
            Some(problem) => Err(Error::refused(format!("{}: {problem}", name(step)))),
            None => Ok(row),
        }
    }

    /// Says what is wrong with the server's counts, if anything.
    fn judge(&self, step: &Step, usage: &Usage) -> Option<String> {
        let (actual, counted) = (usage.prompt_tokens, step.prompt_tokens);
        if actual != counted {
            Some(format!("the prompt had {actual} tokens, though /tokenize counted {counted}"))
        } else if step.kind == Kind::Recheck {
            (!self.reports_hits).then(|| {
                "usage has no cached_tokens, even for a repeated prompt; start the server with \
                 --enable-prompt-tokens-details and --enable-prefix-caching"
                    .to_owned()
            })
        } else {
            let cached = usage.cached_tokens().unwrap_or(0);
            let mut problem = step.judge_hit(cached, self.args.hit_slack)?;
            if cached == 0 && self.server.dp_rank.is_some() {
                problem += "; and with several engines it needs vLLM 0.11.1, to keep to one";
            }
            Some(problem)
        }
    }

    /// Hashed, because vLLM limits a salt's length and characters.
    fn salt(&self, step: &Step) -> String {
        Sha256::of(format!("{}:{}", self.salt_prefix, step.case)).to_string()
    }

    fn log(&mut self, event: Event, step: &Step, error: Option<&str>) -> Result<()> {
        let Some(ledger) = &mut self.ledger else {
            return Ok(());
        };
        ledger.write(&LedgerEntry {
            event,
            t_unix_ns: clock::now_ns(),
            run_unix_ns: self.started_ns,
            case: &step.case,
            kind: step.kind,
            prompt_tokens: step.prompt_tokens,
            error,
        })
    }
}

/// What a request is called in messages.
fn name(step: &Step) -> String {
    match step.kind {
        Kind::Prime | Kind::Recheck | Kind::Recount => format!("{} ({})", step.case, step.kind),
        _ => step.case.clone(),
    }
}

fn random_text() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::io(format!("cannot make a salt: {error}")))?;
    Ok(Sha256::of(bytes).to_string())
}
