//! Flags that several commands share.

use std::path::PathBuf;

use clap::Args;

use crate::author::HandEdits;
use crate::base::{Check, Globs, Result, Version, package_name};
use crate::check::CheckOptions;
use crate::diff::DiffOptions;
use crate::engine::{Access, Environment, Lock, OverlayFolder, Releases, Report, Run};
use crate::patch::{DEFAULT_BUILTINS, Loader, Patch, parse_switch, patch_name};
use crate::tree::{Selector, Tree};

/// Which install to work on.
#[derive(Args)]
#[command(next_help_heading = "Target")]
pub struct Target {
    /// The package's folder, or its parent
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The interpreter that serves [default: the active virtualenv's, else python3]
    #[arg(long, value_name = "EXE")]
    python: Option<PathBuf>,
    /// Only read the install, and keep the patched package in DIR, to go on PYTHONPATH
    #[arg(long, value_name = "DIR")]
    overlay: Option<PathBuf>,
    /// The package, where no manifest names one [default: vllm]
    #[arg(long, value_name = "NAME", value_parser = package_name)]
    package: Option<String>,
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
}

/// The install, for a command that plans patches on it.
#[derive(Args)]
pub struct KeyedTarget {
    #[command(flatten)]
    target: Target,
    /// Do not add compile-cache-key, which keeps vLLM's caches from serving the old code
    #[arg(long, env = "VPATCH_NO_CACHE_KEY", value_parser = parse_switch, help_heading = "Target")]
    no_cache_key: bool,
}

impl KeyedTarget {
    pub fn environment(&self) -> Environment {
        self.target.environment().cache_key(!self.no_cache_key)
    }
}

/// How to take the diffs that are named directly.
#[derive(Args)]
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

/// The install, and how to load the patches that are named for it.
#[derive(Args)]
pub struct Loading {
    #[command(flatten)]
    pub target: KeyedTarget,
    #[command(flatten)]
    diffs: Diffs,
    /// The name of the diff on standard input, which the PATCH `-` stands for
    #[arg(long, help_heading = "Diffs", value_parser = |name: &str| patch_name(name.to_owned()))]
    name: Option<String>,
}

impl Loading {
    pub fn loader(&self) -> Loader {
        let mut loader = Loader::new(self.diffs.options(), self.target.target.package.clone());
        loader.input_name = self.name.clone();
        loader
    }
}

impl Diffs {
    pub fn options(&self) -> DiffOptions {
        DiffOptions { strip: self.strip, fuzz: self.fuzz, exclude: self.exclude.clone() }
    }
}

/// Which checks to run on what the patches make, and what fails them.
#[derive(Args)]
#[command(next_help_heading = "Checks")]
pub struct Checking {
    /// Also fail on a warning, which is something that may raise
    #[arg(long)]
    strict: bool,
    /// Also have the type checker `ty` look for missing attributes and wrong calls
    #[arg(long)]
    types: bool,
    #[command(flatten)]
    leniency: Leniency,
}

/// The ways past a check.
#[derive(Args)]
#[command(next_help_heading = "Checks")]
pub struct Leniency {
    /// Let this check's findings pass; they are still shown (repeatable)
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    allow: Vec<Check>,
    /// Do not look for syntax errors or undefined names in the changed files
    #[arg(long)]
    no_python_check: bool,
}

impl Checking {
    pub fn options(&self) -> CheckOptions {
        CheckOptions { strict: self.strict, types: self.types, ..self.leniency.options() }
    }
}

impl Leniency {
    pub fn options(&self) -> CheckOptions {
        let allow = self.allow.iter().copied().collect();
        CheckOptions { allow, no_python_check: self.no_python_check, ..CheckOptions::default() }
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
    checking: Checking,
    #[command(flatten)]
    loading: Loading,
}

impl Planning {
    pub fn patches(&self) -> Result<Vec<Patch>> {
        match &self.patches[..] {
            [] => self.loading.loader().load(DEFAULT_BUILTINS),
            named => self.loading.loader().load(named),
        }
    }

    pub fn loader(&self) -> Loader {
        self.loading.loader()
    }

    pub fn environment(&self) -> Environment {
        Environment { checks: self.checking.options(), ..self.loading.target.environment() }
    }
}

/// Where `capture` and `refresh` look for hand edits.
#[derive(Args)]
pub struct Comparing {
    /// The original files [default: the installed version's wheel, fetched with pip]
    #[arg(long, value_name = "DIR|WHEEL")]
    against: Option<PathBuf>,
    /// Leave out the edits to files that match (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = |glob: &str| Globs::check(glob.to_owned()))]
    exclude: Vec<String>,
    /// Use only a release that is cached
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    checking: Checking,
    #[command(flatten)]
    target: KeyedTarget,
}

impl Comparing {
    pub fn hand_edits(&self) -> Result<HandEdits> {
        let checks = self.checking.options();
        let environment =
            Environment { checks, takes_hand_edits: true, ..self.target.environment() };
        let (against, exclude) = (self.against.clone(), Globs::new(&self.exclude)?);
        Ok(HandEdits { environment, against, exclude, offline: self.offline })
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

/// Wheels to plan on, in place of an install.
#[derive(Args)]
#[command(next_help_heading = "With nothing installed")]
pub struct Wheels {
    /// Use this wheel (repeatable)
    #[arg(long, value_name = "FILE", conflicts_with_all = ["root", "overlay", "assume_version"])]
    wheel: Vec<PathBuf>,
    /// Use this release, fetched with pip: a version, a range like '>=0.30', or latest (repeatable)
    #[arg(long, value_name = "VERSION", conflicts_with_all = ["root", "overlay", "assume_version"])]
    release: Vec<Selector>,
    /// Use only releases that are cached
    #[arg(long)]
    offline: bool,
}

impl Wheels {
    pub fn is_given(&self) -> bool {
        !self.wheel.is_empty() || !self.release.is_empty()
    }

    /// Plans the patches on these wheels, and gives the report with whatever `take` makes of the run.
    pub fn run<T>(
        &self,
        environment: &Environment,
        patches: &[Patch],
        take: impl FnOnce(&Run) -> T,
    ) -> Result<(Report, T)> {
        let releases = self.releases(environment, patches)?;
        let run = releases.run(environment, patches)?;
        Ok((run.report(), take(&run)))
    }

    fn releases<'a>(
        &self,
        environment: &'a Environment,
        patches: &[Patch],
    ) -> Result<Releases<'a>> {
        let mut releases = Releases::new(environment.interpreter(), self.offline);
        releases.add_for(environment, patches, &self.wheel, &self.release).map(|()| releases)
    }

    /// Gives `work` these wheels, or else the installed packages, as they are with no patch.
    pub fn with_trees<T>(
        &self,
        environment: &Environment,
        patches: &[Patch],
        work: impl FnOnce(&[&dyn Tree]) -> Result<T>,
    ) -> Result<T> {
        if self.is_given() {
            work(&self.releases(environment, patches)?.trees())
        } else {
            work(&environment.open_intact(patches, Access::Read)?.trees())
        }
    }
}
