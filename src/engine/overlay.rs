//! Puts an overlay between a run and the installs.

use std::path::{Path, PathBuf};

use super::{Access, Environment, Proposal};
use crate::base::{Finding, Result, Sha256};
use crate::patch::Patch;
use crate::plan::{Outcome, Plan};
use crate::store::{self, Applied, Overlay, Package};
use crate::tree::{Install, Listing, Tree, active_python};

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
    listings: Vec<Listing>,
    /// The patches that it had, if it is out of date. They are planned again on what is installed now.
    pub carried: Option<Vec<Applied>>,
    /// The packages that it lacks.
    lacking: Vec<String>,
    /// The names of the patches that the installs have themselves.
    beneath: Vec<String>,
}

impl Layer {
    /// `sources` must be locked for reading.
    pub fn open(
        environment: &Environment,
        folder: &OverlayFolder,
        sources: &[Install],
        patches: &[Patch],
        access: Access,
    ) -> Result<Self> {
        let listings = sources.iter().map(Listing::of).collect::<Result<Vec<_>>>()?;
        let folder = match folder {
            OverlayFolder::Named(folder) => folder.clone(),
            OverlayFolder::Private => {
                let installs = Vec::from_iter(listings.iter().map(|one| one.fingerprint));
                let patches = patches.iter().map(|patch| (patch.revision(), patch.is_off));
                let version = environment.assumed_version.as_ref().map(ToString::to_string);
                let key = Sha256::of(format!("{:?} {version:?}", Vec::from_iter(patches)));
                store::private_folder(Sha256::of(format!("{installs:?} {key}")))?
            }
        };
        let overlay = Overlay::open(&folder, sources, access == Access::Write)?;
        let mut beneath = Vec::new();
        for source in sources {
            let named =
                Overlay::patches_beneath(source)?.into_iter().filter(|one| !one.is_automatic());
            beneath.extend(named.map(|patch| patch.name));
        }
        Ok(Self { overlay, listings, carried: None, lacking: Vec::new(), beneath })
    }

    /// Opens the overlay's copy of each of `sources`. A run that only reads makes no copy, and
    /// opens the install itself if there is none.
    pub fn packages(
        &mut self,
        sources: Vec<Install>,
        access: Access,
        open: impl Fn(Install) -> Result<Package>,
    ) -> Result<Vec<Package>> {
        self.carried = self.overlay.compare(&sources, &self.listings)?;
        let mut packages = Vec::new();
        for (source, listing) in sources.into_iter().zip(&self.listings) {
            let (name, beneath) = (source.package().to_owned(), source.location().to_owned());
            let has_it = self.overlay.has(&name);
            let install = match has_it || access == Access::Write {
                true => self.overlay.copy_of(&source, listing)?,
                false => source,
            };
            packages.push(open(install)?.seen_at(self.overlay.folder.join(&name), beneath));
            self.lacking.extend((!has_it).then_some(name));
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

impl Environment {
    /// Works in the overlay that is named, or else in a private one. `python` is the interpreter
    /// to use if neither an option nor a virtualenv chooses one.
    pub(crate) fn beside_install(self, python: Option<&Path>) -> Self {
        let is_chosen = self.root.is_none() && active_python().is_some();
        let python = self.python.or(python.filter(|_| !is_chosen).map(Path::to_owned));
        Self { python, overlay: self.overlay.or(Some(OverlayFolder::Private)), ..self }
    }
}
