//! `probe`: what a cache hit saves, at exact context lengths.
//!
//! ```text
//! flags ─► plan ─┐
//!                ├─► cuts (by /tokenize) ─► session: wait for idle, send, check, save
//! corpus ────────┘
//! ```

mod args;
mod corpus;
mod cut;
mod plan;
mod prompts;
pub mod rows;
mod session;

use itertools::chain;
use serde::Serialize;

pub use self::args::{Args, EXAMPLES};
use self::corpus::Corpus;
use self::plan::{Plan, PlannedRequest};
use self::prompts::{EarlierCuts, Prompts};
use self::rows::{Identity, ProbeRow};
use self::session::Session;
use super::server::Server;
use super::{CommandResult, clock, findings, interrupt};
use common::table::{Table, count, duration};
use common::{Output, Result, console, refused};

/// The output of `--json`.
#[derive(Serialize)]
pub struct ProbeOutput {
    executed: bool,
    plan: Vec<PlannedRequest>,
    requests: Vec<ProbeRow>,
}

/// Prints the plan, and with `--execute` carries it out.
pub(super) fn run(args: &Args, output: Output) -> Result<CommandResult<ProbeOutput>> {
    // Everything that needs no server is checked first, and in a dry run too.
    let url = args.server.base_url()?;
    let plan = Plan::new(args)?;
    args.check_outputs()?;
    let corpus = Corpus::read(&args.corpus)?;
    let earlier = args.reuse_cuts.as_deref().map(EarlierCuts::read).transpose()?;

    if !output.json {
        console::print(format_args!("{plan}\n"))?;
    }
    let mut done = Vec::new();
    let outcome = match &args.output {
        Some(output) if args.execute => {
            args.check_deadline()?;
            let server = args.server.connect(args.chat_template_kwargs.clone())?.on_one_engine()?;
            let identity = identity_row(&server, args, &plan, &corpus)?;
            let prompts = Prompts::cut(&server, args, &plan, &corpus, earlier.as_ref())?;
            interrupt::catch()?;
            Session::start(&server, args, prompts, output, identity)?.run(&plan, &mut done)
        }
        _ => {
            let message = format!("nothing was sent; add --execute to run this plan on {url}");
            findings::note("dry-run", message);
            Ok(())
        }
    };
    Ok(CommandResult {
        text: if done.is_empty() { String::new() } else { format!("\n{}", results(&done)) },
        json: ProbeOutput { executed: args.execute, plan: plan.requests, requests: done },
        error: outcome.err(),
    })
}

/// Checks that the plan fits the server's `max_model_len`, and builds the output's first row.
fn identity_row(server: &Server, args: &Args, plan: &Plan, corpus: &Corpus) -> Result<Identity> {
    let max_model_len = server.tokenize("x")?.max_model_len;
    if let Some(cap) = args.cap.filter(|&cap| cap != max_model_len) {
        return Err(refused!(
            "the server's max_model_len is {max_model_len}, not the {cap} that --cap expects"
        ));
    }
    let is_too_long = |each: &&PlannedRequest| each.prompt_tokens + each.max_tokens > max_model_len;
    if let Some(request) = plan.requests.iter().find(is_too_long) {
        return Err(refused!(
            "a context of {} and {} output tokens exceed the server's max_model_len of \
             {max_model_len}; lower --contexts or --output-tokens",
            request.context_tokens,
            args.output_tokens
        ));
    }
    Ok(Identity {
        t_unix_ns: clock::now_ns(),
        model: server.model.clone(),
        max_model_len,
        seed: args.seed,
        corpus: corpus.files.clone(),
        trace_run: args.trace_run.clone(),
        planned_requests: plan.requests.len(),
        partial_suffix: args.partial_suffix,
        output_tokens: args.output_tokens,
        hit_slack: args.hit_slack,
        sampling: args.sampling_fields(),
        fixed_salts: args.cache_salt_prefix.is_some(),
        dp_rank: server.dp_rank,
    })
}

fn results(done: &[ProbeRow]) -> Table {
    let columns = ["context", "rep", "cached", "uncached", "TTFT", "total"];
    let mut table = Table::new(&["kind"], &columns);
    for row in done.iter().filter(|row| row.request.kind.is_measured()) {
        let counts =
            [row.request.context_tokens, row.request.rep, row.cached_tokens, row.uncached_tokens];
        let times = [duration(row.ttft_s), duration(row.total_s)];
        table.push(chain!([row.request.kind.to_string()], counts.map(count), times));
    }
    table
}
