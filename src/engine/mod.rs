//! The commands: every one that plans goes through [`Run`]. This is the public API.

mod change;
mod drift;
mod lock;
mod releases;
mod report;
mod run;
mod verify;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use lock::Lock;
pub use releases::{Release, Releases};
pub use report::{PackageReport, Report};
pub use run::Run;

use crate::base::{Error, Result, Version};
use crate::check::Checks;
use crate::patch::{DEFAULT_PACKAGE, Loader, Patch, Selection};
use crate::store::{self, Applied, Package};
use crate::tree::{SitePackages, Tree, other_vllm_on_path};
use change::{Mode, Request};

/// A Python environment, and how to work on it.
///
/// By default it is the active virtualenv, else that of the `python3` on `PATH`.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub(crate) root: Option<PathBuf>,
    pub(crate) python: Option<PathBuf>,
    /// The package to work on where no patch names one.
    pub(crate) package: Option<String>,
    pub(crate) assumed_version: Option<Version>,
    pub(crate) skip_python_check: bool,
    pub(crate) force: bool,
    pub(crate) lock: Option<Lock>,
}

impl Environment {
    /// The default environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Works in this folder: a package's own, or its parent, such as `site-packages`.
    #[must_use]
    pub fn root(self, folder: impl Into<PathBuf>) -> Self {
        Self { root: Some(folder.into()), ..self }
    }

    /// Works on this interpreter's packages, and has it run the Python check.
    #[must_use]
    pub fn python(self, interpreter: impl Into<PathBuf>) -> Self {
        Self { python: Some(interpreter.into()), ..self }
    }

    /// Whether changed Python files are compiled and checked for undefined names. They are by
    /// default.
    #[must_use]
    pub fn python_check(self, check: bool) -> Self {
        Self { skip_python_check: !check, ..self }
    }

    /// Adds these patches to those already applied, all or none.
    pub fn apply(&self, patches: &[Patch]) -> Result<Report> {
        self.change(Request::Add(patches), Mode::Write)
    }

    /// What [`apply`](Self::apply) would do, with its [diff](Report::diff). Nothing is written.
    pub fn preview(&self, patches: &[Patch]) -> Result<Report> {
        self.change(Request::Add(patches), Mode::Preview)
    }

    /// Removes the patches with these names, or every patch if there are no names.
    pub fn rollback(&self, names: &[&str]) -> Result<Report> {
        self.change(Request::Remove(names), Mode::Write)
    }

    /// Like [`rollback`](Self::rollback), for PATCH arguments. The name of an applied patch means
    /// that patch, whatever file has the same name.
    pub(crate) fn rollback_selected(&self, arguments: &[String]) -> Result<Report> {
        let mut opened = self.open(&[], Mode::Write)?;
        let (applied, others): (Vec<_>, Vec<_>) =
            arguments.iter().map(String::as_str).partition(|name| opened.is_applied(name));
        let Selection { patches, names } = Loader::default().select(others)?;
        let names = names.iter().map(String::as_str).chain(patches.iter().map(Patch::name));
        let names = Vec::from_iter(names.chain(applied));
        self.change_opened(&mut opened, Request::Remove(&names), Mode::Write)
    }

    /// Checks that what is recorded is intact, and that these patches are applied in this revision.
    pub fn verify(&self, patches: &[Patch]) -> Result<Report> {
        self.verify_with(patches, &[], false)
    }

    /// Finds and locks the packages of `patches`, and every other that is patched. With
    /// [`Mode::Write`], an interrupted run is recovered first.
    fn open(&self, patches: &[Patch], mode: Mode) -> Result<Opened> {
        let named =
            patches.iter().map(|patch| patch.package.as_str()).chain(self.package.as_deref());
        let needed: BTreeSet<_> = named.chain(self.lock.iter().flat_map(Lock::packages)).collect();
        let wanted =
            if needed.is_empty() { BTreeSet::from([DEFAULT_PACKAGE]) } else { needed.clone() };
        let site = SitePackages::find(self.root.as_deref(), self.python.as_deref(), &wanted)?;
        let is_absent =
            |name: &&&str| !site.installs.iter().any(|install| install.package() == **name);
        if let Some(absent) =
            wanted.iter().find(is_absent).filter(|_| !needed.is_empty() || site.installs.is_empty())
        {
            return Err(site.lacks(absent));
        }

        // The lock is on the folder itself, so it needs no file and no right to write. Every run
        // takes them in the order of the packages' names.
        let mut locks = Vec::new();
        for install in &site.installs {
            let folder = fs_err::File::open(install.location())?;
            if mode == Mode::Write { folder.lock() } else { folder.lock_shared() }?;
            locks.push(folder);
        }
        let (mut notes, mut interrupted) = (Vec::new(), Vec::new());
        for install in &site.installs {
            notes.extend(other_vllm_on_path(install));
            if store::is_interrupted(install)? {
                let problem =
                    "a run was interrupted here; `apply` or `rollback` will put that right".into();
                interrupted
                    .push(PackageReport { problems: vec![problem], ..PackageReport::new(install) });
            }
        }
        if !interrupted.is_empty() && mode == Mode::Write {
            interrupted.clear();
            notes.push("recovered from a run that was interrupted".into());
            notes.extend(store::recover(&site.installs)?);
        }
        // Saved state may be half written while a run is interrupted.
        let installs = site.installs.into_iter().filter(|_| interrupted.is_empty());
        let packages = installs.map(|install| {
            let assumed =
                self.assumed_version.clone().filter(|_| wanted.contains(install.package()));
            Package::open(install, None, assumed)
        });
        let packages = packages.collect::<Result<_>>()?;
        let report = Report { packages: interrupted, notes, ..Report::default() };
        Ok(Opened { packages, python: site.python, report, _locks: locks })
    }

    /// The packages of `patches`, to be read as they would be with no patch applied.
    pub(crate) fn read(&self, patches: &[Patch]) -> Result<Opened> {
        let opened = self.open(patches, Mode::Preview)?;
        let damage = opened.packages.iter().flat_map(drift::damage);
        match opened.report.failures().into_iter().chain(damage).next() {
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
    report: Report,
    _locks: Vec<fs_err::File>,
}

impl Opened {
    fn applied(&self) -> impl Iterator<Item = &Applied> {
        self.packages.iter().flat_map(Package::applied)
    }

    fn is_applied(&self, name: &str) -> bool {
        self.applied().any(|patch| patch.name == name)
    }

    /// A line for each of `names` that is not applied.
    fn not_applied(&self, names: &[&str]) -> impl Iterator<Item = String> {
        let absent = names.iter().filter(|name| !self.is_applied(name));
        absent.map(|name| format!("`{name}` is not applied"))
    }

    /// Plans `patches` as if they were the only ones, on the packages that they are for.
    pub fn run<'a>(&'a self, patches: &'a [Patch], skip_python_check: bool) -> Result<Run<'a>> {
        let is_needed = |package: &&Package| patches.iter().any(|p| p.package == package.package());
        let trees = self.packages.iter().filter(is_needed).map(|package| package as &dyn Tree);
        Run::new(trees, patches, &Checks::new(&self.python, skip_python_check))
    }
}
