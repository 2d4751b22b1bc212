//! Makes the updates of one run, all or none: stage, journal, swap, read back, commit.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::journal::{COMMITTED, JOURNAL, Journal, Swap, Workspace, recover, sync};
use super::package::changed_meanwhile;
use super::sealed;
use super::update::{FileSwap, NewFile, Update};
use crate::base::{Error, Result, if_exists, limits, parallel};
use crate::tree::{Content, Install, Tree};

/// The packages must be locked, and have no transaction of an earlier run. After an error they
/// are as they were. Returns what is worth a note.
pub fn commit(updates: &[&Update]) -> Result<Vec<String>> {
    let parts =
        updates.iter().map(|update| PackageTransaction::new(update)).collect::<Result<Vec<_>>>()?;
    let Some(first) = parts.first() else { return Ok(Vec::new()) };
    let outcome = (parts.iter().try_for_each(PackageTransaction::stage))
        .and_then(|()| parts.iter().try_for_each(PackageTransaction::swap))
        .and_then(|()| first.commit());
    // Undoing and tidying up are what recovery does after a crash, so there is one way to do each.
    // A fault that passes gets a second try.
    let end = || recover(updates.iter().map(|update| &update.install));
    match (outcome, end().or_else(|_| end())) {
        (Ok(()), Ok(notes)) => Ok(notes),
        (Ok(()), Err(error)) => Ok(vec![format!(
            "the work is done, but tidying up failed: {error}; run the command again"
        )]),
        (Err(error), Ok(_)) => Err(error),
        (Err(error), Err(also)) => Err(error.advise(format!(
            "undoing failed too ({also}); the next `apply` or `rollback` will finish that"
        ))),
    }
}

/// One package's part of a transaction.
struct PackageTransaction<'a> {
    update: &'a Update,
    workspace: Workspace<'a>,
    /// Each step, with the path that it changes.
    steps: Vec<(FileSwap<'a>, PathBuf)>,
}

impl<'a> PackageTransaction<'a> {
    fn new(update: &'a Update) -> Result<Self> {
        let mut steps = Vec::new();
        for step in update.steps() {
            let path = step.entry.existing_path(&update.install)?;
            steps.push((step, path));
        }
        Ok(Self { update, workspace: Workspace::of(&update.install), steps })
    }

    /// Does everything that needs space, and makes it durable, before any file is touched.
    fn stage(&self) -> Result<()> {
        self.create_folder(&self.workspace.path)?;
        let mut written = Vec::new();
        for (index, (step, path)) in self.steps.iter().enumerate() {
            if step.before.is_some() {
                written.extend(back_up(path, self.workspace.backup(index))?);
            }
            if let Some(file) = step.after {
                let replaced = step.before.map(|_| &**path);
                written.extend(write(self.workspace.staged(index), file, replaced)?);
            }
        }
        let swap = |(step, _): &(FileSwap, PathBuf)| Swap {
            entry: step.entry.clone(),
            before: step.before.map(|file| file.sha256),
            after: step.after.map(|file| file.sha256),
        };
        let journal = Journal {
            version: self.update.install.version().cloned(),
            steps: self.steps.iter().map(swap).collect(),
            empty_folders: self.update.empty_folders.clone(),
        };
        let draft = self.workspace.path.join("journal.new");
        fs_err::write(&draft, sealed::seal(&journal)?)?;
        written.extend([draft, self.update.install.location().to_owned()]);
        sync_all(&written)?;
        self.workspace.mark("journal.new", JOURNAL)
    }

    fn swap(&self) -> Result<()> {
        let mut folders = BTreeSet::new();
        for (index, (step, path)) in self.steps.iter().enumerate() {
            // Someone may have saved the file since it was read. Python may rewrite its bytecode.
            if !step.entry.is_bytecode() && !holds(path, step.before)? {
                return Err(changed_meanwhile(path));
            }
            if step.before.is_none() && step.after.is_some() {
                let parents = step.entry.folders(&self.update.install);
                for folder in parents.iter().filter(|folder| !folder.exists()) {
                    self.create_folder(folder)?;
                    folders.extend(folder.parent().map(Path::to_owned));
                }
            }
            match step.after {
                Some(_) => fs_err::rename(self.workspace.staged(index), path)?,
                None if step.before.is_some() => fs_err::remove_file(path)?,
                None => continue,
            }
            folders.extend(path.parent().map(Path::to_owned));
        }
        sync_all(&Vec::from_iter(folders))?;
        for (index, (step, path)) in self.steps.iter().enumerate() {
            // A save that came at the very moment of the swap went to the old file. That is put back.
            let backup = self.workspace.backup(index);
            if step.before.is_some_and(|file| file.link.is_none())
                && !step.entry.is_bytecode()
                && !holds(&backup, step.before)?
            {
                fs_err::rename(backup, path)?;
                return Err(changed_meanwhile(path));
            }
            if let Some(file) = step.after
                && fs_err::read(path)? != *file.bytes
            {
                let path = path.display();
                return Err(Error::io(format!("{path} does not read back as it was written")));
            }
        }
        Ok(())
    }

