//! Which patches there are to be, and in what order: those that are applied, and those that are
//! named.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::run::present;
use crate::base::{Finding, Result};
use crate::patch::{Edit, Patch, is_builtin};
use crate::store::Applied;
use crate::tree::Tree;

#[derive(Clone, Copy)]
pub enum ChangeRequest<'a> {
    Add(&'a [Patch]),
    /// These in this order, and no others.
    Exactly(&'a [Patch]),
    /// No names stand for all.
    Remove(&'a [&'a str]),
}

impl<'a> ChangeRequest<'a> {
    pub fn added(self) -> &'a [Patch] {
        if let Self::Add(patches) | Self::Exactly(patches) = self { patches } else { &[] }
    }
}

/// A request, and the patches that are already applied.
pub struct PatchSet<'a> {
    pub request: ChangeRequest<'a>,
    /// The named patches, less those whose package is not installed, and a note for each of those.
    added: Vec<&'a Patch>,
    skipped: Vec<Finding>,
    applied: Vec<&'a Applied>,
    /// The place of each in `applied`.
    places: HashMap<&'a str, usize>,
    /// Their names, and that of the cache key if it came by itself. It is not among `applied`.
    all_names: HashSet<&'a str>,
}

impl<'a> PatchSet<'a> {
    pub fn new(
        request: ChangeRequest<'a>,
        mut applied: Vec<&'a Applied>,
        trees: &[&dyn Tree],
    ) -> Self {
        let all_names = applied.iter().map(|patch| &*patch.name).collect();
        applied.retain(|patch| !patch.is_automatic());
        let places = applied.iter().map(|patch| &*patch.name).zip(0..).collect();
        let (added, skipped) = present(request.added(), trees);
        Self { request, added, skipped, applied, places, all_names }
    }

    pub fn removes(&self, name: &str) -> bool {
        match self.request {
            ChangeRequest::Add(_) => false,
            ChangeRequest::Exactly(_) => self.added.iter().all(|patch| patch.name != name),
            ChangeRequest::Remove(names) => names.is_empty() || names.contains(&name),
        }
    }

