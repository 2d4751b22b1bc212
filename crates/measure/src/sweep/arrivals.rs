//! Open-loop load: one thread sends on a Poisson schedule, and each request has its own thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, thread};

use fastrand::Rng;

use super::Args;
use super::prompts::Prompts;
use super::rows::{DROPPED, SweepRow};
use crate::clock;
use crate::server::{self, Failure, Received, Server};

/// A request that was answered, failed or was dropped.
pub struct Ended {
    pub row: SweepRow,
    /// For the terminal, if the request was sent and failed.
    pub failure: Option<Failure>,
}

/// The state that the scheduling thread and the requests' threads share.
pub struct LoadGenerator {
    server: Server,
    prompts: Prompts,
    args: Args,
    inflight: AtomicU64,
    stopped: AtomicBool,
}

impl LoadGenerator {
    pub fn new(server: Server, prompts: Prompts, args: &Args) -> Arc<Self> {
        let (inflight, stopped) = Default::default();
        Arc::new(Self { server, prompts, args: args.clone(), inflight, stopped })
    }

    /// Starts sending. The channel closes when the last request has ended.
    pub fn start(self: &Arc<Self>, seed: u64) -> io::Result<Receiver<Ended>> {
        let (sender, receiver) = mpsc::channel();
        let load = Arc::clone(self);
        thread::Builder::new().spawn(move || load.send_on_schedule(seed, &sender))?;
        Ok(receiver)
    }

    /// Sends no more, and returns how many requests are still in flight.
    pub fn stop(&self) -> u64 {
        self.stopped.store(true, SeqCst);
        self.inflight.load(SeqCst)
    }

    fn send_on_schedule(self: &Arc<Self>, seed: u64, finished: &Sender<Ended>) {
        let mut gaps = Rng::with_seed(seed);
        // A separate generator, so that a seed gives the same arrivals at any prompt length.
        let mut words = gaps.fork();
        let start_ns = clock::now_ns();
        let end_ns = start_ns + self.args.duration.as_nanos() as u64;
        // Due times add up from the start, so one late send does not delay the others.
        let mut due_ns = start_ns;
        for req_id in 0.. {
            due_ns += (-(1.0 - gaps.f64()).ln() / self.args.rate * 1e9) as u64;
            // The body is built before the wait, so that building it does not delay the send.
            let fields = server::forced_length(self.args.output_tokens);
            let body = self.server.chat_body(&self.prompts.draw(&mut words), fields);
            thread::sleep(Duration::from_nanos(due_ns.min(end_ns).saturating_sub(clock::now_ns())));
            if due_ns >= end_ns || self.stopped.load(SeqCst) {
                return;
            }
            self.arrive(req_id, due_ns, body, finished);
        }
    }

    fn arrive(self: &Arc<Self>, req_id: u64, due_ns: u64, body: String, done: &Sender<Ended>) {
        let row = SweepRow {
            req_id,
            rate_target: self.args.rate,
            input_tokens_target: self.args.input_tokens,
            output_tokens_target: self.args.output_tokens,
            t_due_ns: Some(due_ns),
            t_send_ns: clock::now_ns(),
            inflight_at_send: self.inflight.load(SeqCst),
            ..SweepRow::default()
        };
        // Sending to the channel fails only once the run is over, when no row is wanted.
        if row.inflight_at_send >= self.args.inflight_cap {
            let row = SweepRow { error: Some(DROPPED.to_owned()), ..row };
            _ = done.send(Ended { row, failure: None });
            return;
        }
        self.inflight.fetch_add(1, SeqCst);
        let (load, sender, sent_row) = (Arc::clone(self), done.clone(), row.clone());
        let spawned =
            thread::Builder::new().spawn(move || _ = sender.send(load.send(sent_row, &body)));
        if let Err(error) = spawned {
            let failure = Failure::Connection(format!("cannot start a thread: {error}"));
            _ = done.send(self.finish(row, Some(failure)));
        }
    }

    fn send(&self, mut row: SweepRow, body: &str) -> Ended {
        let mut received = Received::default();
        row.t_send_ns = clock::now_ns();
        let outcome =
            self.server.open_chat(body).and_then(|stream| stream.read_into(&mut received));
        row.t_first_token_ns = received.chunks_ns.first().copied();
        row.t_last_token_ns = received.chunks_ns.last().copied();
        if let Some(usage) = received.usage {
            row.prompt_tokens = Some(usage.prompt_tokens);
            row.completion_tokens = Some(usage.completion_tokens);
            row.cached_tokens = usage.cached_tokens();
        }
        self.finish(row, outcome.err())
    }

    fn finish(&self, row: SweepRow, failure: Option<Failure>) -> Ended {
        self.inflight.fetch_sub(1, SeqCst);
        Ended { row: SweepRow { error: failure.as_ref().map(Failure::code), ..row }, failure }
    }
}
