//! Builds a copy of a package out of links.
//!
//! Every folder is real, so that Python writes no bytecode through a link. A file's link goes by way
//! of `.PACKAGE/N`, a link to its folder in the install. That keeps it under 60 bytes, which ext4
//! stores in the inode: a direct one takes a block, and twice the time.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::symlink;
use memchr::memmem;

use crate::base::{Result, Sha256, if_exists, limits, parallel};
use crate::tree::{Install, Listing, Tree};

/// The folder of a package's links to its install, and of its [record](super::mirror::Mirror).
pub fn hops(site: &Path, package: &str) -> PathBuf {
    site.join(format!(".{package}"))
}

/// Makes `site/PACKAGE`. Returns the files that had to be copied, with their hashes.
pub fn build(
    site: &Path,
    source: &Install,
    listing: &Listing,
) -> Result<BTreeMap<PathBuf, Sha256>> {
    let (hops, root) = (hops(site, source.package()), site.join(source.package()));
    fs_err::create_dir(&hops)?;
    symlink(source.location(), hops.join("root"))?;
    let make_folders =
        || listing.folders.iter().try_for_each(|at| fs_err::create_dir(root.join(at)));
    let (copied, folders) = parallel::join(|| to_copy(source, listing), make_folders);
    let (copied, ()) = (copied?, folders?);

    let mut contents = HashMap::<_, Vec<_>>::new();
    for path in listing.files.iter().filter(|path| !copied.contains(path)) {
        contents.entry(path.parent()).or_default().extend(path.file_name());
    }
    let link_all = |folder: &Path, hop: String, names: &[&OsStr]| -> Result<()> {
        symlink(Path::new("root").join(folder), hops.join(&hop))?;
        let up = PathBuf::from("../".repeat(folder.components().count() + 1));
        let (way, folder) = (self::hops(&up, source.package()).join(hop), root.join(folder));
        Ok(names.iter().try_for_each(|name| symlink(way.join(name), folder.join(name)))?)
    };
    let folders = Vec::from_iter(listing.folders.iter().enumerate());
    parallel::map(&folders, parallel::cores(8), |&(number, folder)| {
        if let Some(names) = contents.get(&Some(folder)) {
            link_all(folder, number.to_string(), names)?;
        }
        // Python replaces a link to bytecode that is out of date, and never writes through one.
        let cache = folder.join("__pycache__");
        let entries = source.location().join(&cache).read_dir().into_iter().flatten().flatten();
        let names = Vec::from_iter(entries.map(|entry| entry.file_name()));
        let is_bytecode = |name: &&OsStr| name.as_encoded_bytes().ends_with(b".pyc");
        let names = Vec::from_iter(names.iter().map(|name| &**name).filter(is_bytecode));
        if !names.is_empty() {
            fs_err::create_dir(root.join(&cache))?;
            link_all(&cache, format!("{number}c"), &names)?;
        }
        Ok(())
    })?;

    if let Some(record) = source.record_path()?.filter(|path| path.exists()) {
        let folder = site.join(record.parent().and_then(Path::file_name).unwrap_or_default());
        if_exists(fs_err::remove_dir_all(&folder))?;
        fs_err::create_dir(&folder)?;
        symlink(std::path::absolute(record)?, folder.join("RECORD"))?;
    }
    let copies = parallel::map(&copied, 8, |&path| {
        Ok((path.clone(), copy(&source.location().join(path), &root.join(path))?))
    })?;
    Ok(copies.into_iter().collect())
}

/// Links the package's neighbours into `site`, where a library's `$ORIGIN/../torch/lib` leads.
/// `site` is not on Python's path, so nothing is imported through these.
pub fn link_neighbours(site: &Path, package: &str) -> Result<()> {
    let way = hops(Path::new(""), package).join("root/..");
    for entry in fs_err::read_dir(site.join(&way))? {
        let name = entry?.file_name();
        if !name.as_encoded_bytes().starts_with(b".")
            && !name.as_encoded_bytes().ends_with(b".dist-info")
        {
            match symlink(way.join(&name), site.join(name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made?,
            }
        }
    }
    Ok(())
}

/// The modules that find files by their own real path. As links they would find the install's, and
/// miss a tuning config that a patch adds. In order.
fn to_copy<'a>(source: &Install, listing: &'a Listing) -> Result<Vec<&'a PathBuf>> {
    let modules =
        Vec::from_iter(listing.files.iter().filter(|at| at.extension() == Some("py".as_ref())));
    let reaches = parallel::map(&modules, parallel::cores(8), |&path| {
        let file = fs_err::File::open(source.location().join(path))?;
        let text = limits::read(&file, file.metadata()?.len(), limits::FILE)?.unwrap_or_default();
        Ok(reach(path, &text))
    })?;
    let reaches = Vec::from_iter(reaches.into_iter().flatten().chain([Path::new("__init__.py")]));
    let is_reached = |path: &&PathBuf| {
        let path = path.as_os_str().as_encoded_bytes();
        reaches.iter().any(|start| path.starts_with(start.as_os_str().as_encoded_bytes()))
    };
    Ok(modules.into_iter().filter(is_reached).collect())
}

/// What must be copied because this module resolves links: the module itself, or a whole folder if
/// it tests whether other modules are below `Path(__file__).resolve().parents[N]`.
fn reach<'a>(path: &'a Path, text: &[u8]) -> Option<&'a Path> {
    const ABOVE: &str = "(__file__).resolve().parents[";
    let find = |word: &str| memmem::find(text, word.as_bytes());
    find("__file__").and_then(|_| find("realpath").or_else(|| find(".resolve(")))?;
    let digit = find("is_relative_to").and(find(ABOVE)).and_then(|at| text.get(at + ABOVE.len()));
    let level = digit.and_then(|&digit| char::from(digit).to_digit(10));
    level.and_then(|level| path.ancestors().nth(level as usize + 1)).or(Some(path))
}

/// The copy keeps its time, so that the install's bytecode is good for it.
fn copy(from: &Path, to: &Path) -> Result<Sha256> {
    fs_err::copy(from, to)?;
    let file = fs_err::File::open(to)?;
    file.set_modified(fs_err::metadata(from)?.modified()?)?;
    file.sync_all()?;
    Ok(Sha256::of_reader(file)?)
}
