//! `manifests/` and `patches/`, as compiled in by the build script.

use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::source::{Source, unix_lines};

/// Each file's path in the project, and its text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));

fn name_of(path: &str) -> Option<&str> {
    path.strip_prefix("manifests/")?.strip_suffix(".toml")
}

pub fn builtin_names() -> impl Iterator<Item = &'static str> {
    FILES.iter().filter_map(|(path, _)| name_of(path))
}

pub fn manifest(name: &Path) -> Option<Arc<Source>> {
    let name = name.to_str()?;
    let (path, text) = FILES.iter().find(|(path, _)| name_of(path) == Some(name))?;
    Some(Source::new(format_args!("<built-in>/{path}"), unix_lines((*text).to_owned())))
}

/// A source file of a built-in manifest.
pub fn read(relative: &str) -> Result<(String, String)> {
    let found = FILES.iter().find(|(path, _)| relative.strip_prefix("../") == Some(path));
    let (path, text) =
        found.ok_or_else(|| Error::invalid(format!("{relative} is not built in")))?;
    Ok(((*path).to_owned(), (*text).to_owned()))
}
