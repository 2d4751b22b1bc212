//! Which patches are taken, and in what order.

use std::collections::{HashMap, HashSet};

use super::outcome::Outcome;
use crate::base::{Error, Result};
use crate::patch::Patch;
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
                    let cycle: Vec<_> = names.skip_while(|name| *name != next.name).collect();
                    let cycle = cycle.join(" -> ");
                    return Err(Error::invalid(format!(
                        "`requires` forms a cycle: {cycle} -> {}",
                        next.name
                    )));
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

/// Why `patch` is not taken, if that is as its author meant.
pub fn exemption(
    patch: &Patch,
    tree: &dyn Tree,
    unfit: &HashMap<&str, String>,
) -> Result<Option<(Outcome, String)>> {
    if let Some(variable) = patch.when_env.as_ref().filter(|_| patch.is_off) {
        return Ok(Some((Outcome::Skipped, format!("{variable} is not on"))));
    }
    for evidence in patch.obsolete_if.iter().filter(|_| patch.package == tree.package()) {
        for path in &evidence.file {
            let file = tree.read_if_file(path)?.and_then(|file| file.document());
            if file.is_some_and(|file| file.holds(&evidence.contains, &[])) {
                return Ok(Some((
                    Outcome::Obsolete,
                    format!("{path} has the text of `obsolete-if`"),
                )));
            }
        }
    }
    Ok(unfit
        .get(patch.name())
        .map(|why| (Outcome::Skipped, format!("it is optional, and does not fit: {why}"))))
}

/// Why `patch` cannot be among the patches with these names, if it can't. One that is `retired`
/// meets a requirement, since upstream does its work.
pub fn objection(
    patch: &Patch,
    names: &HashSet<&str>,
    retired: &HashSet<&str>,
) -> Option<(Outcome, String)> {
    let list = |wanted: &[String], present: bool| {
        let found = wanted
            .iter()
            .map(String::as_str)
            .filter(|name| names.contains(name) == present && !retired.contains(name));
        let found: Vec<_> = found.map(|name| format!("`{name}`")).collect();
        (!found.is_empty()).then(|| found.join(" and "))
    };
    let name = &patch.name;
    let missing = list(&patch.requires, false).map(|missing| {
        (
            Outcome::MissingRequirement,
            format!("`{name}` requires {missing}, which would not be applied"),
        )
    });
    missing.or_else(|| {
        let rivals = list(&patch.conflicts, true)?;
        Some((Outcome::Conflict, format!("`{name}` declares that it conflicts with {rivals}")))
    })
}
