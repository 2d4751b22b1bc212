//! Rebases sets that are named together. Each is carried by itself, and a file that they share must
//! end up in one form that serves them all.

use std::collections::HashMap;
use std::path::PathBuf;

use itertools::Itertools;

use super::{Conflict, PatchOutcome, Rebase, Rebased, Resolver};
use crate::base::{Finding, Result};
use crate::diff::{ChangeSet, is_same};
use crate::patch::{Patch, Selection, Unsaved, real_path};
use crate::plan::{Plan, in_order};

/// A series or a folder, with the patches that were named one by one beside it.
pub struct Set {
    pub name: String,
    pub selection: Selection,
}

/// `template` has all that the sets have in common.
pub fn rebase(sets: &[Set], template: &Rebase) -> Result<Rebased> {
    let mut resolver = Resolver {
        workdir: template.workdir,
        skipped: template.skipped,
        folders: folders(sets),
        ..Resolver::default()
    };
    let mut results = Vec::new();
    for Set { selection, .. } in sets {
        let rebase = Rebase { patches: &selection.patches, ..*template };
        results.push((rebase.run(&mut resolver)?, rebase));
    }
    let mut all =
        Rebased { waiting: resolver.waiting, stuck: resolver.stuck, ..Rebased::default() };
    let files =
        results.iter().flat_map(|(own, _)| own.unsaved.keys()).unique_by(|path| real_path(path));
    for path in files.cloned().collect_vec() {
        let is_used = |&set: &usize| {
            sets[set].selection.read.contains_key(&path)
                || results[set].0.unsaved.contains_key(&path)
        };
        let users = (0..sets.len()).filter(is_used).collect_vec();
        let forms = users.iter().map(|&set| results[set].0.unsaved.get(&real_path(&path)).cloned());
        let forms = forms.unique().collect_vec();
        let is_open = users.iter().any(|&set| !results[set].0.is_ok());
        let mut chosen = None;
        for form in &forms {
            let serves =
                |&set: &usize| results[set].1.is_served_by(&results[set].0, &all, &path, form);
            if forms.len() == 1
                || is_open
                || users.iter().map(serves).process_results(|mut all| all.all(|one| one))?
            {
                chosen = Some(form.clone());
                break;
            }
        }
        match chosen {
            Some(form) => all.unsaved.extend(form.map(|bytes| (path, bytes))),
            None => {
                let names = users.iter().map(|&set| &sets[set].name).join(" and ");
                let reason =
                    format!("{names} each need another form of it; give each a copy of its own");
                let patches = results[users[0]].0.patches.iter_mut();
                match patches
                    .into_iter()
                    .find(|one| one.file.as_deref().map(real_path) == Some(path.clone()))
                {
                    Some(patch) => {
                        (patch.outcome, patch.conflicts) =
                            (PatchOutcome::InConflict, vec![Conflict::because(reason)])
                    }
                    None => all
                        .findings
                        .push(Finding::error("conflict", format!("{}: {reason}", path.display()))),
                }
            }
        }
    }
    results.into_iter().for_each(|(own, _)| all.absorb(own));
    Ok(all)
}

/// The name of each patch's folder in the workdir, by its file. Two sets may each have a `fix`.
fn folders(sets: &[Set]) -> HashMap<PathBuf, String> {
    let patches = sets.iter().flat_map(|set| &set.selection.patches);
    let files =
        patches.filter_map(|patch| Some((real_path(patch.path.as_ref()?), patch.name()))).unique();
    let mut counts = HashMap::new();
    let folder = |(file, name): (_, &str)| match *counts
        .entry(name.to_owned())
        .and_modify(|count| *count += 1)
        .or_insert(1)
    {
        1 => (file, name.to_owned()),
        count => (file, format!("{name}~{count}")),
    };
    files.map(folder).collect()
}

impl Rebase<'_> {
    /// Whether this set, whose `own` result is known, gives the same files if the shared file at
    /// `path` has this `form`, and the files that are `decided` have theirs.
    fn is_served_by(
        &self,
        own: &Rebased,
        decided: &Rebased,
        path: &PathBuf,
        form: &Option<Vec<u8>>,
    ) -> Result<bool> {
        if !self.patches.iter().flat_map(Patch::files).any(|file| real_path(file) == *path) {
            return Ok(own.unsaved.get(path) == form.as_ref());
        }
        let mut trial = own.unsaved.clone();
        trial.extend(decided.unsaved.clone());
        trial.remove(path);
        trial.extend(form.clone().map(|bytes| (path.clone(), bytes)));
        let result = |files: &Unsaved| -> Result<Option<ChangeSet>> {
            // One that is switched off was carried too.
            let stack =
                self.stack(own, files)?.into_iter().map(|patch| Patch { is_off: false, ..patch });
            let plan = Plan::new(self.to, &in_order(&stack.collect_vec().iter().collect_vec())?)?;
            Ok(plan.fits().then(|| plan.change_set()))
        };
        Ok(result(&trial)?
            .zip(result(&own.unsaved)?)
            .is_some_and(|(trial, own)| is_same(&trial, &own)))
    }
}

impl Rebased {
    /// Adds one set's outcomes. A shared patch gets the one that needs the most attention.
    fn absorb(&mut self, set: Self) {
        for mut patch in set.patches {
            let key = |file: &Option<PathBuf>, name: &str| {
                (file.as_deref().map(real_path), name.to_owned())
            };
            let own = key(&patch.file, &patch.name);
            let Some(known) = self
                .patches
                .iter_mut()
                .find(|one| one.name == patch.name && key(&one.file, &one.name) == own)
            else {
                self.patches.push(patch);
                continue;
            };
            patch.dropped &= known.dropped;
            known.dropped = patch.dropped;
            if patch.outcome.urgency() > known.outcome.urgency() {
                *known = patch;
            }
        }
        let known = self.findings.iter().map(Finding::to_string).collect_vec();
        self.findings
            .extend(set.findings.into_iter().filter(|one| !known.contains(&one.to_string())));
    }
}
