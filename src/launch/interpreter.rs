//! Which Python a command starts, as far as its words and its `#!` line tell.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::shell;
use crate::base::{Error, Result, invalid, refused};
use crate::tree::on_path;

/// Scripts and `env` may start each other no more often than this.
const MOST_STEPS: usize = 64;

/// The most of a script that is read.
const SCRIPT: u64 = 64 << 10;

/// The Python that a command starts.
pub struct Interpreter {
    pub program: PathBuf,
    /// The file that it runs, if it is given one.
    pub script: Option<PathBuf>,
}

impl Interpreter {
    /// `None` if that cannot be known, as for a shell script. One that is sure to go without our
    /// `PYTHONPATH` is refused.
    pub fn of(command: &[OsString]) -> Result<Option<Self>> {
        let words =
            VecDeque::from_iter(command.iter().map(|word| word.to_string_lossy().into_owned()));
        if let Some(name) = words.front().filter(|name| find_program(name).is_none()) {
            return Err(invalid!("the command `{name}` is not found"));
        }
        let mut steps = MOST_STEPS;
        Self::follow(words, &mut steps)
    }

    fn follow(mut words: VecDeque<String>, steps: &mut usize) -> Result<Option<Self>> {
        while let Some(name) = words.pop_front().filter(|_| *steps > 0) {
            *steps -= 1;
            let (own, program) = (name.rsplit('/').next().unwrap_or_default(), find_program(&name));
            if is_python(own) {
                let script = script_of(&name, words)?;
                return Ok(program.map(|program| Self { program, script }));
            } else if own == "env" {
                skip_env(&mut words)?;
            } else if ["sh", "bash", "dash", "zsh"].contains(&own) {
                // Which install a script's Python has may depend on its other lines.
                for command in shell::server_commands(&shell_script(words))? {
                    Self::follow(command.into(), steps)?;
                }
                break;
            } else if let Some((line, script)) = program.and_then(|at| Some((shebang(&at)?, at))) {
                words =
                    line.into_iter().chain([script.display().to_string()]).chain(words).collect();
            } else {
                break;
            }
        }
        Ok(None)
    }
}

fn find_program(name: &str) -> Option<PathBuf> {
    match name.contains('/') {
        true => Some(PathBuf::from(name)).filter(|path| path.is_file()),
        false => on_path(name).next(),
    }
}

/// The script among a Python's arguments. An option that makes it ignore `PYTHONPATH` is refused.
fn script_of(python: &str, mut words: VecDeque<String>) -> Result<Option<PathBuf>> {
    while let Some(word) = words.pop_front() {
        let Some(letters) = word.strip_prefix('-') else {
            return Ok(Path::new(&word).canonicalize().ok());
        };
        match letters {
            "" => break,
            "-check-hash-based-pycs" => drop(words.pop_front()),
            _ => {}
        }
        for (index, letter) in letters.char_indices().filter(|_| !letters.starts_with('-')) {
            match letter {
                'I' | 'E' => return Err(ignored(format!("{python} -{letter} ignores PYTHONPATH"))),

                'c' | 'm' => return Ok(None),
                'W' | 'X' => {
                    words.drain(..usize::from(index + 1 == letters.len()).min(words.len()));
                    break;
                }
                _ => {}
            }
        }
    }
    Ok(None)
}

/// The text that a shell with these arguments runs: that after `-c`, or its file's.
fn shell_script(mut words: VecDeque<String>) -> String {
    let mut is_inline = false;
    while let Some(word) = words.pop_front() {
        if !word.starts_with(['-', '+']) {
            return if is_inline { word } else { start_of(Path::new(&word)).unwrap_or_default() };
        }
        let letters = if word.starts_with("--") { "" } else { &word };
        is_inline |= letters.contains('c');
        words.drain(..usize::from(letters.ends_with(['o', 'O'])).min(words.len()));
    }
    String::new()
}

/// A pipe is not read, since the command would then miss what was taken from it.
fn start_of(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    let file = script.is_file().then(|| std::fs::File::open(script).ok())??;
    file.take(SCRIPT).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).into_owned())
}

/// The error for a command that would run without the patches.
pub fn ignored(why: impl std::fmt::Display) -> Error {
    refused!("the command would not import the overlay: {why}")
}

/// Such as `python`, `python3.12` or `python3.13t`.
fn is_python(name: &str) -> bool {
    name.strip_prefix("python")
        .is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit() || ".td".contains(c)))
}

/// Takes away `env`'s own words. After one that changes which program runs, or where, none is left.
fn skip_env(words: &mut VecDeque<String>) -> Result<()> {
    while words.front().is_some_and(|word| word.starts_with('-') || word.contains('=')) {
        let mut word = words.pop_front().unwrap_or_default();
        if word == "-u" || word == "--unset" {
            word = format!("-u{}", words.pop_front().unwrap_or_default());
        }
        let unset = word.strip_prefix("-u").or(word.strip_prefix("--unset="));
        match unset.or(word.split_once('=').map(|(name, _)| name)).unwrap_or(&word) {
            "PYTHONPATH" if unset.is_none() && !shell::replaces_python_path(&word) => {}
            "PYTHONPATH" | "-" | "-i" | "--ignore-environment" => {
                let error = ignored(format_args!("`env {word}` takes it off PYTHONPATH"));
                return Err(error.advise(shell::KEEP_IT));
            }
            "-S" | "--" => {}
            name if name == "PATH" || name.starts_with('-') => words.clear(),
            _ => {}
        }
    }
    Ok(())
}

/// The words of a script's `#!` line. Where that would be too long, or the virtualenv may be moved,
/// installers write a line for `sh` that starts Python.
fn shebang(script: &Path) -> Option<Vec<String>> {
    let start = start_of(script)?;
    let mut lines = start.strip_prefix("#!")?.lines();
    let own = lines.next()?.split_whitespace().map(str::to_owned).collect();
    let Some(line) = lines.next().and_then(|line| line.strip_prefix("'''exec' ")) else {
        return Some(own);
    };
    let line = line.split(" \"$0\" \"$@\"").next()?;
    let Some((_, name)) = line.strip_prefix("\"$(dirname").and(line.rsplit_once(")\"/")) else {
        return shlex::split(line);
    };
    let python = script.canonicalize().ok()?.with_file_name(shlex::split(name)?.first()?);
    Some(vec![python.display().to_string()])
}
