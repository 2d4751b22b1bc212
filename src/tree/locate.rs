//! Finds the copy of a package that will serve, without importing it.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Install, Tree};
use crate::base::{Error, OVERLAY, RESERVED, Result, invalid, package_name};
use crate::python::PythonVersion;

/// Where packages were looked for, and those that were found.
pub struct SitePackages {
    /// The wanted packages that are there, and every other that has patches, by name.
    pub installs: Vec<Install>,
    /// The interpreter that they belong to, else `python3`.
    pub python: PathBuf,
    /// Such as `in /opt/site-packages`, for messages.
    pub searched: String,
    /// The overlay that the interpreter has on its path.
    pub overlay: Option<PathBuf>,
}

/// Where an interpreter finds a package.
pub struct ImportLocation {
    pub name: String,
    /// With no overlay on its path.
    pub place: Option<PathBuf>,
    editable: Option<PathBuf>,
    /// The overlay that it imports the package from.
    pub overlay: Option<PathBuf>,
}

impl ImportLocation {
    /// Asks the interpreter that `command` starts for `wanted`, and for all that have patches.
    pub fn ask(mut command: Command, wanted: &BTreeSet<&str>) -> Result<Vec<Self>> {
        let python = command.get_program().display().to_string();
        let failed = |cause: &dyn std::fmt::Display| {
            invalid!("cannot ask {python} where its packages are: {cause}")
                .advise("name the interpreter with --python, or the folder with --root")
        };
        command.args(["-B", "-c", include_str!("locate.py"), RESERVED]).args(wanted);
        let output = command.output().map_err(|error| failed(&error))?;
        if !output.status.success() {
            return Err(failed(&String::from_utf8_lossy(&output.stderr).trim()));
        }
        // Before the first field is whatever `sitecustomize` printed.
        let fields: Vec<_> =
            output.stdout.split(|&byte| byte == 0).skip(1).map(OsStr::from_bytes).collect();
        let location = |&[name, place, editable, overlay]: &[&OsStr; 4]| {
            let [place, editable, overlay] =
                [place, editable, overlay].map(|path| (!path.is_empty()).then(|| path.into()));
            Self { name: name.to_string_lossy().into(), place, editable, overlay }
        };
        Ok(fields.as_chunks().0.iter().map(location).collect())
    }
}

impl SitePackages {
    /// Looks in `root`, else asks `python`, else the active virtualenv's interpreter, else that of
    /// the virtualenv that this program is installed in, else `python3`.
    pub fn find(
        root: Option<&Path>,
        python: Option<&Path>,
        wanted: &BTreeSet<&str>,
    ) -> Result<Self> {
        if let Some(root) = root {
            return Self::in_folder(root, python, wanted);
        }
        if let Some(python) = python.map(Path::to_owned).or_else(active_python) {
            return Self::ask(python, wanted);
        }
        let Some(own) = own_bin() else { return Self::ask("python3".into(), wanted) };
        let site = Self::ask(own.join("python"), wanted)?;
        // `uvx` and `pipx` give the tool a virtualenv of its own, which has none of the packages.
        // `uvx` also puts it first on PATH.
        let is_another = |python: &PathBuf| {
            python.parent().and_then(|bin| bin.canonicalize().ok()).as_ref() != Some(&own)
        };
        match on_path("python3").find(is_another) {
            Some(python) if site.installs.is_empty() => Self::ask(python, wanted),
            _ => Ok(site),
        }
    }

    fn in_folder(root: &Path, python: Option<&Path>, wanted: &BTreeSet<&str>) -> Result<Self> {
        if !root.is_dir() {
            return Err(invalid!("{} is not a folder", root.display()));
        }
        let mut root = std::path::absolute(root)?;
        if root.file_name().is_none() {
            root = fs_err::canonicalize(root)?;
        }
        let name = root.file_name().and_then(OsStr::to_str).unwrap_or_default();
        // A checkout is often named like the package that it holds.
        let is_package = root.join("__init__.py").exists()
            || (wanted.contains(name) && !root.join(name).is_dir());
        let site = root.parent().filter(|_| is_package).unwrap_or(&root);
        if site.join(OVERLAY).is_dir() || site.iter().any(|part| part == OVERLAY) {
            let error = invalid!("{} is an overlay, not an install", site.display());
            return Err(error.advise("name it with --overlay, and its install with --root"));
        }

        let mut names: BTreeSet<String> = wanted.iter().map(|&name| name.to_owned()).collect();
        for entry in fs_err::read_dir(site)? {
            let name = entry?.file_name().to_str().and_then(|name| package_name(name).ok());
            let has = |name: &str, end| {
                site.join(name).join([RESERVED, end].concat()).symlink_metadata().is_ok()
            };
            names.extend(name.filter(|name| has(name, "") || has(name, "-txn")));
        }
        let place = |name: &String| {
            let (folder, module) = (site.join(name), site.join(format!("{name}.py")));
            folder.is_dir().then_some(folder).or_else(|| module.is_file().then_some(module))
        };
        let installs = names.iter().filter_map(|name| Some(open(name, &place(name)?, None)));
        let installs = installs.collect::<Result<_>>()?;
        let python =
            python.map(Path::to_owned).or_else(|| python_of(site)).unwrap_or("python3".into());
        Ok(Self { installs, python, searched: format!("in {}", site.display()), overlay: None })
    }

