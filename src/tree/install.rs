//! A package on disk, with the installer's record of it.

use std::fs::Metadata;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;

use super::distribution::{dist_infos, lists, version_in_name, version_in_source};
use super::{Content, Identity, Record, Tree};
use crate::base::{Case, Error, RESERVED, RelPath, Result, Sha256, Version, if_exists, limits};

/// An installed package, or a source checkout of one.
#[derive(Clone, Debug)]
pub struct Install {
    identity: Identity,
    /// The dist-info folder beside the package. An editable install has none there.
    dist_info: Option<PathBuf>,
    /// Those of other distributions that put files in the same namespace package.
    sharers: Vec<PathBuf>,
    /// The folder in which Python finds it. That is not its own parent if it is a link, as under Nix.
    found_in: PathBuf,
    /// Nothing will be written to it, so a linked folder in it does no harm.
    is_only_read: bool,
}

impl Install {
    /// Opens the package in `folder`. `editable` is the dist-info of an editable install of it.
    pub fn open(package: &str, folder: &Path, editable: Option<&Path>) -> Result<Self> {
        let root = fs_err::canonicalize(folder)?;
        let mut sharers = dist_infos(package, folder)?;
        let has_state = |first: &PathBuf| lists(first, &format!("{package}/{RESERVED}/"));
        let is_owned = sharers.len() == 1 || sharers.first().is_some_and(has_state);
        let dist_info = is_owned.then(|| sharers.remove(0));
        // The source's own word goes before an editable install's, which only its interpreter knows.
        let version =
            dist_info.as_deref().and_then(version_in_name).or_else(|| version_in_source(&root));
        let version = version.or_else(|| version_in_name(editable?));
        let identity = Identity { package: package.to_owned(), version, location: root };
        Ok(Self {
            identity,
            dist_info,
            sharers,
            found_in: folder.with_file_name(""),
            is_only_read: false,
        })
    }

    /// The same install, for a run that writes somewhere else.
    pub fn only_read(self) -> Self {
        Self { is_only_read: true, ..self }
    }

    /// The folders that hold it: where Python finds it, and where it really is.
    pub fn parents(&self) -> impl Iterator<Item = &Path> {
        [&*self.found_in].into_iter().chain(self.location().parent()).dedup()
    }

    /// Its copy in the folder `site`, which has one of its dist-info too.
    pub fn copy_in(&self, site: &Path) -> Self {
        let dist_info =
            self.dist_info.as_deref().and_then(Path::file_name).map(|name| site.join(name));
        let identity = Identity { location: site.join(self.package()), ..self.identity.clone() };
        Self {
            identity,
            dist_info,
            sharers: self.sharers.clone(),
            found_in: site.to_owned(),
            is_only_read: false,
        }
    }

    /// Whether it has this version. With no dist-info, a build's tag or the whole version may be
    /// known when it is found one way, and not when it is found another.
    pub fn has_version(&self, version: Option<&Version>) -> bool {
        match (self.version(), version) {
            (Some(own), Some(other)) if self.dist_info.is_none() => own.public() == other.public(),
            (own, other) => own.is_none() || other.is_none() || own == other,
        }
    }

    /// Whether another distribution of the namespace lists a file with this hash.
    pub fn is_listed_by_a_sharer(&self, path: &RelPath, sha256: Sha256) -> bool {
        let row = format!("{},{}", self.name_of(path), sha256.for_record());
        self.sharers.iter().any(|dist_info| lists(dist_info, &row))
    }

    /// The path of `path`, once it is sure that no folder on the way is a link.
    pub fn inside(&self, path: &RelPath) -> Result<PathBuf> {
        for folder in path.folders() {
            if !self.is_real_folder(&self.location().join(folder))? {
                break;
            }
        }
        Ok(self.location().join(path))
    }

    /// Where RECORD is, if the package has a dist-info folder.
    pub fn record_path(&self) -> Result<Option<PathBuf>> {
        match &self.dist_info {
            Some(folder) if self.is_real_folder(folder)? => Ok(Some(folder.join("RECORD"))),
            _ => Ok(None),
        }
    }

    /// RECORD, if there is one and it lists this package's files.
    pub fn record(&self) -> Result<Option<Record>> {
        let Some(path) = self.record_path()? else { return Ok(None) };
        let record = if_exists(fs_err::read_to_string(path))?.map(Record::new);
        Ok(record.filter(|record| record.starting_with(&format!("{}/", self.package())).is_some()))
    }

