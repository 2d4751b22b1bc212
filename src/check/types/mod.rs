//! Has a type checker read the changed files, before and after, and keeps what would raise.

mod attributes;
mod ty;

use std::collections::HashSet;

use attributes::Evidence;
pub use ty::require_ty;
use ty::{Diagnostic, Project};

use super::modules::Modules;
use crate::base::{Check, Finding, RelPath, Result};
use crate::edit::{Document, Splice};
use crate::plan::{Draft, Plan};
use crate::python::{Guard, Module, When, first_word};

const ATTRIBUTE: &str = "missing-attribute";
/// The rules about a call's arguments that mean an exception, should the line run.
const ARGUMENTS: &[&str] = &[
    "missing-argument",
    "parameter-already-assigned",
    "positional-only-parameter-as-kwarg",
    "too-many-positional-arguments",
    "unknown-argument",
];
/// What ty infers where it cannot see a value's type. It takes `1 - tensor` for an `int` if torch
/// is not installed.
const GUESSES: &[&str] = &["", "Literal", "bool", "float", "int"];

/// What ty finds in the changed files, and does not find in their originals.
pub fn findings(plan: &Plan, sides @ [before, after]: &[Modules; 2]) -> Result<Vec<Finding>> {
    let (failed, changed) = (plan.failed_files(), plan.changed().map(|(path, _)| path));
    let paths = Vec::from_iter(changed.filter(|path| path.is_python() && !failed.contains(path)));
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let project = Project::new(after.tree)?;
    project.write(before, before.files("")?.iter())?;
    let mut old = project.check(before, &paths)?;
    project.write(after, plan.changed().map(|(path, _)| path))?;
    let mut new = project.check(after, &paths)?;

    // Code may give an object an attribute that its class does not declare.
    let assignments =
        new.values().flatten().filter(|one| one.message().starts_with("Unresolved attribute `"));
    let assigned = HashSet::<_>::from_iter(assignments.map(|one| one.subject().to_owned()));
    let mut crashes = Vec::new();
    for path in paths {
        let draft = &plan.files[path];
        let (Some(source), Some(text)) = (after.source(path)?, draft.document()) else { continue };
        let [old, new] = [&mut old, &mut new]
            .map(|all| all.remove(&after.tree.name_of(path)).unwrap_or_default());
        let file = CheckedFile { path, text, source: &source, modules: after };
        for found in without(old, new, draft).into_iter().filter(|found| file.is_a_crash(found)) {
            crashes.push((
                path,
                (found.rule == ATTRIBUTE && !found.message().starts_with("Module "))
                    .then(|| file.class_of(&found)),
                found,
            ));
        }
    }
    let attributes = crashes.iter().filter(|(_, class, _)| class.is_some());
    let evidence =
        Evidence::gather(&Vec::from_iter(attributes.map(|(.., one)| one.subject())), sides)?;
    let is_there = |class: &str, name| {
        GUESSES.contains(&class) || assigned.contains(name) || evidence.may_have(class, name)
    };
    let crashes = crashes.iter().filter(|(_, class, found)| {
        !class.as_ref().is_some_and(|class| is_there(class, found.subject()))
    });
    let finding = |(path, _, found): &(&RelPath, _, Diagnostic)| Finding {
        rule: Some(found.rule.clone()),
        ..super::finding(Check::Type, false, path, found.start().line, found.message().to_owned())
    };
    Ok(crashes.map(finding).collect())
}

