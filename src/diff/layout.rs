//! Works out which of a diff's paths are in the package, and where.
//!
//! A path may be split at any component that names a package, or be relative to our package. The
//! split that best matches the files on disk wins, and the diff's other paths are split likewise.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::{Diff, Origin, SectionKind};
use crate::base::{Error, RelPath, Result, package_name};
use crate::tree::Tree;

/// Top-level names of a repository that are not in its package, and are safe to skip.
const SKIPPABLE: &[&str] = &[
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

/// How many leading components of a path are searched for a package's name.
const MAX_ROOT_DEPTH: usize = 64;

/// What one of a diff's paths means.
#[derive(Clone, PartialEq, Eq)]
pub enum DiffPath {
    Inside(RelPath),
    /// Elsewhere in the repository, with the path from its top.
    Outside(String),
    /// It seems to be in the package, but needs another `-p` level than the diff's other files.
    OtherLevel(String),
    /// The path, and the name of the package that it is in.
    OtherPackage(String, String),
}

/// Whether a path outside the package is a source of its compiled libraries.
pub fn is_native(path: &str) -> bool {
    let top = path.split('/').next().unwrap_or(path);
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    NATIVE.contains(&top) || (NATIVE_EXTENSIONS.contains(&extension) && !SKIPPABLE.contains(&top))
}

fn is_repository_part(path: &str) -> bool {
    let top = path.split('/').next().unwrap_or(path);
    [SKIPPABLE, NATIVE, PROJECT_FILES].iter().any(|names| names.contains(&top))
        || (top.starts_with('.') && top.len() > 2)
}

/// Which package a path is taken to be in.
#[derive(Clone, Copy, PartialEq)]
enum Owner<'a> {
    /// Ours, because a component has the package's name.
    Named,
    /// Ours, with the whole path relative to the package.
    Implied,
    Other(&'a str),
}

/// One way to split a path into a package's folder and a path inside it.
#[derive(Clone, Copy)]
struct Reading<'a> {
    owner: Owner<'a>,
    root: &'a str,
    rest: &'a str,
    is_file: bool,
    /// How many of the path's folders exist, including the package's own if the path names it.
    folders: usize,
}

/// How the paths of one diff are to be read.
pub struct Layout<'a> {
    tree: &'a dyn Tree,
    strip: Option<usize>,
    /// Leading parts that stand for the package's folder, such as `a/vllm/`.
    roots: HashSet<&'a str>,
    /// Leading parts that stand for the repository, though they may have the package's name.
    checkouts: HashSet<&'a str>,
    /// First components that only tell the two sides apart, such as `a` and `b`.
    sides: HashSet<&'a str>,
    /// Whether paths with no root are relative to the package, and not to its repository.
    in_package: bool,
    /// Whether the level needs no evidence: the user gave it, or an earlier run accepted it.
    is_given: bool,
}

impl<'a> Layout<'a> {
    pub fn of(diff: &'a Diff, tree: &'a dyn Tree) -> Self {
        let mut layout = Self {
            tree,
            strip: diff.options.strip,
            roots: HashSet::new(),
            checkouts: HashSet::new(),
            sides: HashSet::from(["a", "b", ".", "c", "i", "o", "w", "1", "2"]),
            in_package: false,
            is_given: diff.options.strip.is_some() || diff.origin == Origin::SavedState,
        };
        // Each name, the other side's name if it is the same file, and whether the file must exist.
        let mut names = Vec::new();
        for section in &diff.sections {
            let is_one_file = !matches!(section.kind, SectionKind::Rename | SectionKind::Copy);
            let (from, to) = (section.from.as_deref(), section.to.as_deref());
            let is_changed = to.is_some() && !section.may_create();
            for (name, other) in [(from, to), (to, from)] {
                names.extend(name.map(|name| (name, other.filter(|_| is_one_file), is_changed)));
            }
            if let [Some((from, old)), Some((to, new))] =
                [from, to].map(|name| name?.split_once('/'))
                && (from != to && old == new && is_one_file)
            {
                layout.sides.extend([from, to].into_iter().filter(|side| *side != tree.package()));
            }
        }
        let readings = Vec::from_iter(names.iter().map(|(name, ..)| layout.best(name)));
        let rooted =
            readings.iter().zip(&names).filter(|(reading, _)| layout.shows_a_root(reading));
        let roots = rooted.flat_map(|(reading, (_, other, _))| {
            // `diff -ru vllm.orig vllm` calls the same folder by two names.
            let twin = other.and_then(|other| other.strip_suffix(reading.rest));
            [reading.root].into_iter().chain(twin.filter(|twin| twin.ends_with('/')))
        });
        layout.roots = roots.collect();
        let roots = layout.roots.iter();
        let tops = roots.filter_map(|root| root.strip_suffix('/')?.strip_suffix(tree.package()));
        layout.checkouts = tops.filter(|top| top.ends_with('/')).collect();
        layout.roots.retain(|root| !layout.checkouts.contains(root));
        layout.in_package = layout.roots.is_empty()
            && readings.iter().zip(&names).any(|(reading, &(.., is_changed))| {
                let is_likely = is_changed || reading.folders > 0 || layout.is_given;
                reading.owner == Owner::Implied
                    && (reading.is_file || (is_likely && !is_repository_part(reading.rest)))
            });
        layout
    }

