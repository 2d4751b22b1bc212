//! Trees to read: an install, a wheel, a release, a commit, or one of those with changes laid over it.
//! Nothing here writes to one.

mod distribution;
mod git;
mod install;
mod installer;
mod layered;
mod listing;
mod locate;
mod record;
mod release;
mod wheel;

use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use git::{Git, GitTree};
pub use install::Install;
pub use layered::{Files, LayeredTree, files_with};
pub use listing::{ListedFile, Listing, change_time};
pub use locate::{
    ImportLocation, SitePackages, active_python, on_path, other_vllm_on_path, python_version,
};
pub use record::{Record, Row};
pub use release::{ReleaseCache, Selector};
pub use wheel::Wheel;

use crate::base::{RelPath, Result, Sha256, Version, Versions};
use crate::edit::Document;

/// Which copy of which package a tree is.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The name that it is imported by.
    pub package: String,
    pub version: Option<Version>,
    /// The folder or the wheel.
    pub location: PathBuf,
}

/// The files of one package.
pub trait Tree {
    fn identity(&self) -> &Identity;

    fn package(&self) -> &str {
        &self.identity().package
    }

    fn version(&self) -> Option<&Version> {
        self.identity().version.as_ref()
    }

    fn location(&self) -> &Path {
        &self.identity().location
    }

    /// For a package in an overlay, the folder of the install.
    fn beneath(&self) -> Option<&Path> {
        None
    }

    /// The folder that it is installed in, such as `site-packages`. A wheel has none.
    fn site(&self) -> Option<&Path> {
        let folder = self.beneath().unwrap_or(self.location());
        folder.parent().filter(|_| folder.is_dir())
    }

    /// A file's path from the folder above the package, such as `vllm/config.py`.
    fn name_of(&self, path: &RelPath) -> String {
        format!("{}/{path}", self.package())
    }

    /// `None` if there is no such file.
    fn read(&self, path: &RelPath) -> Result<Option<Rc<Content>>>;

    /// Like [`read`](Self::read), for a search: `None` also where something cannot be read as a file.
    fn read_if_file(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        self.read(path)
            .or_else(|error| if error.is_about_one_file() { Ok(None) } else { Err(error) })
    }

    /// The size of whatever is at `path`, even if it cannot be read.
    fn size(&self, path: &RelPath) -> Option<u64>;

    fn has(&self, path: &RelPath) -> bool {
        self.size(path).is_some()
    }

    fn has_folder(&self, path: &RelPath) -> bool {
        self.location().join(path).is_dir()
    }

    /// The folder of another package that is installed beside this one.
    fn other_package(&self, _name: &str) -> Option<PathBuf> {
        None
    }

    /// The versions of Python that it states it is for, where there is no install to go by.
    fn requires_python(&self) -> Option<Versions> {
        None
    }

    /// The files that RECORD lists and whose paths have this end, whatever has become of them.
    fn installed(&self, _end: &str) -> Result<Vec<RelPath>> {
        Ok(Vec::new())
    }

    fn was_installed(&self, path: &RelPath) -> bool {
        self.installed(path.as_str()).is_ok_and(|all| all.contains(path))
    }

    /// Every file, in order, without bytecode and our own state.
    fn files(&self) -> Result<Vec<RelPath>> {
        self.files_starting("")
    }

    /// Those of its files whose paths start with `prefix`. No other folder is read.
    fn files_starting(&self, prefix: &str) -> Result<Vec<RelPath>>;
}

/// A file as it was read.
#[derive(Debug)]
pub struct Content {
    pub bytes: Vec<u8>,
    pub sha256: Sha256,
    pub mode: u32,
    /// User and group, where the file is on disk.
    pub owner: Option<(u32, u32)>,
    /// Where it points, if it was read through a symbolic link.
    pub link: Option<PathBuf>,
}

impl Content {
    pub fn new(bytes: Vec<u8>, mode: u32) -> Self {
        Self { sha256: Sha256::of(&bytes), bytes, mode, owner: None, link: None }
    }

    /// `None` if it is not UTF-8 text.
    pub fn document(&self) -> Option<Document> {
        str::from_utf8(&self.bytes).ok().map(Document::new)
    }

    pub fn is_executable(&self) -> bool {
        self.mode & 0o100 != 0
    }
}

/// A file's text, which is empty if there is no file or it is not text.
pub fn text_of(content: &Option<Rc<Content>>) -> Document {
    content.as_ref().and_then(|file| file.document()).unwrap_or_else(|| Document::new(""))
}

/// A file with this text, and with the mode and line ends of the one that it is `like`.
pub fn with_text(like: &Option<Rc<Content>>, text: &str) -> Option<Rc<Content>> {
    let mode = like.as_ref().map_or(0o644, |file| file.mode);
    Some(Rc::new(Content::new(text_of(like).raw_with(text).into_bytes(), mode)))
}

/// The hash of a file that may not be there.
pub fn hash_of(content: &Option<Rc<Content>>) -> Option<Sha256> {
    content.as_ref().map(|content| content.sha256)
}

/// The distribution and version in the name of a folder like `vllm-0.35.0.dist-info`.
fn dist_info_name(folder: &str) -> Option<(&str, Version)> {
    let (name, version) = folder.strip_suffix(".dist-info")?.rsplit_once('-')?;
    Some((name, version.parse().ok()?))
}
