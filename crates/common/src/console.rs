//! Everything that reaches the terminal: results on stdout, the rest on stderr.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{Error, Finding, Result, Severity};

pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Prints text, with its colours if standard output is a terminal.
pub fn print(text: impl Display) -> Result<()> {
    quiet_if_closed(anstream::stdout().write_all(text.to_string().as_bytes()))
}

/// Prints exactly these bytes.
pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    quiet_if_closed(io::stdout().write_all(bytes))
}

/// Prints a unified diff: to the byte, or in colour on a terminal.
pub fn print_diff(diff: &[u8]) -> Result<()> {
    if anstream::AutoStream::choice(&io::stdout()) == anstream::ColorChoice::Never {
        return print_bytes(diff);
    }
    let style = |line: &str| match line.as_bytes() {
        [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => BOLD,
        [b'+', ..] => GREEN,
        [b'-', ..] => RED,
        [b'@', ..] => CYAN,
        _ => Style::new(),
    };
    let diff = printable_lines(&String::from_utf8_lossy(diff).replace("\r\n", "\n"));
    print(String::from_iter(diff.lines().map(|line| paint(style(line), line) + "\n")))
}

/// A reader that has seen enough, such as `head`, is no failure, and the exit code stays true.
fn quiet_if_closed(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io(format!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn eprint(text: impl Display) {
    // There is nowhere left to tell of a failure.
    _ = anstream::stderr().write_all(text.to_string().as_bytes());
}

/// Prints a finding, the line of the user's file that is to blame, and the advice.
pub fn finding(finding: &Finding) {
    let labelled = |style: Style, label: &str, message: &str| {
        eprint(format_args!("{}: {}\n", paint(style.bold(), label), printable_lines(message)));
    };
    let (style, label) = match finding.severity {
        Severity::Error => (RED, "error"),
        Severity::Warning => (YELLOW, "warning"),
        Severity::Note => (CYAN, "note"),
    };
    labelled(style, label, &finding.headline());
    if let Some(at) = &finding.at {
        eprint(format_args!("   {} {}\n", paint(CYAN, "-->"), printable_lines(&at.to_string())));
        quote(at.line, &clipped(at.text()));
    }
    finding.advice.iter().for_each(|advice| labelled(CYAN, "help", advice));
}

/// Prints a line of a file behind its number.
pub fn quote(number: impl Display, line: &str) {
    eprint(format_args!("{} {line}\n", paint(CYAN, format_args!("{number:>5} |"))));
}

/// As much of a line as is worth showing.
pub fn clipped(line: &str) -> String {
    let end = line.char_indices().nth(240).map(|(end, _)| end);
    printable_lines(&end.map_or(line.to_owned(), |end| format!("{}…", &line[..end])))
}

/// Spells out control characters, so that a file or a server's reply cannot drive the terminal.
pub fn printable(text: &str) -> String {
    spelled_out(text, &[])
}

/// Like [`printable`], for text that may have several lines.
pub fn printable_lines(text: &str) -> String {
    spelled_out(text, &['\n', '\t'])
}

fn spelled_out(text: &str, kept: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !kept.contains(&character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// A bar on a terminal. In a log, where a bar would be invisible, a line for each tenth of the work.
pub struct Progress {
    bar: ProgressBar,
    length: u64,
    tenth_logged: Option<u64>,
}

impl Progress {
    /// Starts a task of `length` units.
    pub fn new(task: &'static str, length: u64) -> Self {
        let style = ProgressStyle::with_template("{prefix} [{bar:24}] {elapsed} {wide_msg}")
            .expect("the template is valid")
            .progress_chars("=> ");
        let bar = ProgressBar::new(length).with_style(style).with_prefix(task);
        Self { bar, length: length.max(1), tenth_logged: None }
    }

    /// Shows that `position` units are done.
    pub fn set(&mut self, position: u64, message: String) {
        let tenth = Some(position.min(self.length) * 10 / self.length);
        if !self.bar.is_hidden() {
            self.bar.set_position(position);
            self.bar.set_message(message);
        } else if tenth > self.tenth_logged {
            self.tenth_logged = tenth;
            eprint(format_args!("{}: {message}\n", self.bar.prefix()));
        }
    }

    /// Lets `print` write without tearing the bar.
    pub fn aside(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
