//! Stopping cleanly on Ctrl-C.
//!
//! Network calls block on other threads while the main thread, the only one that writes files,
//! waits here. So a run stops at once, and never in the middle of a row.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

pub use common::interrupt::catch;
use common::{Error, Result};

/// The longest that a waiting main thread goes without calling [`check`].
pub const POLL: Duration = Duration::from_millis(50);

/// Fails once the user has asked to stop.
pub fn check() -> Result<()> {
    let message = "interrupted; the rows that had finished are saved".into();
    common::interrupt::check().map_err(|error| Error { message, ..error })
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
