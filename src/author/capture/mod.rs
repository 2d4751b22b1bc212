//! `capture`: an edited install as a manifest.

mod differences;

use std::path::Path;

use serde::Serialize;
use toml_edit::{ArrayOfTables, DocumentMut, Table};

use super::anchors::anchorings;
use super::tables::{table, text_edit};
use crate::base::{Error, Globs, RelPath, Result, limits};
use crate::check::Checks;
use crate::edit::{Document, Splice};
use crate::engine::Run;
use crate::patch::{DEFAULT_PACKAGE, Loader};
use crate::plan::Draft;
use crate::store::Package;
use crate::tree::{Tree, hash_of};
use differences::Difference;

/// What to capture.
pub struct Capture<'a> {
    pub name: &'a str,
    pub package: &'a Package,
    pub originals: &'a dyn Tree,
    /// Whether `originals` were chosen by version alone, so that RECORD must vouch for them.
    pub by_record: bool,
    pub exclude: Globs,
    pub checks: Checks<'a>,
}

/// A manifest that gives the install's files, unless there are `problems`.
#[derive(Default, Serialize)]
pub struct Captured {
    #[serde(skip)]
    pub manifest: String,
    pub edits: usize,
    pub files: Vec<RelPath>,
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

impl Capture<'_> {
    pub fn run(&self) -> Result<Captured> {
        let mut captured = Captured::default();
        let differences = self.differences(&mut captured)?;
        if differences.is_empty() && captured.problems.is_empty() {
            captured.problems.push(format!(
                "there is nothing to capture: apart from applied patches, the files are those of {}",
                self.originals.location().display()
            ));
        }
        if captured.problems.is_empty() {
            let edits: ArrayOfTables = differences.iter().flat_map(edits).collect();
            captured.edits = edits.len();
            captured.manifest = self.manifest(edits);
            captured.problems = self.prove(&captured.manifest, &differences)?;
            captured.files = differences.into_iter().map(|file| file.path).collect();
        }
        Ok(captured)
    }

    fn manifest(&self, edits: ArrayOfTables) -> String {
        let package = Some(self.package.package()).filter(|name| *name != DEFAULT_PACKAGE);
        let tested = self.originals.version().map(|version| format!("=={}", version.base()));
        let keys = [("name", Some(self.name)), ("package", package), ("tested", tested.as_deref())];
        let keys = keys.into_iter().filter_map(|(key, text)| Some((key, text?)));
        let mut manifest = DocumentMut::from(table(keys));
        manifest.insert("edit", edits.into());
        format!("schema = 1\n{manifest}")
    }

    /// Reads the manifest as `apply` would, and names each file that it does not reproduce.
    fn prove(&self, manifest: &str, differences: &[Difference]) -> Result<Vec<String>> {
        if manifest.len() > limits::MANIFEST {
            let error = Error::refused(limits::exceeded("the manifest", limits::MANIFEST));
            return Err(error.advise("capture it in parts, with --exclude"));
        }
        let patch = Loader::default().manifest(Path::new(self.name), manifest.to_owned())?;
        let plan = Run::new([self.originals], [&patch], &self.checks)?.plans.remove(0);
        if !plan.fits() {
            return Ok(plan.patches[0].failures());
        }
        let is_wrong = |file: &&Difference| {
            plan.files.get(&file.path).map(Draft::sha256) != Some(hash_of(&file.edited))
        };
        Ok(differences.iter().filter(is_wrong).map(|file| line_ends(&file.path)).collect())
    }
}

fn line_ends(path: &RelPath) -> String {
    format!(
        "no manifest gives the bytes of {path}: a patched file keeps its own line ends, and an added one gets LF"
    )
}

/// The edits that make one file.
fn edits(Difference { path, original, edited }: &Difference) -> Vec<Table> {
    let [old, new] = [original, edited].map(|file| Draft::new(file.clone()));
    let (file, text) = (("file", path.as_str()), ("text", new.text().unwrap_or_default()));
    let Some(sha256) = old.sha256().map(|hash| hash.to_string()) else {
        return vec![table([("op", "add-file"), file, text])];
    };
    let sha256 = ("sha256", sha256.as_str());
    match (old.document(), new.text()) {
        (_, None) => vec![table([("op", "delete-file"), file, sha256])],
        (old, Some(new)) => old
            .and_then(|old| anchored_edits(path, old, new))
            .unwrap_or_else(|| vec![table([("op", "replace-file"), file, sha256, text])]),
    }
}

/// `None` if a change has nothing to anchor to, as in an empty file.
fn anchored_edits(path: &RelPath, old: &Document, new: &str) -> Option<Vec<Table>> {
    let (mut document, mut growth, mut edits) = (old.clone(), 0, Vec::new());
    for splice in Splice::between(old.text(), new) {
        // Each edit sees the text as the earlier ones left it.
        let splice = splice.moved(growth);
        edits.push(text_edit(path, &anchorings(&document, &splice).next()?));
        growth += splice.growth();
        document.splice(&[&splice]);
    }
    Some(edits).filter(|edits| !edits.is_empty())
}
