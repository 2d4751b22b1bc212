//! The folder in which the user resolves a rebase's conflicts.
//!
//! Each run starts again from the first patch, and uses the files that it finds here instead of its
//! own results. It never overwrites one, so no interruption can lose a resolution.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::RebaseJob;
use super::carry::Carried;
use super::follow::Conflict;

use crate::base::{
    Error, RelPath, Result, if_exists, invalid, limits, read_text, refused, unix_lines, write_whole,
};
use crate::edit::{LineMerge, Splice, find_marker};
use crate::patch::{AsRead, Patch, Unsaved, real_path};
use crate::store::sealed;
use crate::tree::{Files, Tree, text_of, with_text};

const STATE: &str = ".rebase/state.json";
/// A copy of each file as it was first written, to tell what the user changed.
const OFFERED: &str = ".rebase/offered";

pub struct Workdir(pub PathBuf);

/// A rebase that is under way.
#[derive(Serialize, Deserialize)]
pub struct SavedRebase {
    #[serde(rename = "request")]
    pub job: RebaseJob,
    /// The final contents of the user's files, saved just before the first of them is replaced.
    #[serde(default)]
    pub result: Unsaved,
    /// The hashes that those files had, so that a later save is not written over.
    #[serde(default)]
    pub read: AsRead,
}

impl Workdir {
    pub fn saved(&self) -> Result<Option<SavedRebase>> {
        sealed::read(&self.0.join(STATE))
    }

    pub fn under_way(&self) -> Result<SavedRebase> {
        let error = || Error::invalid("no rebase is under way in that folder");
        self.saved()?.ok_or_else(|| error().advise("start one with --from, --to and --workdir"))
    }

    pub fn remember(&self, job: &RebaseJob, result: Unsaved, read: AsRead) -> Result<()> {
        write(&self.0.join(STATE), sealed::seal(&SavedRebase { job: job.clone(), result, read })?)
    }

    /// Refuses files that a new rebase would take for resolutions of these patches.
    pub fn refuse_leftovers<'a>(&self, patches: impl IntoIterator<Item = &'a Patch>) -> Result<()> {
        for folder in patches.into_iter().map(|patch| self.0.join(folder_name(&patch.name))) {
            if let Some(path) = files_in(&folder)?.first() {
                let error = invalid!("{} is no part of this rebase", folder.join(path).display());
                return Err(error.advise("move it away, or give another --workdir"));
            }
        }
        Ok(())
    }

    /// Removes the folders of the parts that were in conflict, whose files are in the patches now,
    /// and then the state. Backups and any other file stay.
    pub fn clear(&self) -> Result<()> {
        let offered = self.0.join(OFFERED);
        for patch in if_exists(fs_err::read_dir(&offered))?.into_iter().flatten() {
            let folder = self.0.join(patch?.file_name());
            let resolutions =
                files_in(&folder)?.into_iter().filter(|path| path.as_str().contains('/'));
            resolutions.into_iter().try_for_each(|path| fs_err::remove_file(folder.join(path)))?;
            let entries = WalkDir::new(&folder).contents_first(true).into_iter().flatten();
            entries.for_each(|entry| _ = fs_err::remove_dir(entry.path()));
        }
        if_exists(fs_err::remove_dir_all(offered))?;
        fs_err::remove_file(self.0.join(STATE))?;
        _ = fs_err::remove_dir_all(self.0.join(STATE).parent().unwrap_or(&self.0));
        Ok(())
    }
}

/// Exchanges files with the user through the workdir. A *part* is one edit of a manifest, or a
/// whole diff, and has a folder of its own.
#[derive(Default)]
pub struct Resolver<'a> {
    pub workdir: Option<&'a Workdir>,
    /// The folder of each patch, by its file, and that of the current one.
    pub folders: HashMap<PathBuf, String>,
    pub patch: String,
    /// The folders of the patches that the user has given up, and of the first that is in conflict.
    pub skipped: &'a [String],
    pub stuck: Option<String>,
    /// The files that the user must resolve. They all belong to the first part with a conflict,
    /// since later parts may depend on how that is resolved.
    pub waiting: Vec<PathBuf>,
    /// An optional patch with a conflict is skipped without asking the user.
    pub is_optional: bool,
    /// Each part so far that had no conflict: its patch, its name, and its files.
    pub results: Vec<(String, String, Files)>,
}