    fn ask(python: PathBuf, wanted: &BTreeSet<&str>) -> Result<Self> {
        let found = ImportLocation::ask(Command::new(&python), wanted)?;
        let installs =
            found.iter().filter_map(|ImportLocation { name, place, editable, .. }| {
                Some(open(name, place.as_ref()?, editable.as_deref()))
            });
        Ok(Self {
            installs: installs.collect::<Result<_>>()?,
            searched: format!("for {}", python.display()),
            overlay: found.into_iter().find_map(|package| package.overlay),
            python,
        })
    }

    /// The error for a package that is not here.
    pub fn lacks(&self, package: &str) -> Error {
        invalid!("the package `{package}` is not installed {}", self.searched)
            .advise("name its interpreter with --python, or its folder with --root")
    }
}

fn open(name: &str, place: &Path, editable: Option<&Path>) -> Result<Install> {
    if !place.is_dir() {
        let error = invalid!("`{name}` is a single module, {}, and not a package", place.display());
        return Err(
            error.advise("vllm-patch keeps its state in a package's folder, so it needs one")
        );
    }
    Install::open(name, place, editable)
}

/// The interpreter of a folder like `PREFIX/lib/python3.12/site-packages`.
fn python_of(site: &Path) -> Option<PathBuf> {
    let name = site.parent()?.file_name().filter(|name| name.as_bytes().starts_with(b"python"))?;
    let bin = site.ancestors().nth(3)?.join("bin");
    [bin.join(name), bin.join("python")].into_iter().find(|python| python.is_file())
}

/// The version of Python that will run `tree`: the one that its path names, or else that of
/// `interpreter`. For a wheel that needs a newer one, it is the oldest that will do.
pub fn python_version(tree: &dyn Tree, interpreter: &Path) -> Result<PythonVersion> {
    let minor_in = |text: &str| {
        let text = text.to_ascii_lowercase();
        let rest = text.strip_prefix("python")?.trim().strip_prefix("3.")?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u8>().ok()
    };
    let failed = |cause: &dyn std::fmt::Display| {
        invalid!("cannot run the Python check with {}: {cause}", interpreter.display())
            .advise("name an interpreter with --python, or skip the check with --no-python-check")
    };
    let ask = || {
        let output =
            Command::new(interpreter).arg("-V").output().map_err(|error| failed(&error))?;
        let minor = minor_in(&String::from_utf8_lossy(&output.stdout));
        minor.ok_or_else(|| failed(&"it does not say that it is Python 3"))
    };
    let folder = tree.beneath().unwrap_or(tree.location()).iter().nth_back(2);
    let own = folder.and_then(|name| minor_in(name.to_str()?)).map_or_else(ask, Ok)?;
    let supported = tree.requires_python().and_then(|versions| {
        let fits =
            |minor: &u8| format!("3.{minor}.99").parse().is_ok_and(|v| versions.contains(&v));
        (own..own.saturating_add(10)).find(fits)
    });
    Ok(PythonVersion { major: 3, minor: supported.unwrap_or(own) })
}

/// The interpreter of the active virtualenv.
pub fn active_python() -> Option<PathBuf> {
    let venv = env::var_os("VIRTUAL_ENV").filter(|venv| !venv.is_empty())?;
    Some(Path::new(&venv).join("bin/python"))
}

/// The folder of this program, if that is in a virtualenv.
fn own_bin() -> Option<PathBuf> {
    let program = env::current_exe().ok()?;
    let bin = program.parent()?;
    bin.with_file_name("pyvenv.cfg").is_file().then(|| bin.to_owned())
}

/// Each program of this name on PATH, in order.
pub fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = env::var_os("PATH").iter().flat_map(env::split_paths).collect();
    folders.into_iter().map(move |folder| folder.join(name)).filter(|program| program.is_file())
}

/// A note, if the `vllm` command on PATH is another install's. It goes by the folders around the
/// command, so that no interpreter is started.
pub fn other_vllm_on_path(install: &Install) -> Option<String> {
    let command = on_path("vllm").next().filter(|_| install.package() == "vllm")?;
    let lib = command.canonicalize().ok()?.ancestors().nth(2)?.join("lib");
    let copies: Vec<_> = (lib.read_dir().ok()?.flatten())
        .flat_map(|python| {
            ["site-packages/vllm", "dist-packages/vllm"].map(|site| python.path().join(site))
        })
        .filter_map(|copy| copy.canonicalize().ok())
        .collect();
    let other = copies.first().filter(|_| !copies.iter().any(|copy| copy == install.location()))?;
    Some(format!("{} on PATH belongs to another install, {}", command.display(), other.display()))
}
