//! Starts a coverage file for a command that is about to run.

use std::collections::BTreeSet;
use std::io::{BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use super::format::{
    self, Header, MAGIC, VERSION, Watched, WrittenFile, WrittenLine, WrittenPatch,
};
use crate::base::{Error, Result, invalid, refused};
use crate::engine::{Authorship, Environment, Report};
use crate::launch::leave_open;
use crate::plan::Outcome;
use crate::python::{Probe, Signal, Weight, probes};
use crate::store::startup;

/// Has `command` record at `path` which lines of the patches in `report` run.
pub fn start(
    path: &Path,
    environment: &Environment,
    report: &Report,
    command: &mut Command,
) -> Result<()> {
    let overlay = report.overlay.as_ref().expect("it was synced to an overlay");
    if !startup::is_current(overlay) {
        let error = refused!("{} is an earlier version's, and read-only", overlay.display());
        return Err(error.advise("to record coverage, build it again with this version"));
    }
    let files = environment.clone().overlay(overlay).authorship()?;
    let row = serde_json::to_string(&header(report, &files)?).map_err(Error::invalid)? + "\n";
    leave_open(open(path, &row)?)?;
    command.env("VPATCH_COVERAGE", path.canonicalize()?);
    // With a cached graph, torch.compile does not read the model, and its code would seem unused.
    command.env("VLLM_DISABLE_COMPILE_CACHE", "1");
    Ok(())
}

/// Starts the file anew, or joins the commands that are recording the same patches in it. It stays
/// locked for as long as it is open.
fn open(path: &Path, header: &str) -> Result<std::fs::File> {
    let shown = path.display();
    if path.exists() && !path.is_file() {
        return Err(invalid!("--coverage needs a regular file, and {shown} is none"));
    }
    let mut file = fs_err::OpenOptions::new().read(true).append(true).create(true).open(path)?;
    // Where there are no locks, nobody is known to use it.
    let is_in_use = matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
    if is_in_use {
        file.lock_shared()?;
    }
    let first = format::next_row(&mut BufReader::new(&file))?;
    if !first.is_empty() && !first.starts_with(MAGIC.as_bytes()) {
        let error = invalid!("{shown} is not a coverage file, so it is not written over");
        return Err(error.advise("give --coverage the name of a new file"));
    } else if !is_in_use {
        file.set_len(0)?;
        file.write_all(header.as_bytes())?;
        _ = file.lock_shared();
    } else if first != header.as_bytes() {
        let error = refused!("a command with other patches is still recording in {shown}");
        return Err(error.advise("give --coverage another file, or stop that command"));
    }
    Ok(file.into_file())
}

fn header(report: &Report, files: &[Authorship]) -> Result<Header> {
    let reports = report.packages.iter().flat_map(|package| &package.patches);
    let in_force = reports.filter(|patch| {
        !patch.automatic && !patch.is_passed_over() && patch.outcome != Outcome::RolledBack
    });
    let patches = in_force.map(|patch| WrittenPatch { name: patch.name.clone(), files: vec![] });
    let (mut patches, mut watched) = (Vec::from_iter(patches), Vec::new());
    for file in files {
        let is_python = file.name.ends_with(".py");
        let text = String::from_iter(file.lines.iter().map(|line| format!("{}\n", line.text)));
        let probes = if is_python { probes(&text, &file.original) } else { Vec::new() };
        let mut signals = BTreeSet::new();
        for patch in &mut patches {
            let Some(change) = file.patches.get(&patch.name) else { continue };
            let deletions = if change.deletes { deletions(file, &probes) } else { Vec::new() };
            signals.extend(deletions.iter().map(|def| def.unwrap_or(1)));
            let is_own = |line: usize| file.lines[line - 1].patch.as_ref() == Some(&patch.name);
            let own = file.lines.iter().zip(&probes).filter(|(line, _)| is_own(line.line));
            let lines = Vec::from_iter(own.filter_map(|(line, probe)| {
                Some(WrittenLine {
                    line: line.line,
                    text: line.text.clone(),
                    probe: probe.clone()?,
                })
            }));
            for WrittenLine { probe, .. } in &lines {
                signals.extend(probe.function.as_ref().map(|function| function.line));
                if let Signal::Line { first, last, .. } = probe.signal {
                    signals.extend(first..=last);
                }
            }
            let unobservable = lines.is_empty().then(|| match () {
                _ if !is_python => "it is not a Python module",
                _ if !change.adds => "the patch adds no line to it",
                _ if (1..=file.lines.len()).any(is_own) => "the patch's lines have nothing to run",
                _ => "later changes have replaced the patch's lines",
            });
            patch.files.push(WrittenFile {
                name: file.name.clone(),
                watched: (!lines.is_empty() || !deletions.is_empty()).then_some(watched.len()),
                deletions,
                unobservable: unobservable.map(str::to_owned),
                lines,
            });
        }
        if !signals.is_empty() {
            let (path, now) = (fs_err::canonicalize(&file.path)?, fs_err::metadata(&file.path)?);
            let stamp = (now.len(), now.mtime() * 1_000_000_000 + now.mtime_nsec());
            watched.push(Watched { path, stamp, lines: Vec::from_iter(signals) });
        }
    }
    Ok(Header { vllm_patch_coverage: VERSION, watched, patches })
}

/// The def of each line of code that is gone with nothing in its place, by where that def now starts.
fn deletions(file: &Authorship, now: &[Option<Probe>]) -> Vec<Option<usize>> {
    let before = if now.is_empty() { Vec::new() } else { probes(&file.original, &file.original) };
    let kept = file.lines.iter().map(|line| line.original_line);
    let neighbours = [Some(0)].into_iter().chain(kept).chain([Some(before.len() + 1)]);
    let gaps =
        neighbours.tuple_windows().filter_map(|(above, below)| before.get(above?..below? - 1));
    let start_of = |name: &str| {
        let mut defs = now.iter().flatten().flat_map(|probe| &probe.function);
        defs.find(|def| def.name == name).map(|def| def.line)
    };
    let gone = gaps.flatten().flatten().filter(|probe| probe.weight == Weight::Statement);
    gone.map(|probe| start_of(&probe.function.as_ref()?.name)).unique().collect()
}
