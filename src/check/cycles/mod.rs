//! Import cycles that make a module fail to load.
//!
//! Most cycles are harmless, and whether one is depends on the module that is imported first. So
//! each module that a changed import reaches is tried as the first, with and without the patches.

mod graph;
mod load;

use std::collections::{BTreeMap, HashMap};

use graph::{Graph, Id, Take, runs_at_load};
use itertools::Itertools;
use load::Cycle;

use super::finding;
use super::packages::Packages;
use crate::base::{Check, Finding, Lines, Result};
use crate::plan::Plan;
use crate::python::{Import, Module};

pub fn findings(plan: &Plan, before: &Packages, after: &Packages) -> Result<Vec<Finding>> {
    let mut graph = Graph::new(after);
    let (mut changed, mut targets) = (Vec::new(), Vec::new());
    for (path, _) in plan.changed() {
        let Some((name, new)) = after.0[0].name_of(path).zip(after.0[0].source(path)?) else {
            continue;
        };
        let (id, old) = (graph.id(&name), before.0[0].source(path)?.unwrap_or_default());
        let (gained, lost) = (moved_up(&new, &old), moved_up(&old, &new));
        graph.added.extend(gained.iter().map(|import| (id, import.at)));
        for import in gained.iter().chain(&lost).filter(|one| after.holding(&one.module).is_some())
        {
            targets.extend(graph.needed_by(import)?);
            changed.push(id);
        }
    }
    graph.expand(targets)?;
    if graph.expanded().all(|entry| graph.cycles_from(entry).iter().all(Option::is_none)) {
        return Ok(Vec::new());
    }

    // Something may fail, so the rest of what decides the order is worth reading.
    let mut earlier = Graph::new(before);
    let tops = || after.0.iter().map(|modules| modules.tree.package());
    changed.extend(tops().map(|top| graph.id(top)));
    graph.expand(changed)?;
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for entry in graph.expanded() {
        let (name, now) = (&graph.nodes[entry].name, graph.cycles_from(entry));
        if now.iter().all(Option::is_none) {
            continue;
        }
        let (own, is_new) = (earlier.id(name), earlier.file(name)?.is_none());
        let wanted = Vec::from_iter(tops().map(|top| earlier.id(top)).chain([own]));
        earlier.expand(wanted)?;
        let new = now.into_iter().zip(earlier.cycles_from(own));
        let mut new = Vec::from_iter(new.filter_map(|(now, then)| now.filter(|_| then.is_none())));
        // A new module may be meant to be imported only after another one.
        let is_certain = !is_new && matches!(&new[..], [a, b] if a.stack.last() == b.stack.last());
        if let Some(cycle) = new.drain(..).next() {
            let mut places = cycle.stack.iter().rev().chain(cycle.trail.iter().rev());
            let cause =
                places.find(|place| graph.added.contains(place)).or(cycle.stack.last()).copied();
            let failure = (is_certain, entry, Cycle { trail: Vec::new(), ..cycle });
            by_cause.entry(cause.expect("a module was loading")).or_default().push(failure);
        }
    }
    by_cause.into_iter().map(|(cause, failures)| describe(&graph, cause, &failures)).collect()
}

/// The imports at load that `source` has and `other` lacks, or has only below a definition that
/// they are now above.
fn moved_up<'m>(source: &'m Module, other: &Module) -> Vec<&'m Import> {
    let key =
        |one: &Import| (one.module.clone(), one.member.clone(), one.guard.when, one.guard.caught);
    let mut places = HashMap::new();
    for import in other.needs().filter(|one| runs_at_load(one)) {
        places.entry(key(import)).or_insert(import.at);
    }
    let names = source.names.iter();
    let names = Vec::from_iter(
        names.filter_map(|(name, (here, _))| Some((*here, other.names.get(name)?.0))),
    );
    let imports = source.needs().filter(|one| runs_at_load(one)).unique_by(|one| key(one));
    let has_moved = |import: &&Import| {
        let passes =
            |&was: &usize| names.iter().any(|&(here, there)| there < was && import.at < here);
        places.get(&key(import)).is_none_or(passes)
    };
    imports.filter(has_moved).collect()
}

/// `failures` are the modules that no longer load because of the import at `cause`, each with
/// whether that is certain.
fn describe(graph: &Graph, cause: (Id, usize), failures: &[(bool, Id, Cycle)]) -> Result<Finding> {
    let name = |id: Id| &graph.nodes[id].name;
    let line_of = |(id, at): (Id, usize)| -> Result<_> {
        let (modules, path) = graph.file(name(id))?.expect("a module with steps has a file");
        let line = modules.with_text(&path, |text| Lines::of(text).index(at) + 1)?;
        Ok((modules.tree.name_of(&path), path, line.unwrap_or(1)))
    };
    let best = failures
        .iter()
        .min_by_key(|(is_certain, entry, cycle)| (!is_certain, cycle.stack.len(), name(*entry)));
    let &(is_certain, entry, Cycle { take: &Take { module, ref member, .. }, ref stack, .. }) =
        best.expect("a cause has a failure");
    let ((file, _, line), (_, path, own_line)) =
        (line_of(stack[stack.len() - 1])?, line_of(cause)?);
    let chain = stack.iter().map(|(id, _)| *id).skip_while(|id| *id != module).chain([module]);
    let member = if member == name(module) { String::new() } else { format!("`{member}` of ") };
    let message = format!(
        "`import {}` {}: {file}:{line} needs {member}`{}`, which is still loading ({})",
        name(entry),
        if is_certain { "now fails" } else { "may now fail" },
        name(module),
        chain.map(name).format(" -> "),
    );
    let found = finding(Check::ImportCycle, is_certain, &path, own_line, message);
    Ok(Finding { breaks_at_load: Some(is_certain), ..found }
        .advise("move the import into the function that uses it"))
}
