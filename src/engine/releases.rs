//! Finds the stock trees that a command names: published releases, wheels and folders.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{CacheKey, Environment, Run};
use crate::base::{Finding, Result, invalid};
use crate::check::Checks;
use crate::patch::{DEFAULT_PACKAGE, Patch};
use crate::tree::{Git, GitTree, ReleaseCache, Selector, Tree, Wheel};

/// A release as the user names it.
#[derive(Clone)]
pub enum Release {
    Published(Selector),
    /// A wheel, or a folder as it would be with no patch applied.
    Path(PathBuf),
    /// A repository, and a revision there.
    Git(PathBuf, String),
}

impl Release {
    /// For a flag that takes one release: a version or `latest`, `REPO@REV`, or else a path.
    pub fn one(text: &str) -> Self {
        // Both a folder's name and a revision may have an `@`.
        let mut parts = text.match_indices('@').map(|(at, _)| (&text[..at], &text[at + 1..]));
        if let Some((folder, revision)) =
            parts.find(|(folder, _)| Path::new(folder).is_dir() && !Path::new(text).exists())
        {
            return Self::Git(folder.into(), revision.into());
        }
        let selector = text.parse().ok().filter(|selector| !matches!(selector, Selector::Range(_)));
        selector.map_or_else(|| Self::Path(text.into()), Self::Published)
    }
}

/// The trees that have been found so far.
pub struct Releases<'a> {
    cache: ReleaseCache<'a>,
    trees: Vec<Box<dyn Tree>>,
    pub notes: Vec<Finding>,
}

impl<'a> Releases<'a> {
    /// `python` is the interpreter whose pip, or else uv, does the fetching.
    pub fn new(python: &'a Path, offline: bool) -> Self {
        Self { cache: ReleaseCache { python, offline }, trees: Vec::new(), notes: Vec::new() }
    }

    /// Adds those of `packages` that `releases` hold: paths as they come, and then the published
    /// ones, oldest first.
    pub fn add(
        &mut self,
        packages: &[&str],
        releases: impl IntoIterator<Item = Release>,
    ) -> Result<()> {
        let mut published = BTreeSet::new();
        for release in releases {
            let found = self.trees.len();
            for &package in packages {
                match &release {
                    Release::Published(selector) => {
                        let versions = self.cache.resolve(package, selector, &mut self.notes)?;
                        published.extend(versions.into_iter().map(|version| (package, version)));
                    }
                    Release::Git(folder, revision) => self.trees.push(Box::new(GitTree::open(
                        &Git::open(folder)?,
                        revision,
                        package,
                        None,
                    )?)),
                    Release::Path(folder) if folder.is_dir() => {
                        let (package, _) = Environment::new().root(folder).read_package(package)?;
                        self.trees.push(Box::new(package));
                    }
                    Release::Path(wheel) if let Some(wheel) = Wheel::open(wheel, package)? => {
                        self.trees.push(Box::new(wheel))
                    }
                    Release::Path(_) => {}
                }
            }
            if let (Release::Path(path), true) = (&release, self.trees.len() == found) {
                let packages = packages.join("` or `");
                return Err(invalid!("{} does not hold the package `{packages}`", path.display()));
            }
        }
        for (package, version) in published {
            self.trees.push(Box::new(self.cache.open(package, &version)?));
        }
        Ok(())
    }

    /// Adds `wheels` and `published` releases, which must hold the packages that `patches` need.
    pub fn add_for(
        &mut self,
        environment: &Environment,
        patches: &[Patch],
        wheels: &[PathBuf],
        published: &[Selector],
    ) -> Result<()> {
        let main = main_package(environment.package.as_deref(), patches);
        let mut packages = BTreeSet::from_iter(patches.iter().map(|patch| &*patch.package));
        // A series may be empty.
        packages.extend(patches.is_empty().then_some(main));
        self.add(&Vec::from_iter(packages), wheels.iter().cloned().map(Release::Path))?;
        self.add(&[main], published.iter().cloned().map(Release::Published))?;
        let needed = patches.iter().filter(|patch| !patch.is_dispensable());
        for name in needed.map(|patch| &patch.package) {
            if self.trees.iter().all(|tree| tree.package() != name) {
                let error = invalid!("some patches are for `{name}`, and no wheel of it was given");
                return Err(error.advise("add one with --wheel"));
            }
        }
        Ok(())
    }

    /// Plans the patches on each tree.
    pub fn run<'r>(&'r self, environment: &Environment, patches: &'r [Patch]) -> Result<Run<'r>> {
        let checks = Checks::new(self.cache.python, &environment.checks);
        let key = (environment.cache_key == CacheKey::Add).then(Patch::cache_key);
        let mut run = Run::of_present(self.trees(), patches, key, &checks)?;
        run.notes.extend_from_slice(&self.notes);
        Ok(run)
    }

    pub fn trees(&self) -> Vec<&dyn Tree> {
        self.trees.iter().map(|tree| &**tree).collect()
    }
}

/// The package that a version number means: the one that is `named`, else the only one that
/// `patches` are for, else vLLM.
pub fn main_package<'a>(named: Option<&'a str>, patches: &'a [Patch]) -> &'a str {
    let only =
        patches.first().filter(|first| patches.iter().all(|patch| patch.package == first.package));
    named.or(only.map(|patch| &*patch.package)).unwrap_or(DEFAULT_PACKAGE)
}
