//! Imports that the patches break: those that they add, and those whose target they take away.

mod hidden;
mod lost;

use std::collections::HashSet;

use super::modules::{Found, Modules};
use super::source::{Import, Source, When};
use crate::base::Result;
use crate::plan::{Fault, Plan, WarningKind};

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
        let is_given = |name: &str| {
            [
                "*",
                "__name__",
                "__doc__",
                "__file__",
                "__path__",
                "__package__",
                "__spec__",
                "__loader__",
                "__dict__",
            ]
            .contains(&name)
        };
        let Some(member) = member.as_deref().filter(|name| !is_given(name)) else {
            return Ok(None);
        };
        let has_it = modules.members(module)?.is_none_or(|names| names.contains(member))
            || modules.find(&format!("{module}.{member}"))? != Found::Missing;
        Ok((!has_it).then_some(Lack::Member))
    }

    /// The lack, and when it strikes, if `import` of `source` can fail with nothing to catch that.
    fn failure(&self, source: &Source, import: &Import) -> Result<Option<(Lack, When)>> {
        let Some(lack) = (if import.when < When::Guarded { self.lack(import)? } else { None })
        else {
            return Ok(None);
        };
        // As in `if HAS_IT:`, after a `try` has found out.
        let was_tried = |other: &Import| {
            other.when == When::Guarded
                && other.module == import.module
                && (lack == Lack::Module || other.member == import.member)
        };
        if import.when == When::Perhaps && source.imports.iter().any(was_tried) {
            return Ok(None);
        }
        let Some(tried) = import.fallback_for.clone() else { return Ok(Some((lack, import.when))) };
        let tried = &source.imports[tried];
        for first_choice in tried {
            if self.lack(first_choice)?.is_some() {
                return Ok(Some((lack, import.when)));
            }
        }
        // With no import that is known to fail, an `except` runs only for some other reason.
        let is_needless =
            !tried.is_empty() && tried.iter().all(|one| self.holding(&one.module).is_some());
        Ok((!is_needless).then_some((lack, When::Perhaps)))
    }
}

/// The faults of the first of `after`'s packages, whose plan is `plan`.
pub fn faults(plan: &Plan, before: &Packages, after: &Packages) -> Result<Vec<Fault>> {
    let mut faults = hidden::faults(plan, after.0[0])?;
    faults.extend(added(plan, before, after)?);
    faults.extend(lost::faults(plan, before, after)?);
    Ok(faults)
}

/// The imports that a changed file has gained, and that fail.
fn added(plan: &Plan, before: &Packages, after: &Packages) -> Result<Vec<Fault>> {
    let (mut faults, [old, new]) = (Vec::new(), [before.0[0], after.0[0]]);
    let key = |import: &Import| (import.module.clone(), import.member.clone());
    // A file that is moved takes its faults along.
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
        let had = HashSet::<_>::from_iter(
            original
                .imports
                .iter()
                .map(|one| (&one.module, &one.member, one.when, one.fallback_for.is_none())),
        );
        let mut told = HashSet::new();
        for import in &source.imports {
            // A fallback comes into play when its first choice changes, so it is always looked at.
            let is_old = import.fallback_for.is_none()
                && had.contains(&(&import.module, &import.member, import.when, true));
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
                faults.push(Fault {
                    sought: member.or(module.rsplit('.').next()).map(str::to_owned),
                    breaks_at_load: when == When::AtLoad,
                    ..Fault::new(WarningKind::Import, path, file.index(import.at) + 1, message)
                });
            }
        }
    }
    Ok(faults)
}
