//! vLLM's caches of compiled models, whose keys miss most changes to its code.

use crate::base::{Finding, RelPath};
use crate::patch::DEFAULT_PACKAGE;
use crate::plan::Plan;
use crate::tree::Tree;

const REMEDY: &str = "compile-cache-key";
/// The first release that has such a cache.
const FIRST: &str = "0.6.6";
/// What a compiled model is made from.
const MODEL_CODE: &[&str] = &[
    "_custom_ops.py",
    "attention/",
    "compilation/",
    "ir/",
    "kernels/",
    "lora/",
    "model_executor/",
    "models/",
    "v1/attention/",
];

/// A note, if a cache from before these patches could keep the old code running.
pub fn stale_caches(tree: &dyn Tree, plan: &Plan) -> Option<Finding> {
    let is_cached = tree.package() == DEFAULT_PACKAGE
        && tree.version().is_none_or(|version| {
            version.is_placeholder() || FIRST.parse().is_ok_and(|first| *version >= first)
        })
        && plan.patches.iter().all(|patch| patch.name != REMEDY);
    let is_model_code = |path: &RelPath| {
        path.is_python() && MODEL_CODE.iter().any(|start| path.as_str().starts_with(start))
    };
    let (path, _) = plan.changed().find(|(path, _)| is_cached && is_model_code(path))?;
    let message = format!(
        "{path} is model code, and a cache under VLLM_CACHE_ROOT may keep its old version running; apply the built-in `{REMEDY}` too, or empty that folder"
    );
    Some(Finding::note("stale-cache", message))
}