    /// Whether this split shows where the package is. `vllm/tests/a.py` does not, since a clone of
    /// the repository is also called `vllm`.
    fn shows_a_root(&self, reading: &Reading) -> bool {
        let Reading { owner, root, rest, is_file, folders } = *reading;
        let above = root.trim_end_matches('/').rsplit_once('/').map(|(above, _)| above);
        let is_below_a_side = above.is_some_and(|above| self.sides.contains(above));
        let is_told = match self.strip {
            Some(count) => root.matches('/').count() > count,
            None => self.is_given || (is_below_a_side && folders > 1),
        };
        owner == Owner::Named
            && (is_file || is_told || holds_a_package(root) || !is_repository_part(rest))
    }

    pub fn path(&self, name: &str) -> Result<DiffPath> {
        let inside = |path| RelPath::parse(path).map(DiffPath::Inside).map_err(Error::invalid);
        let below = |tops: &HashSet<&str>| {
            let mut ends = name.rmatch_indices('/').map(|(slash, _)| slash + 1);
            ends.find(|&end| tops.contains(&name[..end])).map(|end| &name[end..])
        };
        if let Some(rest) = below(&self.roots) {
            return inside(rest);
        }
        let (best, path) = (self.best(name), below(&self.checkouts).unwrap_or(self.stripped(name)));
        let path =
            if best.owner == Owner::Named && self.strip.is_none() { best.rest } else { path };
        let ours = self.reading(Owner::Implied, "", path);
        let is_ours = ours.is_file || ours.folders > 0;
        Ok(match best.owner {
            // A folder of ours may have another package's name.
            Owner::Other(package) if !self.in_package || !is_ours || best.is_file => {
                DiffPath::OtherPackage(path.to_owned(), package.to_owned())
            }
            _ if self.in_package && (is_ours || self.is_given || !is_repository_part(path)) => {
                return inside(path);
            }
            _ if self.in_package || (is_ours && !is_repository_part(path)) => {
                DiffPath::OtherLevel(path.to_owned())
            }
            _ => DiffPath::Outside(path.to_owned()),
        })
    }

    /// The name without the components that `-p` drops, or by default without `a/` or `b/`.
    pub fn stripped<'n>(&self, name: &'n str) -> &'n str {
        match (self.strip, name.split_once('/')) {
            (Some(count), _) => name.splitn(count.saturating_add(1), '/').nth(count).unwrap_or(""),
            (None, Some((side, rest))) if self.sides.contains(side) => rest,
            (None, _) => name,
        }
    }

    /// The split of `name` that best matches the disk. In a tie, one that names a package beats a
    /// relative one, and then the shortest root wins.
    fn best<'n>(&self, name: &'n str) -> Reading<'n> {
        let (stripped, package) = (self.stripped(name), self.tree.package());
        let mut readings =
            vec![self.reading(Owner::Implied, &name[..name.len() - stripped.len()], stripped)];
        let (mut start, mut in_repository) = (0, false);
        for (index, (end, _)) in name.match_indices('/').enumerate().take(MAX_ROOT_DEPTH) {
            let (part, root, rest) = (&name[start..end], &name[..=end], &name[end + 1..]);
            let is_first = name.len() - start == stripped.len();
            // `tests/vllm/…` is not the package, but `/home/me/tests/site-packages/vllm/…` is.
            let may_be_package = match self.strip {
                Some(count) => index == count || index + 1 == count,
                None => !in_repository || name.starts_with('/') || is_installed(root),
            };
            if may_be_package && part == package {
                readings.push(self.reading(Owner::Named, root, rest));
            } else if (is_first || is_installed(root))
                && !is_repository_part(part)
                && self.is_another_package(part)
            {
                readings.push(self.reading(Owner::Other(part), root, rest));
            }
            (start, in_repository) = (end + 1, in_repository || is_repository_part(part));
        }
        let rank = |&Reading { owner, root, is_file, folders, .. }: &Reading| {
            (is_file, folders, owner != Owner::Implied, holds_a_package(root), Reverse(root.len()))
        };
        readings.into_iter().max_by_key(rank).expect("there is the first")
    }

    /// A plugin such as `vllm_ascend` is recognised by name, since it may not be installed here.
    fn is_another_package(&self, name: &str) -> bool {
        let is_plugin =
            name.strip_prefix(self.tree.package()).is_some_and(|end| end.starts_with('_'));
        package_name(name).is_ok() && (is_plugin || self.tree.other_package(name).is_some())
    }

    fn reading<'n>(&self, owner: Owner<'n>, root: &'n str, rest: &'n str) -> Reading<'n> {
        let count = |has: &dyn Fn(&RelPath) -> bool| {
            RelPath::parse(rest).map_or(0, |path| path.folders().take_while(has).count())
        };
        let (is_file, folders) = match (owner, RelPath::parse(rest)) {
            (Owner::Other(name), Ok(path)) if let Some(top) = self.tree.other_package(name) => {
                (top.join(path).is_file(), count(&|path| top.join(path).is_dir()))
            }
            (Owner::Other(_), _) => (false, 0),
            (_, Ok(path)) if self.tree.has(&path) => (true, path.folders().count()),
            _ => (false, count(&|path| self.tree.has_folder(path))),
        };
        let folders = folders + usize::from(owner != Owner::Implied);
        Reading { owner, root, rest, is_file, folders }
    }
}

/// Whether `root` is a folder in `site-packages` or `dist-packages`.
fn is_installed(root: &str) -> bool {
    root.rsplit('/').nth(2).is_some_and(|above| above.ends_with("-packages"))
}

/// Whether the folder `root` is where an installer or a repository keeps a package.
fn holds_a_package(root: &str) -> bool {
    let mut parts = root.rsplit('/').skip(1);
    let (name, above) = (parts.next(), parts.next());
    is_installed(root)
        || above.is_some_and(|above| Some(above) == name || ["src", "python"].contains(&above))
}
