//! Where a process imports from. Python keeps no module open, so this goes by what else it shows.

use std::env::split_paths;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::process::{FDTarget, MMapPath};

use super::Process;
use crate::base::OVERLAY;
use crate::store::startup::HELD_BY_PYTHON;
use crate::tree::{Install, Tree};

impl Process {
    /// The overlay that it has in force, or would give to a Python that it starts.
    pub fn overlay(&self) -> Option<PathBuf> {
        let on_path = || self.python_path().into_iter().find(|one| one.join(OVERLAY).is_dir());
        let folder = self.held_overlay().or_else(on_path)?;
        folder.canonicalize().ok().filter(|folder| self.shares(folder))
    }

    /// vLLM's workers overwrite their environment with their title, and `activate` does not change
    /// what can be read of it. So an overlay's `sitecustomize` keeps itself open.
    fn held_overlay(&self) -> Option<PathBuf> {
        let files = self.is_python().then(|| self.handle.fd().ok())??.flatten();
        let overlays = files.filter_map(|file| {
            let FDTarget::Path(path) = file.target else { return None };
            let (folder, inside) = path.to_str()?.rsplit_once(&format!("/{OVERLAY}/"))?;
            inside.trim_end_matches(" (deleted)").ends_with(HELD_BY_PYTHON).then(|| folder.into())
        });
        overlays.last()
    }

    /// Whether it is a Python that would import `install`. `asked` is an interpreter that is known to.
    pub fn uses(&self, install: &Install, asked: Option<&Path>) -> bool {
        if !self.is_python() || !self.shares(install.location()) {
            return false;
        }
        let (name, libraries) = (install.package(), self.libraries());
        let has_loaded = |folder: &Path| libraries.iter().any(|file| file.starts_with(folder));
        let copy_in = |folder: &PathBuf| {
            let folder = folder.join(name);
            let is_install = folder.canonicalize().ok()? == install.location();
            (is_install || folder.join("__init__.py").exists()).then_some(is_install)
        };
        if has_loaded(install.location())
            || self.stand_in().is_some_and(|parent| parent.uses(install, asked))
        {
            return true;
        } else if let Some(is_install) = self.first_folders().iter().find_map(copy_in) {
            return is_install;
        }
        let prefix = self.interpreter().and_then(|python| prefix_of(&python));
        let libs =
            prefix.iter().flat_map(|prefix| prefix.join("lib").read_dir()).flatten().flatten();
        let in_prefix =
            libs.map(|lib| lib.path().join("site-packages")).find_map(|at| copy_in(&at));
        let is_asked = prefix.is_some() && prefix == asked.and_then(prefix_of);
        // The system's interpreter runs many programs that have nothing to do with the package.
        let is_for_it =
            prefix.is_some_and(|prefix| prefix.join("pyvenv.cfg").exists()) || self.mentions(name);
        in_prefix != Some(false)
            && (install.parents().any(has_loaded)
                || ((in_prefix.is_some() || is_asked) && is_for_it))
    }

    /// Whether it has loaded one of the package's own libraries, and so has surely imported it.
    pub fn has_imported(&self, install: &Install) -> bool {
        self.libraries().iter().any(|file| file.starts_with(install.location()))
    }

    /// Whether its program, or the script or module that it runs, is named after `package`.
    pub(super) fn mentions(&self, package: &str) -> bool {
        self.arguments().iter().take(3).any(|word| {
            let name = word.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
            name.split(['.', ':']).next() == Some(package)
        })
    }

    /// In another container the same path may be another folder.
    fn shares(&self, folder: &Path) -> bool {
        let identity = |path: &Path| path.metadata().map(|one| (one.dev(), one.ino())).ok();
        let theirs = Path::new(&format!("/proc/{}/root", self.stat.pid))
            .join(folder.strip_prefix("/").unwrap_or(folder));
        identity(&theirs).is_some_and(|theirs| Some(theirs) == identity(folder))
    }

    fn arguments(&self) -> Vec<String> {
        self.handle.cmdline().unwrap_or_default()
    }

    /// Whether it is a Python that was given one of these one-letter options.
    fn has_option(&self, letters: &[char]) -> bool {
        let arguments = if self.is_python() { self.arguments() } else { Vec::new() };
        let mut options = arguments.iter().skip(1).map_while(|word| word.strip_prefix('-'));
        options.any(|word| !word.starts_with(['-', 'W', 'X']) && word.contains(letters))
    }

    /// Whether it is a Python that has written a title over its arguments and its environment.
    pub fn is_retitled(&self) -> bool {
        let program = self.arguments().into_iter().next().unwrap_or_default();
        self.is_python()
            && !program.rsplit('/').next().is_some_and(|name| name.starts_with("python"))
    }

    /// For such a process, the one that started it, whose environment it most likely has.
    fn stand_in(&self) -> Option<Self> {
        self.is_retitled().then(|| Self::with_pid(self.stat.ppid))?
    }

    /// The folders in a variable such as `PATH`.
    fn folders_in(&self, variable: &str) -> Vec<PathBuf> {
        if let Some(parent) = self.stand_in() {
            return parent.folders_in(variable);
        }
        let value = self.handle.environ().unwrap_or_default().remove(OsStr::new(variable));
        let here = self.handle.cwd().unwrap_or_default();
        let value = value.filter(|value| !value.is_empty());
        value.iter().flat_map(split_paths).map(|folder| here.join(folder)).collect()
    }

    fn python_path(&self) -> Vec<PathBuf> {
        if self.has_option(&['E', 'I']) { Vec::new() } else { self.folders_in("PYTHONPATH") }
    }

    /// The folders that Python searches before those of its installed packages.
    fn first_folders(&self) -> Vec<PathBuf> {
        let looks_here = self.has_option(&['c', 'm']) && !self.has_option(&['I', 'P']);
        let here = self.handle.cwd().ok().filter(|_| looks_here);
        here.into_iter().chain(self.python_path()).collect()
    }

    /// The path that it was started by. Its `exe` would lead out of a virtualenv.
    fn interpreter(&self) -> Option<PathBuf> {
        if self.is_retitled() {
            return self.stand_in().filter(Self::is_python)?.interpreter();
        }
        let name = self.arguments().into_iter().next()?;
        let folders = match name.contains('/') {
            true => vec![self.handle.cwd().ok()?],
            false => self.folders_in("PATH"),
        };
        folders.iter().map(|folder| folder.join(&name)).find(|program| program.is_file())
    }

    fn libraries(&self) -> Vec<PathBuf> {
        let maps = self.handle.maps().into_iter().flatten();
        maps.filter_map(
            |map| if let MMapPath::Path(file) = map.pathname { Some(file) } else { None },
        )
        .collect()
    }
}

/// The folder above an interpreter's `bin`.
fn prefix_of(python: &Path) -> Option<PathBuf> {
    Some(python.parent()?.canonicalize().ok()?.parent()?.to_owned())
}
