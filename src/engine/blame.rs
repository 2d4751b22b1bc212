//! `blame` and `show`: what the applied patches did, from saved state alone.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::Serialize;

use itertools::Itertools;

use super::{Access, Environment};
use crate::base::{EditName, RelPath, Result, invalid, refused};
use crate::diff::{self, ChangeSet, File, FileChange, FileDiff};
use crate::edit::{compare_ranges, kept_lines};
use crate::plan::{PatchReport, Plan};
use crate::store::Package;
use crate::tree::{Tree, text_of};

/// Where a line comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineOrigin {
    /// The package's own, with its index there.
    Original(usize),
    /// The index of the patch that wrote it.
    Patch(usize),
}

/// The origin of each line of a file, once the patches have made their `changes` to `original`.
pub fn origins(original: &File, path: &RelPath, changes: &[ChangeSet]) -> Vec<LineOrigin> {
    let mut origins = Vec::from_iter((0..text_of(original).count()).map(LineOrigin::Original));
    for (patch, changes) in changes.iter().enumerate() {
        let Some([before, after]) = changes.get(path).map(FileChange::texts) else { continue };
        let origin = |kept: Option<usize>| kept.map_or(LineOrigin::Patch(patch), |n| origins[n]);
        origins = kept_lines(&before, &after).into_iter().map(origin).collect();
    }
    origins
}

/// A file as it is on disk, line by line.
#[derive(Serialize)]
pub struct Blame {
    pub package: String,
    pub file: RelPath,
    pub lines: Vec<BlamedLine>,
}

#[derive(Default, Serialize)]
pub struct BlamedLine {
    pub line: usize,
    pub text: String,
    /// `None` for one of the package's own, and for a hand edit.
    pub patch: Option<String>,
    #[serde(flatten)]
    pub edit: Option<EditName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// For one of the package's own, its number before any patch.
    pub original_line: Option<usize>,
}

/// A file that patches change.
pub struct Authorship {
    /// With its package, such as `vllm/envs.py`.
    pub name: String,
    pub path: PathBuf,
    pub original: String,
    /// As they are on disk.
    pub lines: Vec<BlamedLine>,
    pub patches: HashMap<String, LineChanges>,
}

/// What one patch does to a file's lines.
pub struct LineChanges {
    pub adds: bool,
    /// Whether it takes some out, and puts none in their place.
    pub deletes: bool,
}

impl Environment {
    /// `file` is as a traceback has it, or relative to site-packages or to the package.
    pub(crate) fn blame(&self, file: &str) -> Result<Blame> {
        let opened = self.open_intact(&[], Access::Read)?;
        let (package, path) = find_file(&opened.packages, file)?;
        let (plan, changes) = replay(package, |other| *other == path)?;
        let lines = blamed_lines(package, &path, &plan, &changes)?;
        Ok(Blame { package: package.package().to_owned(), file: path, lines })
    }

    /// Who wrote what, in every file that a patch changes.
    pub(crate) fn authorship(&self) -> Result<Vec<Authorship>> {
        let mut files = Vec::new();
        for package in &self.open_intact(&[], Access::Read)?.packages {
            let (plan, changes) = replay(package, |_| true)?;
            for path in BTreeSet::from_iter(changes.iter().flat_map(ChangeSet::keys)) {
                let patches = plan.patches.iter().zip(&changes).filter_map(|(patch, changes)| {
                    let [before, after] = changes.get(path)?.texts();
                    let [before, after] = [&before, &after].map(|text| Vec::from_iter(text.iter()));
                    let hunks = compare_ranges(&before, &after).filter(|(is_equal, ..)| !is_equal);
                    let adds = Vec::from_iter(hunks.map(|(_, _, new)| !new.is_empty()));
                    let (adds, deletes) = (adds.contains(&true), adds.contains(&false));
                    Some((patch.name.clone(), LineChanges { adds, deletes }))
                });
                let is_text = package.on_disk(path)?.is_some_and(|file| file.document().is_some());
                let lines = is_text.then(|| blamed_lines(package, path, &plan, &changes));
                files.push(Authorship {
                    name: package.name_of(path),
                    path: package.install.location().join(path),
                    original: text_of(&package.read(path)?).text().to_owned(),
                    lines: lines.transpose()?.unwrap_or_default(),
                    patches: patches.collect(),
                });
            }
        }
        Ok(files)
    }

