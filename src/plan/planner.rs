//! Works through the edits in order, and gives each its outcome.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::action::Actions;
use super::draft::{Body, Draft};
use super::explain::{Explainer, not_text};
use super::history::EditId;
use super::outcome::{EditReport, Outcome, PatchReport};
use super::{Plan, moved, order};
use crate::base::{Case, Error, Finding, RelPath, Result, Sha256, Version, Versions, limits};
use crate::edit::{Document, InsertedLines, Miss, Splice, TextOp};
use crate::patch::{Edit, Op, Patch, Source};
use crate::tree::Tree;

pub struct Planner<'a> {
    pub tree: &'a dyn Tree,
    /// This package's patches.
    pub patches: Vec<&'a Patch>,
    /// The names of the patches of all packages that are to be applied, and of the obsolete ones.
    names: HashSet<&'a str>,
    obsolete: HashSet<&'a str>,
    /// The patches that are skipped or obsolete, and why.
    skipped: HashMap<&'a str, (Outcome, String)>,
    inserted: InsertedLines<'a>,
    pub files: BTreeMap<RelPath, Draft>,
    /// Bytes read and written so far.
    bytes: usize,
    finished: Vec<PatchReport>,
    /// The reports of the current patch's edits.
    pub edits: Vec<EditReport>,
    missing: Vec<moved::Missing>,
    pub explainer: Explainer,
    /// Every file of the tree with its size, once a moved file has been looked for.
    pub sizes: Vec<(Option<u64>, RelPath)>,
}

