//! Flags that several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use serde::{Deserialize, Serialize};

use crate::base::{Globs, Result, Version, package_name};
use crate::check::{Fatal, Rigour};
use crate::diff::DiffOptions;
use crate::engine::{Environment, Lock, OverlayFolder};
use crate::patch::{DEFAULT_BUILTINS, Loader, Patch, patch_name};

/// Which install to work on.
#[derive(Args)]
#[command(next_help_heading = "Target")]
pub struct Target {
    /// The package's folder, or its parent
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The interpreter that serves [default: the active virtualenv's, else python3]
    #[arg(long, value_name = "EXE")]
    pub python: Option<PathBuf>,
    /// Only read the install, and keep the patched package in DIR, to go on PYTHONPATH
    #[arg(long, value_name = "DIR")]
    overlay: Option<PathBuf>,
    /// The package, where no manifest names one [default: vllm]
    #[arg(long, value_name = "NAME", value_parser = package_name)]
    pub package: Option<String>,
    /// The release to take the package for, whatever it states
    #[arg(long, value_name = "VERSION")]
    assume_version: Option<Version>,
}

impl Target {
    pub fn environment(&self) -> Environment {
        Environment {
            root: self.root.clone(),
            python: self.python.clone(),
            overlay: self.overlay.clone().map(OverlayFolder::Named),
            package: self.package.clone(),
            assumed_version: self.assume_version.clone(),
            ..Environment::default()
        }
    }

    /// The interpreter to use where there is no install to go by.
    pub fn interpreter(&self) -> &Path {
        self.python.as_deref().unwrap_or(Path::new("python3"))
    }
}

/// How to take the diffs that are named directly.
#[derive(Args, Serialize, Deserialize)]
#[command(next_help_heading = "Diffs")]
pub struct Diffs {
    /// Drop N leading components from a diff's paths [default: work it out]
    #[arg(short = 'p', long, value_name = "N")]
    strip: Option<usize>,
    /// Let N context lines at each end of a hunk differ; each use is reported
    #[arg(long, value_name = "N", default_value_t = 0)]
    fuzz: usize,
    /// Leave out a diff's files that match, such as 'csrc/**' (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = |glob: &str| Globs::check(glob.to_owned()))]
    exclude: Vec<String>,
}

/// `--name`.
#[derive(Args)]
#[command(next_help_heading = "Diffs")]
pub struct Input {
    /// The name of the diff on standard input, which the PATCH `-` stands for
    #[arg(long, value_parser = |name: &str| patch_name(name.to_owned()))]
    name: Option<String>,
}

impl Input {
    pub fn added_to(&self, mut loader: Loader) -> Loader {
        loader.input_name = self.name.clone();
        loader
    }
}

impl Diffs {
    pub fn loader(&self, package: &Option<String>) -> Loader {
        let options =
            DiffOptions { strip: self.strip, fuzz: self.fuzz, exclude: self.exclude.clone() };
        Loader::new(options, package.clone())
    }
}

/// How hard to look at what the patches make.
#[derive(Args, Serialize, Deserialize)]
#[command(next_help_heading = "Checks")]
pub struct Checking {
    /// Fail on a warning, such as an import that does not resolve
    #[arg(long)]
    strict: bool,
    /// Also have the type checker `ty` look for missing attributes and wrong calls
    #[arg(long)]
    types: bool,
    /// Do not compile the changed files or look for undefined names
    #[arg(long)]
    no_python_check: bool,
}

impl Checking {
    /// The flags of both.
    pub fn and(&self, other: &Self) -> Self {
        Self {
            strict: self.strict || other.strict,
            types: self.types || other.types,
            no_python_check: self.no_python_check || other.no_python_check,
        }
    }

    pub fn rigour(&self) -> Rigour {
        let fatal = if self.strict { Fatal::All } else { Fatal::None };
        Rigour { skip_python_check: self.no_python_check, types: self.types, fatal }
    }
}

/// The patches to plan, and the install to plan them on.
#[derive(Args)]
pub struct Planning {
    /// A built-in's name, a .toml manifest, a .patch or .diff file, a folder of them, a series file, or -
    /// [default: cache-trace precache-gate step-timing]
    #[arg(value_name = "PATCH")]
    patches: Vec<PathBuf>,
    #[command(flatten)]
    pub checking: Checking,
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    diffs: Diffs,
    #[command(flatten)]
    input: Input,
}

impl Planning {
    pub fn patches(&self) -> Result<Vec<Patch>> {
        let loader = self.input.added_to(self.diffs.loader(&self.target.package));
        if self.patches.is_empty() {
            loader.load(DEFAULT_BUILTINS)
        } else {
            loader.load(&self.patches)
        }
    }

    pub fn environment(&self) -> Environment {
        Environment { rigour: self.checking.rigour(), ..self.target.environment() }
    }
}

/// `--locked`.
#[derive(Args)]
pub struct Locked {
    /// Refuse any patch, release or file that is not as this lock file has it
    #[arg(long, value_name = "FILE")]
    locked: Option<PathBuf>,
}

impl Locked {
    pub fn read(&self) -> Result<Option<Lock>> {
        self.locked.as_deref().map(Lock::read).transpose()
    }
}
