//! Makes a manifest that fits one release fit another as well, edit by edit.

use std::slice::from_ref;

use itertools::Itertools;

use super::carry::{Carried, Trees, judge, remarks};
use super::fixes::{edits_every_match, fixes};
use super::rewrite::{Fix, Position, Rewrite};
use super::workdir::Resolver;
use super::{Conflict, EditOutcome, RebasedEdit};
use crate::author::editor::ManifestEditor;
use crate::author::tables::{edit_count, set_text};
use crate::base::{EditName, Finding, RelPath, Result, refused};
use crate::diff::{ChangeSet, FileChange, is_same};
use crate::edit::{Document, InsertedLines, Splice, TextOp};
use crate::patch::Edit;
use crate::plan::{Outcome, Plan};
use crate::tree::{Tree, text_of};

/// Rebases one manifest.
pub struct Rebaser<'a, 't> {
    pub editor: ManifestEditor<'a>,
    pub remarks: Vec<Finding>,
    trees: &'a mut Trees<'t>,
    /// How many edits of the revised manifest come before the current one, and how many after it.
    done: usize,
    left: usize,
    /// Version bounds that admit only the old release, and only the new one.
    bounds: Option<[String; 2]>,
}

impl<'a, 't> Rebaser<'a, 't> {
    pub fn new(mut editor: ManifestEditor<'a>, trees: &'a mut Trees<'t>) -> Self {
        let versions = trees.old.version().zip(trees.new.version());
        if let (Some((from, to)), Some(range)) = (versions, &editor.patch.versions)
            && let Some(wider) = range.widened(from, to)
        {
            set_text(editor.manifest.as_item_mut(), "versions", &wider);
        }
        let bounds = versions.and_then(|(from, to)| from.bounds_against(to));
        Self { done: 0, left: editor.patch.edits.len(), editor, remarks: Vec::new(), trees, bounds }
    }

    pub fn run(&mut self, resolver: &mut Resolver) -> Result<Vec<RebasedEdit>> {
        let mut edits = Vec::new();
        for (index, edit) in self.editor.patch.edits.iter().enumerate() {
            self.left -= 1;
            let required = Edit { optional: false, ..edit.clone() };
            let (in_old, known) = (self.trees.change_in_old(&required)?, self.remarks.len());
            let part = format!("edit-{}", index + 1);
            let outcome = match self.edit(&required, edit.optional, &in_old, &part, resolver)? {
                EditOutcome::Conflict(Conflict { reason, .. }) if edit.optional => {
                    let message = format!("it is not required, and is no longer made: {reason}");
                    self.remarks
                        .extend((!in_old.is_empty()).then(|| Finding::warning("lost", message)));
                    EditOutcome::Skipped
                }
                outcome => outcome,
            };
            self.trees.old.apply(&in_old);
            self.done = edit_count(&self.editor.manifest) - self.left;
            let name = EditName { edit: index + 1, id: edit.id.clone(), hunk: None };
            self.remarks[known..].iter_mut().for_each(|remark| remark.edit = Some(name.clone()));
            edits.push(RebasedEdit { name, at: edit.at.clone(), outcome });
        }
        Ok(edits)
    }

    /// Rebases one edit, which changes the old release by `in_old`. `part` names it in the workdir.
    fn edit(
        &mut self,
        edit: &Edit,
        is_optional: bool,
        in_old: &ChangeSet,
        part: &str,
        resolver: &mut Resolver,
    ) -> Result<EditOutcome> {
        let plan = Plan::of_edits(&self.trees.new, from_ref(edit))?;
        let (report, in_new) = (&plan.patches[0], plan.fits().then(|| plan.change_set()));
        let conflict = |why: &str| {
            let failures = report.failures().join("; ");
            Ok(EditOutcome::Conflict(Conflict::because(format!("{failures}; {why}"))))
        };
        let verdict = in_new.as_ref().map_or(Ok(None), |_| self.judge_fit(edit, in_old, &plan))?;
        let (mut carried, evidence) = match (&in_new, verdict) {
            (Some(changes), Some(notes)) => (Carried { notes, ..Carried::of(changes) }, None),
            _ if in_old.is_empty() => {
                return conflict("it changes nothing in the old release to go by");
            }
            _ => self.trees.carry_edit(edit, in_old, &plan)?,
        };
        self.trees.judge_with_earlier(in_old, &mut carried)?;
        self.trees.look_for_removed(in_old, &mut carried)?;
        let is_by_hand = (!is_optional || carried.conflicts.is_empty())
            && resolver.resolve(part, &mut carried, &self.trees.new)?;
        let wanted = carried.change_set(&self.trees.new)?;
        self.remarks.extend(remarks(&carried.notes));
        let outcome = if let Some((_, conflict)) = carried.conflicts.pop_first() {
            // One that is not required would still be made, in the wrong place.
            let is_made = is_optional && in_new.is_some_and(|changes| !changes.is_empty());
            if is_made && self.write(&[(None, Fix::Needless)], &ChangeSet::new(), in_old)?.is_none()
            {
                return Err(refused!("{}; give that edit `versions`", conflict.reason));
            }
            return Ok(EditOutcome::Conflict(conflict));
        } else if in_new.is_some_and(|changes| is_same(&changes, &wanted)) {
            match report.outcome {
                Outcome::Skipped => EditOutcome::Skipped,
                Outcome::AlreadyPresent => EditOutcome::AlreadyPresent,
                _ => EditOutcome::Fits,
            }
        } else {
            let mut fixes = fixes(edit, &wanted, evidence.filter(|_| !is_by_hand), &self.trees.new);
            // An edit of every match must not become a diff of only the old release's matches.
            if !is_by_hand && edit.text_op().is_some_and(edits_every_match) {
                fixes.retain(|(_, fix)| !matches!(fix, Fix::Diff(_)));
            }
            let Some(outcome) = self.write(&fixes, &wanted, in_old)? else {
                if !is_optional {
                    resolver.offer(part, &carried.files, &self.trees.new)?;
                }
                return conflict("the new release may have other matches");
            };
            outcome
        };
        self.trees.new.apply(&wanted);
        Ok(if is_by_hand && wanted.is_empty() { EditOutcome::GivenUp } else { outcome })
    }

