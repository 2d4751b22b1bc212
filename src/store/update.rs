//! Everything that must change on disk for a package to match a plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, PathBuf};
use std::rc::Rc;

use itertools::Itertools;

use super::drift::FileState;
use super::journal::Entry;
use super::package::Package;
use super::state::{Applied, ORIGINALS_FILE, Original, PatchedFile, STATE_FILE, State};
use super::{bytecode, sealed};
use crate::base::{RelPath, Result, Sha256, limits};
use crate::patch::Patch;
use crate::plan::{Draft, Plan};
use crate::tree::{Content, Install, Tree};

/// A file to put in place.
pub struct NewFile {
    pub bytes: Vec<u8>,
    pub sha256: Sha256,
    pub mode: u32,
    pub(super) owner: (u32, u32),
    /// Set if it is to be a symbolic link that leads to those bytes.
    pub(super) link: Option<PathBuf>,
}

/// A change to one of the package's own files.
pub struct FileChange {
    pub path: RelPath,
    pub before: Option<Rc<Content>>,
    pub after: Option<NewFile>,
}

/// One rename or unlink of a transaction.
pub(super) struct FileSwap<'a> {
    pub entry: Entry,
    pub before: Option<&'a Content>,
    pub after: Option<&'a NewFile>,
}

/// The changes to one package.
pub struct Update {
    pub(super) install: Install,
    pub files: Vec<FileChange>,
    /// Changes to saved state, RECORD and bytecode.
    metadata: Vec<(Entry, Option<Content>, Option<NewFile>)>,
    /// Folders to leave even if they become empty.
    pub(super) empty_folders: BTreeSet<RelPath>,
    /// The mode and owner of the package's folder, which new files and folders take after.
    pub(super) folder: (u32, (u32, u32)),
}

impl Update {
    /// `patches` must include those that `plan` was made from. `companions` are the other packages
    /// that are to have patches. `passed_checks` is as in [`State`].
    pub fn new(
        package: &Package,
        plan: &Plan,
        patches: &[&Patch],
        companions: BTreeSet<String>,
        passed_checks: Option<u32>,
    ) -> Result<Self> {
        let folder = fs_err::metadata(package.install.location())?;
        let mut update = Self {
            install: package.install.clone(),
            files: Vec::new(),
            metadata: Vec::new(),
            empty_folders: package.state.empty_folders.clone(),
            folder: (folder.mode() & 0o7777, (folder.uid(), folder.gid())),
        };
        let touched: BTreeMap<_, _> = plan.changed().collect();
        let ours = package.state.files.keys().chain(package.adopted.keys());
        for path in BTreeSet::from_iter(touched.keys().copied().chain(ours)) {
            update.file(package, path, touched.get(path).copied())?;
        }
        // An added file that was deleted by hand has left its folder and its bytecode behind.
        let is_abandoned = |path: &&RelPath| {
            package.states[*path] == FileState::Missing
                && !package.has(path)
                && !touched.contains_key(path)
        };
        let abandoned = Vec::from_iter(package.states.keys().filter(is_abandoned));
        // A hand edit that a patch takes over is on disk already, and its bytecode may be the old one.
        let is_new = |(path, draft): &(&&RelPath, &&Draft)| {
            package.state.files.get(**path).map(|file| file.after) != Some(draft.sha256())
        };
        let taken_over = touched.iter().filter(is_new).map(|(path, _)| *path);
        let written = update.files.iter().map(|file| &file.path);
        let sources = written.chain(abandoned.iter().copied()).chain(taken_over);
        for path in bytecode::of(&update.install, sources)? {
            update.set_metadata(Entry::File(path), None)?;
        }
        for path in abandoned {
            update.metadata.push((Entry::File(path.clone()), None, None));
        }
        if package.has_state() || !plan.patches.is_empty() {
            let earlier: HashMap<_, _> = package.applied().iter().map(|p| (&p.name, p)).collect();
            let patches = patches.iter().filter(|patch| patch.package == package.package());
            let applied = patches.zip(&plan.patches).map(|(patch, report)| {
                Applied::new(patch, report, earlier.get(&patch.name).copied())
            });
            let applied = applied.collect::<Result<_>>()?;
            update.save(package, &touched, applied, companions, passed_checks)?;
        }
        Ok(update)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.metadata.is_empty()
    }

