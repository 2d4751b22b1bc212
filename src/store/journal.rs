//! The record of a transaction under way, from which any later run can undo or finish it.
//!
//! A transaction works in `.vllm-patch-txn/` in each of its packages. For step N that folder holds
//! `N.new`, the file to be, and `N.old`, a second name for the file that is there. What else it
//! holds tells how far the run got:
//!
//! | File | The package | Recovery |
//! |---|---|---|
//! | neither | is untouched, or finished | removes the folder |
//! | `journal` | may be partly swapped | puts each `N.old` back |
//! | `committed`, in any package | is swapped, like all the others | removes emptied folders |

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::state::{ORIGINALS_FILE, STATE_FILE};
use super::{bytecode, sealed};
use crate::base::{Error, RESERVED, RelPath, Result, Sha256, Version, if_exists};
use crate::tree::{Install, Tree};

const WORK_FOLDER: &str = ".vllm-patch-txn";
pub const JOURNAL: &str = "journal";
pub const COMMITTED: &str = "committed";

/// A file that a transaction may change. No value of this leads outside the package and its
/// dist-info.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Entry {
    File(RelPath),
    State,
    Originals,
    Record,
}

impl Entry {
    /// `None` for the RECORD of a package that has none.
    pub fn path(&self, install: &Install) -> Result<Option<PathBuf>> {
        let own =
            |file| install.has_real_folder(RESERVED).map(|_| Some(install.location().join(file)));
        match self {
            Self::File(path) => install.inside(path).map(Some),
            Self::State => own(STATE_FILE),
            Self::Originals => own(ORIGINALS_FILE),
            Self::Record => install.record_path(),
        }
    }

    pub fn is_bytecode(&self) -> bool {
        matches!(self, Self::File(path) if path.extension() == Some("pyc"))
    }

    pub fn existing_path(&self, install: &Install) -> Result<PathBuf> {
        self.path(install)?.ok_or_else(|| Error::refused("RECORD has gone"))
    }

    /// The folders below the package's own that lead to it, outermost first.
    pub fn folders(&self, install: &Install) -> Vec<PathBuf> {
        match self {
            Self::File(path) => {
                path.folders().map(|folder| install.location().join(folder)).collect()
            }
            Self::State | Self::Originals => vec![install.location().join(RESERVED)],
            Self::Record => Vec::new(),
        }
    }
}

/// One package's part of a transaction.
#[derive(Serialize, Deserialize)]
pub struct Journal {
    pub version: Option<Version>,
    pub steps: Vec<Swap>,
    /// Folders that stay even if they are left empty.
    pub empty_folders: BTreeSet<RelPath>,
}

/// A file's hash before and after its step; `None` where there is no file.
#[derive(Serialize, Deserialize)]
pub struct Swap {
    pub entry: Entry,
    pub before: Option<Sha256>,
    pub after: Option<Sha256>,
}

/// The folder that a transaction works in.
pub struct Workspace<'a> {
    pub install: &'a Install,
    pub path: PathBuf,
}

impl<'a> Workspace<'a> {
    pub fn of(install: &'a Install) -> Self {
        Self { install, path: install.location().join(WORK_FOLDER) }
    }

    pub fn staged(&self, step: usize) -> PathBuf {
        self.path.join(format!("{step}.new"))
    }

    pub fn backup(&self, step: usize) -> PathBuf {
        self.path.join(format!("{step}.old"))
    }

    /// Moves on to the next phase, in one step that a crash cannot split.
    pub fn mark(&self, from: &str, to: &str) -> Result<()> {
        fs_err::rename(self.path.join(from), self.path.join(to))?;
        sync(&self.path)
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(if_exists(fs_err::symlink_metadata(self.path.join(name)))?.is_some())
    }

    fn journal(&self, name: &str) -> Result<Option<Journal>> {
        sealed::read(&self.path.join(name))
    }

