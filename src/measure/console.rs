//! Everything that reaches the terminal: results on stdout, the rest on stderr.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

use super::error::{Error, Result};

/// Writes a result. A reader that has gone, as `head` does, is not an error.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(anstream::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Io(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// Says why the command failed.
pub fn error(message: impl Display) {
    labelled("error", AnsiColor::Red, message);
}

/// Says something that makes the result less trustworthy.
pub fn warning(message: impl Display) {
    labelled("warning", AnsiColor::Yellow, message);
}

/// Says something that needs no action.
pub fn note(message: impl Display) {
    labelled("note", AnsiColor::Cyan, message);
}

fn labelled(label: &str, colour: AnsiColor, message: impl Display) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    let message = printable(&message.to_string());
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {message}");
}

/// Spells out control characters, so that a file name or a server's reply cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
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
            let _ = writeln!(anstream::stderr(), "{}: {message}", self.bar.prefix());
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
