//! An overlay: a folder for `PYTHONPATH`, with a copy of each package that is patched like any install.
//!
//! ```text
//! DIR/vllm -> .vllm-patch-overlay/current/vllm
//! DIR/sitecustomize -> …          makes Python take the packages from here: see `startup`
//! DIR/.vllm-patch-overlay/current -> 1
//! DIR/.vllm-patch-overlay/1/      a site-packages: the copies, and links to their neighbours
//! ```
//!
//! Patches change the current site through the usual transaction. If an install has changed, the
//! next site is built and patched beside it, and takes over in one rename.

mod copy;
mod folder;
mod mirror;
pub mod private;
pub mod startup;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::symlink;
use itertools::{Itertools, chain};
pub use mirror::{HandEdits, Source};
use mirror::{Mirror, state_in};
use startup::STARTUP;

use super::journal::sync;
use super::{Applied, PackageLock};
use crate::base::{Case, Error, OVERLAY, Result, if_exists, parallel};
use crate::tree::{Install, Listing, Tree};

const CURRENT: &str = "current";
/// How the names of the folders start in which hand edits are saved.
const EDITED: &str = "edited-";

/// A package in an overlay.
pub struct PackageCopy {
    pub root: PathBuf,
    /// The folder of the install.
    pub source: PathBuf,
    pub patches: Vec<Applied>,
}

/// An overlay that no other run can change while this lives. What was built and not
/// [published](Self::publish) is removed when it ends.
pub struct Overlay {
    pub folder: PathBuf,
    /// The number of the site that serves, or 0.
    current: u64,
    /// The packages that it has.
    pub packages: Vec<String>,
    /// Why it must be built anew, if it must.
    pub staleness: Option<String>,
    /// What people have done to each package, if it is up to date.
    pub hand_edits: BTreeMap<String, HandEdits>,
    /// Whether an earlier version made it, out of links.
    is_made_of_links: bool,
    /// The packages that this run has copied.
    built: Vec<Install>,
    _lock: Option<PackageLock>,
}

impl Overlay {
    /// The packages in `folder`, as far as can be told without a lock.
    pub fn peek(folder: &Path) -> Result<Vec<String>> {
        if folder.is_dir() {
            Mirror::names(&folder.join(OVERLAY).join(CURRENT))
        } else {
            Ok(Vec::new())
        }
    }

    /// Locks it. Only a run that `writes` creates the folder, and tidies up after a crash.
    pub fn open(folder: &Path, sources: &[Install], writes: bool) -> Result<Self> {
        let overlay = Self::lock(folder, sources, writes)?;
        folder::refuse_foreign_files(&overlay.folder)?;
        if writes {
            overlay.tidy()?;
        }
        Ok(overlay)
    }

    fn lock(folder: &Path, sources: &[Install], writes: bool) -> Result<Self> {
        let (folder, lock) = loop {
            let folder = folder::prepare(folder, sources, writes)?;
            // `cache prune` may remove the folder while this waits for it.
            match folder.exists().then(|| PackageLock::wait(&folder, writes)) {
                Some(Ok(lock)) if lock.is_on(&folder) => break (folder, Some(lock)),
                Some(Err(error)) if folder.exists() => return Err(error),
                None if !writes => break (folder, None),
                _ => {}
            }
        };
        let current = if_exists(fs_err::read_link(folder.join(OVERLAY).join(CURRENT)))?;
        let current = current.and_then(|site| site.to_str()?.parse().ok()).unwrap_or(0);
        let packages = Self::peek(&folder)?;
        Ok(Self {
            folder,
            current,
            packages,
            staleness: None,
            hand_edits: BTreeMap::new(),
            is_made_of_links: false,
            built: Vec::new(),
            _lock: lock,
        })
    }

    fn site(&self, number: u64) -> PathBuf {
        self.folder.join(OVERLAY).join(number.to_string())
    }

    /// The number of the site that this run works in.
    fn next(&self) -> u64 {
        self.current + u64::from(self.current == 0 || self.staleness.is_some())
    }

    fn mirrors(&self) -> Result<BTreeMap<&str, Mirror>> {
        let open = |name| Mirror::open(&self.site(self.current), name);
        self.packages.iter().map(|name| Ok((&**name, open(name)?))).collect()
    }

    /// Whether it has a copy of this package that is up to date.
    pub fn has(&self, package: &str) -> bool {
        self.staleness.is_none() && self.packages.iter().any(|name| name == package)
    }

    /// The copies that it has of these installs.
    pub fn copies(&self, sources: &[Install]) -> Vec<Install> {
        let own = sources.iter().filter(|source| self.has(source.package()));
        own.map(|source| source.copy_in(&self.site(self.current))).collect()
    }

