//! Finds the packages of a run, locks them, and opens their saved state.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use itertools::chain;

use super::cache_key::has_cache;
use super::overlay::Layer;
use super::set::{ChangeRequest, PatchSet};
use super::{CacheKey, Environment, Lock, OverlayFolder, PackageReport, Report, Run, drift};
use crate::base::{Error, Finding, RESERVED, Result};
use crate::check::Checks;
use crate::patch::{DEFAULT_PACKAGE, Patch};
use crate::store::{self, Applied, Overlay, Package, PackageLock};
use crate::tree::{Install, SitePackages, Tree, other_vllm_on_path};

/// Readers share a package, and a writer has it alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

impl Environment {
    /// Finds and locks the packages of `patches`, and every other that is patched. A writer first
    /// recovers from a run that was interrupted.
    pub(super) fn open(&self, patches: &[Patch], access: Access) -> Result<Opened> {
        let named =
            patches.iter().map(|patch| patch.package.as_str()).chain(self.package.as_deref());
        let named: BTreeSet<_> = named.chain(self.lock.iter().flat_map(Lock::packages)).collect();
        let wanted =
            if named.is_empty() { BTreeSet::from([DEFAULT_PACKAGE]) } else { named.clone() };
        let overlaid = match &self.overlay {
            Some(OverlayFolder::Named(folder)) => Overlay::peek(folder)?,
            _ => Vec::new(),
        };
        let mut sought =
            BTreeSet::from_iter(chain!(wanted.clone(), overlaid.iter().map(String::as_str)));
        // A patch to another package needs the cache key too, and that goes into vLLM.
        let is_for_key = self.cache_key == CacheKey::Add
            && !patches.is_empty()
            && sought.insert(DEFAULT_PACKAGE);
        let mut site = SitePackages::find(self.root.as_deref(), self.python.as_deref(), &sought)?;
        let folder = self.overlay.clone().or(site.overlay.take().map(OverlayFolder::Named));
        if folder.is_some() {
            site.installs = site.installs.into_iter().map(Install::only_read).collect();
        }
        let mut report = Report::default();
        if is_for_key {
            leave_out_needless_vllm(&mut site.installs)?;
        }
        report.note("copy", leave_out_copies(&mut site.installs, &sought));
        let is_absent =
            |name: &&&str| !site.installs.iter().any(|install| install.package() == **name);
        // Without vLLM, the environment is more likely the wrong one than one that needs no patch.
        let is_needed = |name: &&&str| {
            let mut own = patches.iter().filter(|patch| patch.package == **name).peekable();
            **name == DEFAULT_PACKAGE || own.peek().is_none() || !own.all(Patch::is_dispensable)
        };
        if let Some(absent) = named.iter().filter(is_absent).find(is_needed) {
            return Err(site.lacks(absent));
        } else if site.installs.is_empty() && wanted.contains(DEFAULT_PACKAGE) {
            return Err(site.lacks(DEFAULT_PACKAGE));
        } else if site.installs.is_empty() {
            return Self { package: Some(DEFAULT_PACKAGE.into()), ..self.clone() }
                .open(patches, access);
        }

        // Every run locks in the order of the packages' names, and an overlay last.

        let (sources, writes) = (site.installs, access == Access::Write);
        let lock =
            |install: &Install| PackageLock::wait(install.location(), writes && folder.is_none());
        let locks = sources.iter().map(lock).collect::<Result<Vec<_>>>()?;
        report.note("other-install", sources.iter().filter_map(other_vllm_on_path));
        recover(&sources, writes && folder.is_none(), &mut report)?;

        let open = |install: Install| {
            let is_wanted = wanted.contains(install.package());
            Package::open(install, self.assumed_version.clone().filter(|_| is_wanted))
        };
        let (mut packages, mut layer) = (Vec::new(), None);
        // Saved state may be half written while a run is interrupted.
        match folder {
            _ if !report.is_ok() => {}
            None => packages = sources.iter().cloned().map(open).collect::<Result<_>>()?,
            Some(folder) => {
                let mut own = Layer::open(self, &folder, &sources, patches, access)?;
                let is_unknown = |name: &String| {
                    !sought.contains(&**name) && sources.iter().all(|one| one.package() != name)
                };
                if own.overlay.packages.iter().any(is_unknown) {
                    // Another run has added a package meanwhile.
                    let overlay = Some(OverlayFolder::Named(own.overlay.folder.clone()));
                    drop((own, locks));
                    return Self { overlay, ..self.clone() }.open(patches, access);
                }
                report.overlay = Some(own.overlay.folder.clone());
                recover(&own.overlay.copies(&sources), writes, &mut report)?;
                if report.is_ok() {
                    packages = own.packages(self, access, open)?;
                }
                layer = Some(own);
            }
        }
        packages.iter_mut().zip(locks).for_each(|(package, lock)| package.lock = Some(lock));
        Ok(Opened {
            environment: self.clone(),
            installs: sources,
            packages,
            python: site.python,
            layer,
            report,
        })
    }

