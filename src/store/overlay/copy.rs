//! Copies a package into an overlay's site.
//!
//! Files are real, so that an editor, `realpath` and a web server all stay inside the overlay. Only
//! large compiled files are links: they are most of the size, and no patch changes them. Nothing is
//! synced, which would cost more than the copying; [`Mirror`](super::mirror::Mirror) notices a file
//! that a power cut has lost or cut short.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use fs_err::os::unix::fs::symlink;
use itertools::Itertools;

use crate::base::{Result, Sha256, if_exists, parallel};
use crate::tree::{Install, ListedFile, Listing, Tree};

/// The hash of each file that is a copy, by its [`key`].
pub type Copies = BTreeMap<String, Sha256>;

/// A compiled file of this size or more is linked.
const LARGE: u64 = 1 << 20;

pub fn key(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Makes `site/PACKAGE`, and its dist-info. `now` is when that began.
pub fn package(
    site: &Path,
    source: &Install,
    listing: &Listing,
    now: SystemTime,
) -> Result<Copies> {
    let (from, to) = (source.location(), site.join(source.package()));
    listing.folders.iter().try_for_each(|folder| fs_err::create_dir(to.join(folder)))?;
    let contents = listing.files.iter().into_group_map_by(|file| file.path.parent());
    // A thread takes a whole folder, since the system locks one for each file that it adds.
    let hashes = parallel::map(&listing.folders, parallel::cores(8), |folder| {
        bytecode(&from.join(folder), &to.join(folder))?;
        let mut hashes = Vec::new();
        for file in contents.get(&Some(folder)).into_iter().flatten() {
            let hash = copy_or_link(from, file, &to.join(&file.path), now)?;
            hashes.extend(hash.map(|hash| (key(&file.path), hash)));
        }
        Ok(hashes)
    })?;
    if let Some(record) = source.record_path()? {
        let from = record.with_file_name("");
        let to = site.join(from.file_name().unwrap_or_default());
        if_exists(fs_err::remove_dir_all(&to))?;
        fs_err::create_dir(&to)?;
        if_exists(copy(&record, &to.join("RECORD"), Some(now)))?;
        link_missing(&from, &to)?;
    }
    Ok(hashes.into_iter().flatten().collect())
}

/// Turns a copy that is made of links, as the first overlays were, into real files. What is not a
/// link is a patch's or the user's, and stays. Each file changes in one rename.
pub fn replace_links(
    root: &Path,
    source: &Path,
    listing: &Listing,
    now: SystemTime,
) -> Result<Copies> {
    let (draft, mut copies) = (root.with_file_name(".draft"), Copies::new());
    let leads_to = |link: &Path, file: &Path| {
        link.is_symlink() && link.canonicalize().ok() == file.canonicalize().ok()
    };
    for file in &listing.files {
        let (from, to) = (source.join(&file.path), root.join(&file.path));
        let hash = if leads_to(&to, &from) {
            if_exists(fs_err::remove_file(&draft))?;
            let hash = copy_or_link(source, file, &draft, now)?;
            fs_err::rename(&draft, to)?;
            hash
        } else {
            Install::hash_path(&from)?
        };
        copies.extend(hash.map(|hash| (key(&file.path), hash)));
    }
    // Python makes these again. As links they would follow a later change of the install.
    for folder in &listing.folders {
        let files = root.join(folder).join("__pycache__").read_dir().into_iter().flatten();
        let mut links = files.flatten().map(|file| file.path()).filter(|path| path.is_symlink());
        links.try_for_each(fs_err::remove_file)?;
    }
    Ok(copies)
}

/// Links the package's neighbours into `site`, where `$ORIGIN/../torch/lib` and a path from
/// `__file__` lead. `site` is not on Python's path, so nothing is imported through these.
pub fn link_neighbours(site: &Path, source: &Install) -> Result<()> {
    source.parents().try_for_each(|parent| link_missing(parent, site))
}

/// Gives `to` a link to each entry of `from` that it lacks.
fn link_missing(from: &Path, to: &Path) -> Result<()> {
    let names = |folder: &Path| -> io::Result<HashSet<OsString>> {
        fs_err::read_dir(folder)?.map_ok(|entry| entry.file_name()).collect()
    };
    for name in names(from)?.difference(&names(to)?) {
        // A site's own files are hidden.
        if !name.as_encoded_bytes().starts_with(b".") {
            symlink(from.join(name), to.join(name))?;
        }
    }
    Ok(())
}

/// Returns the hash if it made a copy.
fn copy_or_link(
    source: &Path,
    file: &ListedFile,
    to: &Path,
    now: SystemTime,
) -> Result<Option<Sha256>> {
    let from = source.join(&file.path);
    if file.size >= LARGE && is_compiled(&from)? {
        symlink(from, to)?;
        return Ok(None);
    }
    // A module keeps its time, so that its bytecode stays valid. Anything else may be a source that
    // an earlier overlay at this path had patched, and a build must see it as new.
    let is_module = file.path.extension() == Some("py".as_ref());
    let mut made = copy(&from, to, Some(if is_module { file.modified } else { now }))?;
    made.rewind()?;
    Ok(Some(Sha256::of_reader(made)?))
}

fn is_compiled(path: &Path) -> Result<bool> {
    let mut magic = [0; 4];
    fs_err::File::open(path)?.read_exact(&mut magic)?;
    Ok(&magic == b"\x7fELF" || path.extension().is_some_and(|end| end == "so" || end == "a"))
}

/// Copies a folder's `__pycache__`. A file that Python is just replacing, or that only its writer
/// may read, is left for Python to make again.
fn bytecode(from: &Path, to: &Path) -> Result<()> {
    let [from, to] = [from, to].map(|folder| folder.join("__pycache__"));
    let Ok(files) = from.read_dir() else { return Ok(()) };
    fs_err::create_dir(&to)?;
    for file in files.flatten().filter(|file| file.path().extension() == Some("pyc".as_ref())) {
        match copy(&file.path(), &to.join(file.file_name()), None) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
            made => drop(made?),
        }
    }
    Ok(())
}

/// The system makes it a reflink where it can. The owner may write to it, even if it comes from a
/// read-only store.
fn copy(from: &Path, to: &Path, time: Option<SystemTime>) -> io::Result<fs_err::File> {
    let mut from = fs_err::File::open(from)?;
    let mut options = fs_err::OpenOptions::new();
    options.options_mut().mode(from.metadata()?.mode() & 0o777 | 0o600);
    let mut made = options.read(true).write(true).create_new(true).open(to)?;
    io::copy(from.file_mut(), made.file_mut())?;
    time.map(|time| made.set_modified(time)).transpose()?;
    Ok(made)
}
