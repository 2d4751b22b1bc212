//! Added modules that share their name with another, of which Python takes only one: a package
//! first, then a library, then a `.py` file, and last a folder with no `__init__.py`.

use crate::base::{Check, Finding, RelPath, Result};
use crate::check::finding;
use crate::check::modules::{Found, Modules};
use crate::plan::Plan;

pub fn hidden(plan: &Plan, after: &Modules) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let is_added =
        |path: &RelPath| plan.files.get(path).is_some_and(|draft| draft.original.is_none());
    for (path, _) in plan.changed().filter(|(path, _)| is_added(path)) {
        let Some(name) = after.name_of(path).filter(|name| name.contains('.')) else { continue };
        let message = match (winner_over(path, &name, after)?, loser_to(path, after)?) {
            (Some(winner), _) => format!("it is hidden by {winner}, so `{name}` never imports it"),
            // Of two added files, the hidden one is told of.
            (None, Some(loser)) if !is_added(&loser) => {
                format!("as `{name}` it hides {loser}, which can no longer be imported")
            }
            _ => continue,
        };
        findings.push(finding(Check::HiddenModule, false, path, 1, message));
    }
    Ok(findings)
}

/// The file that Python takes in place of `path`, or of a folder on the way to it.
fn winner_over(path: &RelPath, name: &str, after: &Modules) -> Result<Option<RelPath>> {
    for module in name.match_indices('.').map(|(end, _)| &name[..end]).chain([name]) {
        if let Found::File(found) = after.find(module)?
            && found != *path
            && (module == name || found.name() != "__init__.py")
        {
            return Ok(Some(found));
        }
    }
    after.library(path.as_str().trim_end_matches(".py"))
}

fn loser_to(path: &RelPath, after: &Modules) -> Result<Option<RelPath>> {
    if let Some(stem) = path.as_str().strip_suffix("/__init__.py") {
        return Ok(after.file(&format!("{stem}.py")).or(after.library(stem)?));
    }
    let folder = format!("{}/", path.as_str().trim_end_matches(".py"));
    Ok(after.files(&folder)?.into_iter().find(RelPath::is_python))
}
