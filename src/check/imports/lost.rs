//! Modules and names that the patches take away, and that other code still imports.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Lack, Packages};
use crate::base::{Check, Finding, Lines, RelPath, Result};
use crate::check::finding;
use crate::check::modules::{Found, Modules};
use crate::plan::Plan;
use crate::python::{Import, When};

/// A module or a member that was there.
struct Loss<'a> {
    /// The changed file that it went with.
    path: &'a RelPath,
    module: String,
    /// `None` if the module itself is gone, or it is not known which members are.
    member: Option<String>,
    /// The line of the original that bound the member.
    line: Option<usize>,
}

/// An import that a loss breaks: when it does, and its file and line.
type Victim = (When, String, usize);

/// One finding for each loss that breaks an import.
pub fn lost(plan: &Plan, before: &Packages, after: &Packages) -> Result<Vec<Finding>> {
    let losses = losses(plan, before.0[0], after.0[0])?;
    let by_word = losses.iter().map(Loss::word).zip(0..).into_group_map();
    let cause_of = |import: &Import, lack| {
        let words = import.member.as_deref().into_iter().chain(import.module.split('.'));
        let suspects = words.filter_map(|word| by_word.get(word)).flatten().copied();
        // A member may also have come by `import *`, from a module of another name.
        let by_star =
            |&index: &usize| lack == Lack::Member && losses[index].member == import.member;
        let direct = suspects.clone().find(|&index| losses[index].is_of(import));
        direct.or_else(|| suspects.into_iter().find(by_star))
    };
    let mut victims = BTreeMap::<usize, Vec<Victim>>::new();
    for (old, new) in before.0.iter().zip(&after.0) {
        new.search(&Vec::from_iter(by_word.keys().copied()), |path, text| {
            let source = new.parse(path, text);
            for import in
                source.imports.iter().filter(|import| cause_of(import, Lack::Member).is_some())
            {
                let Some((lack, when)) = after.failure(&source, import)? else { continue };
                let Some(original) = old.source(path)? else { continue };
                // One that the file has gained is told of as such.
                let is_same = |one: &&Import| {
                    (&one.module, &one.member, one.when)
                        == (&import.module, &import.member, import.when)
                };
                if let Some(earlier) = original.imports.iter().find(is_same)
                    && before.failure(&original, earlier)?.is_none()
                    && let Some(cause) = cause_of(import, lack)
                {
                    let line = Lines::of(text).index(import.at) + 1;
                    victims.entry(cause).or_default().push((when, new.tree.name_of(path), line));
                }
            }
            Ok(())
        })?;
    }
    Ok(victims.into_iter().map(|(cause, victims)| losses[cause].finding(victims)).collect())
}

fn losses<'a>(plan: &'a Plan, before: &Modules, after: &Modules) -> Result<Vec<Loss<'a>>> {
    let mut losses = Vec::new();
    for (path, draft) in plan.changed() {
        let Some(module) = before.name_of(path) else { continue };
        let (was, is) = (before.find(&module)?, after.find(&module)?);
        let whole = Loss { path, module: module.clone(), member: None, line: None };
        if was == Found::Missing {
            continue;
        } else if is == Found::Missing || (was.is_package() && !is.is_package()) {
            losses.push(whole);
            continue;
        }
        let Some(kept) = after.members(&module)? else { continue };
        let Some(had) = before.members(&module)? else {
            losses.push(whole);
            continue;
        };
        let (source, mut gone) = (before.source(path)?, Vec::from_iter(had.difference(&kept)));
        gone.sort();
        for name in gone {
            let at = source.as_ref().and_then(|source| source.names.get(name)).map(|(at, _)| *at);
            let line = at.zip(draft.original_document()).map(|(at, file)| file.index(at) + 1);
            losses.push(Loss { path, module: module.clone(), member: Some(name.clone()), line });
        }
    }
    Ok(losses)
}

impl Loss<'_> {
    /// A word that each import of it has.
    fn word(&self) -> &str {
        self.member.as_deref().or(self.module.rsplit('.').next()).unwrap_or_default()
    }

    fn is_of(&self, import: &Import) -> bool {
        let full = format!("{}.{}.", import.module, import.member.as_deref().unwrap_or_default());
        match self.member {
            Some(_) => (&self.module, &self.member) == (&import.module, &import.member),
            None => full.starts_with(&format!("{}.", self.module)),
        }
    }

    fn finding(&self, mut victims: Vec<Victim>) -> Finding {
        victims.sort();
        let (when, file, line) = &victims[0];
        let others = match victims.iter().unique_by(|(_, file, _)| file).count() - 1 {
            0 => String::new(),
            1 => ", as does 1 more file".into(),
            more => format!(", as do {more} more files"),
        };
        let module = &self.module;
        let message = match &self.member {
            Some(name) => format!("`{module}` loses `{name}`, and {file}:{line} imports it"),
            None => format!("{file}:{line} imports from `{module}` what is no longer there"),
        } + &others;
        Finding {
            name: self.member.clone(),
            breaks_at_load: Some(*when == When::AtLoad),
            ..finding(Check::Import, true, self.path, self.line.unwrap_or(1), message)
        }
    }
}
