//! `manifests/` and `patches/`, as compiled in by the build script.

use std::path::Path;
use std::sync::Arc;

use super::keys::{Decoder, SourceFiles};
use crate::base::{InputFile, Result, invalid, unix_lines};

/// Each file's path in the project, and its text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));

/// The built-ins that a command uses when no patch is named.
pub const DEFAULT_BUILTINS: &[&str] = &["cache-trace", "precache-gate", "step-timing"];

/// The built-in that comes by itself with a user's patches.
pub const CACHE_KEY: &str = "compile-cache-key";

fn name_of(path: &str) -> Option<&str> {
    path.strip_prefix("manifests/")?.strip_suffix(".toml")
}

/// The default ones come first.
pub fn builtin_names() -> impl Iterator<Item = &'static str> {
    let all = FILES.iter().filter_map(|(path, _)| name_of(path));
    DEFAULT_BUILTINS.iter().copied().chain(all.filter(|name| !DEFAULT_BUILTINS.contains(name)))
}

pub fn is_builtin(name: &str) -> bool {
    builtin_names().any(|builtin| builtin == name)
}

pub fn manifest(name: &Path) -> Option<Arc<InputFile>> {
    let name = name.to_str()?;
    let (path, text) = FILES.iter().find(|(path, _)| name_of(path) == Some(name))?;
    Some(InputFile::new(format_args!("<built-in>/{path}"), unix_lines((*text).to_owned())))
}

/// The source files of the built-in manifests.
pub struct CompiledIn;

impl SourceFiles for CompiledIn {
    fn read(&mut self, relative: &str, _: Decoder) -> Result<(String, String)> {
        let found = FILES.iter().find(|(path, _)| relative.strip_prefix("../") == Some(path));
        let (path, text) = found.ok_or_else(|| invalid!("{relative} is not built in"))?;
        Ok(((*path).to_owned(), (*text).to_owned()))
    }

    fn list(&self, relative: &str) -> Result<Option<Vec<String>>> {
        let folder = relative.trim_start_matches("../").trim_end_matches('/');
        let below =
            FILES.iter().filter_map(|(path, _)| path.strip_prefix(folder)?.strip_prefix('/'));
        Ok(Some(Vec::from_iter(below.map(str::to_owned))).filter(|files| !files.is_empty()))
    }
}
