//! Puts an overlay between a run and the installs.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Access, Environment, Proposal};
use crate::base::{Case, Finding, Result, Severity, Sha256};
use crate::patch::Patch;
use crate::plan::{Outcome, Plan};
use crate::store::{Applied, HandEdits, Overlay, Package, Source, private};
use crate::tree::{Install, Tree, active_python};

/// The most files that one finding names.
const MOST_NAMED: usize = 10;

/// Where an overlay is.
#[derive(Clone, Debug)]
pub enum OverlayFolder {
    Named(PathBuf),
    /// A folder in the user's cache, named after the installs and the patches.
    Private,
}

/// An overlay, and what a run must know of the installs beneath it.
pub struct Layer {
    pub overlay: Overlay,
    sources: Vec<Source>,
    /// The patches that it had, if it is out of date. They are planned again on what is installed now.
    pub carried: Option<Vec<Applied>>,
    /// The packages that it lacks.
    lacking: Vec<String>,
    /// The names of the patches that the installs have themselves.
    beneath: Vec<String>,
}

impl Layer {
    /// `installs` must be locked for reading.
    pub fn open(
        environment: &Environment,
        folder: &OverlayFolder,
        installs: &[Install],
        patches: &[Patch],
        access: Access,
    ) -> Result<Self> {
        let sources = installs.iter().map(Source::of).collect::<Result<Vec<_>>>()?;
        let folder = match folder {
            OverlayFolder::Named(folder) => folder.clone(),
            OverlayFolder::Private => {
                private::private_folder(content(environment, &sources, patches))?
            }
        };
        let overlay = Overlay::open(&folder, installs, access == Access::Write)?;
        let mut beneath = Vec::new();
        for install in installs {
            let all = Overlay::patches_beneath(install)?.into_iter();
            beneath.extend(all.filter(|patch| !patch.is_automatic()).map(|patch| patch.name));
        }
        Ok(Self { overlay, sources, carried: None, lacking: Vec::new(), beneath })
    }

    /// Opens the overlay's copy of each install. A run that only reads makes no copy, and opens the
    /// install itself if there is none.
    pub fn packages(
        &mut self,
        environment: &Environment,
        access: Access,
        open: impl Fn(Install) -> Result<Package>,
    ) -> Result<Vec<Package>> {
        self.carried = self.overlay.compare(&self.sources, environment.takes_hand_edits)?;
        let mut packages = Vec::new();
        for source in &self.sources {
            let (name, beneath) = (source.install.package(), source.install.location());
            let has_it = self.overlay.has(name);
            let install = match has_it || access == Access::Write {
                true => self.overlay.copy_of(source)?,
                false => source.install.clone(),
            };
            packages.push(open(install)?.seen_at(self.overlay.folder.join(name), beneath.into()));
            self.lacking.extend((!has_it).then(|| name.to_owned()));
        }
        Ok(packages)
    }

    /// Why the overlay cannot serve as it is.
    pub fn problem(&self) -> Option<Finding> {
        let folder = self.overlay.folder.display();
        let message = match &self.overlay.staleness {
            Some(why) => format!(
                "the overlay {folder} is out of date: {why}; `run`, `sync` or `apply` builds it anew"
            ),
            None => format!("{folder} holds no overlay of {}", self.lacking.first()?),
        };
        Some(Finding::error("overlay", message))
    }

    pub fn is_ready(&self) -> bool {
        self.lacking.is_empty()
    }

    /// Why a private overlay is no longer what its name says, if it isn't.
    pub fn spoilage(&self) -> Option<String> {
        let edited = self.edited_files(|edits| &edits.changed, |_, _| true);
        let edited = edited.map(|files| format!("it has hand edits, in {files}"));
        self.overlay.staleness.clone().or(edited).filter(|_| self.overlay.is_immutable())
    }

    /// Whether committing `proposal` would change the code of a private overlay.
    pub fn forbids(&self, proposal: &Proposal) -> bool {
        (!self.is_ready() || proposal.updates.iter().any(|update| !update.files.is_empty()))
            && self.overlay.is_immutable()
    }

    /// Findings for the hand edits that would run, in files of which `is_unplanned` holds. Packages
    /// write into their own folders too, as AITER does its kernels, so an added file is only a note.
    pub fn hand_edits(
        &self,
        is_strict: bool,
        is_unplanned: impl Fn(&str, &Path) -> bool,
    ) -> Vec<Finding> {
        let severity = if is_strict { Severity::Error } else { Severity::Warning };
        let changed = self.edited_files(|edits| &edits.changed, &is_unplanned).map(|files| {
            Finding::new(
                severity,
                "edited",
                format!("the overlay has hand edits that no patch makes, in {files}"),
            )
            .advise("fold them into a patch with `refresh`, or delete the overlay")
        });
        let added = self.edited_files(|edits| &edits.added, &is_unplanned).map(|files| {
            Finding::note("edited", format!("the overlay has files that no patch adds: {files}"))
        });
        changed.into_iter().chain(added).collect()
    }

