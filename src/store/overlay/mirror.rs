//! One package's copy in an overlay: whether it is up to date with its install, and what people have
//! changed in it.
//!
//! Hashing both at every start would take too long. The record is written last, so only a file that
//! is newer than the record can differ from it, and only those are hashed.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::copy::{self, Copies, key};
use crate::base::{RESERVED, RelPath, Result, Sha256, Version, if_exists, parallel};
use crate::store::sealed;
use crate::store::state::{STATE_FILE, State};
use crate::tree::{Install, ListedFile, Listing, Tree, change_time};

/// What a copy was made from: format 1. It is written last, so a copy that has one is whole. Its
/// time is no earlier than that of any file of the install.
#[derive(Serialize, Deserialize)]
struct Record {
    source: PathBuf,
    version: Option<Version>,
    fingerprint: Sha256,
    copies: Copies,
    /// The files that patches had changed in the install itself, with their originals' hashes.
    patched: BTreeMap<RelPath, Option<Sha256>>,
    /// If not, most files are links, and `copies` lacks them.
    #[serde(default)]
    has_real_files: bool,
}

/// An install as this run has found it.
pub struct Source {
    pub install: Install,
    pub listing: Listing,
    pub fingerprint: Sha256,
}

impl Source {
    pub fn of(install: &Install) -> Result<Self> {
        let listing = Listing::of(install.location())?;
        Ok(Self { fingerprint: listing.fingerprint(install)?, install: install.clone(), listing })
    }
}

/// The files of a copy that neither the tool nor Python has left as they are.
#[derive(Default)]
pub struct HandEdits {
    pub changed: Vec<PathBuf>,
    pub added: Vec<PathBuf>,
}

/// A package's copy in an overlay.
pub struct Mirror {
    pub root: PathBuf,
    record: Record,
    /// The record's `mtime`, which is when the copying began, and its `ctime`.
    began: SystemTime,
    ended: SystemTime,
    pub state: State,
}

impl Mirror {
    pub fn build(site: &Path, Source { install, listing, fingerprint }: &Source) -> Result<()> {
        let now = SystemTime::now();
        Self::remove(site, install.package())?;
        let patched = state_in(install.location())?.files.into_iter();
        let patched = patched.map(|(path, file)| (path, file.before.map(|old| old.sha256)));
        let record = Record {
            source: install.location().to_owned(),
            version: install.version().cloned(),
            fingerprint: *fingerprint,
            copies: copy::package(site, install, listing, now)?,
            patched: patched.collect(),
            has_real_files: true,
        };
        record.write(&record_path(site, install.package()), listing.newest().max(now))
    }

    /// Replaces its links with real files, if it is made of links. `source` must not have changed.
    pub fn upgrade(mut self, site: &Path, Source { install, listing, .. }: &Source) -> Result<()> {
        if self.record.has_real_files {
            return Ok(());
        }
        // Its time stays, so that the hand edits are still newer.
        self.record.copies =
            copy::replace_links(&self.root, install.location(), listing, self.began)?;
        self.record.has_real_files = true;
        self.record.write(&record_path(site, install.package()), self.began)
    }

    /// Removes a copy, whole or not, or the link that it has as another package's neighbour.
    pub fn remove(site: &Path, package: &str) -> Result<()> {
        let record = record_path(site, package);
        if_exists(fs_err::remove_file(&record))?;
        if_exists(fs_err::remove_dir_all(site.join(package)))?;
        Ok(if_exists(fs_err::remove_dir_all(record.with_file_name(""))).map(drop)?)
    }

