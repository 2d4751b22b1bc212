//! Modules and names that the patches take away, and that other code still imports.

use std::collections::{BTreeMap, HashMap};
use std::iter::repeat;

use aho_corasick::AhoCorasick;
use itertools::Itertools;

use super::{Failure, check_of, key, plugins};
use crate::base::{Check, Error, Finding, Lines, RelPath, Result};
use crate::check::finding;
use crate::check::modules::{Found, Modules};
use crate::check::packages::{Missing, Packages};
use crate::plan::Plan;
use crate::python::{Import, Module, When};

/// A module or a member that was there.
struct Loss<'a> {
    /// The changed file that it went with.
    path: &'a RelPath,
    module: String,
    /// `None` if the module itself is gone, or it is not known which members are.
    member: Option<String>,
    /// The line of the original that bound the member.
    line: Option<usize>,
    /// The member is still in `__all__`, so `import *` of the module fails.
    is_listed: bool,
}

/// An import that a loss breaks. The worst sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Victim {
    may_pass: bool,
    check: Check,
    when: When,
    file: String,
    line: usize,
}

/// Collects the victims of each loss.
struct Search<'a> {
    before: &'a Packages<'a>,
    after: &'a Packages<'a>,
    losses: &'a [Loss<'a>],
    /// The indices of the losses, by a word that each import of one has.
    by_word: HashMap<&'a str, Vec<usize>>,
    victims: BTreeMap<usize, Vec<Victim>>,
}

/// One finding for each loss that breaks an import, in a patched package or in a plugin.
pub fn lost(plan: &Plan, before: &Packages, after: &Packages) -> Result<Vec<Finding>> {
    let (losses, mut findings) = (&losses(plan, before.0[0], after.0[0])?, Vec::new());
    if losses.is_empty() {
        return Ok(findings);
    }
    let by_word = losses
        .iter()
        .enumerate()
        .flat_map(|(index, loss)| loss.words().zip(repeat(index)))
        .into_group_map();
    let words = AhoCorasick::new(by_word.keys()).map_err(Error::refused)?;
    let mut search = Search { before, after, losses, by_word, victims: BTreeMap::new() };
    for (old, new) in before.0.iter().zip(&after.0) {
        new.search(&words, |path, text, source| {
            let is_changed = new.plan.files.contains_key(path);
            let original =
                if is_changed { Some(old.source(path)?.unwrap_or_default()) } else { None };
            let is_unguarded = |import: &&Import| !new.wrote_handler(path, &import.guard);
            search.file(
                &new.tree.name_of(path),
                text,
                [original.as_deref().unwrap_or(source), source],
                is_unguarded,
            )
        })?;
    }
    let Modules { tree, version, .. } = *after.0[0];
    for (name, place) in
        plugins::beside(tree)?.iter().filter(|(name, _)| after.holding(name).is_none())
    {
        let Some(place) = place else {
            let message =
                format!("the plugin `{name}` was not checked, since its files were not found");
            findings.push(Finding::note(Check::Unchecked, message));
            continue;
        };
        plugins::read(place, |file, text| {
            let source = words.is_match(text).then(|| Module::read(text, file, version));
            source.map_or(Ok(()), |source| search.file(file, text, [&source; 2], |_| true))
        })?;
    }
    findings.extend(search.victims.into_iter().map(|(cause, all)| losses[cause].finding(all)));
    Ok(findings)
}

