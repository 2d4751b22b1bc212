//! Stopping cleanly on Ctrl-C.
//!
//! Network calls block on other threads while the main thread, the only one that writes files,
//! waits here. So a run stops at once, and never in the middle of a row.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use common::{Case, Error, Result};

/// The longest that a waiting main thread goes without calling [`check`].
pub const POLL: Duration = Duration::from_millis(50);

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Makes SIGINT and SIGTERM fail the next [`check`] instead of killing the process.
///
/// SIGHUP is left alone: a handler would undo `nohup`, and end a long run with its SSH session.
pub fn catch() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&REQUESTED))?;
    }
    Ok(())
}

/// Fails once the user has asked to stop.
pub fn check() -> Result<()> {
    if REQUESTED.load(Ordering::Relaxed) {
        let message = "interrupted; the rows that had finished are saved";
        return Err(Error::new(Case::Interrupted, message));
    }
    Ok(())
}

/// Blocking work on a thread of its own.
pub struct Task<T>(Receiver<T>);

/// Starts `work`, unless the user has asked to stop.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<Task<T>> {
    check()?;
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    Ok(Task(receiver))
}

impl<T> Task<T> {
    /// Waits for the result, and abandons the work if the user asks to stop.
    pub fn wait(self) -> Result<T> {
        loop {
            match self.0.recv_timeout(POLL) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => check()?,
                Err(RecvTimeoutError::Disconnected) => panic!("a request's thread panicked"),
            }
        }
    }
}
