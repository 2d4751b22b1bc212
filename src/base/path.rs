//! Paths that cannot leave their package.

use std::fmt;
use std::path::Path;

use globset::{Glob, GlobSet};
use serde::{Deserialize, Serialize};

use super::Error;

/// Names in a package's top folder that start with this belong to the tool.
pub const RESERVED: &str = ".vllm-patch";
/// The folder that marks an overlay, and holds all of it but its links to packages.
pub const OVERLAY: &str = ".vllm-patch-overlay";

/// A path below a package's folder, checked wherever it comes from: a manifest, a diff, saved
/// state, a journal or RECORD.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RelPath(String);

impl RelPath {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.split('/').filter(|part| !["", "."].contains(part)).collect();
        let fault = if text.starts_with('/') {
            "is absolute; paths are relative to the package"
        } else if text.contains('\\') {
            "has a backslash; write paths with `/`"
        } else if parts.contains(&"..") {
            "has `..`; paths stay inside the package"
        } else if text.contains(char::is_control) {
            "has a control character"
        } else if parts.is_empty() || text.ends_with('/') {
            "names no file"
        } else if parts[0].to_ascii_lowercase().starts_with(RESERVED) {
            "is where vllm-patch keeps its state"
        } else {
            return Ok(Self(parts.join("/")));
        };
        Err(format!("the path `{}` {fault}", text.replace(char::is_control, "?")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }

    pub fn extension(&self) -> Option<&str> {
        self.name().rsplit_once('.').map(|(_, extension)| extension)
    }

    pub fn is_python(&self) -> bool {
        self.extension() == Some("py")
    }

    /// Whether `patch`, `sed -i`, a merge tool or an editor may have left it beside a file.
    pub fn is_backup(&self) -> bool {
        const ENDS: &[&str] = &[".orig", ".rej", ".bak", ".old", ".save", ".tmp", "~", "#", "___"];
        // Such as `a.py.1`, `a.py-e`, `a copy.py` and `a_BACKUP_123.py`.
        const MARKS: &[&str] =
            &[".py.", ".py-", " copy", " (", "_BACKUP_", "_BASE_", "_LOCAL_", "_REMOTE_"];
        let (name, is_template) =
            (self.name(), matches!(self.extension(), Some("jinja" | "j2" | "in")));
        ENDS.iter().any(|end| name.ends_with(end))
            || (MARKS.iter().any(|mark| name.contains(mark))
                && name.contains(".py")
                && !is_template)
            || name == "4913" // Vim tries a folder with this one.
            || self.0.split('/').any(|part| part.starts_with('.'))
    }

    /// The folders that lead here, outermost first, without the package's own.
    pub fn folders(&self) -> impl DoubleEndedIterator<Item = RelPath> {
        self.0.match_indices('/').map(|(end, _)| Self(self.0[..end].to_owned()))
    }

    pub fn join(&self, below: &Self) -> Self {
        Self(format!("{self}/{below}"))
    }

    /// The path of `relative`, taken from this file's folder.
    pub fn sibling(&self, relative: &str) -> Result<Self, String> {
        Self::parse(&format!("{}{relative}", &self.0[..self.0.len() - self.name().len()]))
    }
}

impl TryFrom<String> for RelPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The paths that `--exclude` names.
pub struct Globs(GlobSet);

impl Globs {
    /// Checks one glob as it is read.
    pub fn check(text: String) -> Result<String, String> {
        Glob::new(&text).map_err(|error| error.to_string())?;
        Ok(text)
    }

    pub fn new(globs: &[String]) -> Result<Self, Error> {
        let globs = globs.iter().map(|glob| Glob::new(glob.trim_end_matches('/')));
        let set = globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
        set.map(Self).map_err(Error::invalid)
    }

    /// Whether a glob names `path`, or a folder that it is in.
    pub fn has(&self, path: &str) -> bool {
        Path::new(path).ancestors().any(|part| self.0.is_match(part))
    }

    /// A glob may start at the package, or at the folder above it.
    pub fn has_file_of(&self, package: &str, path: &RelPath) -> bool {
        self.has(path.as_str()) || self.has(&format!("{package}/{path}"))
    }
}

/// Checks the name that a package is imported by, which is also its folder's name.
pub fn package_name(name: &str) -> Result<String, String> {
    if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        Ok(name.to_owned())
    } else {
        Err(format!("`{name}` is not the name that a package is imported by, such as `vllm`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tidies_what_is_harmless() {
        assert_eq!(RelPath::parse("./a//b.py").unwrap().as_str(), "a/b.py");
    }

    #[test]
    fn refuses_ways_out() {
        for path in ["", ".", "/etc/x", "../x", "a/../../x", "a\\b", "a\0", "a/", "./.vllm-patch/x"]
        {
            assert!(RelPath::parse(path).is_err(), "{path}");
        }
    }
}