impl<'a> Planner<'a> {
    /// `unfit` are the optional patches to leave out, and why.
    pub fn new(
        tree: &'a dyn Tree,
        all: &[&'a Patch],
        unfit: &HashMap<&str, String>,
    ) -> Result<Self> {
        let (mut names, mut obsolete, mut skipped) =
            (HashSet::new(), HashSet::new(), HashMap::new());
        for patch in all {
            match order::skip_reason(patch, tree, unfit)? {
                Some(why) => {
                    obsolete.extend((why.0 == Outcome::Obsolete).then_some(patch.name()));
                    skipped.insert(patch.name(), why);
                }
                // Only a patch that was asked for meets a `requires`.
                None if patch.source == Source::Automatic => {}
                None => _ = names.insert(patch.name()),
            }
        }
        let patches: Vec<_> = all.iter().copied().filter(|p| p.package == tree.package()).collect();
        let edits = patches.iter().flat_map(|patch| &patch.edits);
        Ok(Self {
            tree,
            inserted: InsertedLines::of(edits.filter_map(Edit::text_op)),
            patches,
            names,
            obsolete,
            skipped,
            files: BTreeMap::new(),
            bytes: 0,
            finished: Vec::new(),
            edits: Vec::new(),
            missing: Vec::new(),
            explainer: Explainer::default(),
            sizes: Vec::new(),
        })
    }

    /// `watch` sees the files after each patch.
    pub fn run(
        mut self,
        mut watch: impl FnMut(&PatchReport, &BTreeMap<RelPath, Draft>),
    ) -> Result<Plan> {
        let (mut findings, mut diffs) = (Vec::new(), self.prescan()?);
        for patch @ Patch { name, tested, .. } in self.patches.clone() {
            let not_tried = self.why_not_tried(patch);
            if not_tried.is_none() {
                for (index, edit) in patch.edits.iter().enumerate() {
                    self.edit(index + 1, edit, diffs.remove(&(self.finished.len(), index)))?;
                }
                if let (Some(tested), Some(_)) = (tested, self.version_mismatch(tested)) {
                    let message =
                        format!("`{name}` is untested on this release; it was tested on {tested}");
                    findings.push(Finding::note("untested", message));
                }
            }
            let mut report =
                PatchReport::new(name, patch.revision(), std::mem::take(&mut self.edits));
            if let Some((outcome, reason)) = not_tried {
                report =
                    PatchReport { outcome, reason: Some(reason), at: patch.at.clone(), ..report };
            }
            report.upstream = patch.upstream.clone();
            report.automatic = patch.source == Source::Automatic;
            watch(&report, &self.files);
            self.finished.push(report);
        }
        moved::suggest_files(self.tree, &self.missing, &mut self.finished)?;
        Ok(Plan { files: self.files, patches: self.finished, findings })
    }

    /// Why no edit of `patch` is to be tried, if there is a reason.
    pub(super) fn why_not_tried(&self, patch: &Patch) -> Option<(Outcome, String)> {
        (self.skipped.get(patch.name()).cloned())
            .or_else(|| Some((Outcome::WrongVersion, self.version_mismatch(&patch.versions)?)))
            .or_else(|| order::dependency_failure(patch, &self.names, &self.obsolete))
    }

    /// Why the tree's version is not among `versions`, if it isn't.
    fn version_mismatch(&self, versions: &Option<Versions>) -> Option<String> {
        let (versions, package) = (versions.as_ref()?, self.tree.package());
        let what = match self.tree.version() {
            Some(version) if versions.contains(version) => return None,
            Some(version) if !version.is_placeholder() => format!("this is {version}"),
            Some(version) => format!(
                "this copy calls itself {version}, as any build with no tags does; give --assume-version"
            ),
            None => "this copy states no version; give --assume-version".into(),
        };
        Some(format!("it is for {package} {versions}, and {what}"))
    }

    /// The report of an edit that is for other releases, if it is.
    pub(super) fn passed_over(&self, edit: &Edit) -> Result<Option<EditReport>> {
        if !edit.is_for(self.tree)? {
            return Ok(Some(Outcome::Skipped.because("no file has the text of `only-if`")));
        }
        let is_known = self.tree.version().is_some_and(|version| !version.is_placeholder());
        let outcome = if is_known { Outcome::Skipped } else { Outcome::WrongVersion };
        Ok(self.version_mismatch(&edit.versions).map(|why| outcome.because(why)))
    }

    fn edit(&mut self, number: usize, edit: &Edit, actions: Option<Actions>) -> Result<()> {
        let first = self.edits.len();
        let is_placeholder = self.tree.version().is_some_and(Version::is_placeholder);
        let planned = match (self.passed_over(edit)?, &edit.op, actions) {
            (Some(report), ..) => {
                self.edits.push(report);
                Ok(())
            }
            (None, Op::Diff(diff), Some(actions)) => self.diff(edit, diff, actions),
            (None, Op::AddFolder(files), _) => self.add_folder(edit, files),
            (None, ..) => self.file_edit(edit),
        };
        match planned {
            Err(error)
                if edit.optional && matches!(error.case, Case::NotAFile | Case::NotAFolder) =>
            {
                // A report names a file only if its text decided the outcome.
                let left_out = Some(edit.file.first().map(RelPath::to_string).unwrap_or_default());
                let reason = "a folder or a link is in the way of its file";
                self.edits.push(EditReport { left_out, ..Outcome::FileMissing.because(reason) });
            }
            planned => planned?,
        }
        for report in &mut self.edits[first..] {
            (report.name.edit, report.name.id) = (number, edit.id.clone());
            report.at = report.at.take().or_else(|| edit.at.clone());
            let is_a_guess = is_placeholder && report.outcome == Outcome::WrongVersion;
            if edit.optional && report.outcome.is_failure() && !is_a_guess {
                let reason = report.reason.take().unwrap_or_default();
                report.reason = Some(format!("not required; {}: {reason}", report.outcome));
                report.outcome = Outcome::Skipped;
            }
        }
        Ok(())
    }

    fn file_edit(&mut self, edit: &Edit) -> Result<()> {
        let Some(path) = self.first_existing(&edit.file)?.or(edit.file.first()) else {
            return Err(Error::invalid("an edit names no file"));
        };
        let before = self.files[path].sha256();
        let report = match (self.guard(edit, &[path]), &edit.op) {
            (Some(report), _) => report,
            (None, Op::AddFile { text }) => self.add(path, Body::Text(Document::new(text)))?,
            (None, Op::Text(op)) if before.is_none() => self.file_missing(&edit.file, op.anchors()),
            (None, Op::DeleteFile { .. }) if before.is_none() && self.is_deleted_by_hand(path) => {
                EditReport::new(Outcome::AlreadyPresent)
            }
            (None, _) if before.is_none() => self.file_missing(&edit.file, None::<String>),
            (None, Op::Text(op)) => self.text(path, op, &edit.within)?,
            (None, Op::ReplaceFile { sha256, text }) => {
                self.replace_or_delete(path, sha256, Some(text))?
            }
            (None, Op::DeleteFile { sha256 }) => self.replace_or_delete(path, sha256, None)?,
            (None, Op::Diff(_) | Op::AddFolder(_)) => unreachable!("these have several files"),
        };
        self.record(report, path, before);
        Ok(())
    }

    /// The edit that is being planned.
    pub fn author(&self) -> EditId {
        EditId { patch: self.finished.len(), edit: self.edits.len() }
    }

    pub fn record(&mut self, report: EditReport, path: &RelPath, before: Option<Sha256>) {
        let after = self.files[path].sha256();
        self.edits.push(EditReport { file: Some(path.clone()), before, after, ..report });
    }

    /// The file, read from the tree on first use.
    pub fn draft(&mut self, path: &RelPath) -> Result<&mut Draft> {
        if !self.files.contains_key(path) {
            let original = self.tree.read(path)?;
            self.count_bytes(original.as_ref().map_or(0, |content| content.bytes.len()))?;
            self.files.insert(path.clone(), Draft::new(original));
        }
        Ok(self.files.get_mut(path).expect("it was just put there"))
    }

    fn count_bytes(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        Self::check_total(self.bytes)
    }

    pub(super) fn check_total(bytes: usize) -> Result<()> {
        limits::check(bytes, limits::ALL_FILES, Case::Refused, "the sum of the files to edit")
    }

    pub fn first_existing<'p>(&mut self, paths: &'p [RelPath]) -> Result<Option<&'p RelPath>> {
        for path in paths {
            if self.draft(path)?.exists() {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// The outcome that `already-contains` or `must-contain` decides, if either does.
    pub fn guard(&self, edit: &Edit, paths: &[&RelPath]) -> Option<EditReport> {
        let files: Vec<_> = paths.iter().filter_map(|&path| self.files[path].document()).collect();
        let is_there =
            |guard: &String| files.iter().any(|file| file.has_guard(guard, &edit.within));
        if edit.already_contains.iter().any(is_there) {
            return Some(EditReport::new(Outcome::AlreadyPresent));
        }
        let is_missing = |guard: &&String| !files.iter().any(|file| file.text().contains(*guard));
        let (first, lacking) = (files.first()?, edit.must_contain.iter().find(is_missing)?);
        let reason = format!("the `must-contain` text is not in {}", paths[0]);
        let closest = self.explainer.closest(first, &[], &[lacking.into()]);
        Some(EditReport { closest, ..Outcome::AnchorMissing.because(reason) })
    }

    /// Plans an edit of several files. If it is not required, it is applied whole or not at all.
    pub fn all_or_nothing<'p>(
        &mut self,
        edit: &Edit,
        paths: impl IntoIterator<Item = &'p RelPath>,
        plan: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (first, mut untouched) = (self.edits.len(), Vec::new());
        for path in paths.into_iter().filter(|_| edit.optional) {
            untouched.push((path.clone(), self.draft(path)?.clone()));
        }
        plan(self)?;
        if edit.optional && self.edits[first..].iter().any(|report| report.outcome.is_failure()) {
            self.files.extend(untouched);
            for report in self.edits[first..].iter_mut().filter(|r| r.outcome == Outcome::Applied) {
                report.reason = Some("not required, and another part does not fit".into());
                (report.outcome, report.after) = (Outcome::Skipped, report.before);
            }
        }
        Ok(())
    }

    fn text(&mut self, path: &RelPath, op: &TextOp, within: &[String]) -> Result<EditReport> {
        let Some(document) = self.files[path].document() else { return Ok(not_text(path)) };
        let fit_in = |document: &Document| op.fit(document, within, &self.inserted);
        let fit = fit_in(document);
        let conflict =
            self.line_conflict(path, fit.as_ref().ok(), |original| fit_in(original).ok());
        let splices = match (conflict, fit) {
            (Some(conflict), _) => return Ok(conflict),
            (None, Ok(fit)) => Vec::from_iter(fit.splices.into_iter().map(|s| (s, self.author()))),
            (None, Err(miss)) => {
                let is_unproved = matches!(miss, Miss::Unproved(_));
                let mut report = self.explainer.missed(path, document, &op.anchors(), within, miss);
                if let (true, Some(reason)) = (is_unproved, &mut report.reason) {
                    *reason += "; if it was, say so with `already-contains`";
                }
                return Ok(report);
            }
        };
        self.splice(path, &splices)?;
        Ok(EditReport::fits(splices.is_empty()))
    }

    pub fn splice(&mut self, path: &RelPath, splices: &[(Splice, EditId)]) -> Result<()> {
        self.count_bytes(
            splices.iter().map(|(splice, _)| splice.growth().max(0).unsigned_abs()).sum(),
        )?;
        self.draft(path)?.splice(splices);
        self.check_size(path)
    }

    pub fn replace(&mut self, path: &RelPath, body: Body) -> Result<()> {
        let author = self.author();
        self.draft(path)?.replace(body, author);
        self.count_bytes(self.files[path].text().map_or(0, str::len))?;
        self.check_size(path)
    }

    fn check_size(&self, path: &RelPath) -> Result<()> {
        let size = self.files[path].bytes().map_or(0, |bytes| bytes.len());
        limits::check(size, limits::FILE, Case::Refused, format_args!("{path}, once edited,"))
    }

    /// The report for an edit none of whose `paths` exist.
    pub fn file_missing(
        &mut self,
        paths: &[RelPath],
        anchors: impl IntoIterator<Item = impl Into<String>>,
    ) -> EditReport {
        if let Some(conflict) = paths.iter().find_map(|path| self.file_conflict(path)) {
            return conflict;
        }
        let anchors = anchors.into_iter().map(Into::into).collect();
        self.missing.push(moved::Missing { author: self.author(), paths: paths.to_vec(), anchors });
        let paths: Vec<_> = paths.iter().map(RelPath::as_str).collect();
        Outcome::FileMissing.because(format!("there is no {}", paths.join(" or ")))
    }
}
