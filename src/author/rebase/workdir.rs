//! The folder in which the user resolves a rebase's conflicts.
//!
//! Each run starts again from the first patch, and uses the files that it finds here instead of its
//! own results. It never overwrites one, so no interruption can lose a resolution.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::RebaseJob;
use super::carry::Carried;
use super::follow::Conflict;
use crate::author::editor::save;
use crate::base::{Error, RelPath, Result, if_exists, limits, read_text, refused, unix_lines};
use crate::edit::{LineMerge, Splice, find_marker};
use crate::patch::Unsaved;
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
}

impl Workdir {
    pub fn saved(&self) -> Result<Option<SavedRebase>> {
        sealed::read(&self.0.join(STATE))
    }

    pub fn remember(&self, job: &RebaseJob, result: Unsaved) -> Result<()> {
        let saved = sealed::seal(&SavedRebase { job: job.clone(), result })?;
        save(&Unsaved::from([(self.0.join(STATE), saved)]))
    }

    /// Removes the files that the rebase wrote, and then the state. Any other file stays.
    pub fn clear(&self) -> Result<()> {
        let offered = self.0.join(OFFERED);
        for entry in WalkDir::new(&offered).min_depth(1).contents_first(true).into_iter().flatten()
        {
            let own = self.0.join(entry.path().strip_prefix(&offered).unwrap_or(entry.path()));
            let remove =
                if entry.file_type().is_dir() { fs_err::remove_dir } else { fs_err::remove_file };
            _ = remove(own);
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
    /// The name of the current patch.
    pub patch: String,
    /// The files that the user must resolve. They all belong to the first part with a conflict,
    /// since later parts may depend on how that is resolved.
    pub waiting: Vec<PathBuf>,
    /// An optional patch with a conflict is skipped without asking the user.
    pub is_optional: bool,
    /// Each part so far that had no conflict: its patch, its name, and its files.
    pub results: Vec<(String, String, Files)>,
}

impl Resolver<'_> {
    /// The folder of a part of the current patch, relative to the workdir.
    fn folder(&self, part: &str, tree: &dyn Tree) -> PathBuf {
        let name =
            self.patch.strip_prefix('.').map_or(self.patch.clone(), |rest| format!("_{rest}"));
        [&name, part, tree.package()].into_iter().collect()
    }

    /// Puts the user's resolutions into `carried`, and writes out the files that are still in
    /// conflict. Returns whether the workdir had any file for this part.
    pub fn resolve(&mut self, part: &str, carried: &mut Carried, new: &dyn Tree) -> Result<bool> {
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
                    save(&Unsaved::from([(place, text_of(file).text().into())]))?;
                }
            }
            self.waiting.push(top.join(below));
        }
        Ok(())
    }

    /// Offers a file that had no conflict, as the last part of `patch` to change it left it.
    pub fn offer_result(&mut self, patch: &str, path: RelPath, new: &dyn Tree) -> Result<()> {
        let mut own = self.results.iter().rev().filter(|(name, ..)| name == patch);
        let last = own.find_map(|(_, part, files)| Some((part.clone(), files.get(&path)?.clone())));
        let Some((part, file)) = last else { return Ok(()) };
        (self.patch, self.is_optional) = (patch.to_owned(), false);
        self.offer(&part, &Files::from([(path, file)]), new)
    }
}

/// The files below `folder`, without backups, hidden files and bytecode.
fn files_in(folder: &Path) -> Result<Vec<RelPath>> {
    let is_ignored = |path: &RelPath| {
        path.is_backup() || path.name().starts_with('.') || path.extension() == Some("pyc")
    };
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
