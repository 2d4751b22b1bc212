//! Has CPython itself compile files, through `check.py`.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};

use crate::base::{Error, Result, parallel};

/// What is wrong with one of the files.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub file: usize,
    /// This interpreter cannot compile the file's original either.
    pub is_in_original: bool,
    pub line: usize,
    pub message: String,
    /// The name that is not defined.
    pub name: Option<String>,
}

/// A file as it is to be, and its original.
pub type Revised<'a> = (Cow<'a, [u8]>, Option<&'a [u8]>);

/// The faults that these files have and their originals lack, in order.
pub fn findings(python: &Path, files: &[Revised]) -> Result<Vec<Finding>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let failed = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot run the Python check with {}: {cause}", python.display()))
            .advise("name an interpreter with --python, or skip the check with --no-python-check")
    };
    let mut child = Command::new(python)
        .args(["-I", "-S", "-B", "-c", include_str!("check.py"), &parallel::cores(4).to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| failed(&error))?;
    // The script reads all its input before it prints, so the pipes cannot block each other.
    let sent = child.stdin.take().map_or(Ok(()), |stdin| send(stdin, files));
    let output = child.wait_with_output().map_err(|error| failed(&error))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    if !output.status.success() {
        return Err(failed(&format_args!("{} {}", output.status, stderr.trim())));
    }
    sent.map_err(|error| failed(&error))?;
    let fault =
        |line| parse(line).filter(|fault| fault.file < files.len()).ok_or_else(|| failed(&line));
    let mut faults = stdout.lines().map(fault).collect::<Result<Vec<_>>>()?;
    faults.sort();
    Ok(faults)
}

fn send(stdin: ChildStdin, files: &[Revised]) -> io::Result<()> {
    let mut stdin = BufWriter::new(stdin);
    for (new, old) in files {
        writeln!(stdin, "{} {}", new.len(), old.map_or(-1, |old| old.len() as isize))?;
        stdin.write_all(new)?;
        stdin.write_all(old.unwrap_or_default())?;
    }
    stdin.flush()
}

fn parse(line: &str) -> Option<Finding> {
    let mut fields = line.splitn(4, ' ');
    let [file, kind, line, message] =
        [fields.next()?, fields.next()?, fields.next()?, fields.next()?];
    Some(Finding {
        file: file.parse().ok()?,
        is_in_original: kind == "unchecked",
        line: line.parse().ok()?,
        message: message.to_owned(),
        name: message.split('`').nth(1).filter(|_| kind == "undefined").map(str::to_owned),
    })
}