/// The findings of `new` that `old` lacks. One that is on an unchanged line is paired with one on
/// that very line, so that what is left over is on the lines that the patch wrote.
fn without(mut old: Vec<Diagnostic>, mut new: Vec<Diagnostic>, draft: &Draft) -> Vec<Diagnostic> {
    let Some((original, patched)) = draft.original_document().zip(draft.document()) else {
        return new;
    };
    let splices = Splice::between(original.text(), patched.text());
    let moved = |line: usize| {
        let start = original.span(&(line - 1..line)).start;
        let (above, rest) = splices.split_at(splices.partition_point(|one| one.range.end <= start));
        let is_rewritten = rest.first().is_some_and(|next| next.range.start <= start);
        let growth = above.iter().map(Splice::growth).sum();
        (!is_rewritten).then(|| patched.index(start.saturating_add_signed(growth)) + 1)
    };
    for is_exact in [true, false] {
        new.retain(|found| {
            let is_same = |earlier: &Diagnostic| {
                (&earlier.rule, earlier.subject()) == (&found.rule, found.subject())
                    && moved(earlier.start().line) == is_exact.then(|| found.start().line)
            };
            old.iter().position(is_same).map(|index| old.swap_remove(index)).is_none()
        });
    }
    new
}

/// A patched file that ty has read.
struct CheckedFile<'a> {
    path: &'a RelPath,
    text: &'a Document,
    source: &'a Module,
    modules: &'a Modules<'a>,
}

impl CheckedFile<'_> {
    fn offset(&self, found: &Diagnostic) -> usize {
        let (line, column) = (found.start().line - 1, found.start().column - 1);
        let before = self.text.get(line).unwrap_or_default().chars().take(column);
        self.text.start_of(line) + before.map(char::len_utf8).sum::<usize>()
    }

    /// Whether the line would raise, and its code does not expect that.
    fn is_a_crash(&self, found: &Diagnostic) -> bool {
        let (at, message) = (self.offset(found), found.message());
        let is_guarded = |guard: &Guard, is_caught| {
            is_caught || guard.when >= When::Probed || self.modules.wrote_handler(self.path, guard)
        };
        let around = self.source.guarded.iter().filter(|(range, _)| range.contains(&at));
        let mut guards = around.map(|(_, guard)| guard);
        let owner = found.quoted().next().unwrap_or_default();
        // The package's own modules have checks that know more.
        let is_own_module = message.starts_with("Module ")
            && owner.split('.').next() == Some(self.modules.tree.package());
        // ty does not know mypy's codes, as in `# type: ignore[attr-defined]`.
        let is_silenced = self
            .text
            .get(found.start().line - 1)
            .is_some_and(|line| line.contains("# type: ignore"));
        // A class seems to take no arguments if ty cannot see the decorator that gives it some.
        if is_own_module
            || is_silenced
            || found.quoted().any(|name| ["object", "object.__init__"].contains(&name))
        {
            return false;
        }
        match &*found.rule {
            // Where only some members of a union are at fault, such as `None`, the code may know better.
            ATTRIBUTE => {
                !message.contains(" in union `")
                    && !guards.any(|one| is_guarded(one, one.caught.missing_attribute))
            }
            "not-callable" if message.contains(" | ") || owner == "None" => false,
            "missing-module-member" if message.contains("` has no member `") => {
                let imports = self.source.imports.iter().filter(|import| import.at == at);
                let mut guards = imports.map(|import| &import.guard);
                guards.any(|one| !is_guarded(one, one.caught.missing_member || one.after.is_some()))
            }
            rule => {
                (rule == "not-callable" || ARGUMENTS.contains(&rule))
                    && !guards.any(|one| is_guarded(one, one.caught.wrong_call))
            }
        }
    }

    /// The name of the class that lacks an attribute.
    fn class_of(&self, found: &Diagnostic) -> String {
        let owner = found.quoted().next().unwrap_or_default().trim_start_matches(['(', '<']);
        let owner = owner.trim_start_matches("type[").trim_start_matches("class '");
        if !owner.starts_with("Self@") {
            return first_word(owner).to_owned();
        }
        let (at, outline) = (self.offset(found), self.text.outline());
        let is_class = |header: usize| self.text.text()[header..].trim_start().starts_with("class");
        let class = outline.around(&(at..at)).find(|scope| is_class(scope.header));
        class.map_or("", |scope| scope.own_name()).to_owned()
    }
}
