//! An overlay: a folder for `PYTHONPATH`, with a copy of each package that is patched like any install.
//!
//! ```text
//! DIR/vllm -> .vllm-patch-overlay/current/vllm
//! DIR/.vllm-patch-overlay/current -> 1
//! DIR/.vllm-patch-overlay/1/      a site-packages of links: see `links`
//! ```
//!
//! Patches change the current site through the usual transaction. If an install has changed, the
//! next site is built and patched beside it, and takes over in one rename.

mod folder;
mod links;
mod mirror;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use folder::private_folder;
use fs_err::os::unix::fs::symlink;
use mirror::{Mirror, state_in};

use super::journal::sync;
use super::{Applied, PackageLock};
use crate::base::{OVERLAY, Result, if_exists};
use crate::tree::{Install, Listing, Tree};

const CURRENT: &str = "current";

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
    /// The packages that this run has copied.
    built: Vec<String>,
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
        let folder = folder::prepare(folder, sources, writes)?;
        let lock = folder.exists().then(|| PackageLock::wait(&folder, writes)).transpose()?;
        folder::refuse_foreign_files(&folder)?;
        let current = if_exists(fs_err::read_link(folder.join(OVERLAY).join(CURRENT)))?;
        let current = current.and_then(|site| site.to_str()?.parse().ok()).unwrap_or(0);
        let packages = Self::peek(&folder)?;
        let overlay =
            Self { folder, current, packages, staleness: None, built: Vec::new(), _lock: lock };
        if writes {
            overlay.tidy()?;
        }
        Ok(overlay)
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

    /// Compares it with the installs. If it is out of date, returns the patches that it had.
    pub fn compare(
        &mut self,
        sources: &[Install],
        listings: &[Listing],
    ) -> Result<Option<Vec<Applied>>> {
        let (mirrors, mut staleness) = (self.mirrors()?, None);
        for (name, mirror) in &mirrors {
            let source = sources.iter().zip(listings).find(|(one, _)| one.package() == *name);
            staleness = staleness.or(match source {
                Some((source, listing)) => mirror.staleness(source, listing)?,
                None => Some(format!("{name} is no longer installed, which ends its patches")),
            });
        }
        let is_installed = |name: &str| sources.iter().any(|source| source.package() == name);
        let kept = mirrors.into_iter().filter(|(name, _)| is_installed(name));
        let mut patches = Vec::from_iter(kept.flat_map(|(_, mirror)| mirror.state.patches));
        self.staleness = staleness;
        for source in sources.iter().filter(|one| self.packages.iter().all(|n| n != one.package()))
        {
            patches.extend(state_in(source.location())?.patches);
        }
        Ok(self.staleness.is_some().then_some(patches))
    }

    /// The copy of `source`, which is made if need be.
    pub fn copy_of(&mut self, source: &Install, listing: &Listing) -> Result<Install> {
        let site = self.site(self.next());
        if !self.has(source.package()) {
            self.built.push(source.package().to_owned());
            fs_err::create_dir_all(&site)?;
            Mirror::build(&site, source, listing)?;
            // A copy without patches is as good as the install, and must be there before the commit.
            if self.next() == self.current {
                self.link(source.package())?;
            }
        }
        Ok(source.copy_in(&site))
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
            self.built.iter().try_for_each(|package| self.link(package))?;
            symlink(next.to_string(), own.join("next"))?;
            sync(&self.site(next))?;
            fs_err::rename(own.join("next"), own.join(CURRENT))?;
            (self.current, self.staleness, self.packages) = (next, None, Vec::new());
        }
        self.packages.append(&mut self.built);
        let ended = sync(&own).and_then(|()| self.tidy());
        notes.extend(ended.err().map(|error| {
            format!("the work is done, but tidying up failed: {error}; run the command again")
        }));
        Ok(notes)
    }

    /// Empties the folder, unless it or an install beneath it has patches.
    pub fn remove_if_unpatched(&mut self) -> Result<Vec<String>> {
        if self.mirrors()?.values().any(Mirror::has_patches) {
            return Ok(Vec::new());
        }
        let notes = self.save_hand_edits()?;
        if_exists(fs_err::remove_file(self.folder.join(OVERLAY).join(CURRENT)))?;
        (self.current, self.packages) = (0, Vec::new());
        self.tidy().map(|()| notes)
    }

    /// The current site is about to go, and files that people put there are not ours to lose.
    fn save_hand_edits(&self) -> Result<Vec<String>> {
        let own = self.folder.join(OVERLAY);
        let mut folders = (1..).map(|number| own.join(format!("edited-{number}")));
        let (saved, mut notes) =
            (folders.find(|one| !one.exists()).unwrap_or_default(), Vec::new());
        for (name, mirror) in self.mirrors()? {
            for path in mirror.made_by_hand()? {
                let copy = saved.join(name).join(&path);
                fs_err::create_dir_all(copy.parent().unwrap_or(&saved))?;
                fs_err::copy(mirror.root.join(&path), &copy)?;
                sync(&copy)?;
                let (path, copy) = (path.display(), copy.display());
                notes.push(format!(
                    "the edited {name}/{path} is no longer in force, and is saved as {copy}"
                ));
            }
        }
        Ok(notes)
    }

    /// Removes every site but the current one, and makes the folder's links those of its packages.
    fn tidy(&self) -> Result<()> {
        let own = self.folder.join(OVERLAY);
        for entry in fs_err::read_dir(&self.folder)? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            if path.is_symlink() && !self.packages.iter().any(|package| name == **package) {
                fs_err::remove_file(path)?;
            }
        }
        self.packages.iter().try_for_each(|package| self.link(package))?;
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

    /// The patches that are applied to an install itself.
    pub fn patches_beneath(source: &Install) -> Result<Vec<Applied>> {
        Ok(state_in(source.location())?.patches)
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        // What stays does no harm, and the next run that writes removes or uses it.
        let site = self.site(self.current);
        for package in self.built.iter().filter(|_| self.next() == self.current) {
            _ = fs_err::remove_file(self.folder.join(package));
            _ = Mirror::remove(&site, package);
            self.packages.iter().for_each(|other| _ = links::link_neighbours(&site, other));
        }
        if !self.built.is_empty() {
            _ = self.tidy();
        }
    }
}
