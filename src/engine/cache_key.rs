//! When the built-in `compile-cache-key` comes by itself.
//!
//! vLLM's caches are keyed by little of its code, so a cache from before a patch would keep the old
//! code running. The key is planned after the other patches, for as long as one of them needs it.

use std::borrow::Cow;

use super::{ChangeRequest, Opened, Run};
use crate::base::{Finding, Result};
use crate::patch::{CACHE_KEY, Patch, Source};
use crate::plan::{EditReport, PatchReport, Plan};
use crate::store::Applied;
use crate::tree::Tree;

const GO_WITHOUT: &str =
    "to go without it, pass --no-cache-key, and empty VLLM_CACHE_ROOT whenever the patches change";

/// Files with these extensions are for people and type checkers.
const NEVER_LOADED: &[&str] = &["md", "rst", "pyi"];

/// What a command does about the key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CacheKey {
    #[default]
    Add,
    Omit,
    /// For `verify`, which holds an install neither to this version's key, nor to having one.
    AsApplied,
}

/// Whether `tree` is a vLLM with a cache for `key` to hook.
pub fn has_cache(tree: &dyn Tree, key: &Patch) -> Result<bool> {
    for edit in key.edits.iter().filter(|_| tree.package() == key.package) {
        if edit.is_for(tree)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a patch of the user's has changed a file that vLLM may load.
pub fn is_needed_by(source: Source, report: &PatchReport) -> bool {
    let changes_code = |edit: &EditReport| {
        let extension = edit.file.as_ref().and_then(|path| path.extension());
        edit.before != edit.after && !extension.is_some_and(|one| NEVER_LOADED.contains(&one))
    };
    source == Source::User && report.edits.iter().any(changes_code)
}

/// Whether the key may come by itself beside `patches`: one is the user's, and none is the key.
pub fn may_join<'a>(mut patches: impl Iterator<Item = (&'a str, Source)> + Clone) -> bool {
    patches.clone().all(|(name, _)| name != CACHE_KEY)
        && patches.any(|(_, source)| source == Source::User)
}

/// The error for a key that came by itself, and does not fit or is not wanted by another patch.
pub fn objection(patches: &[&Patch], plan: &Plan) -> Option<Finding> {
    let key = plan.patches.last().filter(|patch| patch.automatic)?;
    let is_rival = |patch: &&&Patch| !patch.is_off && patch.conflicts.contains(&key.name);
    let why = match patches.iter().find(is_rival) {
        Some(rival) => format!("`{}` conflicts with it", rival.name),
        None => key.outcome.is_failure().then(|| "it does not fit".to_owned())?,
    };
    let message = format!(
        "`{CACHE_KEY}` keeps vLLM's caches from serving the code from before these patches, and {why}"
    );
    Some(Finding::error("cache-key", message).advise(GO_WITHOUT))
}

impl Opened {
    /// The key that came by itself with the applied patches.
    pub(super) fn applied_key(&self) -> Option<&Applied> {
        self.applied().into_iter().find(|patch| patch.is_automatic())
    }

    /// The key that `request` is to have if its patches need one. A run that adds no patch adds no
    /// key either, and keeps the one that is there.
    pub(super) fn key_for(&self, request: ChangeRequest) -> Result<Option<Cow<'static, Patch>>> {
        Ok(match (self.environment.cache_key, request) {
            (CacheKey::Omit, _) => None,
            (CacheKey::AsApplied, _) | (_, ChangeRequest::Remove(_)) => {
                self.applied_key().map(Applied::patch).transpose()?.map(Cow::Owned)
            }
            (CacheKey::Add, _) => Some(Cow::Borrowed(Patch::cache_key())),
        })
    }

    /// Whether planning the applied patches again with `key` would leave the key as it is.
    pub(super) fn has_key(&self, key: Option<&Patch>) -> Result<bool> {
        let (key, applied) = match (key, self.applied_key()) {
            (Some(key), None) => (key, self.applied()),
            (key, saved) => return Ok(saved.is_none_or(|saved| key.is_some_and(|k| saved.is(k)))),
        };
        let is_wanted = may_join(applied.iter().map(|one| (&*one.name, one.source())))
            && applied.iter().any(|one| is_needed_by(one.source(), &one.report()));
        let vllm = self.packages.iter().find(|package| package.package() == key.package);
        Ok(!vllm.filter(|_| is_wanted).map_or(Ok(false), |vllm| has_cache(vllm, key))?)
    }
}

/// The error for a `rollback` of the key while a patch of `run` needs it.
pub fn still_needed(run: &Run, names: &[&str]) -> Option<Finding> {
    let mut all = (0..run.plans.len()).flat_map(|index| run.reports(index));
    let (patch, _) = all.find(|(patch, report)| is_needed_by(patch.source, report))?;
    let message = format!("without `{CACHE_KEY}`, vLLM's caches may hide `{}`", patch.name);
    names.contains(&CACHE_KEY).then(|| Finding::error("still-needed", message).advise(GO_WITHOUT))
}
