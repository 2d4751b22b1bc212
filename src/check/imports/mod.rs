//! Imports that the patches break: those that they add, and those whose target they take away.
//! Attributes of modules, and names in strings, are judged in the same way.

mod added;
mod hidden;
mod lost;
mod plugins;

pub use added::{DEAD_CODE, added};
pub use hidden::hidden;
pub use lost::lost;

use super::packages::{Missing, Packages};
use crate::base::{Check, Result};
use crate::python::{Attempt, Form, Import, Module, When};

/// An import that raises when it is reached, and that no handler expects to.
struct Failure {
    missing: Missing,
    when: When,
    is_certain: bool,
}

impl Packages<'_> {
    /// `None` if `import` of `source` resolves, is guarded, or never runs.
    fn failure(&self, source: &Module, import: &Import) -> Result<Option<Failure>> {
        let Import { form, guard, .. } = *import;
        if guard.when >= When::Probed {
            return Ok(None);
        }
        let Some(missing) = self.missing(import)? else { return Ok(None) };
        // As in `if HAS_IT:`, after a `try` has found out.
        let was_tried = |other: &Import| {
            missing.is_caught(other)
                && other.module == import.module
                && (missing.member.is_none() || other.member == import.member)
        };
        if missing.is_caught(import)
            || (guard.when == When::Perhaps && source.needs().any(was_tried))
        {
            return Ok(None);
        }
        // The rest of a `try` is never reached once one of its imports has failed.
        let is_before =
            |other: &&Import| other.at < import.at && import.at < other.guard.caught_until;
        for earlier in
            source.imports.iter().filter(is_before).filter(|other| other.guard.when <= guard.when)
        {
            if self.missing(earlier)?.is_some_and(|missing| missing.is_caught(earlier)) {
                return Ok(None);
            }
        }
        let alternative = self.alternative(source, import)?;
        if alternative.is_some_and(|first| {
            first.at < import.at && first.guard.caught.missing_member && guard.after.is_none()
        }) {
            return Ok(None);
        }
        // A string may be only a label. Under a handler for every error, the module still loads.
        let is_certain = !matches!(form, Form::ClassPath { .. } | Form::Entry { .. })
            && (guard.is_deferred || guard.catch_all.is_none())
            && !guard.may_be_guarded
            && alternative.is_none();
        Ok(self.when_reached(source, import)?.map(|when| Failure { missing, when, is_certain }))
    }

    /// An import of the same member from elsewhere, in the same def, that does resolve. The two are
    /// then likely to be for different releases, whatever the test that chooses between them.
    fn alternative<'m>(&self, source: &'m Module, import: &Import) -> Result<Option<&'m Import>> {
        let is_chosen = |one: &Import| {
            one.form == Form::Statement && one.member.is_some() && one.guard.when != When::Never
        };
        if !is_chosen(import) || (import.guard.when == When::AtLoad && import.guard.after.is_none())
        {
            return Ok(None);
        }
        let is_alike = |other: &&Import| {
            is_chosen(other)
                && other.member == import.member
                && other.guard.scope == import.guard.scope
        };
        for other in source.imports.iter().filter(is_alike) {
            let is_conditional =
                other.guard.when != When::AtLoad || other.guard.caught.missing_module;
            if is_conditional
                && self.holding(&other.module).is_some()
                && self.missing(other)?.is_none()
            {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// When an import runs, given what becomes of the `try` that it follows. `None` for never.
    fn when_reached(&self, source: &Module, import: &Import) -> Result<Option<When>> {
        let when = import.guard.when;
        let Some(Attempt { start, end, has_failed }) = import.guard.after else {
            return Ok(Some(when));
        };
        let tried = &source.imports[start..end];
        for first_choice in tried {
            if self.missing(first_choice)?.is_some() {
                return Ok(has_failed.then_some(when));
            }
        }
        // Whether an import of another package fails is not known.
        let is_known = tried
            .iter()
            .all(|one| self.holding(&one.module).is_some() || one.is_of_standard_library());
        Ok(if is_known { (!has_failed).then_some(when) } else { Some(When::Perhaps) })
    }
}

fn check_of(form: Form) -> Check {
    match form {
        Form::Statement => Check::Import,
        Form::Attribute | Form::Assignment => Check::Attribute,
        _ => Check::NameInString,
    }
}

/// What tells one import from another, wherever in its file it is.
fn key(import: &Import) -> (&str, Option<&str>, Check) {
    (&import.module, import.member.as_deref(), check_of(import.form))
}
