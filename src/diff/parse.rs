//! Parses unified diffs: plain, from git, and series of mails. Prose around them is passed over.

use std::sync::Arc;

use super::{Section, SectionKind};
use crate::base::{Error, InputFile, Result, limits};
use crate::edit::Hunk;

pub fn parse(file: &Arc<InputFile>) -> Result<Vec<Section>> {
    let lines: Vec<_> = file.text().split_inclusive('\n').take(limits::DIFF_LINES + 1).collect();
    if lines.len() > limits::DIFF_LINES {
        let (name, limit) = (&file.name, limits::DIFF_LINES);
        return Err(Error::invalid(format!("{name} is longer than the limit of {limit} lines")));
    }
    // A carriage return on the diff's own syntax was put there by an editor, not by the change.
    let saved_on_windows =
        lines.iter().any(|line| line.starts_with("@@ -") && line.ends_with("\r\n"))
            && lines.iter().all(|line| !line.starts_with("+++ ") || line.ends_with("\r\n"));
    let mut parser = Parser { file, lines, next: 0, saved_on_windows };
    let mut sections = Vec::new();
    let mut mail_start = 0;
    while let Some(line) = parser.peek(0) {
        if line.starts_with("From ") {
            mail_start = sections.len();
        }
        if let Some(names) = line.strip_prefix("diff --git ") {
            let section = parser.git_section(names)?;
            // A copy is of the file as it was before the commit, so it goes first.
            let place = if section.kind == SectionKind::Copy { mail_start } else { sections.len() };
            sections.insert(place, section);
        } else if parser.at_file_names() {
            sections.push(parser.section(parser.blank_section())?);
        } else if line.starts_with("diff --cc ") || line.starts_with("diff --combined ") {
            return Err(parser.error("this is the diff of a merge; take it against one parent"));
        } else if hunk_header(line).is_some() {
            return Err(parser.error(
                "this hunk follows no file names, or the hunk before it is longer than it says",
            ));
        } else {
            sections.extend(binary_names(line).map(|(from, to)| Section {
                from: file_name(from),
                to: file_name(to),
                kind: SectionKind::Binary,
                ..parser.blank_section()
            }));
            parser.next += 1;
        }
    }
    if sections.is_empty() {
        let error = Error::invalid(format!("{} holds no unified diff", file.name));
        return Err(error.advise("make it with `git diff` or `diff -u`, without colour"));
    }
    Ok(sections)
}

