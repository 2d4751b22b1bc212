//! Imports that the patches add, and that do not resolve.

use std::collections::HashSet;

use super::{Failure, check_of, key};
use crate::base::{Check, Finding, Result, Severity};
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

        for import @ Import { guard, form, .. } in source.needs() {
            let is_old = had.contains(&guarded_key(import));
            // A fallback comes into play when its first choice changes, so it is always looked at.
            if (is_old && guard.after.is_none()) || guard.when == When::Never {
                continue;
            }
            let Some(missing) = after.missing(import)? else { continue };
            if draft.original.is_none() && inherited.contains(&missing) {
                continue;
            }
            let at = |place, check, is_certain, message| {
                finding(check, is_certain, path, file.index(place) + 1, message)
            };
            let failure =
                after.failure(&source, import)?.filter(|_| !new.wrote_handler(path, guard));
            let mut found = if let Some(Failure { when, is_certain, .. }) = failure {
                let Some(is_certain) = form.table().map_or(Ok(Some(is_certain)), |_| {
                    entry_is_certain(after, &source, &original, import)
                })?
                else {
                    continue;
                };
                if failed_before(before, &original, import, when)? {
                    continue;
                }
                let breaks_at_load =
                    Some(is_certain && when == When::AtLoad && form.table().is_none());
                Finding {
                    breaks_at_load,
                    ..at(import.at, check_of(*form), is_certain, missing.to_string())
                }
            } else if is_old || !matches!(form, Form::Statement | Form::Attribute) {
                continue;
            } else if let (Some(place), None, false) =
                (import.needed_at, source.stars().next(), source.writes_names)
            {
                let message = format!(
                    "{missing}, so the name that line {} imports has no value",
                    file.index(import.at) + 1
                );
                Finding {
                    breaks_at_load: Some(true),
                    ..at(place, Check::UndefinedName, true, message)
                }
            } else if !missing.is_caught(import)
                && guard.probe.is_some_and(|test| new.are_written(path, [test]) == [false])
            {
                // Upstream's test was not written with this import in mind.
                at(import.at, check_of(*form), false, missing.to_string())
            } else {
                let result = match guard.when == When::Probed && !missing.is_caught(import) {
                    true => "this import fails here unless its guard skips it",
                    false => "this import never succeeds here, and the code that needs it is dead",
                };
                let message = format!("{missing}, so {result}");
                let note = Finding {
                    severity: Severity::Note,
                    code: DEAD_CODE.into(),
                    ..at(import.at, Check::Import, false, message)
                };
                findings.extend((*form == Form::Statement).then_some(note));
                continue;
            };
            let Missing { module, member } = missing;
            let sought =
                import.member.as_deref().filter(|name| *name != "*").or(module.rsplit('.').next());
            (found.name, found.module) = (member.or(sought.map(str::to_owned)), Some(module));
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

/// Whether a dict's `entry` is sure to be imported: one of upstream's entries in that dict names a
/// class that is there. `None` if nothing shows that it is a name at all.
fn entry_is_certain(
    packages: &Packages,
    source: &Module,
    original: &Module,
    entry: &Import,
) -> Result<Option<bool>> {
    let mut verdict = matches!(entry.form, Form::ClassPath { .. }).then_some(false);
    for other in source.references.iter().filter(|other| other.form.table() == entry.form.table()) {
        if packages.holding(&other.module).is_some() && packages.missing(other)?.is_none() {
            if original.references.iter().any(|old| key(old) == key(other)) {
                return Ok(Some(true));
            }
            verdict = Some(false);
        }
    }
    Ok(verdict)
}
