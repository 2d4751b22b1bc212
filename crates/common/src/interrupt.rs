//! Ctrl-C as an error, so that a command can stop cleanly.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::{Case, Error, Result};

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Makes SIGINT and SIGTERM fail the next [`check`] instead of killing the process.
///
/// SIGHUP is left alone: a handler would undo `nohup`, and end a long run with its SSH session.
pub fn catch() -> Result<()> {
    [SIGINT, SIGTERM].into_iter().try_for_each(catch_signal)
}

/// The same, for one more signal.
pub fn catch_signal(signal: i32) -> Result<()> {
    Ok(signal_hook::flag::register(signal, Arc::clone(&REQUESTED)).map(drop)?)
}

/// Fails once the user has asked to stop.
pub fn check() -> Result<()> {
    match REQUESTED.load(Ordering::Relaxed) {
        true => Err(Error::new(Case::Interrupted, "interrupted")),
        false => Ok(()),
    }
}
