//! A package inside a wheel, read in place.

use std::cell::{OnceCell, RefCell};
use std::io::BufReader;
use std::path::Path;
use std::rc::Rc;

use zip::ZipArchive;
use zip::result::ZipError;

use super::{Content, Identity, Record, Tree, dist_info_name};
use crate::base::{Case, Error, RelPath, Result, Versions, invalid, limits};

/// One package of a wheel.
pub struct Wheel {
    identity: Identity,
    archive: RefCell<ZipArchive<BufReader<fs_err::File>>>,
    record: OnceCell<Record>,
}

impl Wheel {
    /// `None` if the wheel does not hold `package`.
    pub fn open(path: &Path, package: &str) -> Result<Option<Self>> {
        let file = fs_err::File::open(path).map_err(Error::invalid)?;
        let archive =
            ZipArchive::new(BufReader::new(file)).map_err(|error| unreadable(path, &error))?;
        let names = || archive.file_names_raw().flat_map(str::from_utf8);
        let top_folders = || names().filter_map(|name| Some(name.split_once('/')?.0));
        if !top_folders().any(|folder| folder == package) {
            return Ok(None);
        }
        let version = top_folders().find_map(dist_info_name).map(|(_, version)| version);
        let identity = Identity { package: package.to_owned(), version, location: path.to_owned() };
        Ok(Some(Self { identity, archive: archive.into(), record: OnceCell::new() }))
    }

    /// The text of a file of its dist-info, which is empty if there is none.
    fn dist_info(&self, file: &str) -> Result<String> {
        let end = format!(".dist-info/{file}");
        let is_it = |name: &&str| name.strip_suffix(&end).is_some_and(|top| !top.contains('/'));
        let archive = self.archive.borrow();
        let name = archive.file_names_raw().flat_map(str::from_utf8).find(is_it).map(str::to_owned);
        drop(archive);
        let file = self.entry(&name.unwrap_or_default())?;
        Ok(file.map(|file| String::from_utf8_lossy(&file.bytes).into_owned()).unwrap_or_default())
    }

    /// A file by its path from the top of the wheel.
    fn entry(&self, name: &str) -> Result<Option<Content>> {
        let mut archive = self.archive.borrow_mut();
        let file = match archive.by_name(name) {
            Err(ZipError::FileNotFound) => return Ok(None),
            file => file.map_err(|error| unreadable(self.location(), &error))?,
        };
        let (size, executable) =
            (file.size(), file.unix_mode().is_some_and(|mode| mode & 0o100 != 0));
        let bytes = limits::read(file, size, limits::FILE)
            .map_err(|error| unreadable(self.location(), &error))?
            .ok_or_else(|| Error::new(Case::TooLarge, limits::exceeded(name, limits::FILE)))?;
        Ok(Some(Content::new(bytes, if executable { 0o755 } else { 0o644 })))
    }
}

impl Tree for Wheel {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn read(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        Ok(self.entry(&self.name_of(path))?.map(Rc::new))
    }

    fn requires_python(&self) -> Option<Versions> {
        let metadata = self.dist_info("METADATA").ok()?;
        let line = metadata.lines().find_map(|line| line.strip_prefix("Requires-Python:"))?;
        line.to_owned().try_into().ok()
    }

    fn installed(&self, end: &str) -> Result<Vec<RelPath>> {
        if self.record.get().is_none() {
            _ = self.record.set(Record::new(self.dist_info("RECORD")?));
        }
        Ok(self.record.get().map_or(Vec::new(), |record| record.files_ending(self.package(), end)))
    }

    fn size(&self, path: &RelPath) -> Option<u64> {
        let mut archive = self.archive.borrow_mut();
        let index = archive.index_for_name(&self.name_of(path))?;
        archive.by_index_raw(index).ok().map(|file| file.size())
    }

    fn has_folder(&self, path: &RelPath) -> bool {
        let start = self.name_of(path) + "/";
        self.archive.borrow().file_names_raw().any(|name| name.starts_with(start.as_bytes()))
    }

    fn files_starting(&self, prefix: &str) -> Result<Vec<RelPath>> {
        let (archive, start) = (self.archive.borrow(), format!("{}/{prefix}", self.package()));
        let names = archive.file_names_raw().filter(|name| name.starts_with(start.as_bytes()));
        let paths = names.filter_map(|name| str::from_utf8(&name[self.package().len() + 1..]).ok());
        let mut files = Vec::from_iter(paths.flat_map(RelPath::parse));
        files.sort();
        Ok(files)
    }
}

pub(super) fn unreadable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    invalid!("{} is not a readable wheel: {cause}", path.display())
}
