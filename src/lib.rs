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

mod author;
mod cli;
mod edit;
mod environment;
mod error;
mod hash;
mod limits;
mod lockfile;
mod manifest;
mod measure;
mod outcome;
mod patch;
mod path;
mod plan;
mod preflight;
mod python_check;
mod report;
mod source;
mod store;
mod target;
mod unified;
mod version;

#[doc(hidden)]
pub use cli::main;
pub use environment::Environment;
pub use error::{Error, ErrorKind};
pub use patch::Patch;
pub use report::Report;
