//! Finds the packages of a run, waits for its turn on each, and opens their saved state.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use super::change::Mode;
use super::overlay::Layer;
use super::{Environment, Lock, OverlayFolder, PackageReport, Report, Request, Run, drift};
use crate::base::{Error, Result};
use crate::check::{Checks, Rigour};
use crate::patch::{DEFAULT_PACKAGE, Patch};
use crate::store::{self, Applied, Overlay, Package, Turn};
use crate::tree::{Install, SitePackages, Tree, other_vllm_on_path};

impl Environment {
    /// Finds and locks the packages of `patches`, and every other that is patched. With
    /// [`Mode::Write`], an interrupted run is recovered first.
    pub(super) fn open(&self, patches: &[Patch], mode: Mode) -> Result<Opened> {
        let named =
            patches.iter().map(|patch| patch.package.as_str()).chain(self.package.as_deref());
        let needed: BTreeSet<_> = named.chain(self.lock.iter().flat_map(Lock::packages)).collect();
        let wanted =
            if needed.is_empty() { BTreeSet::from([DEFAULT_PACKAGE]) } else { needed.clone() };
        let overlaid = match &self.overlay {
            Some(OverlayFolder::Named(folder)) => Overlay::peek(folder)?,
            _ => Vec::new(),
        };
        let sought = wanted.iter().copied().chain(overlaid.iter().map(String::as_str)).collect();
        let mut site = SitePackages::find(self.root.as_deref(), self.python.as_deref(), &sought)?;
        let mut notes = leave_out_copies(&mut site.installs, &sought);
        let is_absent =
            |name: &&&str| !site.installs.iter().any(|install| install.package() == **name);
        if let Some(absent) =
            wanted.iter().find(is_absent).filter(|_| !needed.is_empty() || site.installs.is_empty())
        {
            return Err(site.lacks(absent));
        }

        // Every run takes its turns in the order of the packages' names, and an overlay's last.
        let folder = self.overlay.clone().or(site.overlay.map(OverlayFolder::Named));
        let (sources, writes) = (site.installs, mode == Mode::Write);
        let turn = |install: &Install| Turn::wait(install.location(), writes && folder.is_none());
        let turns = sources.iter().map(turn).collect::<Result<Vec<_>>>()?;
        notes.extend(sources.iter().filter_map(other_vllm_on_path));
        let mut report = Report { notes, ..Report::default() };
        recover(&sources, writes && folder.is_none(), &mut report)?;

        let open = |install: Install| {
            let is_wanted = wanted.contains(install.package());
            Package::open(install, self.assumed_version.clone().filter(|_| is_wanted))
        };
        let (mut packages, mut layer) = (Vec::new(), None);
        // Saved state may be half written while a run is interrupted.
        match folder {
            _ if !report.is_ok() => {}
            None => packages = sources.into_iter().map(open).collect::<Result<_>>()?,
            Some(folder) => {
                let mut own = Layer::open(self, &folder, &sources, patches, mode)?;
                let is_unknown = |name: &String| {
                    !sought.contains(&**name) && sources.iter().all(|one| one.package() != name)
                };
                if own.overlay.packages.iter().any(is_unknown) {
                    // Another run has added a package meanwhile.
                    let overlay = Some(OverlayFolder::Named(own.overlay.folder.clone()));
                    drop((own, turns));
                    return Self { overlay, ..self.clone() }.open(patches, mode);
                }
                report.overlay = Some(own.overlay.folder.clone());
                recover(&own.overlay.copies(&sources), writes, &mut report)?;
                if report.is_ok() {
                    packages = own.packages(sources, mode, open)?;
                }
                layer = Some(own);
            }
        }
        packages.iter_mut().zip(turns).for_each(|(package, turn)| package.turn = Some(turn));
        Ok(Opened { packages, python: site.python, layer, report })
    }

    /// The packages of `patches`, to be read as they would be with no patch applied.
    pub(crate) fn read(&self, patches: &[Patch]) -> Result<Opened> {
        self.open_whole(patches, Mode::Check)
    }

    /// The same, for a caller that will go on to [`revise`](Self::revise) a patch.
    pub(crate) fn hold(&self, patches: &[Patch]) -> Result<Opened> {
        self.open_whole(patches, Mode::Write)
    }

    /// Applies one patch to packages that are held, or only tells what that would do.
    pub(crate) fn revise(&self, opened: &mut Opened, patch: &Patch, write: bool) -> Result<Report> {
        let mode = if write { Mode::Write } else { Mode::Check };
        self.change_opened(opened, Request::Add(std::slice::from_ref(patch)), mode)
    }

    fn open_whole(&self, patches: &[Patch], mode: Mode) -> Result<Opened> {
        let opened = self.open(patches, mode)?;
        let damage = opened.packages.iter().flat_map(drift::damage);
        let unready = opened.layer.iter().filter_map(Layer::problem);
        match opened.report.failures().into_iter().chain(damage).chain(unready).next() {
            Some(problem) => Err(Error::refused(problem)),
            None => Ok(opened),
        }
    }

    /// One such package, and its interpreter.
    pub(crate) fn read_package(self, name: &str) -> Result<(Package, PathBuf)> {
        let opened = Self { package: Some(name.to_owned()), ..self }.read(&[])?;
        let package = opened.packages.into_iter().find(|package| package.package() == name);
        Ok((package.expect("opening fails without a package that is named"), opened.python))
    }
}

/// Packages that no other run can change while this lives.
pub(crate) struct Opened {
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

    /// A line for each of `names` that is not applied.
    pub(super) fn not_applied(&self, names: &[&str]) -> impl Iterator<Item = String> {
        let absent = names.iter().filter(|name| !self.is_applied(name));
        absent.map(|name| format!("`{name}` is not applied"))
    }

    /// Plans `patches` as if they were the only ones, on the packages that they are for.
    pub fn run<'a>(&'a self, patches: &'a [Patch], rigour: Rigour) -> Result<Run<'a>> {
        let is_needed = |package: &&Package| {
            patches.is_empty() || patches.iter().any(|p| p.package == package.package())
        };
        let trees = self.packages.iter().filter(is_needed).map(|package| package as &dyn Tree);
        Run::new(trees, patches, &Checks::new(&self.python, rigour))
    }
}

/// Ends a run that was interrupted, if this one `writes`. Otherwise that is a problem for `report`.
fn recover(installs: &[Install], writes: bool, report: &mut Report) -> Result<()> {
    for install in installs {
        if !store::is_interrupted(install)? {
            continue;
        } else if writes {
            report.notes.push("recovered from a run that was interrupted".into());
            report.notes.extend(store::recover(installs)?);
            break;
        }
        let problem =
            "a run was interrupted here; `apply` or `rollback` will put that right".into();
        report
            .packages
            .push(PackageReport { problems: vec![problem], ..PackageReport::new(install) });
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
        // A second name for one folder would wait for the first one's turn to end.
        (is_wanted(install) || folders.insert(folder.to_owned()))
            && locked.insert(folder.to_owned())
    });
    notes
}
