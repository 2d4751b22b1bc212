//! What a changed file shows by itself: its syntax, and names that have no value.

use std::collections::HashSet;

use super::finding;
use super::modules::Modules;
use crate::base::{Check, Finding, Result};
use crate::plan::Plan;
use crate::python::When;

pub fn findings(plan: &Plan, [before, after]: &[Modules; 2]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (path, draft) in plan.changed().filter(|(path, _)| path.is_python()) {
        let (Some(new), Some(file)) = (after.parsed(path)?, draft.document()) else { continue };
        let old = before.parsed(path)?.unwrap_or_default();
        let at = |check, is_certain, offset, message| {
            finding(check, is_certain, path, (file.index(offset) + 1).min(file.count()), message)
        };
        if let (Some((offset, _)), Some(_)) = (&new.parse_error, &old.parse_error) {
            let message = "it was not checked, since its original does not parse either".into();
            findings.push(at(Check::Unchecked, false, *offset, message));
            continue;
        }
        let mut had = Vec::from_iter(old.compile_errors.iter().map(|(_, message)| message));
        let mut gained = new.compile_errors.iter().filter(|(_, message)| {
            let earlier = had.iter().position(|earlier| *earlier == message);
            earlier.map(|index| had.swap_remove(index)).is_none()
        });
        if let Some((offset, message)) = new.parse_error.as_ref().or_else(|| gained.next()) {
            let error = at(Check::Syntax, true, *offset, format!("SyntaxError: {message}"));
            findings.push(Finding { breaks_at_load: Some(true), ..error });
            continue;
        }

        let had = HashSet::<_>::from_iter(old.unbound.iter().map(|one| (&one.name, &one.scope)));
        let mut told = HashSet::new();
        for unbound in new.unbound.iter().filter(|one| !had.contains(&(&one.name, &one.scope))) {
            let name = &unbound.name;
            let is_provided = unbound.is_global
                && (new.writes_names
                    || after.starred(&new)?.is_none_or(|names| names.contains(name)));
            if !is_provided && told.insert((name, unbound.is_certain)) {
                let message = format!("the name `{name}` {}", unbound.reason);
                findings.push(Finding {
                    name: (unbound.is_global && !new.names.contains_key(name))
                        .then(|| name.clone()),
                    breaks_at_load: Some(unbound.when == When::AtLoad),
                    ..at(Check::UndefinedName, unbound.is_certain, unbound.at, message)
                });
            }
        }
    }
    Ok(findings)
}
