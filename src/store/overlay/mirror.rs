//! One package's copy in an overlay, and whether it is up to date with its install.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::links::{self, hops};
use crate::base::{RESERVED, RelPath, Result, Sha256, Version, if_exists, parallel};
use crate::store::sealed;
use crate::store::state::{STATE_FILE, State};
use crate::tree::{Install, Listing, Tree, names_below};

const RECORD_FILE: &str = "mirror.json";

/// What a copy was made from: format 1. It is written last, so a copy that has one is whole. Its
/// time is no earlier than that of any file of the install.
#[derive(Serialize, Deserialize)]
struct Record {
    source: PathBuf,
    version: Option<Version>,
    fingerprint: Sha256,
    copies: BTreeMap<PathBuf, Sha256>,
    /// The files that patches had changed in the install itself, with their originals' hashes.
    patched: BTreeMap<RelPath, Option<Sha256>>,
}

/// A package's copy in an overlay.
pub struct Mirror {
    pub root: PathBuf,
    record: Record,
    built: SystemTime,
    pub state: State,
}

impl Mirror {
    pub fn build(site: &Path, source: &Install, listing: &Listing) -> Result<()> {
        let start = SystemTime::now();
        Self::remove(site, source.package())?;
        let patched = state_in(source.location())?.files.into_iter();
        let patched = patched.map(|(path, file)| (path, file.before.map(|old| old.sha256)));
        let record = Record {
            source: source.location().to_owned(),
            version: source.version().cloned(),
            fingerprint: listing.fingerprint,
            copies: links::build(site, source, listing)?,
            patched: patched.collect(),
        };
        links::link_neighbours(site, source.package())?;
        let path = hops(site, source.package()).join(RECORD_FILE);
        let mut draft = fs_err::File::create_new(path.with_extension("new"))?;
        draft.write_all(&sealed::seal(&record)?)?;
        draft.set_modified(listing.newest.max(start))?;
        draft.sync_all()?;
        Ok(fs_err::rename(draft.path(), path)?)
    }

    /// Removes a copy, whole or not, or the link that it has as another package's neighbour.
    pub fn remove(site: &Path, package: &str) -> Result<()> {
        if_exists(fs_err::remove_file(hops(site, package).join(RECORD_FILE)))?;
        if_exists(fs_err::remove_dir_all(site.join(package)))?;
        Ok(if_exists(fs_err::remove_dir_all(hops(site, package))).map(drop)?)
    }

    /// The packages that have a whole copy in `site`.
    pub fn names(site: &Path) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in if_exists(fs_err::read_dir(site))?.into_iter().flatten() {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let name =
                name.strip_prefix('.').filter(|_| site.join(&name).join(RECORD_FILE).exists());
            names.extend(name.map(str::to_owned));
        }
        names.sort();
        Ok(names)
    }

    pub fn open(site: &Path, package: &str) -> Result<Self> {
        let (path, root) = (hops(site, package).join(RECORD_FILE), site.join(package));
        let record = sealed::read(&path)?.ok_or_else(|| sealed::damaged(&path, &"it has gone"))?;
        let built = fs_err::metadata(path)?.modified()?;
        Ok(Self { record, built, state: state_in(&root)?, root })
    }

    /// Why it is out of date with `source`, if it is.
    pub fn staleness(&self, source: &Install, listing: &Listing) -> Result<Option<String>> {
        let (name, Record { source: place, version, .. }) = (source.package(), &self.record);
        if place != source.location() {
            return Ok(Some(format!("it was made from another {name}, {}", place.display())));
        } else if !source.has_version(version.as_ref()) {
            let [from, to] = [version.as_ref(), source.version()]
                .map(|one| one.map(Version::to_string).unwrap_or_default());
            return Ok(Some(format!("{name} was upgraded or downgraded from {from} to {to}")));
        } else if listing.fingerprint != self.record.fingerprint || listing.newest > self.built {
            return Ok(Some(format!("{} has changed", place.display())));
        }
        let (changed, names) =
            parallel::join(|| self.changed_beneath(), || names_below(&self.root));
        let (changed, names) = (changed?, names?);
        // Links are not synced, so a power cut may lose some. So may a cleaner of old files.
        let is_lost = |path: &&PathBuf| !names.contains(*path) && !self.may_be_deleted(path);
        let lost = listing.files.iter().find(is_lost);
        let lost = lost.map(|path| format!("it has lost {name}/{}", path.display()));
        Ok(changed.map(|path| format!("{} has changed", path.display())).or(lost))
    }

    /// A file of the install that no link shows, and that is not as it was.
    fn changed_beneath(&self) -> Result<Option<PathBuf>> {
        let replaced = self.state.files.iter().filter_map(|(path, file)| {
            let original = file.before.as_ref().filter(|original| original.link.is_some())?;
            (!self.record.patched.contains_key(path)).then_some((path.as_ref(), original.sha256))
        });
        let copies = self.record.copies.iter().map(|(path, hash)| (path.as_path(), *hash));
        for (path, hash) in copies.chain(replaced) {
            let path = self.record.source.join(path);
            if Install::hash_path(&path)? != Some(hash) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    fn may_be_deleted(&self, path: &Path) -> bool {
        let is_patched =
            |path| self.state.files.contains_key(&path) || self.record.patched.contains_key(&path);
        path.starts_with(RESERVED) || RelPath::parse(&path.to_string_lossy()).is_ok_and(is_patched)
    }

    /// Whether it, or the install beneath it, has patches.
    pub fn has_patches(&self) -> bool {
        !self.state.patches.is_empty() || !self.record.patched.is_empty()
    }

    /// The files that neither the tool nor Python has put there.
    pub fn made_by_hand(&self) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for path in names_below(&self.root)?.into_iter().filter(|path| !path.starts_with(RESERVED))
        {
            if fs_err::symlink_metadata(self.root.join(&path))?.is_file() {
                let own = RelPath::parse(&path.to_string_lossy()).ok();
                let known = [
                    self.record.copies.get(&path).copied(),
                    own.as_ref().and_then(|own| self.state.files.get(own)?.after),
                    own.as_ref().and_then(|own| *self.record.patched.get(own)?),
                ];
                let hash = Install::hash_path(&self.root.join(&path))?;
                found.extend((!known.contains(&hash)).then_some(path));
            }
        }
        found.sort();
        Ok(found)
    }
}

pub fn state_in(package: &Path) -> Result<State> {
    Ok(sealed::read(&package.join(STATE_FILE))?.unwrap_or_default())
}
