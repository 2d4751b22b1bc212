//! The only code that writes to a package: saved state, and the transaction that changes files.

mod audit;
mod bytecode;
mod drift;
mod installed;
mod journal;
mod originals;
mod overlay;
mod package;
mod package_lock;
mod record_rows;
pub mod sealed;
mod state;
mod transaction;
mod unpatched;
mod update;

pub use drift::FileState;
pub use installed::Installed;
pub use journal::{is_interrupted, recover};
pub use overlay::{HandEdits, Overlay, Source, private, startup};
pub use package::{Package, copied_from};
pub use package_lock::PackageLock;
pub use state::Applied;
pub use transaction::commit;
pub use update::{FileChange, Update};
