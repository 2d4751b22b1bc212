//! The folder in which a person resolves a rebase's conflicts.
//!
//! Each run starts from the first patch, and takes whatever files it finds here in place of its own
//! results. It never writes over one, so no interruption can lose a resolution.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::RebaseJob;
use super::carry::Carried;
use super::follow::Conflict;
use crate::author::editor::save;
use crate::base::{Error, RelPath, Result, if_exists, limits, read_text, unix_lines};
use crate::edit::{LineMerge, Splice, has_markers};
use crate::patch::Unsaved;
use crate::store::sealed;
use crate::tree::{Files, Tree, text_of, with_text};

const STATE: &str = ".rebase/state.json";
/// Each file as it was handed over, to tell what the person did to it.
const OFFERED: &str = ".rebase/offered";

pub struct Workdir(pub PathBuf);

/// A rebase that is under way.
#[derive(Serialize, Deserialize)]
pub struct SavedRebase {
    #[serde(rename = "request")]
    pub job: RebaseJob,
    /// The user's files as they are to be, from just before the first is replaced.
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

    /// Removes what was handed over, and then the state. Any other file stays.
    pub fn clear(&self) -> Result<()> {
        let offered = self.0.join(OFFERED);
        for entry in
            walkdir::WalkDir::new(&offered).min_depth(1).contents_first(true).into_iter().flatten()
        {
            let own = self.0.join(entry.path().strip_prefix(&offered).unwrap_or(entry.path()));
            _ = if entry.file_type().is_dir() {
                fs_err::remove_dir(own)
            } else {
                fs_err::remove_file(own)
            };
        }
        if_exists(fs_err::remove_dir_all(offered))?;
        fs_err::remove_file(self.0.join(STATE))?;
        _ = fs_err::remove_dir_all(self.0.join(STATE).parent().unwrap_or(&self.0));
        Ok(())
    }
}

/// Puts a person's files in the place of a rebase's own, patch by patch.
#[derive(Default)]
pub struct Resolver<'a> {
    pub workdir: Option<&'a Workdir>,
    /// The patch in hand.
    pub patch: String,
    /// The files that wait for a person. Only the first part with a conflict has any, since what
    /// follows may depend on how that is resolved.
    pub waiting: Vec<PathBuf>,
    /// An optional patch is skipped, and nobody is asked.
    pub is_optional: bool,
    /// Each part so far that had no conflict: its patch, its name, and its files.
    pub results: Vec<(String, String, Files)>,
}

impl Resolver<'_> {
    /// The folder of a part of the patch in hand, from the top of the workdir.
    fn folder(&self, part: &str, tree: &dyn Tree) -> PathBuf {
        let name =
            self.patch.strip_prefix('.').map_or(self.patch.clone(), |rest| format!("_{rest}"));
        [&name, part, tree.package()].into_iter().collect()
    }

    /// Takes up what the person has made of `carried`, and hands over what is still in conflict. Tells
    /// whether there was anything to take up.
    pub fn resolve(&mut self, part: &str, carried: &mut Carried, new: &dyn Tree) -> Result<bool> {
        let Some(Workdir(top)) = self.workdir.filter(|_| self.waiting.is_empty()) else {
            return Ok(false);
        };
        let (folder, mut unresolved) =
            (self.folder(part, new), BTreeSet::from_iter(carried.conflicts.keys().cloned()));
        let found = files_in(&top.join(&folder))?;
        for path in &found {
            let (file, later) = (top.join(&folder).join(path), new.read(path)?);
            let fresh = text_of(carried.files.get(path).unwrap_or(&later));
            let text = revised(&file, &top.join(OFFERED).join(&folder).join(path), fresh.text())?;
            if let Some(line) = has_markers(&text, fresh.text()) {
                let reason = format!("{}:{line} still has a conflict marker", file.display());
                carried.conflicts.insert(path.clone(), Conflict::because(reason));
                unresolved.insert(path.clone());
                continue;
            }
            let like = carried.files.get(path).unwrap_or(&later);
            let is_kept = !text.trim().is_empty() || (fresh.text().is_empty() && like.is_some());
            carried.files.insert(path.clone(), with_text(like, &text).filter(|_| is_kept));
            carried.conflicts.remove(path);
            unresolved.remove(path);
        }
        if unresolved.is_empty() {
            self.results.push((self.patch.clone(), part.to_owned(), carried.files.clone()));
        }
        self.offer(
            part,
            &unresolved
                .into_iter()
                .map(|path| (path.clone(), carried.files.get(&path).cloned().flatten()))
                .collect(),
            new,
        )?;
        Ok(!found.is_empty())
    }

    /// Hands these files over, unless that has been done.
    pub fn offer(&mut self, part: &str, files: &Files, new: &dyn Tree) -> Result<()> {
        let Some(Workdir(top)) =
            self.workdir.filter(|_| self.waiting.is_empty() && !self.is_optional)
        else {
            return Ok(());
        };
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
}

fn files_in(folder: &Path) -> Result<Vec<RelPath>> {
    let mut files = Vec::new();
    for entry in folder.is_dir().then(|| walkdir::WalkDir::new(folder)).into_iter().flatten() {
        let entry = entry.map_err(Error::io)?;
        let path = entry
            .path()
            .strip_prefix(folder)
            .ok()
            .and_then(|path| RelPath::parse(path.to_str()?).ok());
        let is_litter = |path: &RelPath| {
            path.is_backup() || path.name().starts_with('.') || path.extension() == Some("pyc")
        };
        files.extend(path.filter(|path| entry.path().is_file() && !is_litter(path)));
    }
    Ok(files)
}

/// The person's `file`. If what was `offered` is no longer the `fresh` result, as when an earlier
/// resolution was changed, their changes are made to that.
fn revised(file: &Path, offered: &Path, fresh: &str) -> Result<String> {
    let text = unix_lines(read_text(file, limits::FILE)?);
    let Some(offered) = if_exists(fs_err::read_to_string(offered))? else { return Ok(text) };
    let splices = LineMerge::new(&offered, &text, fresh).clean().ok_or_else(|| {
        Error::refused(format!(
            "{} was resolved for other code than the patches give now",
            file.display()
        ))
        .advise("move it away, and the conflict is written anew")
    })?;
    Ok(Splice::render(fresh, &splices))
}