impl Search<'_> {
    fn suspects(&self, import: &Import) -> impl Iterator<Item = usize> + Clone {
        let words = import.member.iter().chain([&import.module]).flat_map(|name| name.split('.'));
        words.filter_map(|word| self.by_word.get(word)).flatten().copied()
    }

    fn cause(&self, import: &Import, missing: &Missing) -> Option<usize> {
        let mut suspects = self.suspects(import);
        let direct = suspects.clone().find(|&index| self.losses[index].is_of(missing));
        // A member may also have come by `import *`, from a module of another name.
        direct.or_else(|| {
            suspects.find(|&n| missing.member.is_some() && self.losses[n].member == missing.member)
        })
    }

    /// Looks at the imports that a file has both before and after. The others count as added.
    fn file(
        &mut self,
        file: &str,
        text: &str,
        [original, source]: [&Module; 2],
        is_unguarded: impl Fn(&&Import) -> bool,
    ) -> Result<()> {
        for import in source.needs() {
            let is_same =
                |one: &&Import| key(one) == key(import) && one.guard.when == import.guard.when;
            if self.suspects(import).next().is_some()
                && let Some(Failure { missing, when, is_certain }) =
                    self.after.failure(source, import)?
                && let Some(earlier) = original.needs().find(is_same)
                && self.before.failure(original, earlier)?.is_none()
                && let Some(cause) = self.cause(import, &missing).filter(|_| is_unguarded(&import))
            {
                // An entry of a table that resolved before was no mere label.
                let may_pass = !is_certain && import.form.table().is_none();
                let (check, line) = (check_of(import.form), Lines::of(text).index(import.at) + 1);
                self.victims.entry(cause).or_default().push(Victim {
                    may_pass,
                    check,
                    when,
                    file: file.to_owned(),
                    line,
                });
            }
        }
        Ok(())
    }
}

fn losses<'a>(plan: &'a Plan, before: &Modules, after: &Modules) -> Result<Vec<Loss<'a>>> {
    let mut losses = Vec::new();
    for (path, draft) in plan.changed() {
        let Some(module) = before.name_of(path) else { continue };
        let (was, is) = (before.find(&module)?, after.find(&module)?);
        let whole =
            Loss { path, module: module.clone(), member: None, line: None, is_listed: false };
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
        let listed = after.listed(&module)?;
        for name in gone {
            let at = source.as_ref().and_then(|source| source.names.get(name)).map(|(at, _)| *at);
            let line = at.zip(draft.original_document()).map(|(at, file)| file.index(at) + 1);
            let (member, is_listed) = (Some(name.clone()), listed.contains(name));
            losses.push(Loss { path, module: module.clone(), member, line, is_listed });
        }
    }
    Ok(losses)
}

impl Loss<'_> {
    fn words(&self) -> impl Iterator<Item = &str> {
        let module =
            self.module.rsplit('.').take(usize::from(self.member.is_none() || self.is_listed));
        self.member.as_deref().into_iter().chain(module)
    }

    fn is_of(&self, Missing { module, member }: &Missing) -> bool {
        let full = format!("{module}.{}.", member.as_deref().unwrap_or_default());
        match self.member {
            Some(_) => (&self.module, &self.member) == (module, member),
            None => full.starts_with(&format!("{}.", self.module)),
        }
    }

    fn finding(&self, mut victims: Vec<Victim>) -> Finding {
        victims.sort();
        let (Victim { may_pass, check, when, file, line }, module) = (&victims[0], &self.module);
        let others = match victims.iter().unique_by(|victim| &victim.file).count() - 1 {
            0 => String::new(),
            1 => ", as does 1 more file".into(),
            more => format!(", as do {more} more files"),
        };
        let verb = match check {
            Check::Import => "imports",
            Check::Attribute => "uses",
            _ => "names",
        };
        let message = match &self.member {
            Some(name) => format!("`{module}` loses `{name}`, and {file}:{line} {verb} it{others}"),
            None => format!("{file}:{line} {verb} what is no longer in `{module}`{others}"),
        };
        Finding {
            name: self.member.clone(),
            module: self.member.as_ref().map(|_| module.clone()),
            breaks_at_load: Some(
                !may_pass && *when == When::AtLoad && *check != Check::NameInString,
            ),
            ..finding(*check, !may_pass, self.path, self.line.unwrap_or(1), message)
        }
    }
}
