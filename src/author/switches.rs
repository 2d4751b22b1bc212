//! Patches are revised with the switched-off ones left out, and may then not fit with those.

use itertools::Itertools;

use crate::base::{Finding, Result};
use crate::engine::Run;
use crate::patch::Patch;
use crate::tree::Tree;

/// A warning if a stack fitted its tree `before` with every patch switched on, and does not `after`.
pub fn no_longer_fits(
    before: (&dyn Tree, &[Patch]),
    after: (&dyn Tree, &[Patch]),
) -> Result<Option<Finding>> {
    let failure = |(tree, stack): (&dyn Tree, &[Patch])| -> Result<_> {
        let stack =
            stack.iter().map(|patch| Patch { is_off: false, ..patch.clone() }).collect_vec();
        Ok(Run::new([tree], &stack, None)?.report().failures().into_iter().next())
    };
    if !after.1.iter().any(|patch| patch.is_off) || failure(before)?.is_some() {
        return Ok(None);
    }
    Ok(failure(after)?.map(|failure| {
        let message = format!("with every patch switched on, the set no longer fits: {failure}");
        Finding::warning("switched-off", message)
            .advise("mend that patch, or undo this and work with it switched on")
    }))
}
