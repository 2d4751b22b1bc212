//! The patching commands, run as a user runs them, on a small package of our own.

mod capture;
mod commands;
mod diagnostics;
mod diffs;
mod drift;
mod inside;
mod layers;
mod limits;
mod lock;
mod manifests;
mod properties;
mod rebase;
mod released;
mod several;
mod site;
#[path = "../support/mod.rs"]
mod support;