    /// Like [`open`](Self::open), but fails if a package is damaged or a run on it was interrupted.
    pub(crate) fn open_intact(&self, patches: &[Patch], access: Access) -> Result<Opened> {
        let opened = self.open(patches, access)?;
        let damage = opened.packages.iter().flat_map(drift::damage);
        let unready = opened.layer.iter().filter_map(Layer::problem);
        let problem = chain!(opened.report.findings(), damage, unready).find(Finding::is_error);
        problem.map_or(Ok(opened), |problem| Err(Error::refused(problem)))
    }

    /// Opens one intact package for reading, and returns it with its interpreter.
    pub(crate) fn read_package(self, name: &str) -> Result<(Package, PathBuf)> {
        let opened =
            Self { package: Some(name.to_owned()), ..self }.open_intact(&[], Access::Read)?;
        let package = opened.packages.into_iter().find(|package| package.package() == name);
        Ok((package.expect("opening fails without a package that is named"), opened.python))
    }
}

/// Packages that no other run can change while this lives.
pub(crate) struct Opened {
    pub(super) environment: Environment,
    /// The installs themselves, also where `packages` are an overlay's copies of them.
    pub(super) installs: Vec<Install>,
    /// Empty if a run was interrupted, which `report` then tells.
    pub packages: Vec<Package>,
    pub python: PathBuf,
    pub(super) layer: Option<Layer>,
    pub(super) report: Report,
}

impl Opened {
    pub(super) fn applied(&self) -> Vec<&Applied> {
        match self.layer.as_ref().and_then(|layer| layer.carried.as_ref()) {
            Some(carried) => carried.iter().collect(),
            None => self.packages.iter().flat_map(Package::applied).collect(),
        }
    }

    pub(super) fn is_applied(&self, name: &str) -> bool {
        self.applied().iter().any(|patch| patch.name == name)
    }

    /// Whether it is an overlay that must be built anew.
    pub(super) fn is_outdated(&self) -> bool {
        self.layer.as_ref().is_some_and(|layer| layer.carried.is_some())
    }

    pub(super) fn set<'a>(&'a self, request: ChangeRequest<'a>) -> PatchSet<'a> {
        PatchSet::new(request, self.applied(), &self.trees())
    }

    pub fn trees(&self) -> Vec<&dyn Tree> {
        self.packages.iter().map(|package| package as &dyn Tree).collect()
    }

    pub fn checks(&self) -> Checks<'_> {
        Checks::new(&self.python, &self.environment.checks)
    }

    /// Plans `patches` as if they were the only ones, on the packages that they are for. No cache key
    /// is added.
    pub fn run<'a>(&'a self, patches: &'a [Patch]) -> Result<Run<'a>> {
        let mut trees = self.trees();
        if trees.iter().any(|tree| patches.iter().any(|patch| patch.package == tree.package())) {
            trees.retain(|tree| patches.iter().any(|patch| patch.package == tree.package()));
        }
        Run::of_present(trees, patches, None, &self.checks())
    }
}

/// Ends a run that was interrupted, if this one `writes`. Otherwise that is a problem for `report`.
fn recover(installs: &[Install], writes: bool, report: &mut Report) -> Result<()> {
    for install in installs {
        if !store::is_interrupted(install)? {
            continue;
        } else if writes {
            report.note("recovery", ["recovered from a run that was interrupted".into()]);
            report.note("recovery", store::recover(installs)?);
            break;
        }
        let message = "a run was interrupted here; `apply` or `rollback` will put that right";
        let findings = vec![Finding::error("interrupted", message)];
        report.packages.push(PackageReport { findings, ..PackageReport::new(install) });
    }
    Ok(())
}

/// Drops a vLLM that no patch is for, unless it has patches itself or may get the cache key.
fn leave_out_needless_vllm(installs: &mut Vec<Install>) -> Result<()> {
    let Some(index) = installs.iter().position(|one| one.package() == DEFAULT_PACKAGE) else {
        return Ok(());
    };
    let vllm = &installs[index];
    let is_patched = vllm.has_real_folder(RESERVED)? || store::is_interrupted(vllm)?;
    if !is_patched && !has_cache(vllm, Patch::cache_key())? {
        installs.remove(index);
    }
    Ok(())
}

/// Drops the folders that were found only because they hold saved state, where that state is another
/// package's: a backup, or a link. Returns a note for each backup.
fn leave_out_copies(installs: &mut Vec<Install>, wanted: &BTreeSet<&str>) -> Vec<String> {
    let is_wanted = |install: &Install| wanted.contains(install.package());
    let named = installs.iter().filter(|install| is_wanted(install));
    let mut folders: HashSet<_> = named.map(|install| install.location().to_owned()).collect();
    let (mut notes, mut locked) = (Vec::new(), HashSet::new());
    installs.retain(|install| {
        let folder = install.location();
        if !is_wanted(install)
            && !folders.contains(folder)
            && let Some(original) = store::copied_from(install)
        {
            let is_link = folder.file_name().is_some_and(|name| name == original.as_str());
            notes.extend((!is_link).then(|| {
                format!("{} is a copy of {original}, and is left alone", folder.display())
            }));
            return false;
        }
        // A second name for one folder would wait for its own lock.
        (is_wanted(install) || folders.insert(folder.to_owned()))
            && locked.insert(folder.to_owned())
    });
    notes
}
