//! Which Python a command starts, and whether it gets our `PYTHONPATH`, as far as the command's
//! words, its `#!` line and its shell scripts tell.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::shell;
use crate::base::{Error, Finding, Result, invalid, refused};
use crate::tree::on_path;

/// Scripts and `env` may start each other no deeper than this.
const MOST_STEPS: usize = 12;
/// No more scripts than this are read, and no more of each than this many bytes.
const MOST_SCRIPTS: usize = 32;
const SCRIPT: u64 = 64 << 10;
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh"];
/// Programs that run the command among their arguments.
const LAUNCHERS: &[&str] = &[
    "chrt",
    "dumb-init",
    "gosu",
    "ionice",
    "nice",
    "nohup",
    "nsys",
    "numactl",
    "setsid",
    "srun",
    "stdbuf",
    "taskset",
    "timeout",
    "tini",
    "uv",
];
const KEEP_IT: &str =
    "keep what it holds, as in PYTHONPATH=\"$PYTHONPATH:DIR\"; or set it before vllm-patch starts";

/// The Python that a command starts.
pub struct Interpreter {
    pub program: PathBuf,
    /// The file that it runs, if it is given one.
    pub script: Option<PathBuf>,
}

/// Follows a command from one program to the next.
#[derive(Default)]
pub struct Follower {
    /// The Pythons in its scripts that go without the overlay, and may not be the server.
    pub warnings: Vec<Finding>,
    scripts: usize,
}

/// Where a command leads.
#[derive(Default)]
struct Destination {
    /// `None` if that cannot be known, as for a shell script, whose other lines may choose it.
    interpreter: Option<Interpreter>,
    starts_python: bool,
    /// What takes the overlay away.
    loss: Option<String>,
}

impl Follower {
    /// The command's Python, if that can be known. One that is sure to go without the overlay is refused.
    pub fn interpreter(&mut self, command: &[OsString]) -> Result<Option<Interpreter>> {
        let words =
            VecDeque::from_iter(command.iter().map(|word| word.to_string_lossy().into_owned()));
        if let Some(name) = words.front().filter(|name| find_program(name).is_none()) {
            return Err(invalid!("the command `{name}` is not found"));
        }
        let Destination { interpreter, loss, .. } = self.follow(words);
        loss.map_or(Ok(interpreter), |why| Err(ignored(why).advise(KEEP_IT)))
    }

    fn follow(&mut self, mut words: VecDeque<String>) -> Destination {
        let (mut end, mut is_launched) = (Destination::default(), false);
        for _ in 0..MOST_STEPS {
            let Some(name) = words.pop_front() else { break };
            let (own, program) = (file_name(&name), find_program(&name));
            end.starts_python |= is_python(own) || own == "vllm";
            if is_python(own) {
                match script_of(&name, words) {
                    Err(why) => end.loss = end.loss.or(Some(why)),
                    Ok(_) if is_launched => {}
                    Ok(script) => {
                        end.interpreter = program.map(|program| Interpreter { program, script })
                    }
                }
                break;
            } else if own == "env" {
                end.loss = end.loss.or(skip_env(&mut words).err());
            } else if SHELLS.contains(&own) {
                self.follow_script(words, &mut end);
                break;
            } else if LAUNCHERS.contains(&own) {
                let is_program = |word: &String| {
                    let own = file_name(word);
                    is_python(own)
                        || own == "env"
                        || SHELLS.contains(&own)
                        || find_program(word).is_some()
                };
                words = words.into_iter().skip_while(|word| !is_program(word)).collect();
                is_launched = true;
            } else if let Some((line, script)) = program.and_then(|at| Some((shebang(&at)?, at))) {
                words =
                    line.into_iter().chain([script.display().to_string()]).chain(words).collect();
            } else {
                break;
            }
        }
        end
    }

    /// Follows each command of the script that a shell with these arguments runs.
    fn follow_script(&mut self, arguments: VecDeque<String>, end: &mut Destination) {
        self.scripts += 1;
        let Some((file, text)) = shell_script(arguments).filter(|_| self.scripts <= MOST_SCRIPTS)
        else {
            return;
        };
        let place = file.as_ref().map_or("its script".into(), |file| file.display().to_string());
        let folder = file.and_then(|file| std::path::absolute(file).ok()).unwrap_or_default();
        for command in shell::commands(&text, &folder.with_file_name("")) {
            let Destination { starts_python, loss, .. } = self.follow(command.words.into());
            end.starts_python |= starts_python;
            let Some(why) = loss.filter(|_| starts_python) else { continue };
            let why = format!("for `{}` in {place}, {why}", command.program);
            if command.is_the_server {
                end.loss.get_or_insert(why);
            } else {
                let message = format!("a part of the command runs without the patches: {why}");
                self.warnings.push(Finding::warning("overlay", message).advise(KEEP_IT));
            }
        }
    }
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
}

fn find_program(name: &str) -> Option<PathBuf> {
    match name.contains('/') {
        true => Some(PathBuf::from(name)).filter(|path| path.is_file()),
        false => on_path(name).next(),
    }
}

/// The script among a Python's arguments, or else the option that makes it ignore `PYTHONPATH`.
fn script_of(python: &str, mut words: VecDeque<String>) -> Result<Option<PathBuf>, String> {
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
                'I' | 'E' => return Err(format!("{python} -{letter} ignores PYTHONPATH")),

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

/// The text that a shell with these arguments runs: that after `-c`, or a file's, with that file.
fn shell_script(mut words: VecDeque<String>) -> Option<(Option<PathBuf>, String)> {
    let mut is_inline = false;
    while let Some(word) = words.pop_front() {
        if !word.starts_with(['-', '+']) {
            return Some(if is_inline {
                (None, word)
            } else {
                (Some(PathBuf::from(&word)), start_of(word.as_ref())?)
            });
        }
        let letters = if word.starts_with("--") { "" } else { &word };
        is_inline |= letters.contains('c');
        words.drain(..usize::from(letters.ends_with(['o', 'O'])).min(words.len()));
    }
    None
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
/// The error says how one of them takes the overlay away.
fn skip_env(words: &mut VecDeque<String>) -> Result<(), String> {
    let mut outcome = Ok(());
    while words.front().is_some_and(|word| word.starts_with('-') || word.contains('=')) {
        let mut word = words.pop_front().unwrap_or_default();
        if word == "-u" || word == "--unset" {
            word = format!("-u{}", words.pop_front().unwrap_or_default());
        }
        let unset = word.strip_prefix("-u").or(word.strip_prefix("--unset="));
        let loss = match unset.or(word.split_once('=').map(|(name, _)| name)).unwrap_or(&word) {
            "PYTHONPATH" if unset.is_some() => "PYTHONPATH is unset",
            "PYTHONPATH" if shell::replaces_python_path(&word) => "PYTHONPATH is replaced",
            "-" | "-i" | "--ignore-environment" => "`env -i` takes it off PYTHONPATH",
            "-S" | "--" => continue,
            name => {
                if name == "PATH" || name.starts_with('-') {
                    words.clear();
                }
                continue;
            }
        };
        outcome = outcome.and(Err(loss.into()));
    }
    outcome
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
