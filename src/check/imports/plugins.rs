//! Finds the vLLM plugins that are installed beside a package.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::{Result, if_exists};
use crate::tree::Tree;

/// Each top-level package or module that an entry point in one of vLLM's groups leads to, with its
/// folder or file. `None` where an editable install does not say.
pub fn beside(tree: &dyn Tree) -> Result<BTreeMap<String, Option<PathBuf>>> {
    let mut plugins = BTreeMap::new();
    let Some(site) = tree.site() else { return Ok(plugins) };
    for entry in fs_err::read_dir(site)? {
        let dist_info = entry?.path();
        if dist_info.extension() != Some("dist-info".as_ref()) {
            continue;
        }
        let text = if_exists(fs_err::read(dist_info.join("entry_points.txt")))?.unwrap_or_default();
        let mut is_vllms = false;
        for line in String::from_utf8_lossy(&text).lines().map(str::trim) {
            if line.starts_with('[') {
                is_vllms = line.starts_with("[vllm.");
            } else if let (true, Some((_, target))) = (is_vllms, line.split_once('=')) {
                let top = target.trim().split(['.', ':', ' ']).next().unwrap_or_default();
                plugins.insert(top.to_owned(), locate(top, site, &dist_info));
            }
        }
    }
    plugins.remove("");
    Ok(plugins)
}

fn locate(name: &str, site: &Path, dist_info: &Path) -> Option<PathBuf> {
    let checkout = || {
        let text = std::fs::read(dist_info.join("direct_url.json")).ok()?;
        let json: serde_json::Value = serde_json::from_slice(&text).ok()?;
        Some(PathBuf::from(json["url"].as_str()?.strip_prefix("file://")?))
    };
    let folders = checkout().into_iter().flat_map(|top| [top.join("src"), top]);
    let folders = std::iter::once(site.to_owned()).chain(folders);
    folders.flat_map(|at| [at.join(name), at.join(format!("{name}.py"))]).find(|path| path.exists())
}

/// Calls `look` with the path from site-packages and the text of each `.py` file of a plugin.
pub fn read(plugin: &Path, mut look: impl FnMut(&str, &str) -> Result<()>) -> Result<()> {
    for entry in walkdir::WalkDir::new(plugin).sort_by_file_name().into_iter().flatten() {
        let name = entry.path().strip_prefix(plugin.with_file_name("")).ok().and_then(Path::to_str);
        if let Some(name) = name.filter(|name| name.ends_with(".py") && entry.path().is_file()) {
            look(name, &String::from_utf8_lossy(&fs_err::read(entry.path())?))?;
        }
    }
    Ok(())
}