    /// Adds the change, if any, that makes a file its draft, or with no draft its original.
    fn file(&mut self, package: &Package, path: &RelPath, draft: Option<&Draft>) -> Result<()> {
        let (before, original) = match draft {
            Some(draft) if !package.is_ours(path) && !package.adopted.contains_key(path) => {
                (draft.original.clone(), draft.original.clone())
            }
            _ => (package.on_disk(path)?, package.read(path)?),
        };
        let content = match draft {
            Some(draft) => draft.bytes().map(Into::into).zip(draft.sha256()),
            None => original.as_ref().map(|file| (file.bytes.clone(), file.sha256)),
        };
        let mut after = content.map(|(bytes, sha256)| {
            self.new_file(bytes, sha256, before.as_deref().or(original.as_deref()))
        });
        if let Some(after) = &mut after {
            // A mode that a diff has changed goes back once no diff asks for it.
            let ours = package.state.files.get(path).is_some_and(|file| file.executable.is_some());
            let restored = ours.then(|| original.as_ref().is_some_and(|file| file.is_executable()));
            match draft.and_then(|draft| draft.executable).or(restored) {
                Some(executable) if executable == (after.mode & 0o100 != 0) => {}
                Some(true) => after.mode |= (after.mode & 0o444) >> 2,
                Some(false) => after.mode &= !0o111,
                None => {}
            }
            // A link brings back its target's old time, and a build that goes by times would keep what
            // it made of the patched file. So only a module's link is put back, and only while it
            // still leads to the original: a cache may be gone. An overlay has no such links.
            let may_link = draft.is_none() && path.is_python() && package.beneath().is_none();
            let link = original.as_ref().filter(|_| may_link).and_then(|file| file.link.clone());
            if let Some(link) = link {
                // The link's own folder may have gone with the file, and `..` cannot leave a missing one.
                let mut destination = self.install.location().join(path).with_file_name("");
                for part in link.components() {
                    match part {
                        Component::ParentDir if !destination.exists() => _ = destination.pop(),
                        _ => destination.push(part),
                    }
                }
                let is_there = destination.is_file()
                    && Install::hash_path(&destination)? == Some(after.sha256);
                after.link = is_there.then_some(link);
            }
        }
        if before.as_ref().map(|file| (file.sha256, file.mode))
            != after.as_ref().map(|file| (file.sha256, file.mode))
        {
            self.files.push(FileChange { path: path.clone(), before, after });
        }
        Ok(())
    }

    /// A file with the mode and owner of the one that it replaces, or else of the package.
    fn new_file(&self, bytes: Vec<u8>, sha256: Sha256, like: Option<&Content>) -> NewFile {
        let mode = like.map_or(self.folder.0 & 0o666, |file| file.mode);
        let owner = like.and_then(|file| file.owner).unwrap_or(self.folder.1);
        NewFile { bytes, sha256, mode, owner, link: None }
    }

    /// Makes `entry` hold `bytes`, or removes it, and returns the new hash and size.
    fn set_metadata(
        &mut self,
        entry: Entry,
        bytes: Option<Vec<u8>>,
    ) -> Result<Option<(Sha256, usize)>> {
        let path = entry.existing_path(&self.install)?;
        let before = Install::read_path(&path, limits::SAVED)?;
        let after = bytes.map(|bytes| (Sha256::of(&bytes), bytes));
        let after = after.map(|(sha256, bytes)| self.new_file(bytes, sha256, before.as_ref()));
        let summary = after.as_ref().map(|file| (file.sha256, file.bytes.len()));
        if before.as_ref().map(|file| file.sha256) != summary.map(|(sha256, _)| sha256) {
            self.metadata.push((entry, before, after));
        }
        Ok(summary)
    }

