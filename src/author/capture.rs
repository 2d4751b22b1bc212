//! `capture`: turns the hand edits in an install into a manifest or a diff.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;
use toml_edit::{Array, ArrayOfTables, DocumentMut, value};

use super::hand_edits::{Baseline, difference, planned_file};
use super::tables::table;
use super::{HandEdits, edits};
use crate::base::{Case, Error, Finding, RelPath, Result, Sha256, limits};
use crate::check::Checks;
use crate::diff::{ChangeSet, DiffOptions, File, FileChange, write_as_git};
use crate::edit::{AnchoredChange, Merge, Similarity, Splice, kept_lines};
use crate::engine::{Run, problems_and_notes};
use crate::patch::{
    AsRead, DEFAULT_PACKAGE, Kind, Loader, Patch, Source, Unsaved, real_path, save,
};
use crate::plan::Plan;
use crate::store::Package;
use crate::tree::{Files, Tree, hash_of, text_of, with_text};

/// What to capture, and the file to write it to.
pub struct Capture<'a> {
    pub name: &'a str,
    pub file: &'a Path,
    pub edits: HandEdits,
}

/// What was captured. Nothing was written if a finding is an error.
#[derive(Default, Serialize)]
pub struct Captured {
    /// The install, and the originals that it was compared with, if any were needed.
    #[serde(skip)]
    pub compared: (PathBuf, Option<PathBuf>),
    pub edits: usize,
    pub files: Vec<RelPath>,
    #[serde(flatten, serialize_with = "problems_and_notes")]
    pub findings: Vec<Finding>,
}

impl Captured {
    pub fn is_ok(&self) -> bool {
        !self.findings.iter().any(Finding::is_error)
    }

    fn fail(&mut self, message: String) {
        self.findings.push(Finding::error("not-captured", message));
    }
}

impl Capture<'_> {
    pub fn run(&self) -> Result<Captured> {
        // `--force` is for the file as it is now, and not for a save during the run.
        let old =
            std::fs::read(self.file).ok().map(|bytes| (real_path(self.file), Sha256::of(bytes)));
        let name = self.edits.environment.package.as_deref().unwrap_or(DEFAULT_PACKAGE);
        let (mut package, python) = self.edits.environment.clone().read_package(name)?;
        let mut captured = Captured::default();
        captured.compared.0 = package.location().to_owned();
        if package.record()?.is_none() && self.edits.against.is_none() {
            let error = Error::refused("this copy has no RECORD to tell which wheel it came from");
            return Err(error.advise("name the originals with --against"));
        } else if package.applied().iter().any(|patch| patch.name == self.name) {
            captured.fail(format!(
                "`{}` is applied, and applied patches are left out, so this one would replace it and lose its edits; give another --name",
                self.name
            ));
            return Ok(captured);
        }
        let edited = self.edits.read(&mut package, &python, Baseline::Given)?;
        (captured.findings, captured.compared.1) = (edited.findings, edited.originals);
        if captured.is_ok() && edited.files.is_empty() {
            captured.fail(
                "there is nothing to capture: apart from applied patches, no file is edited".into(),
            );
        }
        if !captured.is_ok() {
            return Ok(captured);
        }
        let (key, stack) = package
            .taken_patches()?
            .into_iter()
            .partition(|patch| patch.source == Source::Automatic);
        let checks = Checks::new(&python, &self.edits.environment.checks);
        let writer = Writer {
            name: self.name,
            kind: Kind::of(self.file).unwrap_or(Kind::Manifest),
            package: &package,
            stack,
            key,
            edited: &edited.files,
            checks,
        };
        let attempt = writer.best()?;
        captured.findings.extend(attempt.findings);
        if captured.is_ok() {
            (captured.edits, captured.files) =
                (attempt.edits, edited.files.keys().cloned().collect());
            save(&Unsaved::from([(self.file.to_owned(), attempt.bytes)]), &AsRead::from_iter(old))?;
            package.keep_adopted()?;
        }
        Ok(captured)
    }
}

/// Writes the patch for some edited files.
struct Writer<'a> {
    name: &'a str,
    kind: Kind,
    /// It reads as a clean tree.
    package: &'a Package,
    /// The applied patches, and the cache key if that came by itself.
    stack: Vec<Patch>,
    key: Vec<Patch>,
    edited: &'a Files,
    checks: Checks<'a>,
}

/// A patch, which is right unless a finding is an error.
#[derive(Default)]
struct Attempt {
    bytes: Vec<u8>,
    edits: usize,
    findings: Vec<Finding>,
}

impl Attempt {
    fn is_ok(&self) -> bool {
        !self.findings.iter().any(Finding::is_error)
    }

    fn failed(message: String) -> Self {
        let error = Finding::error("not-captured", message).advise("leave it out with --exclude");
        Self { findings: vec![error], ..Self::default() }
    }
}