    /// For an edit that fits the new release as it is, and gives `plan` there: the notes on it, or
    /// `None` if it does not do there what it did in the old one.
    fn judge_fit(
        &self,
        edit: &Edit,
        in_old: &ChangeSet,
        plan: &Plan,
    ) -> Result<Option<Vec<String>>> {
        let mut notes = Vec::new();
        for (path, change) in in_old {
            // The manifest's author has provided for the new release with another file, or not at all.
            let is_used = plan.patches[0].edits.iter().any(|one| one.file.as_ref() == Some(path));
            let Some(draft) = plan.files.get(path).filter(|_| is_used) else { continue };
            let now = FileChange { before: draft.original.clone(), after: draft.content() };
            let ([old, ours], theirs) = (change.texts(), text_of(&now.before));
            // A guard that is no part of the edit's own result is the author's word on upstream's fix.
            let has = |file: &Document, guard| file.has_guard(guard, &edit.within);
            if edit.already_contains.iter().any(|guard| has(&theirs, guard) && !has(&ours, guard)) {
                continue;
            }
            match edit.text_op() {
                Some(op) if edits_every_match(op) => {
                    let [was, is] = [change, &now].map(changed_scopes);
                    let note = format!("{path}: its matches were in {was}, and are now in {is}");
                    notes.extend((was != is && !is.is_empty()).then_some(note));
                    continue;
                }
                Some(TextOp::Decorate { .. }) => continue,
                Some(op @ TextOp::Replace { one_of, .. })
                    if one_of.len() > 1 && anchor(op, edit, &old) != anchor(op, edit, &theirs) =>
                {
                    continue;
                }
                None if edit.diff().is_none()
                    || change.before.is_none()
                    || change.after.is_none() =>
                {
                    continue;
                }
                _ => {}
            }
            let Ok(more) = judge(path, change, &now.before, &now.after) else { return Ok(None) };
            notes.extend(more);
        }
        Ok(Some(notes))
    }

    /// Writes the first fix that makes the `wanted` changes to the new release, and still makes the
    /// changes `in_old` to the old one.
    fn write(
        &mut self,
        fixes: &[(Option<RelPath>, Fix)],
        wanted: &ChangeSet,
        in_old: &ChangeSet,
    ) -> Result<Option<EditOutcome>> {
        for position in [Position::Last, Position::First, Position::Separate, Position::Unguarded] {
            for (file, fix) in fixes {
                let rewrite =
                    Rewrite { fix, position, file: file.as_ref(), bounds: self.bounds.as_ref() };
                let Some(manifest) = rewrite.of(&self.editor.manifest, self.done) else { continue };
                let mut trial = self.editor.clone();
                trial.manifest = manifest;
                let Ok(patch) = trial.read() else { continue };
                let edits = &patch.edits[self.done..patch.edits.len() - self.left];
                let gives = |tree, changes| {
                    let plan = Plan::of_edits(tree, edits);
                    plan.map(|plan| plan.fits() && is_same(&plan.change_set(), changes))
                };
                let replaces_old = position >= Position::Separate && self.bounds.is_none();
                if gives(&self.trees.new, wanted)?
                    && (replaces_old || gives(&self.trees.old, in_old)?)
                {
                    self.editor = trial;
                    return Ok(Some(match fix {
                        Fix::Guard(_) | Fix::Needless => EditOutcome::AlreadyPresent,
                        _ => EditOutcome::Rebased { file: file.clone() },
                    }));
                }
            }
        }
        Ok(None)
    }
}

/// The text that an edit matches in a file.
fn anchor<'a>(op: &TextOp, edit: &Edit, file: &'a Document) -> Option<&'a str> {
    Some(&file.text()[op.fit(file, &edit.within, &InsertedLines::default()).ok()?.anchor])
}

/// The classes and defs that a change is in, as words.
fn changed_scopes(change: &FileChange) -> String {
    let [before, after] = change.texts();
    let splices = Splice::between(before.text(), after.text());
    let names = splices.iter().map(|splice| {
        before.scope_of(&splice.range).map_or("the top level".into(), |name| format!("`{name}`"))
    });
    names.sorted().dedup().join(", ")
}
