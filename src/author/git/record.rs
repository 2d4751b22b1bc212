//! What a repository remembers of the stacks that it was made from, or was written to: format 1.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::{Result, Sha256, Version, limits, read_bytes, write_whole};
use crate::diff::DiffOptions;
use crate::patch::{Patch, real_path};
use crate::store::sealed;
use crate::tree::Git;

/// Its name in the `.git` folder.
const FILE: &str = "vllm-patch.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Records {
    /// The packages that `to-git` put there.
    pub packages: BTreeMap<String, Option<Version>>,
    /// How it took the diffs.
    pub diffs: DiffOptions,
    pub diff_package: Option<String>,
    /// The newest comes last.
    pub stacks: Vec<Stack>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stack {
    /// The commit that the patches are for.
    pub base: String,
    /// In the order in which they are applied.
    pub patches: Vec<Known>,
    /// Whether no series named them.
    pub is_loose: bool,
    /// The patches that have left the series, for a commit that comes back.
    pub dropped: Vec<Dropped>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Dropped {
    pub name: String,
    pub subject: Option<String>,
    /// As a line of the series.
    pub line: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Known {
    pub name: String,
    /// `None` for a built-in.
    pub file: Option<PathBuf>,
    /// Of its files and its revision.
    pub hash: Sha256,
    /// That of its commit. A patch that changes nothing has none.
    pub message: Option<String>,
    /// It was switched off, or is optional and did not fit.
    pub is_left_out: bool,
}

impl Known {
    pub fn of(patch: &Patch, message: Option<String>, is_left_out: bool) -> Result<Self> {
        let mut hashes = patch.revision().to_string();
        for path in patch.files().filter(|path| path.is_file()) {
            hashes += &Sha256::of(read_bytes(path, limits::ALL_INPUT)?).to_string();
        }
        let (name, file) = (patch.name.clone(), patch.path.as_deref().map(real_path));
        Ok(Self { name, file, hash: Sha256::of(hashes), message, is_left_out })
    }
}

impl Records {
    pub fn read(git: &Git) -> Result<Self> {
        Ok(sealed::read(&git.own_file(FILE)?)?.unwrap_or_default())
    }

    pub fn write(&self, git: &Git) -> Result<()> {
        write_whole(&git.own_file(FILE)?, sealed::seal(self)?)
    }
}

impl Stack {
    /// How `patches`, in order, differ from this stack, if they do.
    pub fn difference(&self, patches: &[Known]) -> Option<String> {
        let find = |list: &[Known], name: &str| {
            list.iter().find(|one| one.name == name).map(|one| one.hash)
        };
        let changed =
            patches.iter().find_map(|Known { name, hash, .. }| match find(&self.patches, name) {
                None => Some(format!("`{name}` has been added")),
                Some(known) => (known != *hash).then(|| format!("`{name}` has changed")),
            });
        let gone = self.patches.iter().find(|known| find(patches, &known.name).is_none());
        let is_in_order =
            self.patches.iter().zip(patches).all(|(known, now)| known.name == now.name);
        changed
            .or(gone.map(|known| format!("`{}` has been taken out", known.name)))
            .or((!is_in_order).then(|| "the order has changed".into()))
    }
}
