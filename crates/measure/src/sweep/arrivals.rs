//! The open loop: one thread keeps the timetable, and each request blocks a thread of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, thread};

use fastrand::Rng;

use super::Args;
use super::prompts::Prompts;
use super::rows::{DROPPED, Request};
use crate::clock;
use crate::server::{self, Failure, Server, Transcript};

/// An arrival that has ended, one way or another.
pub struct Finished {
    /// What is saved.
    pub row: Request,
    /// What is shown, if it was sent and failed.
    pub failure: Option<Failure>,
}

/// The state that the timetable and the requests share.
pub struct Load {
    server: Server,
    prompts: Prompts,
    args: Args,
    inflight: AtomicU64,
    stopped: AtomicBool,
}

impl Load {
    pub fn new(server: Server, prompts: Prompts, args: &Args) -> Arc<Self> {
        let (inflight, stopped) = Default::default();
        Arc::new(Self { server, prompts, args: args.clone(), inflight, stopped })
    }

    /// Starts sending. The channel closes when the last request has drained.
    pub fn start(self: &Arc<Self>, seed: u64) -> io::Result<Receiver<Finished>> {
        let (sender, receiver) = mpsc::channel();
        let load = Arc::clone(self);
        thread::Builder::new().spawn(move || load.keep_timetable(seed, &sender))?;
        Ok(receiver)
    }

    /// Sends no more, and returns how many requests are still in flight.
    pub fn stop(&self) -> u64 {
        self.stopped.store(true, SeqCst);
        self.inflight.load(SeqCst)
    }

    fn keep_timetable(self: &Arc<Self>, seed: u64, finished: &Sender<Finished>) {
        let mut gaps = Rng::with_seed(seed);
        // A stream of its own, so that a seed gives the same arrivals at any prompt length.
        let mut words = gaps.fork();
        let start_ns = clock::now_ns();
        let end_ns = start_ns + self.args.duration.as_nanos() as u64;
        // Due times add up from the start, so one late send does not delay the others.
        let mut due_ns = start_ns;
        for req_id in 0.. {
            due_ns += (-(1.0 - gaps.f64()).ln() / self.args.rate * 1e9) as u64;
            // Made before the wait, to keep it out of the send time.
            let fields = server::forced_length(self.args.output_tokens);
            let body = self.server.chat_body(&self.prompts.draw(&mut words), fields);
            thread::sleep(Duration::from_nanos(due_ns.min(end_ns).saturating_sub(clock::now_ns())));
            if due_ns >= end_ns || self.stopped.load(SeqCst) {
                return;
            }
            self.arrive(req_id, due_ns, body, finished);
        }
    }

    fn arrive(self: &Arc<Self>, req_id: u64, due_ns: u64, body: String, done: &Sender<Finished>) {
        let row = Request {
            req_id,
            rate_target: self.args.rate,
            input_tokens_target: self.args.input_tokens,
            output_tokens_target: self.args.output_tokens,
            t_due_ns: Some(due_ns),
            t_send_ns: clock::now_ns(),
            inflight_at_send: self.inflight.load(SeqCst),
            ..Request::default()
        };
        // Sending to the channel fails only once the run is over, when no row is wanted.
        if row.inflight_at_send >= self.args.inflight_cap {
            let row = Request { error: Some(DROPPED.to_owned()), ..row };
            _ = done.send(Finished { row, failure: None });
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

    fn send(&self, mut row: Request, body: &str) -> Finished {
        let mut transcript = Transcript::default();
        row.t_send_ns = clock::now_ns();
        let outcome =
            self.server.open_chat(body).and_then(|stream| stream.read_into(&mut transcript));
        row.t_first_token_ns = transcript.chunks_ns.first().copied();
        row.t_last_token_ns = transcript.chunks_ns.last().copied();
        if let Some(usage) = transcript.usage {
            row.prompt_tokens = Some(usage.prompt_tokens);
            row.completion_tokens = Some(usage.completion_tokens);
            row.cached_tokens = usage.cached_tokens();
        }
        self.finish(row, outcome.err())
    }

    fn finish(&self, row: Request, failure: Option<Failure>) -> Finished {
        self.inflight.fetch_sub(1, SeqCst);
        Finished { row: Request { error: failure.as_ref().map(Failure::code), ..row }, failure }
    }
}