    /// Compares it with the installs. If it is out of date, returns the patches that it had. A file
    /// that it lacks makes it so, unless this is a run that `takes_hand_edits`.
    pub fn compare(
        &mut self,
        sources: &[Source],
        takes_hand_edits: bool,
    ) -> Result<Option<Vec<Applied>>> {
        let source_of = |name: &str| sources.iter().find(|one| one.install.package() == name);
        let (site, mut patches) = (self.site(self.current), Vec::new());
        for name in &self.packages {
            let Some(source) = source_of(name) else {
                self.staleness =
                    Some(format!("{name} is no longer installed, which ends its patches"));
                continue;
            };
            let (mirror, own) =
                parallel::join(|| Mirror::open(&site, name), || Listing::of(&site.join(name)));
            let (mirror, own) = (mirror?, own?);
            if self.staleness.is_none() {
                let lost = mirror.lost_file(&own, source).filter(|_| !takes_hand_edits);
                let lost = lost.map(|path| format!("it has lost {name}/{}", path.display()));
                self.staleness = mirror.staleness(source)?.or(lost);
                self.hand_edits.insert(name.clone(), mirror.recent_edits(&own)?);
            }
            self.is_made_of_links |= !mirror.has_real_files();
            patches.extend(mirror.state.patches);
        }
        let installs = sources.iter().map(|source| &source.install);
        let lacking = installs.filter(|one| self.packages.iter().all(|name| name != one.package()));
        for install in lacking {
            // Not even a copy without patches may be added to a private one.
            if self.staleness.is_none() && self.is_immutable() {
                self.staleness = Some(format!("it lacks {}", install.package()));
            }
            patches.extend(state_in(install.location())?.patches);
        }
        if self.staleness.is_some() {
            self.hand_edits.clear();
        }
        Ok(self.staleness.is_some().then_some(patches))
    }

    /// The copy of `source`, which is made if need be.
    pub fn copy_of(&mut self, source: &Source) -> Result<Install> {
        let (site, name) = (self.site(self.next()), source.install.package());
        if !self.has(name) {
            self.built.push(source.install.clone());
            fs_err::create_dir_all(&site)?;
            Mirror::build(&site, source)?;
            copy::link_neighbours(&site, &source.install)?;
            // A copy without patches is as good as the install, and must be there before the commit.
            if self.next() == self.current {
                self.link(name)?;
            }
        }
        Ok(source.install.copy_in(&site))
    }

    /// Gives the current site what this version would have built, and links to the packages that
    /// were installed since. Usually there is nothing to write.
    pub fn bring_up_to_date(&self, sources: &[Source]) -> Result<()> {
        let site = self.site(self.current);
        if !startup::is_current(&site) {
            startup::install(&site)?;
        }
        self.link(STARTUP)?;
        for source in sources.iter().filter(|source| self.has(source.install.package())) {
            if self.is_made_of_links {
                Mirror::open(&site, source.install.package())?.upgrade(&site, source)?;
            }
            // An overlay that is part of an image does without.
            match copy::link_neighbours(&site, &source.install) {
                Err(error) if error.case == Case::Denied => {}
                linked => linked?,
            }
        }
        Ok(())
    }

    fn link(&self, package: &str) -> Result<()> {
        let link = self.folder.join(package);
        if !link.is_symlink() {
            symlink(folder::way_to(package), link)?;
            sync(&self.folder)?;
        }
        Ok(())
    }

    /// Puts what was built in force. Returns what is worth a note.
    pub fn publish(&mut self) -> Result<Vec<String>> {
        let (own, next) = (self.folder.join(OVERLAY), self.next());
        let mut notes = Vec::new();
        if next != self.current {
            notes = self.save_hand_edits()?;
            startup::install(&self.site(next))?;
            self.built.iter().try_for_each(|install| self.link(install.package()))?;
            self.link(STARTUP)?;
            symlink(next.to_string(), own.join("next"))?;
            sync(&self.site(next))?;
            fs_err::rename(own.join("next"), own.join(CURRENT))?;
            (self.current, self.staleness, self.packages) = (next, None, Vec::new());
        }
        self.packages.extend(self.built.drain(..).map(|install| install.package().to_owned()));
        let ended = sync(&own).and_then(|()| self.tidy());
        notes.extend(ended.err().map(|error| {
            format!("the work is done, but tidying up failed: {error}; run the command again")
        }));
        Ok(notes)
    }

    /// Empties the folder, unless it or an install beneath it has patches.
    pub fn remove_if_unpatched(&mut self) -> Result<Vec<String>> {
        if self.mirrors()?.values().any(Mirror::has_patches) {
            Ok(Vec::new())
        } else {
            self.empty()
        }
    }

