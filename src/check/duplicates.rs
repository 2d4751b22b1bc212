//! Definitions and dict keys that a patch adds in vain, or that make upstream's own dead.

use itertools::Itertools;

use super::finding;
use super::modules::Modules;
use crate::base::{Check, Finding, Result};
use crate::plan::Plan;
use crate::python::Duplicate;

pub fn findings(plan: &Plan, [before, after]: &[Modules; 2]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (path, draft) in plan.changed().filter(|(path, _)| path.is_python()) {
        let (Some(new), Some(file)) = (after.source(path)?, draft.document()) else { continue };
        let old = before.source(path)?.unwrap_or_default();
        let mut had = old.duplicates.iter().counts_by(|one| (&one.scope, &one.name));
        // Those on upstream's lines come first, so that they are the ones taken to be old.
        let written = new.duplicates.iter().map(|one| (one, after.are_written(path, one.places)));
        for (one, written) in written.sorted_by_key(|(_, written)| written.contains(&true)) {
            let Duplicate { name, scope, is_key, places } = one;
            if let Some(count @ 1..) = had.get_mut(&(scope, name)) {
                *count -= 1;
                continue;
            }
            let [first, second] = places.map(|at| file.index(at) + 1);
            let what = match is_key {
                true => format!("the key {name}"),
                false => format!(
                    "`{}`",
                    [scope, name].iter().filter(|part| !part.is_empty()).format(".")
                ),
            };
            let (line, message) = match written {
                [false, true] => {
                    (second, format!("{what} replaces the one at line {first}, which is now dead"))
                }
                _ => (first, format!("{what} is dead, since line {second} replaces it")),
            };
            findings.push(finding(Check::Duplicate, false, path, line, message));
        }
    }
    Ok(findings)
}
