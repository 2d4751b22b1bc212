//! Which Python a command starts, as far as its words and its `#!` line tell.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::base::{Error, Result, invalid, refused};
use crate::tree::on_path;

/// Scripts and `env` may start each other no more often than this.
const MOST_STEPS: usize = 8;

/// The Python that a command starts.
pub struct Interpreter {
    pub program: PathBuf,
    /// The folder that it searches even before `PYTHONPATH`: the script's, or the current one.
    pub first: Option<PathBuf>,
}

impl Interpreter {
    /// `None` if that cannot be known, as for a shell script. One that is sure to go without our
    /// `PYTHONPATH` is refused.
    pub fn of(command: &[OsString]) -> Result<Option<Self>> {
        let mut words =
            VecDeque::from_iter(command.iter().map(|word| word.to_string_lossy().into_owned()));
        for step in 0..MOST_STEPS {
            let Some(name) = words.pop_front() else { break };
            let found = if name.contains('/') {
                Some(PathBuf::from(&name)).filter(|path| path.is_file())
            } else {
                on_path(&name).next()
            };
            let Some(program) = found else {
                let error = invalid!("the command `{name}` is not found");
                return if step == 0 { Err(error) } else { Ok(None) };
            };
            let own = name.rsplit('/').next().unwrap_or_default();
            if is_python(own) {
                return Self::with_flags(program, words).map(Some);
            } else if own == "env" {
                skip_env(&mut words)?;
            } else if let Some(line) = shebang(&program) {
                words =
                    line.into_iter().chain([program.display().to_string()]).chain(words).collect();
            } else {
                break;
            }
        }
        Ok(None)
    }

    fn with_flags(program: PathBuf, mut words: VecDeque<String>) -> Result<Self> {
        let mut is_safe = std::env::var_os("PYTHONSAFEPATH").is_some_and(|on| !on.is_empty());
        let mut first = PathBuf::from(".");
        'words: while let Some(word) = words.pop_front() {
            let Some(letters) = word.strip_prefix('-') else {
                let script = Path::new(&word).canonicalize().unwrap_or_default();
                first = if script.is_dir() { script } else { script.with_file_name("") };
                break;
            };
            match letters {
                "" => break,
                "-check-hash-based-pycs" => drop(words.pop_front()),
                _ => {}
            }
            for (index, letter) in letters.char_indices().filter(|_| !letters.starts_with('-')) {
                match letter {
                    'I' | 'E' => {
                        let python = program.display();
                        return Err(ignored(format!("{python} -{letter} ignores PYTHONPATH")));
                    }
                    'P' => is_safe = true,
                    'c' | 'm' => break 'words,
                    'W' | 'X' => {
                        words.drain(..usize::from(index + 1 == letters.len()).min(words.len()));
                        break;
                    }
                    _ => {}
                }
            }
        }
        Ok(Self { program, first: (!is_safe).then_some(first) })
    }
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
            "PYTHONPATH" | "-" | "-i" | "--ignore-environment" => {
                let error = ignored(format_args!("`env {word}` takes it off PYTHONPATH"));
                return Err(error.advise("put `env` before vllm-patch"));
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
    let mut start = Vec::new();
    std::fs::File::open(script).ok()?.take(4096).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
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
