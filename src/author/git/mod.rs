//! `to-git` and `from-git`: a stack as commits, for git to edit, and those commits as a stack again.

mod commits;
mod export;
mod import;
mod matching;
mod moved;
mod old;
mod patches;
mod record;
mod series;

pub use export::to_git;
pub use import::{FromGit, Imported, ImportedPatch};

/// The start of the line in a commit's message that names its patch.
const TRAILER: &str = "Vllm-Patch: ";
/// The tag of the commit that has no patch.
const BASE: &str = "base";
