//! Parses unified diffs: plain, from git, and series of mails. Prose around them is skipped, but a
//! line that looks like part of a change never is.

use std::collections::HashSet;
use std::sync::Arc;

use super::names::{git_names, is_epoch, name_and_time};
use super::{Diff, DiffOptions, Origin, Section, SectionKind, prose};
use crate::base::{Error, InputFile, Result, invalid, limits};
use crate::edit::Hunk;

/// The most blank lines of context that an editor may have trimmed off a hunk's end.
const MAX_TRIMMED: usize = 3;

pub const CUT_SHORT_ADVICE: &str = "the diff was cut short or edited by hand; make it again";

pub fn parse(file: &Arc<InputFile>, options: DiffOptions, origin: Origin) -> Result<Diff> {
    let lines: Vec<_> = file.text().split_inclusive('\n').take(limits::DIFF_LINES + 1).collect();
    if lines.len() > limits::DIFF_LINES {
        let (name, limit) = (&file.name, limits::DIFF_LINES);
        return Err(invalid!("{name} is longer than the limit of {limit} lines"));
    }
    // A carriage return on the diff's own syntax was put there by an editor, not by the change.
    let saved_on_windows =
        lines.iter().any(|line| line.starts_with("@@ -") && line.ends_with("\r\n"))
            && lines.iter().all(|line| !line.starts_with("+++ ") || line.ends_with("\r\n"));
    let mut parser = Parser { file, lines, next: 0, saved_on_windows };
    let (mut sections, mut mentions, mut commit_start) = (Vec::new(), Vec::new(), 0);
    while let Some(line) = parser.peek(0) {
        let start = parser.next;
        if let Some(names) = line.strip_prefix("diff --git ") {
            let section = parser.git_section(names)?;
            let section = Section { lines: start..parser.next, ..section };
            // A copy is of the file as it was before the commit, so it goes first.
            let place =
                if section.kind == SectionKind::Copy { commit_start } else { sections.len() };
            sections.insert(place, section);
        } else if parser.at_file_names(0) {
            let section = parser.section(parser.blank_section())?;
            sections.push(Section { lines: start..parser.next, ..section });
        } else if line.starts_with("diff --cc ") || line.starts_with("diff --combined ") {
            return Err(parser.error("this is the diff of a merge; take it against one parent"));
        } else if hunk_header(line).is_some() {
            return Err(parser.error(
                "this hunk follows no file names, or the hunk before it is longer than it says",
            ));
        } else if prose::starts_another_format(line, parser.peek(1).unwrap_or_default()) {
            let error = parser.error("this is not a unified diff");
            return Err(error.advise("make it with `diff -u`"));
        } else {
            if let Some((from, to)) = prose::differing(line, "Binary files ") {
                let [from, to] = [from, to].map(|name| name_and_time(name).0);
                let (kind, lines) = (SectionKind::Binary, start..start + 1);
                sections.push(Section { from, to, kind, lines, ..parser.blank_section() });
            } else if prose::starts_a_commit(line) {
                commit_start = sections.len();
            }
            if let Some(mention) = prose::mention(line) {
                mentions.push(Section { at: parser.blank_section().at, ..mention });
            }
            parser.next += 1;
        }
    }
    if sections.is_empty() {
        let error = invalid!("{} holds no unified diff", file.name);
        return Err(error.advise("make it with `git diff` or `diff -ruN`, without colour"));
    }
    // Prose may start with "Only in" too, so a mention must name a folder that the diff compares.
    let top = |name: &str| name.split('/').next().map(str::to_owned);
    let names = sections.iter().flat_map(|section| [&section.from, &section.to]).flatten();
    let tops: HashSet<_> = names.map(|name| top(name)).collect();
    mentions.retain(|mention| tops.contains(&top(mention.name())));
    Ok(Diff { options, sections, mentions, origin })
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

    fn at_file_names(&self, ahead: usize) -> bool {
        self.starts(ahead, "--- ") && self.starts(ahead + 1, "+++ ")
    }

    /// Whether the next file's section starts there.
    fn at_section(&self, ahead: usize) -> bool {
        self.starts(ahead, "diff ") || self.at_file_names(ahead)
    }

    /// Whether the lines of a hunk are over, whatever its counts say.
    fn at_end_of_hunk(&self) -> bool {
        let is_signature = self.peek(0) == Some("-- ")
            && !self.peek(1).unwrap_or(" ").starts_with([' ', '+', '-']);
        let is_last =
            self.peek(0).is_none_or(|line| line.starts_with("@@ ") || line.starts_with("diff "));
        is_last || is_signature || (self.at_file_names(0) && self.starts(2, "@@ "))
    }

    fn error(&self, message: &str) -> Error {
        Error::invalid(message).at(self.file.at_line((self.next + 1).min(self.lines.len())))
    }

    fn blank_section(&self) -> Section {
        Section { at: Some(self.file.at_line(self.next + 1)), ..Section::default() }
    }

    fn git_section(&mut self, names: &str) -> Result<Section> {
        let headers = (1..6).map_while(|ahead| self.peek(ahead));
        let moved = headers
            .take_while(|line| !line.starts_with("diff "))
            .find_map(|line| line.strip_prefix("rename from ").or(line.strip_prefix("copy from ")));
        let [from, to] =
            git_names(names, moved).ok_or_else(|| self.error("these are not two file names"))?;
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
                _ if line.starts_with("index ") => section.blobs = blobs(line),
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
        if self.at_file_names(0) {
            return self.section(section);
        } else if self.starts(0, "--- ")
            && !self.at_section(1)
            && section.kind != SectionKind::Binary
        {
            return Err(self.error("the file's diff is cut short: a `+++` line should follow"));
        }
        let modifies = section.from.is_some() && section.to.is_some();
        if modifies && section.kind == SectionKind::Text && section.executable.is_none() {
            return Err(self.error("the file's diff is cut short: its hunks should start here"));
        }
        Ok(section)
    }

    /// Reads the `---` and `+++` lines, and the hunks.
    fn section(&mut self, mut section: Section) -> Result<Section> {
        let [(from, from_time), (to, to_time)] =
            [0, 1].map(|ahead| name_and_time(&self.peek(ahead).unwrap_or_default()[4..]));
        (section.from, section.to) = (from, to);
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
        // An existing file keeps its own line ends, so CRLF on every line is not part of the change.
        let mut lines = section.hunks.iter().flat_map(|hunk| &hunk.lines);
        if section.from.is_some()
            && lines.all(|line| line.ends_with("\r\n") || !line.ends_with('\n'))
        {
            section.hunks = section.hunks.iter().map(Hunk::with_lf).collect();
        }
        let no_hunk = || self.error("a hunk should start here, with `@@ -1,2 +1,2 @@`");
        let last = section.hunks.last().ok_or_else(no_hunk)?;
        let rest = (0..).take_while(|&ahead| !self.at_section(ahead) && !self.starts(ahead, "@@ "));
        if let Some(ahead) = prose::stray_change(last, rest.map_while(|ahead| self.peek(ahead))) {
            self.next += ahead;
            let error = self.error("the hunk before this line is longer than its `@@` line says");
            return Err(error.advise("correct its counts, or if this line is prose, indent it"));
        }
        match (&section.hunks[..], [from_time, to_time].map(is_epoch)) {
            ([only], [true, _]) if only.starts_from_nothing() => section.from = None,
            ([only], [false, true]) if only.start.1 == 0 && only.new_text().is_empty() => {
                section.to = None
            }
            _ => {}
        }
        if section.hunks.iter().flat_map(|hunk| &hunk.lines).any(|line| line.contains('\0')) {
            section.kind = SectionKind::Binary;
        }
        Ok(section)
    }

    fn hunk(&mut self) -> Result<Hunk> {
        let header = self.peek(0).and_then(hunk_header);
        let ([(old_start, mut old), (new_start, mut new)], heading) =
            header.ok_or_else(|| self.error("a hunk starts like `@@ -1,2 +1,2 @@`"))?;
        let at = self.file.at_line(self.next + 1);
        let (mut lines, mut padding) = (Vec::<String>::new(), 0);
        self.next += 1;
        while old + new > 0 || self.starts(0, "\\") {
            if old == new && (1..=MAX_TRIMMED).contains(&old) && self.at_end_of_hunk() {
                padding = old;
                lines.extend(std::iter::repeat_n(" \n".to_owned(), padding));
                break;
            }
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
                    let fault = "does not have the lines that its `@@` line counts";
                    let error = self.error(&format!("the hunk of line {} {fault}", at.line));
                    return Err(error.advise(CUT_SHORT_ADVICE));
                }
            }
            lines.extend(line.map(|line| format!("{line}\n")));
            self.next += 1;
        }
        let (start, heading) = ((old_start, new_start), heading.to_owned());
        Ok(Hunk { start, heading, lines, at: Some(at), padding })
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

/// Reads `index 1a2b3c4..5d6e7f8`. A shorter hash would match a file by chance.
fn blobs(line: &str) -> Option<[String; 2]> {
    let (old, new) = line.split(' ').nth(1)?.split_once("..")?;
    (old.len() >= 7 && new.len() >= 7).then(|| [old, new].map(str::to_owned))
}