    fn earlier(&self, patch: &Patch) -> Option<&'a Applied> {
        Some(self.applied[*self.places.get(patch.name())?])
    }

    /// Whether the request would change nothing. That is usual at a container's start.
    pub fn is_applied(&self) -> bool {
        let is_applied =
            |patch: &Patch| self.earlier(patch).is_some_and(|saved| saved.is_current(patch));
        self.has_same_names()
            && self.added.iter().copied().all(is_applied)
            && self.new_places() == self.places
    }

    pub fn has_same_names(&self) -> bool {
        !self.places.keys().any(|name| self.removes(name))
            && self.added.iter().copied().all(|patch| self.earlier(patch).is_some())
    }

    /// The applied patches that stay, and were not named.
    fn others(&self) -> impl Iterator<Item = &'a Applied> {
        let added: HashSet<_> = self.added.iter().copied().map(Patch::name).collect();
        let all = self.applied.iter().copied();
        all.filter(move |patch| !self.removes(&patch.name) && !added.contains(&*patch.name))
    }

    pub fn kept(&self) -> Result<Vec<Patch>> {
        self.others().map(Applied::patch).collect()
    }

    /// The built-ins share code, so another version's cannot stay beside a new one that brings its
    /// own copy. These are to take their places.
    pub fn renewed_builtins(&self) -> Result<Vec<Patch>> {
        let others = Vec::from_iter(self.others().filter(|saved| is_builtin(&saved.name)));
        let new = self.added.iter().copied().filter(|patch| {
            !others.is_empty()
                && patch.path.is_none()
                && is_builtin(&patch.name)
                && !self.earlier(patch).is_some_and(|saved| saved.is(patch))
        });
        let new = Vec::from_iter(new);
        if new.is_empty() {
            return Ok(Vec::new());
        }
        let mut staying = others.into_iter().map(Applied::patch).collect::<Result<Vec<_>>>()?;
        let current = Patch::load(staying.iter().map(Patch::name))?;
        let mut texts = BTreeMap::from_iter(new.into_iter().flat_map(Patch::added_files));
        let mut renewed = Vec::new();
        // One that is renewed may in turn share other code with a third.
        while let Some(index) = staying.iter().position(|patch| {
            let clashes = |(path, text)| texts.get(&path).is_some_and(|other| *other != text);
            patch.added_files().into_iter().any(clashes)
        }) {
            let name = staying.remove(index).name;
            let own = current.iter().filter(|patch| patch.name == name);
            texts.extend(own.clone().flat_map(Patch::added_files));
            renewed.extend(own.cloned());
        }
        Ok(renewed)
    }

    /// The position of each applied patch after the request. `sync` and a folder state an order, so
    /// their patches swap positions among themselves to follow it.
    fn new_places(&self) -> HashMap<&'a str, usize> {
        let (mut folders, mut places) = (HashMap::<_, Vec<_>>::new(), self.places.clone());
        for patch in self.added.iter().copied().filter(|patch| self.earlier(patch).is_some()) {
            let is_exact = matches!(self.request, ChangeRequest::Exactly(_));
            let folder = patch.found_in.as_ref().filter(|_| !is_exact).map(Arc::as_ptr);
            if is_exact || folder.is_some() {
                folders.entry((folder, &patch.package)).or_default().push(patch.name());
            }
        }
        for names in folders.into_values() {
            let mut own = Vec::from_iter(names.iter().map(|name| self.places[name]));
            own.sort();
            places.extend(names.into_iter().zip(own));
        }
        places
    }

    /// The patches that there are to be. Those that are recorded keep their places, revised or not.
    /// A new one goes before the first recorded one that was named after it, so that a series that
    /// grows in the middle is planned as it would be on a clean tree.
    pub fn with<'k>(&self, kept: &'k [Patch]) -> Vec<&'k Patch>
    where
        'a: 'k,
    {
        if let ChangeRequest::Exactly(_) = self.request {
            return self.added.clone();
        }
        let (places, mut next, mut merged) = (self.new_places(), usize::MAX, Vec::new());
        for patch in self.added.iter().copied().rev() {
            let own = places.get(patch.name()).copied();
            next = own.unwrap_or(next);
            merged.push(((next, own.is_some()), patch));
        }
        merged.reverse();
        merged.extend(kept.iter().map(|patch| ((places[patch.name()], true), patch)));
        merged.sort_by_key(|(place, _)| *place);
        merged.into_iter().map(|(_, patch)| patch).collect()
    }

    /// The named patches that would take the place of another revision.
    fn revised(&self) -> impl Iterator<Item = (&'a Patch, &'a Applied)> {
        self.added.iter().copied().filter_map(|patch| {
            Some((patch, self.earlier(patch).filter(|saved| !saved.is(patch))?))
        })
    }

    /// A diff is named after its file, so two may share a name by chance. One from another folder
    /// that changes other lines is not a revision.
    pub fn namesakes(&self) -> Result<Vec<Finding>> {
        let (mut problems, adds) = (Vec::new(), matches!(self.request, ChangeRequest::Add(_)));
        for (patch, saved) in self.revised().filter(|_| adds) {
            let Some(((diff, folder), earlier)) = patch.as_plain_diff().zip(saved.folder.as_ref())
            else {
                continue;
            };
            let resembles = |edit: &Edit| edit.diff().is_some_and(|old| old.resembles(diff));
            if folder != *earlier && !saved.patch()?.edits.iter().any(resembles) {
                let (name, from) = (&patch.name, earlier.join("").display().to_string());
                let from = if from.is_empty() { "./" } else { &from };
                let message = format!(
                    "another diff named `{name}` is applied, from {from}, and changes other lines; rename this one to have both, or roll `{name}` back first"
                );
                problems.push(Finding::error("same-name", message));
            }
        }
        Ok(problems)
    }

    pub fn revisions(&self) -> impl Iterator<Item = Finding> {
        self.revised().map(|(Patch { name, .. }, saved)| {
            let earlier = saved.revision.short();
            Finding::note("revised", format!("`{name}` replaces its earlier revision, {earlier}"))
        })
    }

    /// Notes on how the result differs from what the named patches alone would give.
    pub fn notes(&self) -> Vec<Finding> {
        let (added, places) = (&self.added, self.new_places());
        let mut notes = Patch::folder_notes(added.iter().copied());
        let own = self.others().filter(|patch| !is_builtin(&patch.name));
        let own = own.map(|patch| format!("`{}`", patch.name)).join(", ");
        let folder = added.iter().find_map(|patch| Some(&patch.found_in.as_ref()?.name));
        if let (Some(folder), false) = (folder, own.is_empty()) {
            notes.push(format!("applied too, and not in {folder}: {own}; a patch that was dropped stays until `sync` or `rollback` removes it"));
        }
        let recorded = added.iter().filter_map(|&patch| Some((patch, *places.get(patch.name())?)));
        let swapped = recorded.tuple_windows().find(|((first, place), (second, other))| {
            other < place && first.package == second.package && first.requires.is_empty()
        });
        if let Some(((Patch { name: first, .. }, _), (Patch { name: second, .. }, _))) = swapped {
            notes.push(format!("`{second}` was applied before `{first}`, and stays there; to change their order, use `sync`"));
        }
        if let ChangeRequest::Remove(names) = self.request {
            let absent = names.iter().filter(|name| !self.all_names.contains(**name));
            notes.extend(absent.map(|name| format!("`{name}` is not applied")));
        }
        let notes = notes.into_iter().map(|note| Finding::note("selection", note));
        notes.chain(self.skipped.clone()).collect()
    }
}
