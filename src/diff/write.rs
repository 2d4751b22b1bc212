//! Writes changes as a unified diff that `git apply` and `patch -p1` accept.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use similar::{DiffOp, DiffTag};

use crate::base::{RelPath, Sha256, git_blob_id};
use crate::edit::{Document, compare};
use crate::tree::{Content, hash_of, text_of};

const CONTEXT: usize = 3;

/// The content at a path, or `None` if there is no file.
pub type File = Option<Rc<Content>>;

/// A file before and after a change.
#[derive(Clone)]
pub struct FileChange {
    pub before: File,
    pub after: File,
}

/// The files that a patch or an edit changes.
pub type ChangeSet = BTreeMap<RelPath, FileChange>;

impl FileChange {
    pub fn texts(&self) -> [Document; 2] {
        [&self.before, &self.after].map(text_of)
    }

    pub fn changes_content(&self) -> bool {
        hash_of(&self.before) != hash_of(&self.after)
    }

    pub fn changes_anything(&self) -> bool {
        let [before, after] =
            [&self.before, &self.after].map(|file| file.as_ref().map(|file| file.is_executable()));
        self.changes_content() || before != after
    }
}

/// A file's hash, and whether it is executable.
pub fn fingerprint(file: &File) -> Option<(Sha256, bool)> {
    file.as_ref().map(|file| (file.sha256, file.is_executable()))
}

/// Whether two change sets leave the same files.
pub fn is_same(changes: &ChangeSet, other: &ChangeSet) -> bool {
    let result = |change: &FileChange| fingerprint(&change.after);
    changes.keys().eq(other.keys()) && changes.values().map(result).eq(other.values().map(result))
}

/// A file before its change, or after.
pub struct FileSide<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub executable: bool,
}

impl<'a> FileSide<'a> {
    pub fn of(file: &'a Content) -> Self {
        Self { bytes: Cow::Borrowed(&file.bytes), executable: file.is_executable() }
    }
}

/// A file's path, and what it is before and after; `None` where there is no file.
pub struct FileDiff<'a> {
    pub path: String,
    pub before: Option<FileSide<'a>>,
    pub after: Option<FileSide<'a>>,
}

impl<'a> FileDiff<'a> {
    pub fn of(path: String, FileChange { before, after }: &'a FileChange) -> Self {
        let [before, after] = [before, after].map(|file| file.as_deref().map(FileSide::of));
        Self { path, before, after }
    }

    /// Whether a plain diff cannot express the change: a mode, or an empty file added or deleted.
    fn needs_git_header(&self) -> bool {
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => before.executable != after.executable,
            (None, Some(only)) => only.bytes.is_empty() || only.executable,
            (Some(only), None) => only.bytes.is_empty(),
            (None, None) => false,
        }
    }

    fn git_header(&self, Style { roots: [from, to], has_hints, .. }: &Style) -> String {
        let sides = [&self.before, &self.after].map(Option::as_ref);
        let mode = |side: &FileSide| if side.executable { "100755" } else { "100644" };
        let mut header = format!("diff --git {from}{0} {to}{0}\n", self.path);
        let mut same_mode = String::new();
        match sides.map(|side| side.map(mode)) {
            [None, Some(mode)] => header += &format!("new file mode {mode}\n"),
            [Some(mode), None] => header += &format!("deleted file mode {mode}\n"),
            [Some(old), Some(new)] if old != new => {
                header += &format!("old mode {old}\nnew mode {new}\n");
            }
            [mode, _] => same_mode = format!(" {}", mode.unwrap_or_default()),
        }
        if *has_hints {
            let [old, new] =
                sides.map(|side| side.map_or("0".repeat(40), |s| git_blob_id(&s.bytes)));
            header.extend((old != new).then(|| format!("index {old:.10}..{new:.10}{same_mode}\n")));
        }
        header
    }

    pub(super) fn write(&self, style: &Style, out: &mut Vec<u8>) {
        if style.is_git || self.needs_git_header() {
            out.extend(self.git_header(style).bytes());
        }
        self.write_body(&self.path, style, out);
    }

    /// Writes it as a rename of the file `from`, below the headers of the section that it `replaces`.
    pub(super) fn write_rename(
        &self,
        from: &str,
        replaces: &[&[u8]],
        style: &Style,
        out: &mut Vec<u8>,
    ) {
        let headers = replaces.iter().take_while(|line| !line.starts_with(b"--- "));
        // The hashes are no longer true.
        out.extend(headers.filter(|line| !line.starts_with(b"index ")).copied().flatten());
        self.write_body(from, style, out);
    }

    /// `old_path` is the file's path before the change.
    fn write_body(&self, old_path: &str, style: &Style, out: &mut Vec<u8>) {
        let Self { path, before, after } = self;
        let [old, new] =
            [before, after].map(|side| side.as_ref().map_or(&[][..], |side| &side.bytes));
        if old != new {
            let [from, to] = &style.roots;
            for (sign, side, root, path) in
                [("---", before, from, old_path), ("+++", after, to, path)]
            {
                let end = if path.contains(' ') { "\t" } else { "" };
                let name = if side.is_some() { &format!("{root}{path}{end}") } else { "/dev/null" };
                out.extend(format!("{sign} {name}\n").bytes());
            }
            write_hunks(out, old, new, style.has_hints);
        }
    }
}

