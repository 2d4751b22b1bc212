//! Runs Astral's `ty` on a copy of a package.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use serde::Deserialize;
use tempfile::TempDir;

use crate::base::{Error, RelPath, Result, if_exists, invalid};
use crate::check::modules::Modules;
use crate::tree::Tree;

/// The environment that ty is shown. The version in its name does not matter.
const SITE: &str = ".environment/lib/python3.13/site-packages";

/// One of ty's findings, in GitLab's format.
#[derive(Deserialize)]
pub struct Diagnostic {
    #[serde(rename = "check_name")]
    pub rule: String,
    description: String,
    location: Place,
}

#[derive(Deserialize)]
struct Place {
    path: String,
    positions: Positions,
}

#[derive(Deserialize)]
struct Positions {
    begin: Position,
}

/// Both count from 1, and the column counts characters.
#[derive(Clone, Copy, Deserialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Diagnostic {
    pub fn start(&self) -> Position {
        self.location.positions.begin
    }

    pub fn message(&self) -> &str {
        self.description.strip_prefix(&format!("{}: ", self.rule)).unwrap_or(&self.description)
    }

    /// The parts of the message that are in backquotes.
    pub fn quoted(&self) -> impl Iterator<Item = &str> {
        self.message().split('`').skip(1).step_by(2)
    }

    /// The attribute or the argument that it is about. Unlike the message, it names no type, which a
    /// patch may change without changing the fault.
    pub fn subject(&self) -> &str {
        let is_last = self.message().contains("` has no ");
        (if is_last { self.quoted().last() } else { self.quoted().next() }).unwrap_or_default()
    }
}

/// Fails early, and also where there turns out to be nothing to check.
pub fn require_ty() -> Result<()> {
    run(Command::new("ty").arg("--version")).map(drop)
}

/// A temporary folder for ty to check.
pub struct Project(TempDir);

impl Project {
    /// If `tree` is installed, ty sees the packages beside it.
    pub fn new(tree: &dyn Tree) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("vllm-patch-types-").tempdir()?;
        let own = folder.path().join(SITE);
        fs_err::create_dir_all(&own)?;
        // A file of settings keeps the user's own out.
        fs_err::write(folder.path().join("ty.toml"), "")?;
        let Some(site) = tree.site() else { return Ok(Self(folder)) };
        fs_err::write(own.join("install.pth"), site.as_os_str().as_bytes())?;
        // `nn.Module.__getattr__` would let a model have any attribute, so ty gets a copy without it.
        if let Some(text) =
            if_exists(fs_err::read_to_string(site.join("torch/nn/modules/module.py")))?
        {
            let stubs = own.join("torch-stubs");
            fs_err::create_dir_all(stubs.join("nn/modules"))?;
            fs_err::write(stubs.join("py.typed"), "partial\n")?;
            fs_err::write(
                stubs.join("nn/modules/module.pyi"),
                text.replace("def __getattr__", "def _getattr"),
            )?;
        }
        Ok(Self(folder))
    }

    /// Makes these files what they are in `modules`.
    pub fn write<'p>(
        &self,
        modules: &Modules,
        paths: impl Iterator<Item = &'p RelPath>,
    ) -> Result<()> {
        for path in paths.filter(|path| matches!(path.extension(), Some("py" | "pyi"))) {
            let file = self.0.path().join(modules.tree.name_of(path));
            fs_err::create_dir_all(file.with_file_name(""))?;
            match modules.with_text(path, |text| fs_err::write(&file, text))? {
                Some(written) => written?,
                // One that cannot be read, or has an edit that failed, may have any name.
                None if modules.has(path) => fs_err::write(&file, "def __getattr__(name): ...\n")?,
                None => drop(if_exists(fs_err::remove_file(&file))?),
            }
        }
        Ok(())
    }

    /// The findings in those of `paths` that exist, by their paths from site-packages.
    pub fn check(
        &self,
        modules: &Modules,
        paths: &[&RelPath],
    ) -> Result<HashMap<String, Vec<Diagnostic>>> {
        let present = paths.iter().filter(|path| modules.has(path));
        let names = Vec::from_iter(present.map(|path| modules.tree.name_of(path)));
        if names.is_empty() {
            return Ok(HashMap::new());
        }
        let mut ty = Command::new("ty");
        ty.args([
            "check",
            "--config-file=ty.toml",
            "--python=.environment",
            "--python-platform=linux",
        ]);
        let minor = modules.version.map_or(13, |version| version.minor.clamp(10, 14));
        ty.arg(format!("--python-version=3.{minor}"));
        ty.args(["--output-format=gitlab", "--exit-zero", "--no-progress"]);
        ty.args(["--no-respect-ignore-files", "--"]).args(&names);
        ty.current_dir(self.0.path()).env_remove("PYTHONPATH").env_remove("CI_PROJECT_DIR");
        let found: Vec<Diagnostic> = serde_json::from_slice(&run(&mut ty)?).map_err(failed)?;
        Ok(itertools::Itertools::into_group_map_by(found.into_iter(), |one| {
            one.location.path.clone()
        }))
    }
}

fn run(ty: &mut Command) -> Result<Vec<u8>> {
    let output = ty.output().map_err(|error| match error.kind() {
        ErrorKind::NotFound => invalid!(
            "--types needs the type checker `ty`, which is not on PATH"
        )
        .advise("install it with `pip install ty`, or install this tool as 'vllm-patch[types]'"),
        _ => failed(error),
    })?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(failed(format_args!("{} {}", output.status, stderr.trim())));
    }
    Ok(output.stdout)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    invalid!("cannot check types with `ty`: {cause}").advise("upgrade ty, or leave out --types")
}
