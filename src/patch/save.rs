//! The one writer of users' patch files. They change all together or not at all, and a file that
//! someone has saved since it was read is never replaced.
//!
//! A write works in `.vllm-patch-writing/` in each folder that it changes. For file N that holds
//! `N.new`, `N.old` and a `journal`. The write is done once the first folder's journal is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, Sha256, if_exists, invalid, refused};

const WORK_FOLDER: &str = ".vllm-patch-writing";
const JOURNAL: &str = ".vllm-patch-writing/journal";

/// New contents for some of the user's files, to be tested before they are written.
pub type Unsaved = BTreeMap<PathBuf, Vec<u8>>;
/// The hash that each file had when it was read, by its [real path](real_path).
pub type AsRead = BTreeMap<PathBuf, Sha256>;

#[derive(Serialize, Deserialize)]
struct Journal {
    /// All the folders of the write.
    folders: BTreeSet<PathBuf>,
    /// The names of this folder's files, with their new hashes.
    files: Vec<(PathBuf, Sha256)>,
}

/// One name for a file, however it is reached. It need not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    let in_real_folder = || Some(real_path(path.parent()?).join(path.file_name()?));
    let here = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    here.canonicalize().ok().or_else(in_real_folder).unwrap_or_else(|| path.to_owned())
}

/// Writes `files`. Each must still be as it was `read`, or else be new. Links are followed, and modes kept.
pub fn save(files: &Unsaved, read: &AsRead) -> Result<()> {
    let mut folders = BTreeMap::<PathBuf, Vec<_>>::new();
    for (path, bytes) in files {
        let real = real_path(path);
        folders.entry(folder_of(&real)).or_default().push((real, &bytes[..]));
    }
    let may_replace = |path: &Path, found: &Path, new: &[u8]| match hash(found)? {
        found if found == read.get(path).copied() || found == Some(Sha256::of(new)) => Ok(()),
        _ if read.contains_key(path) => {
            let error = refused!("{} was changed by someone else during this run", path.display());
            Err(error
                .advise("their change is kept, and nothing was written; run the command again"))
        }
        _ => Err(invalid!("{} exists, with other content", path.display())
            .advise("nothing is overwritten: move it away, or give another --output")),
    };
    let all = || folders.values().flat_map(|files| files.iter().enumerate());
    let names = BTreeSet::from_iter(folders.keys().cloned());
    names.iter().try_for_each(|folder| recover(folder))?;
    all().try_for_each(|(_, (path, new))| may_replace(path, path, new))?;
    names.iter().try_for_each(fs_err::create_dir_all)?;

    let _locks = lock(&names)?;
    let write = || {
        folders.iter().try_for_each(|(folder, files)| stage(folder, files, &names))?;
        for (index, (path, new)) in all() {
            let [staged, backup] = work_files(&folder_of(path), index);
            may_replace(path, path, new)?;
            fs_err::rename(staged, path)?;
            // A save at the very moment of the swap went to the old file, which is then put back.
            backup.exists().then(|| may_replace(path, &backup, new)).transpose()?;
        }
        names.iter().try_for_each(|folder| sync(folder))?;
        Ok(names.first().map(|first| fs_err::remove_file(first.join(JOURNAL))).transpose()?)
    };
    let written: Result<_> = write();
    written.and(finish(&names))
}

/// Writes everything that needs space in one folder, before any file is touched.
fn stage(folder: &Path, files: &[(PathBuf, &[u8])], folders: &BTreeSet<PathBuf>) -> Result<()> {
    fs_err::create_dir(folder.join(WORK_FOLDER))?;
    let create = |path: &Path, bytes: &[u8]| {
        let mut file = fs_err::File::create_new(path)?;
        file.write_all(bytes).and_then(|()| file.sync_all())
    };
    for (index, (path, bytes)) in files.iter().enumerate() {
        let [staged, backup] = work_files(folder, index);
        create(&staged, bytes)?;
        if let Some(old) = if_exists(fs_err::metadata(path))? {
            fs_err::set_permissions(&staged, old.permissions())?;
            fs_err::hard_link(path, &backup).or_else(|_| fs_err::copy(path, &backup).map(drop))?;
        }
    }
    let name = |path: &Path| PathBuf::from(path.file_name().unwrap_or_default());
    let files = files.iter().map(|(path, bytes)| (name(path), Sha256::of(bytes))).collect();
    let journal =
        serde_json::to_vec(&Journal { folders: folders.clone(), files }).map_err(Error::io)?;
    create(&folder.join(JOURNAL), &journal)?;
    sync(&folder.join(WORK_FOLDER))
}

/// Whether a write in this folder is under way, or was killed.
pub fn is_interrupted(folder: &Path) -> bool {
    folder.join(JOURNAL).exists()
}

/// Ends a write in this folder that was killed, if there is one. One that is under way is waited for.
pub fn recover(folder: &Path) -> Result<()> {
    if !folder.join(WORK_FOLDER).exists() {
        return Ok(());
    }
    let mut folders = journal_in(folder).map(|journal| journal.folders).unwrap_or_default();
    folders.insert(folder.to_owned());
    folders.retain(|folder| folder.is_dir());
    let _locks = lock(&folders)?;
    finish(&folders)
}

/// Puts the old files back unless the write is done, and removes the work folders.
fn finish(folders: &BTreeSet<PathBuf>) -> Result<()> {
    for folder in folders {
        let is_undone =
            |journal: &Journal| journal.folders.first().is_some_and(|first| is_interrupted(first));
        let files = journal_in(folder).filter(is_undone).map(|journal| journal.files);
        for (index, (name, new)) in files.into_iter().flatten().enumerate() {
            let (path, [staged, backup]) =
                (folder.join(name.file_name().unwrap_or_default()), work_files(folder, index));
            // Any other content is a later save. Putting back a file that was never replaced does no harm.
            if !staged.exists() && hash(&path)? == Some(new) {
                if backup.exists() {
                    fs_err::rename(backup, path)
                } else {
                    fs_err::remove_file(path)
                }?;
            }
        }
    }
    for folder in folders {
        if_exists(fs_err::remove_file(folder.join(JOURNAL)))?;
    }
    let remove =
        |folder: &PathBuf| if_exists(fs_err::remove_dir_all(folder.join(WORK_FOLDER))).map(drop);
    Ok(folders.iter().try_for_each(remove)?)
}

/// `None` also if it was cut short, in which case no file has been touched.
fn journal_in(folder: &Path) -> Option<Journal> {
    serde_json::from_slice(&std::fs::read(folder.join(JOURNAL)).ok()?).ok()
}

fn work_files(folder: &Path, index: usize) -> [PathBuf; 2] {
    ["new", "old"].map(|end| folder.join(WORK_FOLDER).join(format!("{index}.{end}")))
}

/// Where the file system has no locks, a second writer fails to make its work folder.
fn lock(folders: &BTreeSet<PathBuf>) -> Result<Vec<fs_err::File>> {
    let lock = |folder| Ok(fs_err::File::open(folder).inspect(|open| _ = open.lock())?);
    folders.iter().map(lock).collect()
}

pub fn folder_of(file: &Path) -> PathBuf {
    file.parent().unwrap_or(file).to_owned()
}

fn hash(path: &Path) -> Result<Option<Sha256>> {
    Ok(if_exists(fs_err::read(path))?.map(Sha256::of))
}

fn sync(path: &Path) -> Result<()> {
    Ok(fs_err::File::open(path)?.sync_all()?)
}
