//! Decides which patches are applied, and in what order.

use std::collections::{HashMap, HashSet};

use super::outcome::Outcome;
use crate::base::{Result, invalid};
use crate::patch::{Evidence, Patch};
use crate::tree::Tree;

/// Keeps the order of `patches`, except that each comes after those that it requires.
pub fn in_order<'a>(patches: &[&'a Patch]) -> Result<Vec<&'a Patch>> {
    let by_name: HashMap<_, _> = patches.iter().map(|&patch| (&patch.name, patch)).collect();
    let (mut ordered, mut started, mut placed) = (Vec::new(), HashSet::new(), HashSet::new());
    for &patch in patches {
        if !started.insert(&patch.name) {
            continue;
        }
        let mut chain = vec![(patch, patch.requires.iter())];
        while let Some((patch, requires)) = chain.last_mut() {
            let patch = *patch;
            match requires.find_map(|name| by_name.get(name).filter(|_| !placed.contains(name))) {
                Some(&next) if started.insert(&next.name) => {
                    chain.push((next, next.requires.iter()))
                }
                Some(next) => {
                    let names = chain.iter().map(|(patch, _)| patch.name.as_str());
                    let cycle = names.skip_while(|name| *name != next.name).chain([next.name()]);
                    let cycle = Vec::from_iter(cycle).join(" -> ");
                    return Err(invalid!("`requires` forms a cycle: {cycle}"));
                }
                None => {
                    placed.insert(&patch.name);
                    ordered.push(patch);
                    chain.pop();
                }
            }
        }
    }
    Ok(ordered)
}

/// Why `patch` is skipped, if it is switched off, obsolete, or optional and `unfit`.
pub fn skip_reason(
    patch: &Patch,
    tree: &dyn Tree,
    unfit: &HashMap<&str, String>,
) -> Result<Option<(Outcome, String)>> {
    if patch.is_off {
        let why = Some(patch.off_when()).filter(|words| !words.is_empty());
        return Ok(Some((Outcome::Skipped, why.unwrap_or("it is left out".into()))));
    }
    if patch.package == tree.package()
        && let Some(path) = Evidence::find(&patch.obsolete_if, tree)?
    {
        return Ok(Some((Outcome::Obsolete, format!("{path} has the text of `obsolete-if`"))));
    }
    let reason = |why| format!("it is optional, and does not fit: {why}");
    Ok(unfit.get(patch.name()).map(|why| (Outcome::Skipped, reason(why))))
}

/// How `patch` breaks its `requires` or `conflicts` if it is applied along with `names`. An
/// `obsolete` patch meets a requirement, since upstream does its work.
pub fn dependency_failure(
    patch: &Patch,
    names: &HashSet<&str>,
    obsolete: &HashSet<&str>,
) -> Option<(Outcome, String)> {
    let list = |wanted: &[String], present: bool| {
        let is_listed = |name: &&str| names.contains(name) == present && !obsolete.contains(name);
        let found = Vec::from_iter(wanted.iter().map(String::as_str).filter(is_listed));
        (!found.is_empty()).then(|| found.join("` and `"))
    };
    let name = &patch.name;
    if let Some(missing) = list(&patch.requires, false) {
        let reason = format!("`{name}` requires `{missing}`, which would not be applied");
        return Some((Outcome::MissingRequirement, reason));
    }
    let rivals = list(&patch.conflicts, true)?;
    Some((Outcome::Conflict, format!("`{name}` declares that it conflicts with `{rivals}`")))
}
