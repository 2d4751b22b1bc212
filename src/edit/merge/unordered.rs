//! Places imports and whole defs, whose order among other imports or defs does not matter.

use std::collections::HashSet;
use std::ops::Range;

use super::StatementDiff;
use super::statements::{Form, Statements, normalized};
use crate::edit::{Splice, indent, only};

impl StatementDiff<'_> {
    /// Places a change that only adds or removes imports, or only adds classes and defs.
    pub(super) fn place_unordered(
        &self,
        base: Range<usize>,
        ours: Range<usize>,
        later: &Statements,
    ) -> Option<Vec<Splice>> {
        let sides = [(self.base, base.clone()), (self.ours, ours.clone())];
        let all = sides.into_iter().flat_map(|(file, all)| all.map(move |index| (file, index)));
        let mut code = all.filter(|(file, index)| !file.tokens(*index).is_empty()).peekable();
        if code.peek().is_some() && code.all(|(file, index)| file.is_import(index)) {
            self.place_imports(base, ours, later)
        } else {
            base.is_empty().then(|| self.place_defs(base.start, ours, later))?
        }
    }

    fn place_imports(
        &self,
        removed: Range<usize>,
        added: Range<usize>,
        later: &Statements,
    ) -> Option<Vec<Splice>> {
        let (Self { base, ours, .. }, mut splices) = (self, Vec::new());
        let is_same = |file: &Statements, index, theirs| {
            later.form(Form::Flat).get(theirs) == file.form(Form::Flat).get(index)
        };
        for index in removed.clone().filter(|&index| !base.text(index).trim().is_empty()) {
            let bare = base.form(Form::Bare).get(index)?;
            match base.same_import(index, later) {
                Some(theirs) if is_same(base, index, theirs) => {
                    splices.push(Splice { range: later.bytes(theirs), text: String::new() });
                }
                None if later.form(Form::Bare).iter().all(|line| line.trim() != bare.trim()) => {}
                _ => return None,
            }
        }
        let is_new = |&index: &usize| {
            ours.same_import(index, later).is_none_or(|theirs| !is_same(ours, index, theirs))
        };
        let text: String = added.filter(is_new).map(|index| ours.text(index)).collect();
        if !text.trim().is_empty() {
            // They go next to the nearest import of the same group that upstream still has.
            let margin = indent(text.trim_start_matches('\n'));
            let is_in_group = |&index: &usize| {
                base.tokens(index).is_empty()
                    || (base.is_import(index) && indent(base.text(index)) == margin)
            };
            let theirs = |index| base.same_import(index, later);
            let above = (0..removed.start).rev().take_while(is_in_group).find_map(theirs);
            let below = || (removed.start..base.count()).take_while(is_in_group).find_map(theirs);
            let at = above.map(|index| index + 1).or_else(below)?;
            splices.push(Splice::insert(later.start(at), text));
        }
        Some(splices)
    }

    /// New defs stay below the one that they followed.
    fn place_defs(
        &self,
        at: usize,
        added: Range<usize>,
        later: &Statements,
    ) -> Option<Vec<Splice>> {
        let (base, bytes) = (&self.base.file, self.ours.span(&added));
        let mut defs = Vec::from_iter(&self.ours.file.outline().scopes);
        defs.retain(|def| bytes.start <= def.range.start && def.range.end <= bytes.end);
        let is_in_a_def = |index: usize| {
            let first = self.ours.tokens(index).first().map(|token| token.at);
            first.is_none_or(|at| defs.iter().any(|def| def.range.contains(&at)))
        };
        let is_new = defs.iter().all(|def| !later.file.defines(&def.name));
        let (first, offset) = (defs.first()?, self.base.start(at));
        let above = base.outline().scopes.iter().rfind(|scope| {
            scope.indent == first.indent
                && base.text().get(scope.range.end..offset).is_some_and(|gap| gap.trim().is_empty())
        })?;
        let same = only(later.file.outline().named(&above.name))?;
        let gap = if above.indent.is_empty() { "\n\n" } else { "\n" };
        let text = format!("{gap}{}\n", self.ours.text_of(&added).trim_matches('\n'));
        (added.clone().all(is_in_a_def) && is_new && same.indent == above.indent)
            .then(|| vec![Splice::insert(same.range.end, text)])
    }
}

impl Statements {
    fn is_import(&self, index: usize) -> bool {
        self.tokens(index).first().is_some_and(|first| *first == "import" || *first == "from")
    }

    /// The only statement of `later` that imports from the same module in the same scope.
    pub(super) fn same_import(&self, index: usize, later: &Self) -> Option<usize> {
        let line = self.form(Form::Bare).get(index).filter(|_| self.is_import(index))?;
        let scope = self.file.scope_of(&self.bytes(index));
        only((0..later.count()).filter(|&other| {
            later.form(Form::Bare).get(other) == Some(line)
                && later.file.scope_of(&later.bytes(other)) == scope
        }))
    }
}

/// Adds the imports that `code` used in `ours`, and that the file it has moved to lacks.
pub fn imports_for(code: &str, ours: &Statements, later: &Statements) -> Option<Splice> {
    fn words(text: &str) -> HashSet<&str> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').collect()
    }
    let dotted = |tokens| normalized(tokens, Form::Flat).replace(" . ", ".");
    let (used, known, mut text) = (words(code), words(later.file.text()), String::new());
    let imports = (0..ours.count()).filter(|&index| {
        ours.file.outline().imports.contains(&ours.start(index)) && !code.contains(ours.text(index))
    });
    for tokens in &Vec::from_iter(imports.map(|index| ours.tokens(index))) {
        let Some(keyword) = tokens.iter().position(|token| *token == "import") else { continue };
        let (head, names) = tokens.split_at(keyword + 1);
        // A relative import would name another module in the other file.
        if head.get(1).is_some_and(|module| module.text.starts_with('.')) {
            continue;
        }
        let names = names.first().and_then(|list| list.inside.as_deref()).unwrap_or(names);
        for name in names.split(|token| *token == ",") {
            let bound = name.iter().skip_while(|token| **token != "as").nth(1).or(name.first());
            if bound.is_some_and(|bound| used.contains(bound.text) && !known.contains(bound.text)) {
                text += &format!("{} {}\n", dotted(head), dotted(name));
            }
        }
    }
    let outline = later.file.outline();
    let last = outline.imports.iter().rfind(|&&start| start < outline.preamble);
    let end = |start| outline.statements[outline.statements.partition_point(|&own| own <= start)];
    let at = last.map_or(outline.preamble, |&start| end(start));
    (!text.is_empty()).then(|| Splice::insert(at, text))
}
