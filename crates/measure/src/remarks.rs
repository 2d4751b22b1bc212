//! Warnings and notes. A run may take hours, so each is printed at once, and kept for its JSON.

use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use common::{Finding, console};

static SAID: Mutex<Vec<Finding>> = Mutex::new(Vec::new());

pub fn warning(code: &str, message: impl Display) {
    say(Finding::warning(code, message));
}

pub fn note(code: &str, message: impl Display) {
    say(Finding::note(code, message));
}

fn say(finding: Finding) {
    console::finding(&finding);
    SAID.lock().unwrap_or_else(PoisonError::into_inner).push(finding);
}

pub fn all() -> Vec<Finding> {
    SAID.lock().unwrap_or_else(PoisonError::into_inner).clone()
}
