//! What a changed file shows by itself: its syntax, and names that have no value.

use std::collections::HashSet;

use itertools::Itertools;

use super::finding;
use super::modules::Modules;
use crate::base::{Check, Finding, Result};
use crate::plan::Plan;
use crate::python::{Module, Unbound, When};

pub fn findings(plan: &Plan, [before, after]: &[Modules; 2]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (path, draft) in plan.changed().filter(|(path, _)| path.is_python()) {
        let (Some(new), Some(file)) = (after.parsed(path)?, draft.document()) else { continue };
        let (old, module) = (before.parsed(path)?.unwrap_or_default(), after.name_of(path));
        let at = |check, is_certain, offset, message| {
            finding(check, is_certain, path, (file.index(offset) + 1).min(file.count()), message)
        };
        if let (Some((offset, _)), Some(_)) = (&new.parse_error, &old.parse_error) {
            let message = "it was not checked, since its original does not parse either".into();
            findings.push(at(Check::Unchecked, false, *offset, message));
            continue;
        }
        for (offset, message) in syntax_errors(&old, &new) {
            let error = at(Check::Syntax, true, *offset, format!("SyntaxError: {message}"));
            findings.push(Finding { breaks_at_load: Some(true), ..error });
        }
        if new.parse_error.is_some() {
            continue;
        }

        for &offset in new.bad_unions.iter().filter(|&&at| after.are_written(path, [at]) == [true])
        {
            let error = at(Check::Type, true, offset, "`|` cannot join a string and `None`".into());
            findings.push(error.advise("put the quotes around the whole annotation"));
        }
        let had = HashSet::<_>::from_iter(old.unbound.iter().map(|one| (&one.name, &one.scope)));
        for unbound in new.unbound.iter().filter(|one| !had.contains(&(&one.name, &one.scope))) {
            let Unbound { name, reason, is_global, .. } = unbound;
            if *is_global
                && (new.writes_names || after.starred(&new)?.is_none_or(|all| all.contains(name)))
            {
                continue;
            }
            // Importing a submodule binds its name in the package, whoever does the importing.
            let below = module.as_ref().map(|module| format!("{module}.{name}"));
            let submodule = below.filter(|full| {
                *is_global && path.name() == "__init__.py" && after.file_of(full).is_some()
            });
            if submodule.is_some()
                && new.submodules(module.as_deref().unwrap_or_default()).contains(&**name)
            {
                continue;
            }
            let is_certain = unbound.is_certain && submodule.is_none();
            findings.push(Finding {
                name: (*is_global && !new.names.contains_key(name)).then(|| name.clone()),
                module: module.clone().filter(|_| *is_global),
                breaks_at_load: Some(is_certain && unbound.when == When::AtLoad),
                ..at(
                    Check::UndefinedName,
                    is_certain,
                    unbound.at,
                    format!("the name `{name}` {reason}"),
                )
            });
        }
    }
    Ok(findings)
}

/// The error that stops `new` from parsing, or else its other syntax errors that `old` lacks.
fn syntax_errors<'a>(old: &Module, new: &'a Module) -> Vec<&'a (usize, String)> {
    let mut had = old.compile_errors.iter().counts_by(|(_, message)| message);
    let is_new = |(_, message): &&(usize, String)| match had.get_mut(message) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    };
    match &new.parse_error {
        Some(error) => vec![error],
        None => new.compile_errors.iter().filter(is_new).collect(),
    }
}