/// How a file's diff is formatted.
pub(super) struct Style {
    /// What comes before the path on each side.
    pub roots: [String; 2],
    pub is_git: bool,
    /// Whether to write hunk headings and git's `index` line, which help to place the hunks later.
    pub has_hints: bool,
}

/// Git's own headers are written only if some file needs them. With them, `git apply` takes paths
/// from the top of whatever repository holds the virtualenv, and silently skips every file.
pub fn write<'a>(files: impl IntoIterator<Item = FileDiff<'a>>) -> Vec<u8> {
    let (files, mut out) = (Vec::from_iter(files), Vec::new());
    let is_git = files.iter().any(FileDiff::needs_git_header);
    let style = Style { roots: ["a/".into(), "b/".into()], is_git, has_hints: false };
    files.iter().for_each(|file| file.write(&style, &mut out));
    out
}

/// Writes a package's `changes` as git would, with the hashes that place each hunk exactly. `renames`
/// has the old name of each file that is renamed.
pub fn write_as_git(
    package: &str,
    changes: &ChangeSet,
    renames: &BTreeMap<RelPath, RelPath>,
) -> Vec<u8> {
    let roots = ["a", "b"].map(|side| format!("{side}/{package}/"));
    let (style, mut out) = (Style { roots, is_git: true, has_hints: true }, Vec::new());
    let is_plain = |to: &RelPath, from: &RelPath| {
        let [before, after] = [&changes[from].before, &changes[to].after].map(fingerprint);
        before.zip(after).is_some_and(|(before, after)| before.1 == after.1)
    };
    let renames = BTreeMap::from_iter(renames.iter().filter(|(to, from)| is_plain(to, from)));
    for (path, change) in
        changes.iter().filter(|(path, _)| !renames.values().any(|from| from == path))
    {
        let Some(&from) = renames.get(path) else {
            FileDiff::of(path.to_string(), change).write(&style, &mut out);
            continue;
        };
        let [old, new] = [from, path].map(|path| format!("{package}/{path}"));
        out.extend(
            format!("diff --git a/{old} b/{new}\nrename from {old}\nrename to {new}\n").bytes(),
        );
        let change =
            FileChange { before: changes[from].before.clone(), after: change.after.clone() };
        FileDiff::of(path.to_string(), &change).write_body(from.as_str(), &style, &mut out);
    }
    out
}

fn write_hunks(out: &mut Vec<u8>, old: &[u8], new: &[u8], has_headings: bool) {
    let [old, new] =
        [old, new].map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let mut added = 0_isize;
    for hunk in similar::group_diff_ops(compare(&old, &new), CONTEXT) {
        let length = |range: fn(&DiffOp) -> Range<usize>| {
            hunk.iter().map(|op| range(op).len()).sum::<usize>()
        };
        let (old_length, new_length) = (length(DiffOp::old_range), length(DiffOp::new_range));
        let start = hunk.iter().map(|op| op.old_range().start).min().unwrap_or(0);
        let range =
            |start: usize, length: usize| format!("{},{length}", start + usize::from(length > 0));
        let (from, to) =
            (range(start, old_length), range(start.saturating_add_signed(added), new_length));
        let is_heading = |line: &&&[u8]| line[0].is_ascii_alphabetic() || line[0] == b'_';
        let heading = has_headings.then(|| old[..start].iter().rfind(is_heading)).flatten();
        let heading = format!(" {:.80}", String::from_utf8_lossy(heading.unwrap_or(&&b""[..])));
        out.extend(format!("@@ -{from} +{to} @@{}\n", heading.trim_end()).bytes());
        added += new_length as isize - old_length as isize;
        for op in &hunk {
            if op.tag() == DiffTag::Equal {
                write_lines(out, b' ', &old[op.old_range()]);
            } else {
                write_lines(out, b'-', &old[op.old_range()]);
                write_lines(out, b'+', &new[op.new_range()]);
            }
        }
    }
}

fn write_lines(out: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        out.push(sign);
        out.extend(*line);
        if !line.ends_with(b"\n") {
            out.extend(b"\n\\ No newline at end of file\n");
        }
    }
}
