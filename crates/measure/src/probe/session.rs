//! Carrying out a plan: one request at a time, each checked before the next is sent.

use std::path::Path;
use std::thread;
use std::time::Instant;

use serde_json::json;

use super::args::Args;
use super::plan::{Kind, Plan, PlannedRequest};
use super::prompts::Prompts;
use super::rows::{Event, Identity, LedgerEntry, ProbeRow};
use crate::files::RowWriter;
use crate::server::{self, Failure, Received, Server, Usage};
use crate::{clock, findings, interrupt};
use common::console::Progress;
use common::{Error, Result, Sha256, refused};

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

type Outcome = Result<Answer, Failure>;

/// A stream that ended normally.
struct Answer {
    sent_ns: u64,
    ended_ns: u64,
    received: Received,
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
    pub fn run(mut self, plan: &Plan, done: &mut Vec<ProbeRow>) -> Result<()> {
        let total = plan.requests.len();
        let mut progress = Progress::new("probe", total as u64);
        for (index, request) in plan.requests.iter().enumerate() {
            progress.set(index as u64, format!("{} of {total}, {}", index + 1, name(request)));
            let mut answer = self.send(request)?;
            // Only an answer shows how the chat route counts. Reused cuts must not change.
            let (prompt_tokens, counted) = (answer.usage.prompt_tokens, request.prompt_tokens);
            if index == 0 && prompt_tokens != counted && self.args.reuse_cuts.is_none() {
                let message = format!(
                    "the first prompt had {prompt_tokens} tokens, though /tokenize counted \
                     {counted}; cutting the prompts again to allow for that"
                );
                progress.aside(|| findings::warning("recount", message));
                let recount =
                    PlannedRequest { kind: Kind::Recount, prompt_tokens, ..request.clone() };
                done.push(self.save(&recount, request, &answer)?);
                self.prompts.cut_again(plan, prompt_tokens as i64 - counted as i64)?;
                self.salt_prefix += ":recounted";
                answer = self.send(request)?;
            }
            done.push(self.save(request, request, &answer)?);
            if !self.reports_hits {
                // Some releases omit `cached_tokens` when it is zero, and all omit it without
                // `--enable-prompt-tokens-details`. Only a request that must hit shows which it is.
                let (kind, primed_tokens) = (Kind::Recheck, counted);
                let again =
                    PlannedRequest { kind, primed_tokens, max_tokens: 1, ..request.clone() };
                let answer = self.send(&again)?;
                done.push(self.save(&again, request, &answer)?);
            }
        }
        Ok(())
    }

    /// Sends one request once the server is idle, and logs its events in the ledger.
    fn send(&mut self, request: &PlannedRequest) -> Result<Answer> {
        let mut fields = if request.kind.is_measured() {
            self.args.sampling_fields()
        } else {
            server::forced_length(request.max_tokens)
        };
        // A count in every chunk shows a first token that has no text yet.
        let stream_options = json!({ "include_usage": true, "continuous_usage_stats": true });
        fields.insert("stream_options".into(), stream_options);
        fields.insert("max_tokens".into(), request.max_tokens.into());
        fields.insert("cache_salt".into(), self.salt(request).into());
        let body = self.server.chat_body(&self.prompts.of(request).text, fields);
        self.wait_until_idle()?;
        self.args.check_deadline()?;

        self.log(Event::Sent, request, None)?;
        match self.stream(request, body) {
            Ok(Ok(answer)) => {
                self.log(Event::Completed, request, None)?;
                self.reports_hits |= answer.usage.cached_tokens().is_some();
                Ok(answer)
            }
            Ok(Err(failure)) => {
                self.log(Event::Failed, request, Some(&failure.code()))?;
                let message = format!("{}: {failure}", name(request));
                Err(match failure {
                    Failure::Incomplete(_) | Failure::Malformed(_) | Failure::Aborted(_) => {
                        Error::refused(message)
                    }
                    _ => Error::io(message),
                })
            }
            Err(error) => {
                self.log(Event::Failed, request, Some("interrupted"))?;
                Err(error)
            }
        }
    }

