//! `capture`: an edited install as a manifest.

mod differences;

use std::path::Path;

use serde::Serialize;
use toml_edit::{ArrayOfTables, DocumentMut};

use super::edits;
use super::tables::table;
use crate::base::{Case, Globs, RelPath, Result, limits};
use crate::check::Checks;
use crate::engine::Run;
use crate::patch::{DEFAULT_PACKAGE, Loader};
use crate::plan::{Draft, Plan};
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
        if self.package.applied().iter().any(|patch| patch.name == self.name) {
            captured.problems.push(format!(
                "`{}` is applied, and applied patches are left out, so this one would replace it and lose its edits; give another --name",
                self.name
            ));
            return Ok(captured);
        }
        let differences = self.differences(&mut captured)?;
        if differences.is_empty() && captured.problems.is_empty() {
            captured.problems.push(format!(
                "there is nothing to capture: apart from applied patches, the files are those of {}",
                self.originals.location().display()
            ));
        }
        if captured.problems.is_empty() {
            let edits: ArrayOfTables = differences
                .iter()
                .flat_map(|file| {
                    edits::of(
                        &file.path,
                        &[file.original.clone(), file.edited.clone()],
                        self.package,
                    )
                })
                .collect();
            captured.edits = edits.len();
            captured.manifest = self.manifest(edits);
            self.prove(&differences, &mut captured)?;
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
    fn prove(&self, differences: &[Difference], captured: &mut Captured) -> Result<()> {
        limits::check(captured.manifest.len(), limits::MANIFEST, Case::Refused, "the manifest")
            .map_err(|error| error.advise("capture it in parts, with --exclude"))?;
        let patch = Loader::default().manifest(Path::new(self.name), captured.manifest.clone())?;
        let plan = Run::new([self.originals], [&patch], &self.checks)?.plans.remove(0);
        let is_wrong = |file: &&Difference| {
            plan.fits()
                && plan.files.get(&file.path).map(Draft::sha256) != Some(hash_of(&file.edited))
        };
        captured.problems = plan.patches[0].failures();
        captured
            .notes
            .extend(plan.patches[0].warnings.iter().map(|warning| warning.fault.to_string()));
        captured
            .problems
            .extend(differences.iter().filter(is_wrong).map(|file| line_ends(&file.path)));

        let applied = self.package.taken_patches()?;
        let here = Plan::new(self.package, &Vec::from_iter(applied.iter().chain([&patch])))?;
        let clash = here.patches.last().into_iter().flat_map(|own| own.failures()).next();
        captured
            .notes
            .extend(clash.map(|why| {
                format!("it does not apply beside this install's other patches: {why}")
            }));
        Ok(())
    }
}

fn line_ends(path: &RelPath) -> String {
    format!(
        "no manifest gives the bytes of {path}: a patched file keeps its own line ends, and an added one gets LF"
    )
}