    fn empty(&mut self) -> Result<Vec<String>> {
        let notes = self.save_hand_edits()?;
        if_exists(fs_err::remove_file(self.folder.join(OVERLAY).join(CURRENT)))?;
        (self.current, self.packages) = (0, Vec::new());
        self.tidy().map(|()| notes)
    }

    /// The current site is about to go, and files that people put there are not ours to lose.
    fn save_hand_edits(&self) -> Result<Vec<String>> {
        let own = self.folder.join(OVERLAY);
        let mut folders = (1..).map(|number| own.join(format!("{EDITED}{number}")));
        let saved = folders.find(|one| !one.exists()).unwrap_or_default();
        let (site, mut files, mut notes) = (self.site(self.current), Vec::new(), Vec::new());
        for (name, mirror) in self.mirrors()? {
            let edits = mirror.all_edits()?;
            files.extend(chain(edits.changed, edits.added).map(|path| Path::new(name).join(path)));
        }
        for path in chain(files, self.files_beside_packages()?) {
            let copy = saved.join(&path);
            fs_err::create_dir_all(copy.parent().unwrap_or(&saved))?;
            fs_err::copy(site.join(&path), &copy)?;
            sync(&copy)?;
            let (path, copy) = (path.display(), copy.display());
            notes.push(format!(
                "your {path} is saved as {copy}; only what a patch makes of it stays in force"
            ));
        }
        Ok(notes)
    }

    /// The files of the current site that are neither ours nor in a package. Code that writes
    /// beside its package puts them there.
    fn files_beside_packages(&self) -> Result<Vec<PathBuf>> {
        let site = self.site(self.current);
        let is_ours = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_package = self.packages.iter().any(|one| one == name.trim_start_matches('.'));
            let is_tools =
                [STARTUP, ".checked", ".draft"].contains(&&*name) || name.ends_with(".dist-info");
            entry.depth() == 1 && (is_package || is_tools)
        };
        let walk = site.exists().then(|| walkdir::WalkDir::new(&site).sort_by_file_name());
        let all =
            walk.into_iter().flat_map(|walk| walk.into_iter().filter_entry(|one| !is_ours(one)));
        let files = all.filter_ok(|entry| entry.file_type().is_file());
        let relative = |file: walkdir::DirEntry| {
            file.path().strip_prefix(&site).unwrap_or(file.path()).to_owned()
        };
        files.map_ok(relative).collect::<Result<_, _>>().map_err(Error::io)
    }

    /// Removes every site but the current one, and makes the folder's links those of its packages.
    fn tidy(&self) -> Result<()> {
        let own = self.folder.join(OVERLAY);
        let startup =
            self.site(self.current).join(startup::HELD_BY_PYTHON).exists().then_some(STARTUP);
        let links = Vec::from_iter(self.packages.iter().map(String::as_str).chain(startup));
        for entry in fs_err::read_dir(&self.folder)? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            if path.read_link().is_ok_and(|target| target.starts_with(OVERLAY))
                && !links.iter().any(|link| name == **link)
            {
                fs_err::remove_file(path)?;
            }
        }
        links.iter().try_for_each(|name| self.link(name))?;
        for entry in if_exists(fs_err::read_dir(&own))?.into_iter().flatten() {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name == "next" || name.parse().is_ok_and(|number: u64| number != self.current) {
                fs_err::remove_dir_all(own.join(name))?;
            }
        }
        if own.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            fs_err::remove_dir(own)?;
        }
        Ok(())
    }

    /// The copies in `folder`, as far as can be told without a lock.
    pub fn peek_at_copies(folder: &Path) -> Result<Vec<PackageCopy>> {
        let site = folder.join(OVERLAY).join(CURRENT);
        let mirrors = Self::peek(folder)?.into_iter().map(|name| Mirror::open(&site, &name));
        let copy = |mirror: Mirror| PackageCopy {
            source: mirror.source().to_owned(),
            root: mirror.root,
            patches: mirror.state.patches,
        };
        mirrors.map_ok(copy).collect()
    }

    /// The patches that are applied to an install itself.
    pub fn patches_beneath(source: &Install) -> Result<Vec<Applied>> {
        Ok(state_in(source.location())?.patches)
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        // What stays does no harm, and the next run that writes removes or uses it.
        let site = self.site(self.current);
        for install in self.built.iter().filter(|_| self.next() == self.current) {
            _ = fs_err::remove_file(self.folder.join(install.package()));
            _ = Mirror::remove(&site, install.package());
            _ = copy::link_neighbours(&site, install);
        }
        if !self.built.is_empty() {
            _ = self.tidy();
        }
    }
}