struct Parser<'a> {
    file: &'a Arc<InputFile>,
    lines: Vec<&'a str>,
    next: usize,
    saved_on_windows: bool,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Option<&'a str> {
        self.lines.get(self.next + ahead).map(|line| line.trim_end_matches(['\r', '\n']))
    }

    fn starts(&self, ahead: usize, prefix: &str) -> bool {
        self.peek(ahead).is_some_and(|line| line.starts_with(prefix))
    }

    fn at_file_names(&self) -> bool {
        self.starts(0, "--- ") && self.starts(1, "+++ ")
    }

    fn error(&self, message: &str) -> Error {
        Error::invalid(message).at(self.file.at_line((self.next + 1).min(self.lines.len())))
    }

    fn blank_section(&self) -> Section {
        Section { at: Some(self.file.at_line(self.next + 1)), ..Section::default() }
    }

    fn git_section(&mut self, names: &str) -> Result<Section> {
        let (from, to) =
            git_names(names).ok_or_else(|| self.error("these are not two file names"))?;
        let mut section = Section { from: Some(from), to: Some(to), ..self.blank_section() };
        self.next += 1;
        while let Some(line) = self.peek(0) {
            let (header, last) = line.rsplit_once(' ').unwrap_or((line, ""));
            match header {
                "new file mode" => section.from = None,
                "deleted file mode" => section.to = None,
                "old mode" | "new mode" | "similarity index" | "dissimilarity index" => {}
                "GIT binary" => section.kind = SectionKind::Binary,
                _ if line.starts_with("Binary files ") => section.kind = SectionKind::Binary,
                _ if line.starts_with("rename ") => section.kind = SectionKind::Rename,
                _ if line.starts_with("copy ") => section.kind = SectionKind::Copy,
                _ if line.starts_with("index ") => {}
                _ => break,
            }
            match last {
                "120000" | "160000" => section.kind = SectionKind::Link,
                "100644" | "100755" if header.starts_with("new ") => {
                    section.executable = Some(last == "100755")
                }
                _ => {}
            }
            self.next += 1;
        }
        if self.at_file_names() {
            return self.section(section);
        }
        let modifies = section.from.is_some() && section.to.is_some();
        if modifies && section.kind == SectionKind::Text && section.executable.is_none() {
            return Err(self.error("the file's diff is cut short: its hunks should start here"));
        }
        Ok(section)
    }

    /// Reads the `---` and `+++` lines, and the hunks.
    fn section(&mut self, mut section: Section) -> Result<Section> {
        let [from, to] = [0, 1].map(|ahead| &self.peek(ahead).unwrap_or_default()[4..]);
        (section.from, section.to) = (file_name(from), file_name(to));
        if section.from.is_none() && section.to.is_none() {
            return Err(self.error("neither side of this diff names a file"));
        }
        self.next += 2;
        loop {
            let blank = (0..).take_while(|&ahead| self.peek(ahead) == Some("")).count();
            if !self.starts(blank, "@@") {
                break;
            }
            self.next += blank;
            section.hunks.push(self.hunk()?);
        }
        // A file that exists keeps its own line ends, so CRLF throughout says nothing.
        let mut lines = section.hunks.iter().flat_map(|hunk| &hunk.lines);
        if section.from.is_some()
            && lines.all(|line| line.ends_with("\r\n") || !line.ends_with('\n'))
        {
            section.hunks = section.hunks.iter().map(Hunk::with_lf).collect();
        }
        let is_signature = |line: &str| line.trim_end() == "--" || line == "---";
        match (self.peek(0), &section.hunks[..]) {
            (_, []) => return Err(self.error("a hunk should start here, with `@@ -1,2 +1,2 @@`")),
            (Some(line), _)
                if line.starts_with(['+', '-']) && !is_signature(line) && !self.at_file_names() =>
            {
                return Err(
                    self.error("the hunk before this line is longer than its `@@` line says")
                );
            }
            // `diff -N` gives a file that is not there the time 0, in place of `/dev/null`.
            (_, [only]) if only.start.0 == 0 && is_epoch(from) => section.from = None,
            (_, [only]) if only.start.1 == 0 && is_epoch(to) => section.to = None,
            _ => {}
        }
        Ok(section)
    }

    fn hunk(&mut self) -> Result<Hunk> {
        let header = self.peek(0).and_then(hunk_header);
        let ([(old_start, mut old), (new_start, mut new)], heading) =
            header.ok_or_else(|| self.error("a hunk starts like `@@ -1,2 +1,2 @@`"))?;
        let at = self.file.at_line(self.next + 1);
        let mut lines: Vec<String> = Vec::new();
        self.next += 1;
        while old + new > 0 || self.starts(0, "\\") {
            let raw = self.lines.get(self.next).map(|line| line.strip_suffix('\n').unwrap_or(line));
            let line = raw.map(|line| {
                line.strip_suffix('\r').filter(|_| self.saved_on_windows).unwrap_or(line)
            });
            // Editors and mailers strip the lone space of an empty context line.
            let line = line.map(|line| match line {
                "" => " ",
                "\r" => " \r",
                line => line,
            });
            match line.and_then(|line| line.bytes().next()) {
                Some(b' ') if old > 0 && new > 0 => (old, new) = (old - 1, new - 1),
                Some(b'-') if old > 0 => old -= 1,
                Some(b'+') if new > 0 => new -= 1,
                Some(b'\\') => {
                    if let Some(last) = lines.last_mut().filter(|last| last.ends_with('\n')) {
                        last.pop();
                    }
                    self.next += 1;
                    continue;
                }
                _ => {
                    let error = self.error(&format!(
                        "the hunk of line {} does not have the lines that its `@@` line counts",
                        at.line
                    ));
                    return Err(
                        error.advise("the diff was cut short or edited by hand; make it again")
                    );
                }
            }
            lines.extend(line.map(|line| format!("{line}\n")));
            self.next += 1;
        }
        Ok(Hunk { start: (old_start, new_start), heading: heading.to_owned(), lines, at: Some(at) })
    }
}

/// The first line and the length on each side, and the heading.
fn hunk_header(line: &str) -> Option<([(usize, usize); 2], &str)> {
    let (ranges, heading) = line.strip_prefix("@@ -")?.split_once(" @@")?;
    let (old, new) = ranges.split_once(" +")?;
    let range = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        Some((start.parse::<u32>().ok()? as usize, count.parse::<u32>().ok()? as usize))
    };
    Some(([range(old)?, range(new)?], heading.trim()))
}

fn binary_names(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("Binary files ")?.strip_suffix(" differ")?.split_once(" and ")
}

/// Names may have spaces, so the split is the one that gives both the same ending, if any does.
fn git_names(names: &str) -> Option<(String, String)> {
    let tail = |name: &'_ str| name.split_once('/').map(|(_, tail)| tail.to_owned());
    let halves =
        names.split_at_checked(names.len() / 2).and_then(|(a, b)| Some((a, b.strip_prefix(' ')?)));
    let (from, to) =
        halves.filter(|(from, to)| from == to || tail(from) == tail(to)).or_else(|| {
            let space = [" \"b/", " b/", " "].iter().find_map(|start| names.find(start))?;
            Some((&names[..space], &names[space + 1..]))
        })?;
    Some((file_name(from)?, file_name(to)?))
}

/// The name on a `---` or `+++` line, without the time that may follow. `None` for `/dev/null`.
fn file_name(field: &str) -> Option<String> {
    let name = field.split('\t').next().unwrap_or(field);
    // A pasted diff has spaces for the tab.
    let name = name.split("  ").next().unwrap_or(name).trim_end();
    let quoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    (name != "/dev/null").then(|| quoted.map_or_else(|| name.to_owned(), unquote))
}

fn is_epoch(field: &str) -> bool {
    field.contains("1970-01-01 ") || field.contains("1969-12-31 ")
}

/// Git writes unusual names as C strings, with octal escapes for bytes past ASCII.
fn unquote(name: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = name;
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let octal = escape.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        let (byte, length) = match (octal, escape.bytes().next()) {
            (Some(byte), _) => (byte, 3),
            (None, Some(b'"')) => (b'"', 1),
            // Whatever else is escaped cannot be in a package's path, and is refused there.
            _ => (b'\\', 0),
        };
        bytes.push(byte);
        rest = &escape[length..];
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into_owned()
}