    /// An applied patch's record, and its prose with its changes as a diff on top of the patches before it.
    pub(crate) fn show(&self, name: &str) -> Result<(PatchReport, Vec<u8>)> {
        for package in &self.open_intact(&[], Access::Read)?.packages {
            let Some(own) = package.applied().iter().find(|one| one.name == name) else { continue };
            let files = BTreeSet::from_iter(own.files());
            let (plan, changes) = replay(package, |path| files.contains(path))?;
            let changes = plan.patches.iter().zip(&changes).filter(|(one, _)| one.name == name);
            let changes = changes.flat_map(|(_, changes)| changes);
            let diffs = changes.map(|(path, change)| FileDiff::of(package.name_of(path), change));
            let diff = diff::write(diffs);
            let prose = if diff.is_empty() { "" } else { &own.prose };
            return Ok((own.report(), [prose.as_bytes(), &diff].concat()));
        }
        Err(refused!("`{name}` is not applied").advise("`status` lists those that are"))
    }
}

fn blamed_lines(
    package: &Package,
    path: &RelPath,
    plan: &Plan,
    changes: &[ChangeSet],
) -> Result<Vec<BlamedLine>> {
    let original = package.read(path)?;
    let planned = plan.files.get(path).map_or(original.clone(), |draft| draft.content());
    let disk = package.on_disk(path)?.and_then(|file| file.document());
    let disk = disk.ok_or_else(|| refused!("{} is not UTF-8 text", package.name_of(path)))?;
    let (origins, mut lines) = (origins(&original, path, changes), Vec::new());
    for (kept, text) in kept_lines(&text_of(&planned), &disk).into_iter().zip(disk.iter()) {
        let text = text.trim_end_matches('\n').into();
        let mut line = BlamedLine { line: lines.len() + 1, text, ..BlamedLine::default() };
        match kept.map(|kept| (kept, origins[kept])) {
            Some((_, LineOrigin::Original(own))) => line.original_line = Some(own + 1),
            Some((kept, LineOrigin::Patch(patch))) => {
                let PatchReport { name, upstream, .. } = &plan.patches[patch];
                (line.patch, line.upstream) = (Some(name.clone()), upstream.clone());
                line.edit = plan.edit_of_line(path, kept, patch).map(|edit| edit.name.clone());
            }
            None => {}
        }
        lines.push(line);
    }
    Ok(lines)
}

/// Plans the applied patches again, with each one's changes to the files that are `wanted`.
fn replay(package: &Package, wanted: impl Fn(&RelPath) -> bool) -> Result<(Plan, Vec<ChangeSet>)> {
    Plan::with_change_sets(package, &Vec::from_iter(&package.taken_patches()?), wanted)
}

/// Finds the file that the user means. A path that names a package wins over a relative one.
fn find_file<'p>(packages: &'p [Package], file: &str) -> Result<(&'p Package, RelPath)> {
    let (real, rooted) = (Path::new(file).canonicalize().unwrap_or_default(), format!("/{file}"));
    let mut candidates = Vec::new();
    for package in packages {
        let inside = real.strip_prefix(package.location()).ok().and_then(Path::to_str);
        let folder = format!("/{}/", package.package());
        let tails = rooted.match_indices(&folder).map(|(at, _)| &rooted[at + folder.len()..]);
        candidates.extend(inside.into_iter().chain(tails).map(|path| (package, path)));
    }
    candidates.extend(packages.iter().map(|package| (package, file)));
    let mut paths =
        candidates.iter().filter_map(|&(p, path)| Some((p, RelPath::parse(path).ok()?)));
    paths.find(|(package, path)| package.location().join(path).is_file()).ok_or_else(|| {
        let folders = packages.iter().map(|package| package.location().display());
        invalid!("{file} is no file of {}", folders.format(" or "))
    })
}