    /// Brings saved state and RECORD into line. With no patch left, no trace is left of either.
    fn save(
        &mut self,
        package: &Package,
        touched: &BTreeMap<&RelPath, &Draft>,
        patches: Vec<Applied>,
        companions: BTreeSet<String>,
        passed_checks: Option<u32>,
    ) -> Result<()> {
        let paths: Vec<_> = touched.keys().copied().collect();
        let mut rows = package.installers_rows(&paths)?;
        let mut list = |path: &str, file| rows.as_mut().and_then(|rows| rows.set(path, file));

        let mut originals = Vec::new();
        let mut files = BTreeMap::new();
        for (&path, draft) in touched {
            let before = draft.original.as_ref().map(|file| {
                originals.extend_from_slice(&file.bytes);
                let Content { sha256, mode, owner, .. } = **file;
                let owner = owner.filter(|&owner| !draft.exists() && owner != self.folder.1);
                Original { sha256, size: file.bytes.len(), mode, owner, link: file.link.clone() }
            });
            let (after, executable) = (draft.sha256(), draft.executable);
            let record = list(path.as_str(), after.zip(draft.bytes().map(|bytes| bytes.len())));
            files.insert(path.clone(), PatchedFile { before, after, executable, record });
        }
        let mut state = State {
            passed_checks: package.state.passed_checks,
            version: package.stated_version().cloned(),
            assumed_version: package.assumed_version.clone(),
            empty_folders: self.empty_folders_of(&paths),
            files,
            companions,
            patches,
        };
        // Having been checked, or not, is no reason to write to a package.
        if state.passed_checks != passed_checks
            && (!package.has_state() || sealed::seal(&state)? != sealed::seal(&package.state)?)
        {
            state.passed_checks = passed_checks;
        }
        let originals = (!touched.is_empty()).then_some(originals);
        list(ORIGINALS_FILE, self.set_metadata(Entry::Originals, originals)?);
        let state = (!state.patches.is_empty()).then_some(sealed::seal(&state)?);
        list(STATE_FILE, self.set_metadata(Entry::State, state)?);
        if let Some(rows) = rows {
            self.set_metadata(Entry::Record, Some(rows.into_text().into()))?;
        }
        Ok(())
    }

    /// The folders on the way to `paths` that were there, and empty, before any patch.
    fn empty_folders_of(&self, paths: &[&RelPath]) -> BTreeSet<RelPath> {
        let added = self.files.iter().filter(|file| file.before.is_none());
        let (added, root) = (added.flat_map(|file| file.path.folders()), self.install.location());
        let is_empty = |folder: &RelPath| {
            root.join(folder).read_dir().is_ok_and(|all| all.take(1).count() == 0)
        };
        let found = BTreeSet::from_iter(added.unique().filter(is_empty));
        let in_use = paths.iter().flat_map(|path| path.folders());
        in_use.filter(|one| found.contains(one) || self.empty_folders.contains(one)).collect()
    }

    /// The order suits a server that starts meanwhile: stale bytecode goes first, and a module is
    /// added before, and deleted after, the files that import it change.
    pub(super) fn steps(&self) -> Vec<FileSwap<'_>> {
        let mut steps = Vec::new();
        for (entry, before, after) in &self.metadata {
            steps.push(FileSwap {
                entry: entry.clone(),
                before: before.as_ref(),
                after: after.as_ref(),
            });
        }
        for FileChange { path, before, after } in &self.files {
            let entry = Entry::File(path.clone());
            steps.push(FileSwap { entry, before: before.as_deref(), after: after.as_ref() });
        }
        steps.sort_by_key(|step| match &step.entry {
            entry if entry.is_bytecode() => 0,
            _ if step.before.is_none() => 1,
            _ if step.after.is_some() => 2,
            _ => 3,
        });
        steps
    }
}
