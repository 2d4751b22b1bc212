//! The patching commands, run as a user runs them, on a small package of our own.

mod blame;
mod capture;
mod commands;
mod conditions;
mod diagnostics;
mod diff_formats;
mod diff_paths;
mod diffs;
mod drift;
mod imports;
mod inside;
mod layers;
mod limits;
mod lock;
mod machines;
mod manifests;
mod merges;
mod output;
mod overlay;
mod presence;
mod properties;
mod rebase;
mod rebase_merges;
mod rebase_stacks;
mod refresh;
mod released;
mod run;
mod sequences;
mod series;
mod sets;
mod several;
mod site;
#[path = "../support/mod.rs"]
mod support;
mod versions;