    /// The point of no return, for every package of the run.
    fn commit(&self) -> Result<()> {
        self.workspace.mark(JOURNAL, COMMITTED).or_else(|error| {
            // The mark was made but may not last. It is taken back, or else it stands.
            let stands = self.workspace.has(COMMITTED)?
                && self.workspace.mark(COMMITTED, JOURNAL).is_err()
                && self.workspace.has(COMMITTED)?;
            if stands { Ok(()) } else { Err(error) }
        })
    }

    fn create_folder(&self, path: &Path) -> Result<()> {
        let (mode, owner) = self.update.folder;
        fs_err::create_dir(path)?;
        set_owner(path, &fs_err::metadata(path)?, owner)?;
        Ok(fs_err::set_permissions(path, Permissions::from_mode(mode | 0o700))?)
    }
}

/// Whether `path` has these bytes, or with none no file.
fn holds(path: &Path, expected: Option<&Content>) -> Result<bool> {
    Ok(if_exists(fs_err::read(path))?.as_ref() == expected.map(|file| &file.bytes))
}

/// Gives the file at `path` a second name, or copies it where hard links are not allowed. Returns
/// the backup if it has data of its own to sync.
fn back_up(path: &Path, backup: PathBuf) -> Result<Option<PathBuf>> {
    use ErrorKind::{PermissionDenied, TooManyLinks, Unsupported};
    let error = match fs_err::hard_link(path, &backup) {
        Err(error) if matches!(error.kind(), PermissionDenied | Unsupported | TooManyLinks) => {
            error
        }
        linked => return Ok(linked.map(|()| None)?),
    };
    let Content { bytes, sha256, mode, owner, link } =
        Install::read_path(path, limits::SAVED)?.ok_or(error)?;
    let owner = owner.unwrap_or_default();
    write(backup, &NewFile { bytes, sha256, mode, owner, link }, None)
}

/// Creates the file that is to take the place of `replaced`. Returns it if it has data to sync.
fn write(path: PathBuf, wanted: &NewFile, replaced: Option<&Path>) -> Result<Option<PathBuf>> {
    if let Some(link) = &wanted.link {
        fs_err::os::unix::fs::symlink(link, &path)?;
        set_owner(&path, &fs_err::symlink_metadata(&path)?, wanted.owner)?;
        return Ok(None);
    }
    let mut file = fs_err::File::create_new(&path)?;
    file.write_all(&wanted.bytes)?;
    let metadata = file.metadata()?;
    set_owner(&path, &metadata, wanted.owner)?;
    file.set_permissions(Permissions::from_mode(wanted.mode))?;
    // Bytecode is trusted while its source keeps its size and its time in whole seconds. Under
    // PYTHONPYCACHEPREFIX it is out of our reach, so the time must move on.
    let earlier = replaced.map(fs_err::metadata).transpose()?.map_or(0, |old| old.mtime());
    if (metadata.mtime()..metadata.mtime() + 60).contains(&earlier) {
        file.set_modified(UNIX_EPOCH + Duration::from_secs(earlier.unsigned_abs() + 1))?;
    }
    Ok(Some(path))
}

/// Only root may give a file away. For anyone else it stays their own, as it would with an editor.
fn set_owner(path: &Path, now: &std::fs::Metadata, (user, group): (u32, u32)) -> io::Result<()> {
    if (now.uid(), now.gid()) == (user, group) {
        return Ok(());
    }
    let is_denial = |kind| matches!(kind, ErrorKind::PermissionDenied | ErrorKind::InvalidInput);
    let chown = |user| match fs_err::os::unix::fs::lchown(path, user, Some(group)) {
        Err(error) if is_denial(error.kind()) => Ok(false),
        result => result.map(|()| true),
    };
    if chown(Some(user))? { Ok(()) } else { chown(None).map(drop) }
}

/// Syncs that wait together share the file system's commits, which is what they cost.
fn sync_all(paths: &[PathBuf]) -> Result<()> {
    parallel::map(paths, 8, |path| sync(path)).map(drop)
}
