//! Has CPython itself judge the Python files that a plan changes.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};

use crate::error::{Error, Result};
use crate::hash::Sha256;
use crate::path::RelPath;
use crate::plan::Plan;

/// Checks the changed Python files for which `is_new` holds, in one run of `python`, and fails the
/// edits that are at fault.
pub fn run(
    python: &Path,
    plans: &mut [&mut Plan],
    is_new: impl Fn(usize, &RelPath, Sha256) -> bool,
) -> Result<()> {
    let mut files = Vec::new();
    for (index, plan) in plans.iter().enumerate() {
        // An edit that missed may be the one that defines a name, and its file is no fair test.
        let edits = plan.patches.iter().flat_map(|patch| &patch.edits);
        let failed: std::collections::HashSet<_> =
            edits.filter(|e| e.outcome.is_failure()).filter_map(|e| e.file.as_ref()).collect();
        for (path, draft) in &plan.files {
            if path.is_python()
                && draft.is_changed()
                && !failed.contains(path)
                && draft.sha256().is_some_and(|sha256| is_new(index, path, sha256))
            {
                files.push((index, path.clone()));
            }
        }
    }
    if files.is_empty() {
        return Ok(());
    }
    let failed = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot run the Python check with {}: {cause}", python.display()))
            .advise("name an interpreter with --python, or skip the check with --no-python-check")
    };
    let mut child = Command::new(python)
        .args(["-I", "-S", "-B", "-c", include_str!("check.py")])
        .arg(std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4)).to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| failed(&error))?;
    // The script reads all its input before it prints, so the pipes cannot block each other.
    let sent = child.stdin.take().map_or(Ok(()), |stdin| send(stdin, plans, &files));
    let output = child.wait_with_output().map_err(|error| failed(&error))?;
    if !output.status.success() {
        return Err(failed(&format_args!(
            "{} {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    sent.map_err(|error| failed(&error))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let faults = stdout.lines().map(|line| parse(line, &files).ok_or_else(|| failed(&line)));
    let mut faults = faults.collect::<Result<Vec<_>>>()?;
    faults.sort();
    for ((index, path), kind, number, message) in faults {
        match kind {
            "fault" => plans[*index].blame(path, number, message),
            _ => plans[*index].notes.push(format!(
                "{path} was not checked: {} cannot compile its original either",
                python.display()
            )),
        }
    }
    Ok(())
}

fn send(stdin: ChildStdin, plans: &[&mut Plan], files: &[(usize, RelPath)]) -> io::Result<()> {
    let mut stdin = BufWriter::new(stdin);
    for (index, path) in files {
        let draft = &plans[*index].files[path];
        let (new, old) = (
            draft.bytes().unwrap_or_default(),
            draft.original.as_ref().map(|file| &file.bytes[..]),
        );
        writeln!(stdin, "{} {}", new.len(), old.map_or(-1, |old| old.len() as isize))?;
        stdin.write_all(&new)?;
        stdin.write_all(old.unwrap_or_default())?;
    }
    stdin.flush()
}

fn parse<'a, T>(line: &'a str, files: &'a [T]) -> Option<(&'a T, &'a str, usize, &'a str)> {
    let mut fields = line.splitn(4, ' ');
    let file = files.get(fields.next()?.parse::<usize>().ok()?)?;
    Some((file, fields.next()?, fields.next()?.parse().ok()?, fields.next()?))
}
