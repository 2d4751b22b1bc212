//! `capture`: turns the hand edits in an install into a manifest.

mod differences;

use std::path::{Path, PathBuf};

use serde::Serialize;
use toml_edit::{ArrayOfTables, DocumentMut, value};

use super::tables::table;
use super::{HandEdits, LINE_ENDS, edits};
use crate::base::{Case, Finding, RelPath, Result, invalid, limits, write_whole};
use crate::check::Checks;
use crate::diff::ChangeSet;
use crate::engine::{Release, Releases, Run, problems_and_notes};
use crate::patch::{DEFAULT_PACKAGE, Loader, Source};
use crate::plan::{Draft, Plan};
use crate::store::Package;
use crate::tree::{Selector, Tree, hash_of};

/// What to capture, and the manifest to write it to.
pub struct Capture<'a> {
    pub name: &'a str,
    pub file: &'a Path,
    pub edits: HandEdits,
}

/// What was captured. Nothing was written if a finding is an error.
#[derive(Default, Serialize)]
pub struct Captured {
    /// The install, and the originals that it was compared with.
    #[serde(skip)]
    pub compared: [PathBuf; 2],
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

    /// Fails because of one file.
    fn refuse(&mut self, why: impl std::fmt::Display) {
        self.fail(format!("{why}, so it cannot be captured; leave it out with --exclude"));
    }
}

impl Capture<'_> {
    pub fn run(&self) -> Result<Captured> {
        let name = self.edits.environment.package.as_deref().unwrap_or(DEFAULT_PACKAGE);
        let (package, python) = self.edits.environment.clone().read_package(name)?;
        let release = match (&self.edits.against, package.version()) {
            (Some(path), _) => Release::Path(path.clone()),
            (None, Some(version)) => Release::Published(Selector::Exact(version.public())),
            (None, None) => {
                let error = invalid!("this copy of {name} states no version");
                return Err(error.advise("name the originals with --against"));
            }
        };
        let mut releases = Releases::new(&python, self.edits.offline);
        releases.add(&[name], [release])?;
        let checks = Checks::new(&python, &self.edits.environment.checks);
        Comparison { capture: self, package: &package, originals: releases.trees()[0], checks }
            .run()
    }
}

/// An install, and the originals to compare it with.
struct Comparison<'a> {
    capture: &'a Capture<'a>,
    package: &'a Package,
    originals: &'a dyn Tree,
    checks: Checks<'a>,
}

impl Comparison<'_> {
    fn run(&self) -> Result<Captured> {
        let compared = [self.package, self.originals].map(|tree| tree.location().to_owned());
        let mut captured = Captured { compared, ..Captured::default() };
        if self.package.applied().iter().any(|patch| patch.name == self.capture.name) {
            captured.fail(format!(
                "`{}` is applied, and applied patches are left out, so this one would replace it and lose its edits; give another --name",
                self.capture.name
            ));
            return Ok(captured);
        }
        let differences = self.differences(&mut captured)?;
        if differences.is_empty() && captured.is_ok() {
            captured.fail(format!(
                "there is nothing to capture: apart from applied patches, the files are those of {}",
                self.originals.location().display()
            ));
        }
        if captured.is_ok() {
            let edits: ArrayOfTables = (differences.iter())
                .flat_map(|(path, change)| edits::of(path, change, self.package))
                .collect();
            captured.edits = edits.len();
            let manifest = self.manifest(edits);
            self.verify(&manifest, &differences, &mut captured)?;
            captured.files = differences.into_keys().collect();
            captured.is_ok().then(|| write_whole(self.capture.file, &manifest)).transpose()?;
        }
        Ok(captured)
    }

    fn manifest(&self, edits: ArrayOfTables) -> String {
        let mut manifest = DocumentMut::from(table([("name", self.capture.name)]));
        if self.package.package() != DEFAULT_PACKAGE {
            manifest["package"] = value(self.package.package());
        }
        if let Some(version) = self.originals.version() {
            manifest["tested"] = value(format!("=={}", version.base()));
        }
        manifest["edit"] = edits.into();
        format!("schema = 1\n{manifest}")
    }

    /// Loads the manifest as `apply` would, and reports each file that it does not reproduce.
    fn verify(&self, manifest: &str, wanted: &ChangeSet, captured: &mut Captured) -> Result<()> {
        limits::check(manifest.len(), limits::MANIFEST, Case::Refused, "the manifest")
            .map_err(|error| error.advise("capture it in parts, with --exclude"))?;
        let patch =
            Loader::default().manifest(Path::new(self.capture.name), manifest.to_owned())?;
        let plan = Run::new([self.originals], [&patch], Some(&self.checks))?.plans.remove(0);
        // The manifest is not written yet, so its lines are not quoted.
        let found = plan.patches[0].findings().map(|(finding, _)| Finding { at: None, ..finding });
        captured.findings.extend(found.chain(plan.findings.clone()));
        for (path, change) in wanted {
            if plan.fits()
                && plan.files.get(path).map(Draft::sha256) != Some(hash_of(&change.after))
            {
                captured.fail(format!("no manifest gives the bytes of {path}: {LINE_ENDS}"));
            }
        }

        let mut applied = self.package.taken_patches()?;
        applied.retain(|patch| patch.source != Source::Automatic);
        let here = Plan::new(self.package, &Vec::from_iter(applied.iter().chain([&patch])))?;
        if let Some(why) = here.patches.last().into_iter().flat_map(|own| own.failures()).next() {
            let message = format!("it does not apply beside this install's other patches: {why}");
            captured.findings.push(Finding::note("conflict", message));
        }
        Ok(())
    }
}
