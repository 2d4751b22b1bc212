//! Removes private overlays that no process uses.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Serialize;

use crate::base::Finding;
use crate::process::Process;
use crate::store::private::Cached;

/// What became of some private overlays.
#[derive(Default, Serialize)]
pub struct Pruned {
    pub removed: Vec<PathBuf>,
    pub in_use: Vec<PathBuf>,
    /// Hand edits that were saved, and overlays that could not be removed.
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

/// Removes those of `overlays` that no process uses.
pub fn prune(overlays: Vec<Cached>) -> Pruned {
    let mut pruned = Pruned::default();
    if overlays.is_empty() {
        return pruned;
    }
    // Locks tell of processes in other containers too, but not of every process: a shell that was
    // given the folder by hand has none, nor has a server on an overlay of an earlier version.
    let seen = HashSet::<_>::from_iter(Process::all().filter_map(|process| process.overlay()));
    // Of such a server, one that has overwritten its environment shows nothing at all.
    let is_any_unknown = Process::all().any(|one| one.is_retitled() && one.overlay().is_none());
    for overlay in overlays {
        let is_seen = overlay.folder.canonicalize().is_ok_and(|folder| seen.contains(&folder))
            || (is_any_unknown && overlay.is_of_an_earlier_version());
        match if is_seen { Ok(None) } else { overlay.remove() } {
            Ok(None) => pruned.in_use.push(overlay.folder),
            Ok(Some(notes)) => {
                pruned.findings.extend(notes.iter().map(|note| Finding::note("edited", note)));
                pruned.removed.push(overlay.folder);
            }
            Err(error) => {
                let message = format!("{} is not removed: {error}", overlay.folder.display());
                pruned.findings.push(Finding::error("cache", message));
            }
        }
    }
    pruned
}