    /// Puts back each file that still is as the transaction left it. Any other has been changed
    /// since, by an installer or a person, and is theirs.
    fn undo(&self, journal: &Journal, notes: &mut Vec<String>) -> Result<()> {
        let same_version = self.install.has_version(journal.version.as_ref());
        let mut folders = BTreeSet::new();
        for (index, step) in journal.steps.iter().enumerate().rev() {
            let Some(path) = step.entry.path(self.install)? else { continue };
            let (found, backup) = (Install::hash_path(&path)?, self.backup(index));
            folders.extend(path.parent().map(Path::to_owned));
            if found != step.after {
                if found != step.before && same_version && step.after.is_some() {
                    let path = path.display();
                    notes.push(format!("{path} has changed since then, and was left as it is"));
                }
                continue;
            }
            let backed_up = if_exists(fs_err::symlink_metadata(&backup))?;
            let is_put_back = backed_up.is_none() && found == step.before;
            let is_another_versions = !same_version && found.is_none();
            if is_put_back || is_another_versions {
                continue;
            }
            if step.before.is_some()
                && !backed_up.is_some_and(|file| file.is_symlink())
                && Install::hash_path(&backup)? != step.before
            {
                let cause = format!("it is not the earlier {}", path.display());
                return Err(sealed::damaged(&backup, &cause));
            }
            if let Entry::File(source) = &step.entry {
                // A server may have started since the crash, and compiled the file.
                for compiled in bytecode::of(self.install, [source].into_iter())? {
                    fs_err::remove_file(self.install.location().join(compiled))?;
                }
            }
            match step.before {
                Some(_) => fs_err::rename(backup, &path)?,
                None => fs_err::remove_file(&path)?,
            }
            // It may have built a kernel from it too, which only a new time undoes.
            if matches!(&step.entry, Entry::File(file) if !file.is_python())
                && !step.entry.is_bytecode()
                && !path.is_symlink()
            {
                _ = std::fs::File::open(&path)
                    .and_then(|file| file.set_modified(SystemTime::now()));
            }
        }
        folders.iter().filter(|folder| folder.is_dir()).try_for_each(|folder| sync(folder))?;
        self.prune(journal, |step| step.before.is_none())
    }

    /// Removes the folders that some steps have left empty. Python would import one as a package.
    fn prune(&self, journal: &Journal, has_no_file: impl Fn(&Swap) -> bool) -> Result<()> {
        let mut folders = BTreeSet::new();
        for step in journal.steps.iter().filter(|step| has_no_file(step)) {
            step.entry.path(self.install)?;
            folders.extend(step.entry.folders(self.install));
        }
        for kept in &journal.empty_folders {
            folders.remove(&self.install.location().join(kept));
        }
        for folder in
            folders.iter().rev().flat_map(|folder| [folder.join("__pycache__"), folder.clone()])
        {
            let stays = [ErrorKind::DirectoryNotEmpty, ErrorKind::NotADirectory];
            if_exists(fs_err::remove_dir(folder))
                .map(drop)
                .or_else(|error| if stays.contains(&error.kind()) { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    /// The journal goes first: without it, whatever is left is only litter.
    fn remove(&self) -> Result<()> {
        if if_exists(fs_err::remove_file(self.path.join(JOURNAL)))?.is_some() {
            sync(&self.path)?;
        }
        Ok(fs_err::remove_dir_all(&self.path)?)
    }
}

/// Whether a run on this package stopped part way.
pub fn is_interrupted(install: &Install) -> Result<bool> {
    install.has_real_folder(WORK_FOLDER)
}

/// Ends whatever transaction these packages have: finishes it if it was committed, and otherwise
/// undoes it. It may itself be stopped at any point and run again. Returns what is worth a note.
pub fn recover<'a>(installs: impl IntoIterator<Item = &'a Install>) -> Result<Vec<String>> {
    let (mut workspaces, mut committed) = (Vec::new(), false);
    for install in installs {
        if is_interrupted(install)? {
            let workspace = Workspace::of(install);
            committed |= workspace.has(COMMITTED)?;
            workspaces.push(workspace);
        }
    }
    // Every package learns of the commit before any package's proof of it is removed.
    for workspace in workspaces.iter().filter(|_| committed) {
        if workspace.has(JOURNAL)? {
            workspace.mark(JOURNAL, COMMITTED)?;
        }
    }
    let mut notes = Vec::new();
    for workspace in workspaces {
        if let Some(journal) = workspace.journal(COMMITTED)? {
            workspace.prune(&journal, |step| step.after.is_none())?;
        } else if let Some(journal) = workspace.journal(JOURNAL)? {
            workspace.undo(&journal, &mut notes)?;
        }
        workspace.remove()?;
    }
    Ok(notes)
}

/// Makes a file's data, or a folder's entries, durable.
pub fn sync(path: &Path) -> Result<()> {
    Ok(fs_err::File::open(path)?.sync_all()?)
}
