//! Finds the stock trees that a command names: published releases, wheels and folders.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Environment;
use crate::base::{Error, Result};
use crate::tree::{ReleaseCache, Selector, Tree, Wheel};

/// A release as the user names it.
#[derive(Clone)]
pub enum Release {
    Published(Selector),
    /// A wheel, or a folder as it would be with no patch applied.
    Path(PathBuf),
}

impl Release {
    /// For a flag that takes one release: a version or `latest`, else a path.
    pub fn one(text: &str) -> Self {
        let selector = text.parse().ok().filter(|selector| !matches!(selector, Selector::Range(_)));
        selector.map_or_else(|| Self::Path(text.into()), Self::Published)
    }
}

/// The trees that have been found so far.
pub struct Releases<'a> {
    cache: ReleaseCache<'a>,
    trees: Vec<Box<dyn Tree>>,
    pub notes: Vec<String>,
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
                    Release::Path(folder) if folder.is_dir() => {
                        self.trees.push(Box::new(
                            Environment::new().root(folder).read_package(package)?.0,
                        ));
                    }
                    Release::Path(wheel) => {
                        self.trees
                            .extend(Wheel::open(wheel, package)?.map(|wheel| Box::new(wheel) as _));
                    }
                }
            }
            if let (Release::Path(path), true) = (&release, self.trees.len() == found) {
                let (path, packages) = (path.display(), packages.join("` or `"));
                return Err(Error::invalid(format!(
                    "{path} does not hold the package `{packages}`"
                )));
            }
        }
        for (package, version) in published {
            self.trees.push(Box::new(self.cache.open(package, &version)?));
        }
        Ok(())
    }

    pub fn trees(&self) -> Vec<&dyn Tree> {
        self.trees.iter().map(|tree| &**tree).collect()
    }
}