impl Resolver<'_> {
    pub fn turn_to(&mut self, patch: &Patch) {
        let own = patch.path.as_ref().and_then(|path| self.folders.get(&real_path(path)));
        (self.patch, self.is_optional) = (own.unwrap_or(&patch.name).clone(), false);
    }

    /// The folder of a part of the current patch, relative to the workdir.
    fn folder(&self, part: &str, tree: &dyn Tree) -> PathBuf {
        [&folder_name(&self.patch), part, tree.package()].into_iter().collect()
    }

    /// Puts the user's resolutions into `carried`, and writes out the files that are still in
    /// conflict. Returns whether the workdir had any file for this part.
    pub fn resolve(&mut self, part: &str, carried: &mut Carried, new: &dyn Tree) -> Result<bool> {
        if self.skipped.contains(&self.patch) {
            *carried = Carried::default();
            return Ok(true);
        }
        let Some(Workdir(top)) = self.workdir.filter(|_| self.waiting.is_empty()) else {
            return Ok(false);
        };
        let folder = self.folder(part, new);
        let found = files_in(&top.join(&folder))?;
        for path in &found {
            let (file, like) = (top.join(&folder).join(path), carried.read(path, new)?);
            let fresh = text_of(&like);
            let text = revised(&file, &top.join(OFFERED).join(&folder).join(path), fresh.text())?;
            if let Some(line) = find_marker(&text, fresh.text()) {
                let reason = format!("{}:{line} still has a conflict marker", file.display());
                carried.conflicts.insert(path.clone(), Conflict::because(reason));
                continue;
            }
            // Emptying a file deletes it.
            let is_kept = !text.trim().is_empty() || (fresh.text().is_empty() && like.is_some());
            carried
                .files
                .insert(path.clone(), if is_kept { with_text(&like, &text) } else { None });
            carried.conflicts.remove(path);
        }
        if carried.conflicts.is_empty() {
            self.results.push((self.patch.clone(), part.to_owned(), carried.files.clone()));
        }
        let file = |path: &RelPath| (path.clone(), carried.files.get(path).cloned().flatten());
        self.offer(part, &carried.conflicts.keys().map(file).collect(), new)?;
        Ok(!found.is_empty())
    }

    /// Writes these files into the workdir for the user to edit, unless they are already there.
    pub fn offer(&mut self, part: &str, files: &Files, new: &dyn Tree) -> Result<()> {
        let may_ask = self.waiting.is_empty() && !self.is_optional;
        let (Some(Workdir(top)), true) = (self.workdir, may_ask) else { return Ok(()) };
        for (path, file) in files {
            let below = self.folder(part, new).join(path);
            if !top.join(&below).exists() {
                for place in [top.join(OFFERED).join(&below), top.join(&below)] {
                    write(&place, text_of(file).text())?;
                }
            }
            self.waiting.push(top.join(below));
        }
        Ok(())
    }

    /// Offers a file that had no conflict, as the last part of `patch` to change it left it.
    pub fn offer_result(&mut self, patch: &Patch, path: RelPath, new: &dyn Tree) -> Result<()> {
        self.turn_to(patch);
        let mut own = self.results.iter().rev().filter(|(name, ..)| *name == self.patch);
        let last = own.find_map(|(_, part, files)| Some((part.clone(), files.get(&path)?.clone())));
        let Some((part, file)) = last else { return Ok(()) };

        self.offer(&part, &Files::from([(path, file)]), new)
    }
}

fn folder_name(patch: &str) -> String {
    patch.strip_prefix('.').map_or(patch.to_owned(), |rest| format!("_{rest}"))
}

fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs_err::create_dir_all(path.with_file_name(""))?;
    write_whole(path, content)
}

/// The files below `folder`, without those of editors and Python.
fn files_in(folder: &Path) -> Result<Vec<RelPath>> {
    let is_ignored = |path: &RelPath| path.is_backup() || path.extension() == Some("pyc");
    let mut files = Vec::new();
    for entry in folder.is_dir().then(|| WalkDir::new(folder)).into_iter().flatten() {
        let entry = entry.map_err(Error::io)?;
        let relative = entry.path().strip_prefix(folder).ok();
        let path = relative.and_then(|path| RelPath::parse(path.to_str()?).ok());
        files.extend(path.filter(|path| entry.path().is_file() && !is_ignored(path)));
    }
    Ok(files)
}

/// The text of the user's `file`. If the `fresh` result differs from what was `offered`, as after a
/// change to an earlier resolution, the user's changes are merged into the fresh one.
fn revised(file: &Path, offered: &Path, fresh: &str) -> Result<String> {
    let text = unix_lines(read_text(file, limits::FILE)?);
    let Some(offered) = if_exists(fs_err::read_to_string(offered))? else { return Ok(text) };
    let splices = LineMerge::new(&offered, &text, fresh).clean().ok_or_else(|| {
        let file = file.display();
        refused!("{file} was resolved for other code than the patches give now")
            .advise("move it away, and the conflict is written anew")
    })?;
    Ok(Splice::render(fresh, &splices))
}
