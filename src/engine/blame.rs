//! `blame` and `show`: what the applied patches did, from saved state alone.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use serde::Serialize;

use super::{Access, Environment};
use crate::base::{EditName, Error, RelPath, Result};
use crate::diff::{self, ChangeSet, FileDiff};
use crate::edit::kept_lines;
use crate::plan::{PatchReport, Plan};
use crate::store::Package;
use crate::tree::{Content, Tree, text_of};

/// Where a line comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineOrigin {
    /// The package's own, with its index there.
    Original(usize),
    /// The step that wrote it.
    Step(usize),
}

/// The origin of each line of a file, once `steps` have made it from `original`.
pub fn origins(
    original: &Option<Rc<Content>>,
    path: &RelPath,
    steps: &[ChangeSet],
) -> Vec<LineOrigin> {
    let mut origins = Vec::from_iter((0..text_of(original).count()).map(LineOrigin::Original));
    for (index, sides) in
        steps.iter().enumerate().filter_map(|(index, step)| Some((index, step.get(path)?)))
    {
        let [before, after] = sides.texts();
        let origin =
            |kept: Option<usize>| kept.map_or(LineOrigin::Step(index), |line| origins[line]);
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

impl Environment {
    /// `file` is as a traceback has it, or relative to site-packages or to the package.
    pub(crate) fn blame(&self, file: &str) -> Result<Blame> {
        let opened = self.open_whole(&[], Access::Read)?;
        let (package, path) = find_file(&opened.packages, file)?;
        let patches = package.taken_patches()?;
        let (plan, steps) =
            Plan::with_change_sets(package, &Vec::from_iter(&patches), |other| *other == path)?;
        let original = package.read(&path)?;
        let planned = plan.files.get(&path).map_or(original.clone(), |draft| draft.content());
        let disk = package.on_disk(&path)?.and_then(|file| file.document());
        let disk = disk.ok_or_else(|| {
            Error::refused(format!("{} is not UTF-8 text", package.name_of(&path)))
        })?;
        let origins = origins(&original, &path, &steps);
        let lines = kept_lines(&text_of(&planned), &disk).into_iter().zip(disk.iter()).enumerate();
        let lines = lines.map(|(index, (kept, text))| {
            let mut line = BlamedLine {
                line: index + 1,
                text: text.trim_end_matches('\n').into(),
                ..BlamedLine::default()
            };
            match kept.map(|kept| (kept, origins[kept])) {
                Some((_, LineOrigin::Original(own))) => line.original_line = Some(own + 1),
                Some((kept, LineOrigin::Step(step))) => {
                    let PatchReport { name, upstream, .. } = &plan.patches[step];
                    (line.patch, line.upstream) = (Some(name.clone()), upstream.clone());
                    line.edit = plan.edit_of_line(&path, kept, step).map(|edit| edit.name.clone());
                }
                None => {}
            }
            line
        });
        let lines = lines.collect();
        Ok(Blame { package: package.package().to_owned(), file: path, lines })
    }

    /// An applied patch's record, and its changes as a diff on top of the patches before it.
    pub(crate) fn show(&self, name: &str) -> Result<(PatchReport, Vec<u8>)> {
        let opened = self.open_whole(&[], Access::Read)?;
        let mut all = opened
            .packages
            .iter()
            .flat_map(|package| package.applied().iter().map(move |one| (package, one)));
        let Some((package, applied)) = all.find(|(_, applied)| applied.name == name) else {
            return Err(Error::refused(format!("`{name}` is not applied"))
                .advise("`status` lists those that are"));
        };
        let (patches, files) = (package.taken_patches()?, BTreeSet::from_iter(applied.files()));
        let (_, steps) = Plan::with_change_sets(package, &Vec::from_iter(&patches), |path| {
            files.contains(path)
        })?;
        let own = patches
            .iter()
            .zip(&steps)
            .filter(|(patch, _)| patch.name == name)
            .flat_map(|(_, step)| step);
        let diff = diff::write(own.map(|(path, sides)| FileDiff::of(package.name_of(path), sides)));
        Ok((applied.report(), diff))
    }
}

/// Of the ways to read `file` as one of a package, the first that is there.
fn find_file<'p>(packages: &'p [Package], file: &str) -> Result<(&'p Package, RelPath)> {
    let real = Path::new(file).canonicalize().ok();
    let readings = packages.iter().flat_map(|package| {
        let inside =
            real.as_deref().and_then(|real| real.strip_prefix(package.location()).ok()?.to_str());
        let folder = format!("/{}/", package.package());
        let starts = Vec::from_iter(
            format!("/{file}").match_indices(&folder).map(|(at, _)| at + folder.len() - 1),
        );
        inside
            .into_iter()
            .chain(starts.into_iter().map(|start| &file[start..]))
            .map(move |path| (package, path))
    });
    let readings = readings.chain(packages.iter().map(|package| (package, file)));
    let mut paths =
        readings.filter_map(|(package, path)| Some((package, RelPath::parse(path).ok()?)));
    paths.find(|(package, path)| package.location().join(path).is_file()).ok_or_else(|| {
        let folders =
            Vec::from_iter(packages.iter().map(|package| package.location().display().to_string()));
        Error::invalid(format!("{file} is no file of {}", folders.join(" or ")))
    })
}
