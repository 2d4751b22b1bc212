//! Warnings and notes. A run may take hours, so each is printed at once, and kept for its JSON.

use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use common::{Finding, console};

static REPORTED: Mutex<Vec<Finding>> = Mutex::new(Vec::new());

pub fn warning(code: &str, message: impl Display) {
    report(Finding::warning(code, message));
}

pub fn note(code: &str, message: impl Display) {
    report(Finding::note(code, message));
}

fn report(finding: Finding) {
    console::finding(&finding);
    REPORTED.lock().unwrap_or_else(PoisonError::into_inner).push(finding);
}

pub fn all() -> Vec<Finding> {
    REPORTED.lock().unwrap_or_else(PoisonError::into_inner).clone()
}
