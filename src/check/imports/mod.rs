//! Imports that the patches break: those that they add, and those whose target they take away.

mod hidden;
mod lost;

use std::collections::HashSet;

pub use hidden::hidden;
pub use lost::lost;

use super::finding;
use super::modules::{Found, Modules};
use crate::base::{Check, Finding, Result};
use crate::plan::Plan;
use crate::python::{Attempt, Import, Module, When};

/// The patched packages of one environment, before their patches or after.
pub struct Packages<'a>(pub Vec<&'a Modules<'a>>);

/// What an import lacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lack {
    Module,
    Member,
}

impl<'a> Packages<'a> {
    fn holding(&self, module: &str) -> Option<&'a Modules<'a>> {
        let top = module.split('.').next()?;
        self.0.iter().copied().find(|modules| modules.tree.package() == top)
    }

    /// `None` if the import resolves, may do so, or is of another package.
    fn lack(&self, Import { module, member, .. }: &Import) -> Result<Option<Lack>> {
        let Some(modules) = self.holding(module) else {
            return Ok(module.starts_with('.').then_some(Lack::Module));
        };
        if modules.find(module)? == Found::Missing {
            return Ok(Some(Lack::Module));
        }
        // Every module has these, and a package has `__path__`.
        const GIVEN: &str =
            "* __name__ __doc__ __file__ __path__ __package__ __spec__ __loader__ __dict__";
        let is_given = |name: &str| GIVEN.split(' ').any(|given| given == name);
        let Some(member) = member.as_deref().filter(|name| !is_given(name)) else {
            return Ok(None);
        };
        let has_it = modules.members(module)?.is_none_or(|names| names.contains(member))
            || modules.find(&format!("{module}.{member}"))? != Found::Missing;
        Ok((!has_it).then_some(Lack::Member))
    }

    /// The lack, and when it strikes, if `import` of `source` fails with nothing to catch that.
    fn failure(&self, source: &Module, import: &Import) -> Result<Option<(Lack, When)>> {
        let Some(lack) = (if import.when < When::Probed { self.lack(import)? } else { None })
        else {
            return Ok(None);
        };
        let is_caught = |one: &Import| {
            if lack == Lack::Module { one.caught.missing_module } else { one.caught.missing_member }
        };
        // As in `if HAS_IT:`, after a `try` has found out.
        let was_tried = |other: &Import| {
            is_caught(other)
                && other.module == import.module
                && (lack == Lack::Module || other.member == import.member)
        };
        if is_caught(import)
            || (import.when == When::Perhaps && source.imports.iter().any(was_tried))
        {
            return Ok(None);
        }
        let Some(Attempt { start, end, has_failed }) = import.after else {
            return Ok(Some((lack, import.when)));
        };
        let tried = &source.imports[start..end];
        for first_choice in tried {
            if self.lack(first_choice)?.is_some() {
                return Ok(has_failed.then_some((lack, import.when)));
            }
        }
        // Whether an import of another package fails is not known.
        Ok(match tried.iter().all(|one| self.holding(&one.module).is_some()) {
            true => (!has_failed).then_some((lack, import.when)),
            false => Some((lack, When::Perhaps)),
        })
    }
}

/// The imports that fail, of those that the first of `after`'s packages gains by `plan`.
pub fn added(plan: &Plan, before: &Packages, after: &Packages) -> Result<Vec<Finding>> {
    let (mut findings, [old, new]) = (Vec::new(), [before.0[0], after.0[0]]);
    let key = |import: &Import| (import.module.clone(), import.member.clone());
    // A file that is moved takes its findings along.
    let mut inherited = HashSet::new();
    for (path, _) in
        plan.changed().filter(|(path, draft)| path.is_python() && draft.sha256().is_none())
    {
        let Some(source) = old.source(path)? else { continue };
        for import in &source.imports {
            inherited.extend(before.failure(&source, import)?.map(|_| key(import)));
        }
    }
    for (path, draft) in plan.changed().filter(|(path, _)| path.is_python()) {
        let (Some(source), Some(file)) = (new.source(path)?, draft.document()) else { continue };
        let original = old.source(path)?.unwrap_or_default();
        let place = |one: &Import| (key(one), one.when, one.caught, one.after.is_none());
        let had = HashSet::<_>::from_iter(original.imports.iter().map(place));
        let mut told = HashSet::new();
        for import in &source.imports {
            // A fallback comes into play when its first choice changes, so it is always looked at.
            let is_old = import.after.is_none() && had.contains(&place(import));
            if is_old || (draft.original.is_none() && inherited.contains(&key(import))) {
                continue;
            }
            let Some((lack, when)) = after.failure(&source, import)? else { continue };
            let mut failed_before = false;
            for earlier in original.imports.iter().filter(|earlier| key(earlier) == key(import)) {
                failed_before |=
                    before.failure(&original, earlier)?.is_some_and(|(_, then)| then <= when);
            }
            let Import { module, member, .. } = import;
            let member = member.as_deref().filter(|name| *name != "*");
            let message = match (lack, member) {
                (Lack::Member, Some(member)) => format!("`{module}` has no `{member}`"),
                _ if module.starts_with('.') => format!("`{module}` leads out of the package"),
                _ => format!("there is no module `{module}`"),
            };
            if !failed_before && told.insert((message.clone(), when)) {
                findings.push(Finding {
                    name: member.or(module.rsplit('.').next()).map(str::to_owned),
                    breaks_at_load: Some(when == When::AtLoad),
                    ..finding(Check::Import, true, path, file.index(import.at) + 1, message)
                });
            }
        }
    }
    Ok(findings)
}
