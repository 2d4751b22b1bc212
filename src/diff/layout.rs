//! Works out which of a diff's paths are in the package, and where.

use std::collections::HashSet;

use super::{Diff, SectionKind};
use crate::base::{Error, RelPath, Result};
use crate::tree::Tree;

/// Top-level names of a repository that are not in its package, and whose absence does no harm.
const INERT: &[&str] = &[
    "tests",
    "test",
    "docs",
    "examples",
    "benchmarks",
    "tools",
    "scripts",
    "docker",
    "requirements",
];
/// Top-level names of what a build turns into compiled libraries.
const NATIVE: &[&str] = &["csrc", "cmake", "rust", "CMakeLists.txt"];
const NATIVE_EXTENSIONS: &[&str] = &["c", "cc", "cpp", "cu", "cuh", "h", "hpp", "hip", "rs"];
const PROJECT_FILES: &[&str] =
    &["setup.py", "pyproject.toml", "README.md", "Dockerfile", "MANIFEST.in"];

/// What one of a diff's paths means.
#[derive(Clone, PartialEq, Eq)]
pub enum DiffPath {
    Inside(RelPath),
    /// Elsewhere in the repository, with the path from its top.
    Outside(String),
}

/// Whether a path outside the package is a source of its compiled libraries.
pub fn is_native(path: &str) -> bool {
    let top = path.split('/').next().unwrap_or(path);
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    NATIVE.contains(&top) || (NATIVE_EXTENSIONS.contains(&extension) && !INERT.contains(&top))
}

fn is_repository_part(path: &str) -> bool {
    let top = path.split('/').next().unwrap_or(path);
    [INERT, NATIVE, PROJECT_FILES].iter().any(|names| names.contains(&top))
        || (top.starts_with('.') && top.len() > 2)
}

/// How the paths of one diff are to be read.
pub struct Layout<'a> {
    tree: &'a dyn Tree,
    strip: Option<usize>,
    /// Leading parts that stand for the package's folder, such as `a/vllm/`.
    roots: HashSet<&'a str>,
    /// First components that only tell the two sides apart, such as `a` and `b`.
    sides: HashSet<&'a str>,
    /// Whether paths with no root are relative to the package, and not to its repository.
    in_package: bool,
}

impl<'a> Layout<'a> {
    pub fn of(diff: &'a Diff, tree: &'a dyn Tree) -> Self {
        let sides = HashSet::from(["a", "b", "."]);
        let mut layout = Self {
            tree,
            strip: diff.options.strip,
            roots: HashSet::new(),
            sides,
            in_package: false,
        };
        for section in &diff.sections {
            let names = [&section.from, &section.to].map(Option::as_deref);
            let is_one_file = !matches!(section.kind, SectionKind::Rename | SectionKind::Copy);
            for (name, other) in [(names[0], names[1]), (names[1], names[0])] {
                let Some(root) = name.and_then(|name| layout.root_in(name)) else { continue };
                // `diff -ru vllm.orig vllm` calls the same folder by two names.
                let twin = name
                    .zip(other)
                    .and_then(|(name, other)| other.strip_suffix(&name[root.len()..]));
                layout.roots.insert(root);
                layout.roots.extend(twin.filter(|twin| is_one_file && twin.ends_with('/')));
            }
            if let [Some((from, old)), Some((to, new))] = names.map(|name| name?.split_once('/'))
                && from != to
                && old == new
                && is_one_file
            {
                layout.sides.extend([from, to]);
            }
        }
        let mut names = diff
            .sections
            .iter()
            .flat_map(|s| [&s.from, &s.to])
            .flatten()
            .map(|name| layout.stripped(name));
        layout.in_package = layout.roots.is_empty()
            && names.any(|path| !is_repository_part(path) || layout.exists(path));
        layout
    }

    pub fn path(&self, name: &str) -> Result<DiffPath> {
        let mut ends = name.rmatch_indices('/').map(|(slash, _)| slash + 1);
        let inside = match ends.find(|&end| self.roots.contains(&name[..end])) {
            Some(end) => &name[end..],
            None if self.in_package => self.stripped(name),
            None => return Ok(DiffPath::Outside(self.stripped(name).to_owned())),
        };
        RelPath::parse(inside).map(DiffPath::Inside).map_err(Error::invalid)
    }

    pub fn has(&self, path: &RelPath) -> bool {
        self.tree.has(path)
    }

    fn exists(&self, path: &str) -> bool {
        RelPath::parse(path).is_ok_and(|path| self.has(&path))
    }

    /// The name without what `-p` drops, or else without its side.
    fn stripped<'n>(&self, name: &'n str) -> &'n str {
        match (self.strip, name.split_once('/')) {
            (Some(count), _) => name.splitn(count.saturating_add(1), '/').nth(count).unwrap_or(""),
            (None, Some((side, rest))) if self.sides.contains(side) => rest,
            (None, _) => name,
        }
    }

    /// The part of `name` that ends with the package's folder, if it names that folder.
    fn root_in(&self, name: &'a str) -> Option<&'a str> {
        let parts: Vec<_> = name.split('/').collect();
        let root = |index: usize| &name[..parts[..=index].iter().map(|part| part.len() + 1).sum()];
        let mut named =
            (0..parts.len() - 1).rev().filter(|&index| parts[index] == self.tree.package());
        if let Some(count) = self.strip {
            return named.find(|&index| index == count || index + 1 == count).map(root);
        }
        // `tests/vllm/…` is not the package, but `/home/me/tests/site-packages/vllm/…` is.
        named
            .find(|&index| {
                let installed = index > 0 && parts[index - 1].ends_with("-packages");
                installed
                    || name.starts_with('/')
                    || !parts[..index].iter().any(|part| is_repository_part(part))
            })
            .map(root)
    }
}