    fn edited_files(
        &self,
        kind: fn(&HandEdits) -> &Vec<PathBuf>,
        is_wanted: impl Fn(&str, &Path) -> bool,
    ) -> Option<String> {
        let mut files = Vec::new();
        for (name, edits) in &self.overlay.hand_edits {
            let paths = kind(edits).iter().filter(|path| is_wanted(name, path));
            files.extend(paths.map(|path| format!("{name}/{}", path.display())));
        }
        let more = files.len().checked_sub(MOST_NAMED).filter(|&more| more > 0);
        let more = more.map(|more| format!("and {more} more"));
        (!files.is_empty()).then(|| files.into_iter().take(MOST_NAMED).chain(more).join(", "))
    }

    /// Adds what a proposal means for the overlay.
    pub fn describe(&self, Proposal { report, is_rollback, .. }: &mut Proposal) {
        report.changed |= !self.is_ready() && (!*is_rollback || self.carried.is_some());
        let patches = report.packages.iter().flat_map(|package| &package.patches);
        let kept = patches.filter(|patch| patch.outcome != Outcome::RolledBack);
        let kept = Vec::from_iter(kept.map(|patch| &patch.name));
        let hidden = self.beneath.iter().filter(|name| !kept.contains(name));
        let hidden = hidden.map(|name| {
            format!("`{name}` is applied to the install, and is not in force in this overlay")
        });
        let rebuilt =
            self.overlay.staleness.iter().map(|why| format!("the overlay is built anew: {why}"));
        report.note("overlay", Vec::from_iter(hidden.chain(rebuilt)));
    }

    /// Puts the overlay in force, once its patches are committed.
    pub fn publish(&mut self) -> Result<Vec<Finding>> {
        let notes = if self.is_ready() { Vec::new() } else { self.overlay.publish()? };
        let mut findings = Vec::from_iter(notes.iter().map(|note| Finding::note("overlay", note)));
        match self.overlay.bring_up_to_date(&self.sources) {
            Err(error) if error.case == Case::Denied => {
                let message = format!(
                    "the overlay is an earlier version's, which a checkout in the current folder would hide, and it cannot be brought up to date: {error}"
                );
                findings.push(Finding::warning("overlay", message));
            }
            done => done?,
        }
        Ok(findings)
    }

    /// Refuses to delete a file of a namespace package, which an overlay cannot hide.
    pub fn objection(package: &Package, plan: &Plan) -> Option<Finding> {
        let is_namespace =
            package.beneath().is_some() && !package.install.location().join("__init__.py").exists();
        let (path, _) =
            plan.changed().find(|(_, draft)| is_namespace && draft.sha256().is_none())?;
        let (file, name) = (package.name_of(path), package.package());
        let why = format!("Python would find the install's, since {name} has no __init__.py");
        Some(Finding::error("overlay", format!("{file} cannot be deleted in an overlay: {why}")))
    }
}

/// A hash of all that decides an overlay's files. The checks do, since they may skip an optional patch.
fn content(environment: &Environment, sources: &[Source], patches: &[Patch]) -> Sha256 {
    let Environment { assumed_version, cache_key, checks, .. } = environment;
    let leniency = patches.iter().any(|patch| patch.optional).then(|| {
        let own = Vec::from_iter(patches.iter().map(|patch| &patch.allow));
        (own, &checks.allow, checks.no_python_check, checks.types)
    });
    let installs = sources.iter().map(|source| source.fingerprint).format(" ");
    let patches = patches.iter().chain([Patch::cache_key()]);
    let patches = patches.map(|patch| (patch.revision(), patch.is_off, patch.source)).format(" ");
    let version = assumed_version.as_ref().map(ToString::to_string);
    Sha256::of(format!("{installs} {patches:?} {version:?} {cache_key:?} {leniency:?}"))
}

impl Environment {
    /// Works in the overlay that is named, or else in a private one. `python` is the interpreter
    /// to use if neither an option nor a virtualenv chooses one.
    pub(crate) fn beside_install(self, python: Option<&Path>) -> Self {
        let is_chosen = self.root.is_none() && active_python().is_some();
        let python = self.python.or(python.filter(|_| !is_chosen).map(Path::to_owned));
        Self { python, overlay: self.overlay.or(Some(OverlayFolder::Private)), ..self }
    }
}