impl Writer<'_> {
    /// A patch that stands alone if that will do, or else one that requires as few others as it can.
    fn best(&self) -> Result<Attempt> {
        let alone = self.attempt(&[])?;
        let mut required = self.stack.iter().collect_vec();
        if alone.is_ok() || required.is_empty() {
            return Ok(alone);
        }
        let mut best = self.attempt(&required)?;
        if !best.is_ok() || !self.edits_only_own_lines()? {
            return Ok(alone);
        }
        // Halves are dropped before single patches, so that a long stack takes few tries.
        for size in std::iter::successors(Some(required.len().div_ceil(2)), |&size| {
            (size > 1).then(|| size.div_ceil(2))
        }) {
            for part in required.clone().chunks(size).rev() {
                let fewer = required
                    .iter()
                    .copied()
                    .filter(|one| part.iter().all(|other| other.name != one.name))
                    .collect_vec();
                if let Some(attempt) = (!fewer.is_empty())
                    .then(|| self.attempt(&fewer))
                    .transpose()?
                    .filter(Attempt::is_ok)
                {
                    (best, required) = (attempt, fewer);
                }
            }
        }
        let names = required.iter().map(|patch| format!("`{}`", patch.name)).join(" and ");
        let hence =
            if self.kind == Kind::Diff { "must come later in a series" } else { "has `requires`" };
        best.findings
            .push(Finding::note("requires", format!("it builds on {names}, and so {hence}")));
        Ok(best)
    }

    /// Whether no edit changes a line that an applied patch wrote. That is work for `refresh`.
    fn edits_only_own_lines(&self) -> Result<bool> {
        let whole = self.plan(self.stack.iter().chain(&self.key))?;
        for (path, file) in self.edited {
            let [original, patched] =
                [self.package.read(path)?, planned_file(self.package, &whole, path)?]
                    .map(|file| text_of(&file));
            let (kept, splices) = (
                kept_lines(&original, &patched),
                Splice::between(patched.text(), text_of(file).text()),
            );
            if splices
                .iter()
                .flat_map(|splice| patched.holding(&splice.range))
                .any(|line| kept[line].is_none())
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn plan<'p>(&self, patches: impl IntoIterator<Item = &'p Patch>) -> Result<Plan> {
        Plan::new(self.package, &Vec::from_iter(patches))
    }

    /// Writes the edits on top of the `required` patches, and proves the result.
    fn attempt(&self, required: &[&Patch]) -> Result<Attempt> {
        let (below, whole) =
            (self.plan(required.iter().copied())?, self.plan(self.stack.iter().chain(&self.key))?);
        let mut changes = ChangeSet::new();
        for (path, file) in self.edited {
            let [before, patched] =
                [&below, &whole].map(|plan| planned_file(self.package, plan, path));
            let before = before?;
            let Some(after) = undone(&patched?, &before, file) else {
                return Ok(Attempt::failed(format!(
                    "{} was edited in lines that an applied patch wrote",
                    self.package.name_of(path)
                )));
            };
            changes.insert(path.clone(), FileChange { before, after });
        }
        let (bytes, limit) = match self.kind {
            Kind::Diff => (
                write_as_git(self.package.package(), &changes, &Default::default()),
                limits::ALL_INPUT,
            ),
            Kind::Manifest => {
                let edits =
                    changes.iter().flat_map(|(path, change)| edits::of(path, change, self.package));
                (self.manifest(edits.collect(), required).into_bytes(), limits::MANIFEST)
            }
        };
        limits::check(bytes.len(), limit, Case::Refused, "the patch")
            .map_err(|error| error.advise("capture it in parts, with --exclude"))?;
        // It is loaded as `apply` would.
        let path = PathBuf::from(format!(
            "{}.{}",
            self.name,
            if self.kind == Kind::Diff { "patch" } else { "toml" }
        ));
        let loader = Loader::new(DiffOptions::default(), Some(self.package.package().into()));
        let patch = loader
            .with_unsaved([(real_path(&path), bytes.clone())].into())
            .file(&path, self.kind)?;
        Ok(Attempt { bytes, edits: patch.size(), findings: self.prove(&patch, required)? })
    }

    fn manifest(&self, edits: ArrayOfTables, required: &[&Patch]) -> String {
        let mut manifest = DocumentMut::from(table([("name", self.name)]));
        if self.package.package() != DEFAULT_PACKAGE {
            manifest["package"] = value(self.package.package());
        }
        if let Some(version) = self.package.version() {
            manifest["tested"] = value(format!("=={}", version.base()));
        }
        if !required.is_empty() {
            manifest["requires"] =
                value(Array::from_iter(required.iter().map(|patch| patch.name())));
        }
        manifest["edit"] = edits.into();
        format!("schema = 1\n{manifest}")
    }

    /// On a clean tree it must pass the checks with what it requires, and give the edited files with
    /// the whole stack.
    fn prove(&self, patch: &Patch, required: &[&Patch]) -> Result<Vec<Finding>> {
        let is_old =
            |finding: &Finding| finding.patch.as_ref().is_some_and(|name| name != self.name);
        let checks = Checks { is_old: &is_old, ..self.checks };
        let run = Run::new(
            [self.package as &dyn Tree],
            required.iter().copied().chain([patch]),
            Some(&checks),
        )?;
        // The manifest is not written yet, so its lines are not quoted.
        let own = run.report().findings().into_iter().filter(|one| one.is_error() || !is_old(one));
        let mut findings =
            own.map(|finding| Finding { at: None, release: None, ..finding }).collect_vec();
        if findings.iter().any(Finding::is_error) {
            return Ok(findings);
        }
        let whole = self.plan(self.stack.iter().chain([patch]).chain(&self.key))?;
        for (path, file) in self.edited {
            let why = difference(&whole, self.package, path, file)?;
            findings.extend(why.map(|why| {
                Finding::error("not-captured", format!("no patch gives the bytes of {path}: {why}"))
            }));
        }
        Ok(findings)
    }
}

/// The `edited` file as it would be had it been made from `before`, and not from `patched`. `None` if
/// an edit overlaps the difference between those two.
fn undone(patched: &File, before: &File, edited: &File) -> Option<File> {
    if hash_of(patched) == hash_of(before) || edited.is_none() {
        return Some(edited.clone());
    }
    let [base, wanted, later] = [patched, before, edited].map(text_of);
    let undoing = AnchoredChange::between(&base, wanted.text());
    let splices = Merge { base: &base, later: &later, similarity: Similarity::Edited }
        .carry(&undoing)
        .ok()?;
    before.as_ref().map(|_| with_text(edited, &Splice::render(later.text(), &splices)))
}