    /// An error is ours, such as Ctrl-C. A failure of the server's is in the `Outcome`.
    fn stream(&mut self, request: &PlannedRequest, body: String) -> Result<Outcome> {
        let server = self.server.clone();
        let (sent_ns, opened) =
            interrupt::spawn(move || (clock::now_ns(), server.open_chat(&body)))?.wait()?;
        let stream = match opened {
            Ok(stream) => stream,
            Err(failure) => return Ok(Err(failure)),
        };
        // Reading starts before the ledger is written, so a slow disk is not timed as the server.
        let reading = interrupt::spawn(move || {
            let mut received = Received::default();
            let usage = stream.read_into(&mut received)?;
            Ok(Answer { sent_ns, ended_ns: clock::now_ns(), received, usage })
        })?;
        self.log(Event::Opened, request, None)?;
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
                return Err(refused!(
                    "the server is not idle: {active} requests are running or waiting; stop its other \
                     clients, or raise --idle-timeout"
                ));
            }
            self.args.check_deadline()?;
            // The gauges lag the previous request's end by a moment.
            thread::sleep(2 * interrupt::POLL);
        }
    }

    /// Saves the row of `request`, which sent `planned`'s prompt. Fails if the row failed a check.
    fn save(
        &mut self,
        request: &PlannedRequest,
        planned: &PlannedRequest,
        answer: &Answer,
    ) -> Result<ProbeRow> {
        let prompt = self.prompts.of(planned);
        let Answer { sent_ns, ended_ns, received, usage } = answer;
        let after = |time_ns: &u64| clock::seconds_between(*sent_ns, *time_ns);
        let id = received.id.as_deref();
        let id_in_run = self.args.trace_run.as_ref().zip(id).map(|(run, id)| format!("{run}:{id}"));
        let cached_tokens = usage.cached_tokens().unwrap_or(0);
        let row = ProbeRow {
            request: request.clone(),
            cut: prompt.cut,
            tokenize_offset: self.prompts.tokenize_offset,
            prompt_sha256: Sha256::of(&prompt.text),
            cache_salt_sha256: Sha256::of(self.salt(request)),
            request_id_sha256: id.map(|id| format!("{:.16}", Sha256::of(id))),
            trace_request: id_in_run.map(|id| format!("{:.24}", Sha256::of(id))),
            cached_tokens,
            uncached_tokens: usage.prompt_tokens.saturating_sub(cached_tokens),
            completion_tokens: usage.completion_tokens,
            finish_reason: received.finish_reason.clone(),
            t_send_ns: *sent_ns,
            ttft_s: received.chunks_ns.first().map(after),
            total_s: after(ended_ns),
            first_reasoning_s: received.reasoning_ns.first().map(after),
            last_reasoning_s: received.reasoning_ns.last().map(after),
            first_answer_s: received.answer_ns.first().map(after),
            last_answer_s: received.answer_ns.last().map(after),
            chunk_times_s: received.chunks_ns.iter().map(after).collect(),
            failed_check: self.check_counts(request, usage),
        };
        self.output.write(&row)?;
        match row.failed_check {
            Some(problem) => Err(refused!("{}: {problem}", name(request))),
            None => Ok(row),
        }
    }

    /// Says what is wrong with the server's counts, if anything.
    fn check_counts(&self, request: &PlannedRequest, usage: &Usage) -> Option<String> {
        let (actual, counted) = (usage.prompt_tokens, request.prompt_tokens);
        if actual != counted {
            Some(format!("the prompt had {actual} tokens, though /tokenize counted {counted}"))
        } else if request.kind == Kind::Recheck {
            (!self.reports_hits).then(|| {
                "usage has no cached_tokens, even for a repeated prompt; start the server with \
                 --enable-prompt-tokens-details and --enable-prefix-caching"
                    .to_owned()
            })
        } else {
            let cached = usage.cached_tokens().unwrap_or(0);
            let mut problem = request.check_hit(cached, self.args.hit_slack)?;
            if cached == 0 && self.server.dp_rank.is_some() {
                problem += "; and with several engines it needs vLLM 0.11.1, to keep to one";
            }
            Some(problem)
        }
    }

    /// Hashed, because vLLM limits a salt's length and characters.
    fn salt(&self, request: &PlannedRequest) -> String {
        Sha256::of(format!("{}:{}", self.salt_prefix, request.case)).to_string()
    }

    fn log(&mut self, event: Event, request: &PlannedRequest, error: Option<&str>) -> Result<()> {
        let Some(ledger) = &mut self.ledger else {
            return Ok(());
        };
        ledger.write(&LedgerEntry {
            event,
            t_unix_ns: clock::now_ns(),
            run_unix_ns: self.started_ns,
            case: &request.case,
            kind: request.kind,
            prompt_tokens: request.prompt_tokens,
            error,
        })
    }
}

/// What a request is called in messages.
fn name(PlannedRequest { kind, case, .. }: &PlannedRequest) -> String {
    match kind {
        Kind::Prime | Kind::Recheck | Kind::Recount => format!("{case} ({kind})"),
        _ => case.clone(),
    }
}

fn random_text() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::io(format!("cannot make a salt: {error}")))?;
    Ok(Sha256::of(bytes).to_string())
}
