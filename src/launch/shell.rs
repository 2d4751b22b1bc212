//! Reads a shell script for the usual ways to lose the overlay before the server starts.
//!
//! It is no shell: it sees simple commands, and neither loops nor what a variable holds.

use itertools::Itertools;

use super::interpreter::ignored;
use crate::base::Result;

/// Words that come before a command without changing what it gets.
const TRANSPARENT: &[&str] = &["if", "then", "else", "do", "{", "(", "exec", "nohup", "time"];

/// The commands of `script` that may start the server: its last, one that it `exec`s, and any that
/// names vLLM. A script that takes the overlay off `PYTHONPATH` for good is refused.
pub fn server_commands(script: &str) -> Result<Vec<Vec<String>>> {
    let all = commands(script);
    let (mut found, mut may_restore) = (Vec::new(), false);
    for (index, command) in all.iter().enumerate() {
        let start = command.iter().position(|word| !TRANSPARENT.contains(&&**word));
        let (before, words) = command.split_at(start.unwrap_or(command.len()));
        let is_for_good = match words.first().map(String::as_str) {
            Some("export" | "declare" | "unset") => true,
            _ => words.iter().all(|word| is_assignment(word)),
        };
        let drops = |word: &&String| {
            (words[0] == "unset" && *word == "PYTHONPATH") || replaces_python_path(word)
        };
        if let Some(word) = words.iter().find(drops).filter(|_| is_for_good && !may_restore) {
            let verb = if word == "PYTHONPATH" { "unsets" } else { "replaces" };
            return Err(ignored(format_args!("its script {verb} PYTHONPATH")).advise(KEEP_IT));
        }
        // A script that has tested the variable, or saved it, knows what it does.
        may_restore |= words.iter().any(|word| reads_it(word) && !word.starts_with("PYTHONPATH="));
        let names_vllm = |word: &String| {
            word.rsplit('/').next().and_then(|name| name.split('.').next()) == Some("vllm")
        };
        let is_last = all[index + 1..]
            .iter()
            .flatten()
            .all(|word| ["fi", "done", "}", ")"].contains(&&**word));
        let is_server =
            is_last || before.iter().any(|word| word == "exec") || words.iter().any(names_vllm);
        if is_server && !is_for_good && !may_restore {
            // An assignment before a command does what `env` does.
            let env = words.first().filter(|word| is_assignment(word)).map(|_| "env".to_owned());
            found.push(env.into_iter().chain(words.iter().cloned()).collect());
        }
    }
    Ok(found)
}

pub const KEEP_IT: &str =
    "keep what it holds, as in PYTHONPATH=\"$PYTHONPATH:DIR\"; or set it before vllm-patch starts";

/// Whether this word sets `PYTHONPATH` to something that lacks its present value.
pub fn replaces_python_path(word: &str) -> bool {
    word.starts_with("PYTHONPATH=") && !reads_it(word)
}

fn reads_it(word: &str) -> bool {
    word.contains("$PYTHONPATH") || word.contains("${PYTHONPATH")
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

/// The words of each command. A line that ends inside quotes is left out.
fn commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ").replace(';', " ; ");
    let is_end = |word: &String| [";", "&&", "||", "|", "&"].contains(&&**word);
    let lines = script.lines().filter_map(shlex::split).collect_vec();
    let all = lines.iter().flat_map(|line| line.split(is_end));
    all.filter(|words| !words.is_empty()).map(<[String]>::to_vec).collect()
}