    /// The packages that have a whole copy in `site`.
    pub fn names(site: &Path) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in if_exists(fs_err::read_dir(site))?.into_iter().flatten() {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let name = name.strip_prefix('.').filter(|name| record_path(site, name).exists());
            names.extend(name.map(str::to_owned));
        }
        names.sort();
        Ok(names)
    }

    pub fn open(site: &Path, package: &str) -> Result<Self> {
        let (path, root) = (record_path(site, package), site.join(package));
        let record = sealed::read(&path)?.ok_or_else(|| sealed::damaged(&path, &"it has gone"))?;
        let file = fs_err::metadata(path)?;
        let (began, ended) = (file.modified()?, change_time(&file));
        Ok(Self { record, began, ended, state: state_in(&root)?, root })
    }

    /// The folder that it is a copy of.
    pub fn source(&self) -> &Path {
        &self.record.source
    }

    /// How the install has changed since it was copied, if it has.
    pub fn staleness(&self, source: &Source) -> Result<Option<String>> {
        let Source { install, listing, fingerprint } = source;
        let (name, Record { source: place, version, .. }) = (install.package(), &self.record);
        if place != install.location() {
            return Ok(Some(format!("it was made from another {name}, {}", place.display())));
        } else if !install.has_version(version.as_ref()) {
            let [from, to] = [version.as_ref(), install.version()]
                .map(|one| one.map(Version::to_string).unwrap_or_default());
            return Ok(Some(format!("{name} was upgraded or downgraded from {from} to {to}")));
        } else if *fingerprint != self.record.fingerprint || listing.newest() > self.began {
            return Ok(Some(format!("{} has changed", place.display())));
        }
        // The patches rest on the files that they change, so those are hashed whatever their times.
        let patched = self.state.files.iter().filter_map(|(path, file)| {
            let original = file.before.as_ref().filter(|original| original.link.is_some());
            let copied = self.record.copies.get(path.as_str()).copied();
            let linked = original.filter(|_| !self.record.patched.contains_key(path));
            Some((path.as_ref(), copied.or(linked.map(|original| original.sha256))?))
        });
        let newer = listing.files.iter().filter(|file| self.is_newer(file));
        let newer = newer
            .filter_map(|file| Some((&*file.path, *self.record.copies.get(&key(&file.path))?)));
        let changed =
            parallel::map(&Vec::from_iter(patched.chain(newer)), parallel::cores(8), |one| {
                let path = place.join(one.0);
                Ok((Install::hash_path(&path)? != Some(one.1)).then_some(path))
            })?;
        Ok(changed.into_iter().flatten().next().map(|at| format!("{} has changed", at.display())))
    }

    /// A file of the install that the copy lacks, or that a power cut has left short. `own` is its
    /// own listing.
    pub fn lost_file<'a>(&self, own: &Listing, source: &'a Source) -> Option<&'a Path> {
        let own: HashMap<_, _> = own.files.iter().map(|one| (one.path.as_os_str(), one)).collect();
        let is_lost = |file: &&ListedFile| {
            let copy = own.get(file.path.as_os_str());
            copy.is_none_or(|copy| copy.size != file.size && !self.is_newer(copy))
                && !self.is_patched(&file.path)
        };
        source.listing.files.iter().find(is_lost).map(|file| &*file.path)
    }

    /// What people have done to it, as far as the files' times show. `own` is its listing.
    pub fn recent_edits(&self, own: &Listing) -> Result<HandEdits> {
        self.edits_among(own, |file| file.is_link || self.is_newer(file))
    }

    /// All that people have done to it. Every file is hashed.
    pub fn all_edits(&self) -> Result<HandEdits> {
        self.edits_among(&Listing::of(&self.root)?, |_| true)
    }

    fn edits_among(
        &self,
        own: &Listing,
        is_suspect: impl Fn(&ListedFile) -> bool,
    ) -> Result<HandEdits> {
        let (mut edits, mut suspects) = (HandEdits::default(), Vec::new());
        for file in own.files.iter().filter(|file| !file.path.starts_with(RESERVED)) {
            if self.record.copies.contains_key(&*file.path.to_string_lossy()) {
                suspects.extend(is_suspect(file).then_some(file));
            } else if !self.is_patched(&file.path) && !self.record.source.join(&file.path).exists()
            {
                let kind = if self.hides_a_module(&file.path) {
                    &mut edits.changed
                } else {
                    &mut edits.added
                };
                kind.push(file.path.clone());
            } else if !file.is_link {
                suspects.push(file);
            }
        }
        let changed = parallel::map(&suspects, parallel::cores(8), |file| {
            Ok((!self.is_as_left(&file.path)?).then(|| file.path.clone()))
        })?;
        edits.changed.extend(changed.into_iter().flatten());
        Ok(edits)
    }

    /// Python takes a package or a library before a `.py` file of the same name.
    fn hides_a_module(&self, added: &Path) -> bool {
        let name = added.file_name().unwrap_or_default().to_string_lossy();
        let stem = match name.split_once('.') {
            Some(("__init__", _)) => added.parent().map(Path::to_owned),
            Some((stem, _)) if name.ends_with(".so") => Some(added.with_file_name(stem)),
            _ => None,
        };
        stem.is_some_and(|stem| self.root.join(stem).with_extension("py").is_file())
    }

    fn is_newer(&self, file: &ListedFile) -> bool {
        file.changed >= self.ended || file.modified > self.began
    }

    /// Whether a file of the copy is the install's, or what a patch made of it or took out of it.
    fn is_as_left(&self, path: &Path) -> Result<bool> {
        let own = RelPath::parse(&key(path)).ok();
        let installed = match self.record.copies.get(&key(path)) {
            None => Install::hash_path(&self.record.source.join(path))?,
            copied => copied.copied(),
        };
        let known = [
            installed,
            own.as_ref().and_then(|own| self.state.files.get(own)?.after),
            own.as_ref().and_then(|own| *self.record.patched.get(own)?),
        ];
        Ok(known.contains(&Install::hash_path(&self.root.join(path))?))
    }

    /// Whether a patch changes the file, here or in the install, or it is our own.
    fn is_patched(&self, path: &Path) -> bool {
        let is_patched =
            |path| self.state.files.contains_key(&path) || self.record.patched.contains_key(&path);
        path.starts_with(RESERVED) || RelPath::parse(&key(path)).is_ok_and(is_patched)
    }

    /// Whether it, or the install beneath it, has patches.
    pub fn has_patches(&self) -> bool {
        !self.state.patches.is_empty() || !self.record.patched.is_empty()
    }

    pub fn has_real_files(&self) -> bool {
        self.record.has_real_files
    }
}

impl Record {
    fn write(&self, path: &Path, time: SystemTime) -> Result<()> {
        fs_err::create_dir_all(path.with_file_name(""))?;
        let mut draft = fs_err::File::create(path.with_extension("new"))?;
        draft.write_all(&sealed::seal(self)?)?;
        draft.set_modified(time)?;
        draft.sync_all()?;
        Ok(fs_err::rename(draft.path(), path)?)
    }
}

fn record_path(site: &Path, package: &str) -> PathBuf {
    site.join(format!(".{package}/mirror.json"))
}

pub fn state_in(package: &Path) -> Result<State> {
    Ok(sealed::read(&package.join(STATE_FILE))?.unwrap_or_default())
}
