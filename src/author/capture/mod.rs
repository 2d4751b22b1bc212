//! `capture`: an edited install as a manifest.

mod differences;

use std::path::{Path, PathBuf};

use serde::Serialize;
use toml_edit::{ArrayOfTables, DocumentMut};

use super::edits;
use super::tables::table;
use crate::base::{Case, Error, Finding, Globs, RelPath, Result, limits, write_whole};
use crate::check::Checks;
use crate::engine::{Environment, Release, Releases, Run, problems_and_notes};
use crate::patch::{DEFAULT_PACKAGE, Loader};
use crate::plan::{Draft, Plan};
use crate::store::Package;
use crate::tree::{Selector, Tree, hash_of};
use differences::Difference;

/// What to capture, and the manifest to write it to.
pub struct Capture<'a> {
    pub name: &'a str,
    pub file: &'a Path,
    pub environment: Environment,
    /// The originals, if they are not the published ones.
    pub against: Option<PathBuf>,
    pub offline: bool,
    pub exclude: Globs,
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
}

impl Capture<'_> {
    pub fn run(&self) -> Result<Captured> {
        let name = self.environment.package.as_deref().unwrap_or(DEFAULT_PACKAGE);
        let (package, python) = self.environment.clone().read_package(name)?;
        let release = match (&self.against, package.version()) {
            (Some(path), _) => Release::Path(path.clone()),
            (None, Some(version)) => Release::Published(Selector::Exact(version.public())),
            (None, None) => {
                let error = Error::invalid(format!("this copy of {name} states no version"));
                return Err(error.advise("name the originals with --against"));
            }
        };
        let mut releases = Releases::new(&python, self.offline);
        releases.add(&[name], [release])?;
        let (checks, originals) =
            (Checks::new(&python, &self.environment.checks), releases.trees()[0]);
        Comparison { capture: self, package: &package, originals, checks }.run()
    }
}

/// An install beside its originals.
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
            let manifest = self.manifest(edits);
            self.prove(&manifest, &differences, &mut captured)?;
            captured.files = differences.into_iter().map(|file| file.path).collect();
            captured.is_ok().then(|| write_whole(self.capture.file, &manifest)).transpose()?;
        }
        Ok(captured)
    }

    fn manifest(&self, edits: ArrayOfTables) -> String {
        let package = Some(self.package.package()).filter(|name| *name != DEFAULT_PACKAGE);
        let tested = self.originals.version().map(|version| format!("=={}", version.base()));
        let keys = [
            ("name", Some(self.capture.name)),
            ("package", package),
            ("tested", tested.as_deref()),
        ];
        let keys = keys.into_iter().filter_map(|(key, text)| Some((key, text?)));
        let mut manifest = DocumentMut::from(table(keys));
        manifest.insert("edit", edits.into());
        format!("schema = 1\n{manifest}")
    }

    /// Reads the manifest as `apply` would, and names each file that it does not reproduce.
    fn prove(
        &self,
        manifest: &str,
        differences: &[Difference],
        captured: &mut Captured,
    ) -> Result<()> {
        limits::check(manifest.len(), limits::MANIFEST, Case::Refused, "the manifest")
            .map_err(|error| error.advise("capture it in parts, with --exclude"))?;
        let patch =
            Loader::default().manifest(Path::new(self.capture.name), manifest.to_owned())?;
        let plan = Run::new([self.originals], [&patch], Some(&self.checks))?.plans.remove(0);
        let is_wrong = |file: &&Difference| {
            plan.fits()
                && plan.files.get(&file.path).map(Draft::sha256) != Some(hash_of(&file.edited))
        };
        // The manifest is not written yet, so its lines are not quoted.
        let found = plan.patches[0].findings().map(|(finding, _)| Finding { at: None, ..finding });
        captured.findings.extend(found.chain(plan.findings.clone()));
        differences.iter().filter(is_wrong).for_each(|file| captured.fail(line_ends(&file.path)));

        let applied = self.package.taken_patches()?;
        let here = Plan::new(self.package, &Vec::from_iter(applied.iter().chain([&patch])))?;
        let clash = here.patches.last().into_iter().flat_map(|own| own.failures()).next();
        let message = clash
            .map(|why| format!("it does not apply beside this install's other patches: {why}"));
        captured.findings.extend(message.map(|message| Finding::note("conflict", message)));
        Ok(())
    }
}

fn line_ends(path: &RelPath) -> String {
    format!(
        "no manifest gives the bytes of {path}: a patched file keeps its own line ends, and an added one gets LF"
    )
}
