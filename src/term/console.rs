//! Everything that reaches the terminal: results on stdout, the rest on stderr.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

use crate::base::{Error, Result};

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

/// Says why the command fails.
pub fn error(message: impl Display) {
    labelled(RED, "error", message);
}

/// Says something that makes the result less trustworthy.
pub fn warning(message: impl Display) {
    labelled(YELLOW, "warning", message);
}

/// Says something that needs no action.
pub fn note(message: impl Display) {
    labelled(CYAN, "note", message);
}

pub fn labelled(style: Style, label: &str, message: impl Display) {
    eprint(format_args!(
        "{}: {}\n",
        paint(style.bold(), label),
        printable_lines(&message.to_string())
    ));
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

    /// Warns without tearing the bar.
    pub fn warning(&self, message: impl Display) {
        self.bar.suspend(|| warning(message));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
