//! Reads a shell script for the commands that it runs, and for what it does to `PYTHONPATH`.
//!
//! It is no shell: it sees simple commands, and neither branches nor what a variable holds.

use std::path::Path;

/// Words that come before a command without changing what it gets.
const TRANSPARENT: &[&str] = &["if", "then", "else", "do", "{", "(", "exec", "nohup", "time"];

/// One simple command of a script.
pub struct ShellCommand {
    /// As the script names it. Its arguments may hold a key, so messages leave them out.
    pub program: String,
    /// With an `env` before it that does what the script has done to its environment.
    pub words: Vec<String>,
    /// It is the script's last command, or is started by `exec`, or is vLLM.
    pub is_the_server: bool,
}

/// The commands of `script`, whose file is in `folder`. They end where it tests or saves
/// `PYTHONPATH`, since it then knows what it does.
pub fn commands(script: &str, folder: &Path) -> Vec<ShellCommand> {
    let all = simple_commands(&script.replace("$(dirname \"$0\")", &folder.to_string_lossy()));
    let is_closing = |word: &String| ["fi", "done", "}", ")"].contains(&&**word);
    let last = all.iter().rposition(|command| !command.iter().all(is_closing));
    let (mut found, mut exported) = (Vec::new(), Vec::<String>::new());
    for (index, command) in all.iter().enumerate() {
        let start = command.iter().position(|word| !TRANSPARENT.contains(&&**word));
        let (before, words) = command.split_at(start.unwrap_or(command.len()));
        if words.iter().any(|word| reads_it(word) && !word.starts_with("PYTHONPATH=")) {
            break;
        }
        let has = |wanted: &str| words.iter().any(|word| word == wanted);
        match words.first().map(String::as_str) {
            Some("unset" | "export") if has("PYTHONPATH") && (words[0] == "unset" || has("-n")) => {
                exported.push("--unset=PYTHONPATH".into());
            }
            first
                if matches!(first, Some("export" | "declare"))
                    || words.iter().all(|word| is_assignment(word)) =>
            {
                exported.extend(words.iter().filter(|word| replaces_python_path(word)).cloned());
            }
            _ => {
                let is_vllm = |word: &String| word.split('.').next() == Some("vllm");
                let program =
                    words.iter().find(|word| !is_assignment(word)).cloned().unwrap_or_default();
                let is_the_server = Some(index) == last
                    || before.iter().any(|word| word == "exec")
                    || program.rsplit('/').next() == Some("vllm")
                    || words.array_windows().any(|[flag, module]| flag == "-m" && is_vllm(module));
                let all =
                    ["env".to_owned()].into_iter().chain(exported.clone()).chain(words.to_vec());
                found.push(ShellCommand { program, words: all.collect(), is_the_server });
            }
        }
    }
    found
}

/// Whether this word sets `PYTHONPATH` to something that lacks its present value.
pub fn replaces_python_path(word: &str) -> bool {
    word.starts_with("PYTHONPATH=") && !reads_it(word)
}

fn reads_it(word: &str) -> bool {
    let names = word.split('$').skip(1).map(|rest| rest.trim_start_matches('{'));
    names.filter_map(|rest| rest.split(|c| !is_in_name(c)).next()).any(|name| name == "PYTHONPATH")
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.chars().all(is_in_name))
}

/// The words of each command. Here-documents are left out, and so is a line that ends inside quotes.
fn simple_commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ").replace(';', " ; ");
    let (mut all, mut lines) = (Vec::new(), script.lines());
    while let Some(line) = lines.next() {
        // Single quotes keep the shell from putting in the variable's value.
        let is_literal = line.split("PYTHONPATH='").nth(1).and_then(|rest| rest.split('\'').next());
        let line = if is_literal.is_some_and(reads_it) { &line.replace('$', "") } else { line };
        let words = shlex::split(line).unwrap_or_default();
        let is_end = |word: &String| [";", "&&", "||", "|", "&"].contains(&&**word);
        all.extend(words.split(is_end).filter(|words| !words.is_empty()).map(<[String]>::to_vec));
        let mut from_mark =
            words.iter().skip_while(|word| !word.starts_with("<<") || word.starts_with("<<<"));
        if let Some(end) = from_mark.find_map(|word| {
            Some(word.trim_start_matches(['<', '-'])).filter(|end| !end.is_empty())
        }) {
            lines.find(|line| line.trim() == end);
        }
    }
    all
}
