//! What the installer put in a package, as opposed to what someone has made of it by hand.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use super::Package;
use crate::base::{RelPath, Result, Sha256, cache_folder, write_whole};
use crate::diff::File;
use crate::tree::{Content, Tree};

/// What RECORD says of a package's files.
pub struct Installed(Option<HashMap<RelPath, String>>);

impl Installed {
    pub fn has_record(&self) -> bool {
        self.0.is_some()
    }

    /// Whether there is a RECORD, and it lacks this file.
    pub fn lacks(&self, path: &RelPath) -> bool {
        self.0.as_ref().is_some_and(|rows| !rows.contains_key(path))
    }

    fn hash(&self, path: &RelPath) -> Option<&str> {
        self.0.as_ref()?.get(path).map(String::as_str).filter(|hash| hash.starts_with("sha256="))
    }

    /// Whether `file` is what was installed at `path`. `None` if RECORD does not tell.
    pub fn vouches_for(&self, path: &RelPath, file: &File) -> Option<bool> {
        match self.hash(path) {
            Some(hash) => Some(file.as_ref().is_some_and(|file| file.sha256.for_record() == hash)),
            None => self.lacks(path).then_some(file.is_none()),
        }
    }
}

impl Package {
    pub fn installed_files(&self) -> Result<Installed> {
        let rows = self.installers_record()?.map(|record| {
            let rows = record.files_of(self.package());
            rows.map(|(path, hash)| (path, hash.trim_end_matches('=').to_owned())).collect()
        });
        Ok(Installed(rows))
    }

    /// Takes `original` for what a hand-edited file was. It keeps the mode that it has now.
    pub fn adopt(&mut self, path: &RelPath, original: &File) -> Result<()> {
        let mode = self.read(path)?.map(|file| file.mode);
        let original = original
            .as_ref()
            .map(|old| Rc::new(Content::new(old.bytes.clone(), mode.unwrap_or(old.mode))));
        self.adopted.insert(path.clone(), original);
        Ok(())
    }

    /// Where the cache keeps the original of a file that `capture` has read. Without a hash from
    /// RECORD, it holds only for this very file as it is `now`.
    fn kept_original(&self, installed: &Installed, path: &RelPath, now: &File) -> Option<PathBuf> {
        let place = self.beneath().unwrap_or(self.location()).join(path);
        let now = now.as_ref().map(|file| file.sha256.to_string());
        let key = installed.hash(path).map_or_else(|| format!("{place:?} {now:?}"), str::to_owned);
        Some(cache_folder()?.join("originals").join(Sha256::of(key).to_string()))
    }

    /// Keeps the originals that were adopted, for the `apply` that makes those edits a patch's. A
    /// cache that cannot be written does no harm here: that `apply` has other ways, and says if they fail.
    pub fn keep_adopted(&mut self) -> Result<()> {
        let (installed, adopted) = (self.installed_files()?, std::mem::take(&mut self.adopted));
        for (path, original) in adopted.iter().filter(|(path, _)| !installed.lacks(path)) {
            let Some(place) = self.kept_original(&installed, path, &self.read(path)?) else {
                continue;
            };
            // The first byte tells an empty file from none.
            let bytes = original.as_ref().map_or(vec![], |file| [b"+", &file.bytes[..]].concat());
            _ = std::fs::create_dir_all(place.with_file_name(""));
            _ = write_whole(&place, bytes);
        }
        self.adopted = adopted;
        Ok(())
    }

    /// The original that [`keep_adopted`](Self::keep_adopted) has kept of a file that is as it is `now`.
    pub fn find_kept(&self, installed: &Installed, path: &RelPath, now: &File) -> Option<File> {
        let bytes = std::fs::read(self.kept_original(installed, path, now)?).ok()?;
        Some(bytes.split_first().map(|(_, rest)| Rc::new(Content::new(rest.to_vec(), 0o644))))
    }
}
