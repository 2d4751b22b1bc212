//! RECORD, the installer's list of a distribution's files.
//!
//! It is held as lines, so that rows we do not touch keep their bytes and their order.

use std::borrow::Cow;

use crate::base::{RelPath, Sha256, limits};

/// Whether a file is a compiled library, or else too large for any patch to read.
pub fn is_library(name: &str, size: u64) -> bool {
    name.ends_with(".so") || size > limits::FILE as u64
}

/// The text of a RECORD file.
pub struct Record {
    text: String,
}

/// A parsed line of RECORD.
pub struct Row<'a> {
    /// Relative to site-packages, and not to be trusted.
    pub path: Cow<'a, str>,
    /// Such as `sha256=…`; empty for bytecode and for RECORD itself.
    pub hash: &'a str,
    /// In bytes; 0 where it is not given.
    size: u64,
}

impl Record {
    pub fn new(text: String) -> Self {
        Self { text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The path and the hash of each file of `package`. Rows that lead elsewhere, such as
    /// `../../../bin/vllm`, are not the package's.
    pub fn files_of<'a>(&'a self, package: &'a str) -> impl Iterator<Item = (RelPath, &'a str)> {
        let rows = self.text.lines().filter_map(Row::parse);
        rows.filter_map(|row| Some((row.path_in(package)?, row.hash)))
    }

    /// The compiled libraries and programs of `package`.
    pub fn libraries<'a>(&'a self, package: &'a str) -> impl Iterator<Item = RelPath> {
        let rows = self.text.lines().filter_map(Row::parse);
        rows.filter(|row| is_library(&row.path, row.size)).filter_map(|row| row.path_in(package))
    }

    /// The files of `package` whose paths have this end.
    pub fn files_ending(&self, package: &str, end: &str) -> Vec<RelPath> {
        let rows = self.text.lines().filter_map(Row::parse).filter(|row| row.path.ends_with(end));
        rows.filter_map(|row| row.path_in(package)).collect()
    }

    /// The first row whose path starts with `prefix`, which needs no quoting.
    pub fn starting_with(&self, prefix: &str) -> Option<Row<'_>> {
        let bytes = self.text.as_bytes();
        // Our own rows are at the end, and are the ones most often looked for.
        let start = memchr::memmem::rfind_iter(bytes, prefix)
            .find(|&at| at == 0 || bytes[at - 1] == b'\n')?;
        Row::parse(self.text[start..].lines().next()?)
    }
}

impl<'a> Row<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        // Only the path can hold a comma or a quote.
        let (rest, size) = line.rsplit_once(',')?;
        let (path, hash) = rest.rsplit_once(',')?;
        let path = match path.strip_prefix('"').and_then(|path| path.strip_suffix('"')) {
            Some(quoted) => quoted.replace("\"\"", "\"").into(),
            None => path.into(),
        };
        Some(Self { path, hash, size: size.trim().parse().unwrap_or(0) })
    }

    fn path_in(&self, package: &str) -> Option<RelPath> {
        RelPath::parse(self.path.strip_prefix(package)?.strip_prefix('/')?).ok()
    }

    /// The line for a file, without a line end.
    pub fn line(path: &str, sha256: Sha256, size: usize) -> String {
        if path.contains([',', '"']) {
            format!("\"{}\",{},{size}", path.replace('"', "\"\""), sha256.for_record())
        } else {
            format!("{path},{},{size}", sha256.for_record())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_path_survives() {
        let line = Row::line("vllm/E=8,N=\"2\".json", Sha256::of(""), 0);
        assert_eq!(
            line,
            "\"vllm/E=8,N=\"\"2\"\".json\",sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0"
        );
        assert_eq!(Row::parse(&line).unwrap().path, "vllm/E=8,N=\"2\".json");
    }
}
