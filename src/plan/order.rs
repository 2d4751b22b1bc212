//! `requires` and `conflicts`.

use std::collections::{HashMap, HashSet};

use super::outcome::Outcome;
use crate::base::{Error, Result};
use crate::patch::Patch;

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

/// Why `patch` cannot be among the patches with these names, if it can't.
pub fn objection(patch: &Patch, names: &HashSet<&str>) -> Option<(Outcome, String)> {
    let list = |wanted: &[String], present: bool| {
        let found = wanted.iter().filter(|name| names.contains(name.as_str()) == present);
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
