//! Imports and whole defs, which mean the same wherever they stand among their like.

use std::collections::HashSet;
use std::ops::Range;

use super::Changes;
use super::anchored::indent;
use super::statements::{Form, Statements, spelled};
use crate::edit::Splice;
use crate::python::first_word;

/// Places a change that only adds or removes imports, or only adds classes and defs.
pub fn place(
    changes: &Changes,
    base: Range<usize>,
    ours: Range<usize>,
    later: &Statements,
) -> Option<Vec<Splice>> {
    let are_imports = |file: &Statements, all: &Range<usize>| {
        all.clone().all(|index| is_import(file, index) || file.tokens(index).is_empty())
    };
    if are_imports(changes.base, &base) && are_imports(changes.ours, &ours) {
        imports(changes, base, ours, later)
    } else {
        base.is_empty().then(|| defs(changes, base.start, ours, later))?
    }
}

fn is_import(file: &Statements, index: usize) -> bool {
    file.tokens(index).first().is_some_and(|first| *first == "import" || *first == "from")
}

/// The one statement of `later` that imports from the same module, at the same level.
pub fn same_import(file: &Statements, index: usize, later: &Statements) -> Option<usize> {
    let place = |file: &'_ Statements, index: usize| {
        file.file.scope_of(&file.span(&(index..index + 1))).map(str::to_owned)
    };
    let line = file.form(Form::Bare).get(index).filter(|_| is_import(file, index))?;
    let alike = later
        .form(Form::Bare)
        .iter()
        .enumerate()
        .filter(|(other, text)| *text == line && place(later, *other) == place(file, index));
    if let [(only, _)] = Vec::from_iter(alike)[..] { Some(only) } else { None }
}

fn imports(
    changes: &Changes,
    base: Range<usize>,
    ours: Range<usize>,
    later: &Statements,
) -> Option<Vec<Splice>> {
    let (flat, mut splices) = (later.form(Form::Flat), Vec::new());
    let has_code = base.clone().any(|index| is_import(changes.base, index))
        || ours.clone().any(|index| is_import(changes.ours, index));
    has_code.then_some(())?;
    for index in
        base.clone().filter(|&index| !changes.base.text_of(&(index..index + 1)).trim().is_empty())
    {
        let bare = changes.base.form(Form::Bare).get(index)?;
        match same_import(changes.base, index, later) {
            Some(own) if flat.get(own) == changes.base.form(Form::Flat).get(index) => {
                splices.push(Splice { range: later.span(&(own..own + 1)), text: String::new() });
            }
            None if later.form(Form::Bare).iter().all(|line| line.trim() != bare.trim()) => {}
            _ => return None,
        }
    }
    let has_it = |index: usize| {
        same_import(changes.ours, index, later)
            .is_some_and(|own| flat.get(own) == changes.ours.form(Form::Flat).get(index))
    };
    let text: String = ours
        .clone()
        .filter(|&index| !has_it(index))
        .map(|index| changes.ours.text_of(&(index..index + 1)))
        .collect();
    if !text.trim().is_empty() {
        let margin = indent(text.trim_start_matches('\n'));
        let is_beside = |&index: &usize| {
            changes.base.tokens(index).is_empty()
                || (is_import(changes.base, index)
                    && indent(changes.base.text_of(&(index..index + 1))) == margin)
        };
        let own = |index| same_import(changes.base, index, later);
        let below_one =
            (0..base.start).rev().take_while(is_beside).find_map(own).map(|index| index + 1);
        let at = below_one
            .or_else(|| (base.start..changes.base.count()).take_while(is_beside).find_map(own))?;
        splices.push(Splice::insert(later.span(&(at..at)).start, text));
    }
    Some(splices)
}

/// New defs stay below the one that they followed.
fn defs(
    changes: &Changes,
    at: usize,
    ours: Range<usize>,
    later: &Statements,
) -> Option<Vec<Splice>> {
    let (added, outline) = (changes.ours.span(&ours), changes.ours.file.outline());
    let own = Vec::from_iter(
        outline
            .scopes
            .iter()
            .filter(|scope| added.start <= scope.range.start && scope.range.end <= added.end),
    );
    let is_covered = |index: usize| {
        changes
            .ours
            .tokens(index)
            .first()
            .is_none_or(|first| own.iter().any(|scope| scope.range.contains(&first.at)))
    };
    let is_new = own.iter().all(|scope| later.file.outline().named(&scope.name).next().is_none());
    let (base, offset) = (&changes.base.file, changes.base.span(&(at..at)).start);
    let above = base.outline().scopes.iter().rfind(|scope| {
        Some(&scope.indent) == own.first().map(|first| &first.indent)
            && base.text().get(scope.range.end..offset).is_some_and(|gap| gap.trim().is_empty())
    })?;
    let [same] = Vec::from_iter(later.file.outline().named(&above.name))[..] else { return None };
    let gap = if above.indent.is_empty() { "\n\n" } else { "\n" };
    let text = format!("{gap}{}\n", changes.ours.text_of(&ours).trim_matches('\n'));
    (ours.clone().all(is_covered) && is_new && same.indent == above.indent)
        .then(|| vec![Splice::insert(same.range.end, text)])
}

/// The imports that `code` had in `ours`, and lacks in the file that it has moved to.
pub fn imports_for(code: &str, ours: &Statements, later: &Statements) -> Option<Splice> {
    fn words(text: &str) -> HashSet<&str> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').collect()
    }
    let (used, known, mut text) = (words(code), words(later.file.text()), String::new());
    for index in (0..ours.count()).filter(|&index| {
        let statement = ours.text_of(&(index..index + 1));
        ["import", "from"].contains(&first_word(statement)) && !code.contains(statement)
    }) {
        let line = spelled(&ours.tokens(index), Form::Flat).replace(" . ", ".");
        let Some((module, names)) =
            line.split_once("import ").filter(|(module, _)| !module.starts_with("from."))
        else {
            continue;
        };
        for name in names.split(" , ") {
            let bound = first_word(name.rsplit(' ').next().unwrap_or(name));
            text.extend(
                (used.contains(bound) && !known.contains(bound))
                    .then(|| format!("{module}import {name}\n")),
            );
        }
    }
    let outline = later.file.outline();
    let last = outline.imports.iter().rfind(|&&start| start < outline.preamble);
    let end = |start| outline.statements[outline.statements.partition_point(|&own| own <= start)];
    let at = last.map_or(outline.preamble, |&start| end(start));
    (!text.is_empty()).then(|| Splice::insert(at, text))
}