    /// Whether one of RECORD's last rows starts with `prefix`.
    pub fn record_ends_with(&self, prefix: &str) -> Result<bool> {
        let Some(path) = self.record_path()? else { return Ok(false) };
        let Some(mut file) = if_exists(fs_err::File::open(path))? else { return Ok(false) };
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(512)))?;
        let mut end = Vec::new();
        file.read_to_end(&mut end)?;
        Ok(memchr::memmem::find(&end, format!("\n{prefix}").as_bytes()).is_some())
    }

    /// Reads a file that a run may replace.
    pub fn read_path(path: &Path, limit: usize) -> Result<Option<Content>> {
        let Some([own, file]) = regular_file(path)? else { return Ok(None) };
        let link = own.is_symlink().then(|| fs_err::read_link(path)).transpose()?;
        let bytes = limits::read(fs_err::File::open(path)?, file.len(), limit)?
            .ok_or_else(|| Error::new(Case::TooLarge, limits::exceeded(path.display(), limit)))?;
        let owner = Some((own.uid(), own.gid()));
        Ok(Some(Content { owner, link, ..Content::new(bytes, file.mode() & 0o7777) }))
    }

    /// The hash of such a file, of any size.
    pub fn hash_path(path: &Path) -> Result<Option<Sha256>> {
        let hash = |_| Sha256::of_reader(fs_err::File::open(path)?);
        Ok(regular_file(path)?.map(hash).transpose()?)
    }

    /// Whether there is a folder at `path`. A link there is refused: writing below it would write
    /// somewhere else.
    pub fn has_real_folder(&self, name: &str) -> Result<bool> {
        self.is_real_folder(&self.location().join(name))
    }

    fn is_real_folder(&self, path: &Path) -> Result<bool> {
        let what = match if_exists(fs_err::symlink_metadata(path))? {
            None => return Ok(false),
            Some(metadata) if metadata.is_dir() => return Ok(true),
            Some(_) if self.is_only_read && path.is_dir() => return Ok(true),
            Some(link) if link.is_symlink() => {
                "a linked folder, and nothing is written through a link"
            }
            Some(_) => "not a folder",
        };
        Err(Error::new(Case::NotAFolder, format!("{} is {what}", path.display())))
    }
}

impl Tree for Install {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn read(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        Ok(Self::read_path(&self.inside(path)?, limits::FILE)?.map(Rc::new))
    }

    fn size(&self, path: &RelPath) -> Option<u64> {
        let path = self.location().join(path);
        path.metadata().or_else(|_| path.symlink_metadata()).ok().map(|file| file.len())
    }

    fn other_package(&self, name: &str) -> Option<PathBuf> {
        // In a checkout, most folders are not packages. In site-packages, any is.
        let folder = self.dist_info.as_deref().unwrap_or(self.location()).with_file_name(name);
        let is_package =
            folder.join("__init__.py").exists() || (self.dist_info.is_some() && folder.is_dir());
        is_package.then_some(folder)
    }

    fn files_starting(&self, prefix: &str) -> Result<Vec<RelPath>> {
        let (folder, start) = prefix.rsplit_once('/').unwrap_or(("", prefix));
        let is_wanted = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_ours = name == "__pycache__" || name.starts_with(RESERVED);
            !is_ours && (entry.depth() > 1 || name.starts_with(start))
        };
        let (top, mut files) = (self.location().join(folder), Vec::new());
        let walk = top.is_dir().then(|| {
            walkdir::WalkDir::new(top).follow_links(self.is_only_read).min_depth(1).into_iter()
        });
        for entry in walk.into_iter().flat_map(|walk| walk.filter_entry(is_wanted)) {
            let entry = entry.map_err(Error::io)?;
            if entry.file_type().is_file() || (entry.path_is_symlink() && entry.path().is_file()) {
                let relative = entry.path().strip_prefix(self.location()).ok();
                files.extend(relative.and_then(|path| RelPath::parse(path.to_str()?).ok()));
            }
        }
        files.sort();
        Ok(files)
    }
}

/// The metadata of what is at `path`, and of the file that this is or links to.
fn regular_file(path: &Path) -> Result<Option<[Metadata; 2]>> {
    let Some(own) = if_exists(fs_err::symlink_metadata(path))? else { return Ok(None) };
    let file =
        if own.is_symlink() { if_exists(fs_err::metadata(path))? } else { Some(own.clone()) };
    match file.filter(Metadata::is_file) {
        Some(file) => Ok(Some([own, file])),
        None => Err(Error::new(
            Case::NotAFile,
            format!("{} is not a file, or a link to one", path.display()),
        )),
    }
}
