//! Patches an installed Python package, usually vLLM, from declarative manifests.
//!
//! A run plans every file in memory from the package's original files, checks the plan, and only
//! then makes the disk match it, in one transaction. This is the engine of the `vllm-patch`
//! command; the formats of manifests and reports are described in the project's `docs/` folder.
//!
//! ```no_run
//! use vllm_patch::{Environment, Patch};
//!
//! let environment = Environment::new().python("/opt/venv/bin/python");
//! let report = environment.apply(&Patch::load(["cache-trace", "patches/timeout.toml"])?)?;
//! for failure in report.failures() {
//!     eprintln!("{failure}");
//! }
//! # Ok::<(), vllm_patch::Error>(())
//! ```

#![warn(missing_docs)]

mod author;
mod base;
mod check;
mod cli;
mod diff;
mod edit;
mod engine;
mod experiment;
mod launch;
mod patch;
mod plan;
mod process;
mod python;
mod store;
mod term;
mod tree;

pub use base::{Check, Error, ErrorKind, Finding, Severity};
#[doc(hidden)]
pub use cli::main;
pub use engine::{Environment, Report};
pub use patch::Patch;
