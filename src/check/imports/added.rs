//! Imports that the patches add, and that do not resolve.

use std::collections::HashSet;

use super::{Failure, check_of, key};
use crate::base::{Finding, Result, Severity};
use crate::check::finding;
use crate::check::packages::{Missing, Packages};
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
        let (Some(source), Some(file)) = (new.source(path)?, draft.document()) else { continue };
        let original = old.source(path)?.unwrap_or_default();
        let had = HashSet::<_>::from_iter(original.needs().map(guarded_key));

        for import @ Import { guard, at, form, .. } in source.needs() {
            let is_old = had.contains(&guarded_key(import));
            // A fallback comes into play when its first choice changes, so it is always looked at.
            if (is_old && guard.after.is_none()) || guard.when == When::Never {
                continue;
            }
            let Some(missing) = after.missing(import)? else { continue };
            if draft.original.is_none() && inherited.contains(&missing) {
                continue;
            }
            let at = |is_certain, message| {
                finding(check_of(*form), is_certain, path, file.index(*at) + 1, message)
            };
            let failure =
                after.failure(&source, import)?.filter(|_| !new.wrote_handler(path, guard));
            let Some(Failure { when, mut is_certain, .. }) = failure else {
                if *form == Form::Statement && !is_old {
                    let message = format!(
                        "{missing}, so this import never succeeds here, and the code that needs it is dead"
                    );
                    findings.push(Finding {
                        severity: Severity::Note,
                        code: DEAD_CODE.into(),
                        ..at(false, message)
                    });
                }
                continue;
            };
            if form.table().is_some() {
                is_certain = is_table_of_classes(after, &source, *form)?;
            }
            let is_a_guess = matches!(form, Form::Entry { .. }) && !is_certain;
            if is_a_guess || failed_before(before, &original, import, when)? {
                continue;
            }
            let mut found = at(is_certain, missing.to_string());
            found.breaks_at_load =
                Some(is_certain && when == When::AtLoad && form.table().is_none());
            let Missing { module, member } = missing;
            let sought =
                import.member.as_deref().filter(|name| *name != "*").or(module.rsplit('.').next());
            found.name = member.or(sought.map(str::to_owned));
            found.module = Some(module);
            findings.push(found);
        }
    }
    Ok(findings)
}

/// An import counts as new if its guards have changed.
fn guarded_key(import: &Import) -> impl Eq + std::hash::Hash {
    let Guard { when, caught, catch_all, after, .. } = import.guard;
    (key(import), when, caught, catch_all.is_some(), after.is_some())
}

/// Whether the original file had the same import, and it failed no less often.
fn failed_before(
    before: &Packages,
    original: &Module,
    import: &Import,
    when: When,
) -> Result<bool> {
    for earlier in original.needs().filter(|earlier| key(earlier) == key(import)) {
        if before.failure(original, earlier)?.is_some_and(|failure| failure.when <= when) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether another entry of the same dict names a class that is there.
fn is_table_of_classes(packages: &Packages, source: &Module, form: Form) -> Result<bool> {
    for entry in source.references.iter().filter(|other| other.form.table() == form.table()) {
        if packages.holding(&entry.module).is_some() && packages.missing(entry)?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}
