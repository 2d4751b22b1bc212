//! Kernel sources that are compiled at run time, and the builds of them that Python would load instead.

use itertools::Itertools;

use super::finding;
use crate::base::{Check, Finding, RelPath, Result, Versions};
use crate::plan::Plan;
use crate::tree::Tree;

const FLASHINFER: &str = "flashinfer";
/// These releases write a module's `build.ninja` only once, with its flags and its sources' paths.
const FLASHINFER_KEEPS_ITS_RULES: &str = ">=0.4.0,<0.6.12";

/// Whether a build of one of the package's kernels reads this file.
fn is_build_input(package: &str, path: &RelPath) -> bool {
    let starts: &[&str] = match package {
        FLASHINFER => &["data/", "jit/"],
        "aiter" => &["jit/optCompilerConfig.json"],
        "aiter_meta" => &["csrc/", "3rdparty/", "gradlib/"],
        _ => &[],
    };
    starts.iter().any(|start| path.as_str().starts_with(start))
}

/// Where the modules are that were built before any patch. Both projects take one by its name alone.
fn prebuilt_modules(tree: &dyn Tree) -> Result<Option<String>> {
    if tree.package() == FLASHINFER {
        let own = [tree.files_starting("data/aot/")?, tree.files_starting("flashinfer_kernels")?];
        let own = own.concat().into_iter().find(|path| path.extension() == Some("so"));
        let cache = tree.other_package("flashinfer_jit_cache");
        return Ok(cache
            .map(|_| "flashinfer-jit-cache".into())
            .or(own.map(|so| tree.name_of(&so))));
    }
    let files = tree.other_package("aiter").and_then(|aiter| aiter.join("jit").read_dir().ok());
    let is_module = |file: std::fs::DirEntry| file.path().extension() == Some("so".as_ref());
    Ok(files.into_iter().flatten().flatten().any(is_module).then(|| "aiter/jit".into()))
}

/// A warning for each changed file that a prebuilt module may hide.
pub fn findings(tree: &dyn Tree, plan: &Plan) -> Result<Vec<Finding>> {
    let inputs = plan.changed().map(|(path, _)| path);
    let inputs = inputs.filter(|path| is_build_input(tree.package(), path)).collect_vec();
    let Some(place) = inputs.first().map_or(Ok(None), |_| prebuilt_modules(tree))? else {
        return Ok(Vec::new());
    };
    let advice = match tree.package() {
        FLASHINFER => "remove the prebuilt module, so that FlashInfer compiles it",
        _ => {
            "start the server with AITER_JIT_DIR set to an empty folder, and pass `--allow prebuilt`"
        }
    };
    let warning = |path| {
        let message = format!(
            "a kernel that is prebuilt in {place} is loaded as it is, so this change does not reach it"
        );
        finding(Check::Prebuilt, false, path, 1, message).advise(advice)
    };
    Ok(inputs.into_iter().map(warning).collect())
}

/// A note if the package's own cache of builds would not notice that these files change on disk.
pub fn stale_builds<'a>(
    tree: &dyn Tree,
    changed: impl IntoIterator<Item = &'a RelPath>,
) -> Option<Finding> {
    let releases = Versions::try_from(FLASHINFER_KEEPS_ITS_RULES.to_owned()).ok()?;
    let keeps_rules = tree.version().is_some_and(|version| releases.contains(version));
    // Otherwise ninja sees a source's new time. An overlay changes the sources' paths as well.
    let is_missed = |path: &&RelPath| {
        tree.package() != FLASHINFER
            || (keeps_rules && (path.is_python() || tree.beneath().is_some()))
    };
    let mut inputs = changed.into_iter().filter(|path| is_build_input(tree.package(), path));
    let file = tree.name_of(inputs.find(is_missed)?);
    let variables = match tree.package() {
        FLASHINFER => "FLASHINFER_WORKSPACE_BASE",
        _ => "AITER_JIT_DIR and AITER_ROOT_DIR",
    };
    let message = format!(
        "a kernel that was compiled here before is not rebuilt for the change to {file}; give each set of patches its own {variables}"
    );
    Some(Finding::note("jit-cache", message))
}
