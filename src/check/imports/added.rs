//! Imports that the patches add, and that do not resolve.

use std::collections::HashSet;

use super::{Failure, check_of, key};
use crate::base::{Check, Finding, RelPath, Result, Severity};
use crate::check::finding;
use crate::check::packages::{Missing, Packages};
use crate::edit::Document;
use crate::plan::Plan;
use crate::python::{Form, Guard, Import, Module, When};

/// The code of a note on a guarded import that can never succeed.
pub const DEAD_CODE: &str = "dead-code";

/// Judges what the first of `after`'s packages gains by `plan`.
pub fn added(plan: &Plan, before: &Packages, after: &Packages) -> Result<Vec<Finding>> {
    let (mut findings, [old, new]) = (Vec::new(), [before.0[0], after.0[0]]);
    let changed = || plan.changed().filter(|(path, _)| path.is_python());
    // A file that is moved takes its faults along, and they are not the patch's.
    let mut inherited = HashSet::new();
    for (path, _) in changed().filter(|(_, draft)| !draft.exists()) {
        let source = old.source(path)?.unwrap_or_default();
        for import in source.needs() {
            inherited.extend(before.missing(import)?);
        }
    }
    for (path, draft) in changed() {
        let (Some(source), Some(text)) = (new.source(path)?, draft.document()) else { continue };
        let original = old.source(path)?.unwrap_or_default();
        let file = ChangedFile { path, text, source: &source, original: &original, before, after };
        let had = HashSet::<_>::from_iter(original.needs().map(guarded_key));
        for import in source.needs().filter(|import| import.guard.when != When::Never) {
            let is_new = !had.contains(&guarded_key(import));
            // A fallback comes into play when its first choice changes, so it is always looked at.
            if (is_new || import.guard.after.is_some())
                && let Some(missing) = after.missing(import)?
                && (draft.original.is_some() || !inherited.contains(&missing))
            {
                findings.extend(file.judge(import, &missing, is_new)?);
            }
        }
    }
    Ok(findings)
}

/// An import counts as new if its guards have changed.
fn guarded_key(import: &Import) -> impl Eq + std::hash::Hash {
    let Guard { when, caught, catch_all, after, .. } = import.guard;
    (key(import), when, caught, catch_all.is_some(), after.is_some())
}

struct ChangedFile<'a> {
    path: &'a RelPath,
    text: &'a Document,
    source: &'a Module,
    original: &'a Module,
    before: &'a Packages<'a>,
    after: &'a Packages<'a>,
}

impl ChangedFile<'_> {
    /// What is to be said of an import whose target is `missing`.
    fn judge(&self, import: &Import, missing: &Missing, is_new: bool) -> Result<Option<Finding>> {
        let failure = self.after.failure(self.source, import)?;
        let found =
            match failure.filter(|_| !self.after.0[0].wrote_handler(self.path, &import.guard)) {
                Some(failure) => self.unguarded(import, &failure)?,
                None => is_new.then(|| self.guarded(import, missing)).flatten(),
            };
        let named = import.member.as_deref().filter(|name| *name != "*");
        let name = missing.member.as_deref().or(named).or(missing.module.rsplit('.').next());
        Ok(found.map(|found| match found.severity {
            // To say where a name is takes a search of the package, which a note is not worth.
            Severity::Note => found,
            _ => Finding {
                name: name.map(str::to_owned),
                module: Some(missing.module.clone()),
                ..found
            },
        }))
    }

    fn unguarded(&self, import: &Import, failure: &Failure) -> Result<Option<Finding>> {
        let is_entry = import.form.table().is_some();
        let is_certain =
            if is_entry { self.entry_is_certain(import)? } else { Some(failure.is_certain) };
        let (Some(is_certain), false) = (is_certain, self.failed_before(import, failure.when)?)
        else {
            return Ok(None);
        };
        let found =
            self.finding(import.at, check_of(import.form), is_certain, failure.missing.to_string());
        let breaks_at_load = Some(is_certain && failure.when == When::AtLoad && !is_entry);
        Ok(Some(Finding { breaks_at_load, ..found }))
    }

    fn guarded(&self, import: &Import, missing: &Missing) -> Option<Finding> {
        let Import { form, at, guard, needed_at, .. } = *import;
        let may_bind_any = self.source.writes_names || self.source.stars().next().is_some();
        if let (Some(place), false) = (needed_at, may_bind_any) {
            let line = self.text.index(at) + 1;
            let message = format!("{missing}, so the name that line {line} imports has no value");
            let error = self.finding(place, Check::UndefinedName, true, message);
            return Some(Finding { breaks_at_load: Some(true), ..error });
        }
        let is_only_tested = guard.when == When::Probed && !missing.is_caught(import);
        // A test of upstream's was not written with this import in mind.
        let is_upstreams = |test| self.after.0[0].are_written(self.path, [test]) == [false];
        if is_only_tested
            && guard.probe.is_some_and(is_upstreams)
            && matches!(form, Form::Statement | Form::Attribute)
        {
            return Some(self.finding(at, check_of(form), false, missing.to_string()));
        }
        let result = match is_only_tested {
            true => "this import fails here unless its guard skips it",
            false => "this import never succeeds here, and the code that needs it is dead",
        };
        let note = self.finding(at, Check::Import, false, format!("{missing}, so {result}"));
        (form == Form::Statement).then(|| Finding {
            severity: Severity::Note,
            code: DEAD_CODE.into(),
            ..note
        })
    }

    fn finding(&self, at: usize, check: Check, is_certain: bool, message: String) -> Finding {
        finding(check, is_certain, self.path, self.text.index(at) + 1, message)
    }

    /// Whether the original file had the same import, and it failed no less often.
    fn failed_before(&self, import: &Import, when: When) -> Result<bool> {
        for earlier in self.original.needs().filter(|earlier| key(earlier) == key(import)) {
            if self.before.failure(self.original, earlier)?.is_some_and(|one| one.when <= when) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a dict's `entry` is sure to be imported: one of upstream's entries in that dict names
    /// a class that is there. `None` if nothing shows that it is a name at all.
    fn entry_is_certain(&self, entry: &Import) -> Result<Option<bool>> {
        let mut verdict = matches!(entry.form, Form::ClassPath { .. }).then_some(false);
        for other in
            self.source.references.iter().filter(|one| one.form.table() == entry.form.table())
        {
            if self.after.holding(&other.module).is_some() && self.after.missing(other)?.is_none() {
                if self.original.references.iter().any(|old| key(old) == key(other)) {
                    return Ok(Some(true));
                }
                verdict = Some(false);
            }
        }
        Ok(verdict)
    }
}
