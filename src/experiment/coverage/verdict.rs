//! Judges each patch by the lines that it wrote.

use std::collections::BTreeSet;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use super::events::Gap;
use super::events::{Events, Process};
use super::format::{Header, Watched, WrittenFile, WrittenLine, WrittenPatch};
use crate::base::table::counted;
use crate::base::{Finding, Result, Severity, open_input, refused};
use crate::python::Weight;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Ran,
    PartlyRan,
    NeverRan,
    NeverImported,
    NotObservable,
}

/// What a coverage file says so far.
#[derive(Serialize)]
pub struct Coverage {
    pub patches: Vec<PatchCoverage>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
pub struct PatchCoverage {
    pub name: String,
    pub coverage: Verdict,
    /// Why nothing can be observed, where its files do not say.
    pub reason: Option<&'static str>,
    /// Those in which the lines ran that it is judged by.
    pub processes: BTreeSet<Process>,
    pub files: Vec<FileCoverage>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
pub struct FileCoverage {
    pub file: String,
    /// Where it was as the command ran, if it has lines.
    pub path: Option<PathBuf>,
    pub lines: Vec<LineCoverage>,
    /// Why it has none.
    pub reason: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
pub struct LineCoverage {
    pub line: usize,
    pub text: String,
    pub function: Option<String>,
    pub ran: bool,
    pub why: Option<Gap>,
    #[serde(skip)]
    weight: Weight,
    #[serde(skip)]
    processes: BTreeSet<Process>,
}

impl Coverage {
    /// With `is_strict`, every warning is an error.
    pub fn read(path: &Path, is_strict: bool) -> Result<Self> {
        let mut file = BufReader::new(open_input(path)?);
        let Header { watched, patches, .. } = Header::read(&mut file, path)?;
        let events = Events::read(&mut file)?;
        if events.started == 0 {
            let error = refused!("no Python process has recorded anything in {}", path.display());
            return Err(error.advise("the command's Pythons must inherit PYTHONPATH and VPATCH_COVERAGE, and be able to write to that file"));
        }
        let patches = Vec::from_iter(patches.into_iter().map(|one| judge(one, &watched, &events)));
        let unused = patches.iter().filter_map(PatchCoverage::finding);
        let severity = if is_strict { Severity::Error } else { Severity::Warning };
        let findings = doubts(&events, &watched).chain(unused);
        Ok(Self { findings: findings.map(|one| Finding { severity, ..one }).collect(), patches })
    }
}

/// The reasons that the events may be incomplete.
fn doubts(events: &Events, watched: &[Watched]) -> impl Iterator<Item = Finding> {
    let displaced = events.displaced.iter().map(|Process { pid, name }| {
        format!(
            "another tracer, such as a debugger or coverage.py, took over process {pid} ({name})"
        )
    });
    let changed = events.changed.iter().filter_map(|&file| watched.get(file));
    let changed = changed.map(|file| format!("{} changed as the command ran", file.path.display()));
    let damaged = (events.damaged > 0)
        .then(|| format!("{} of the file cannot be read", counted(events.damaged as u64, "row")));
    displaced.chain(changed).chain(damaged).map(|message| Finding::warning("untraced", message))
}

fn judge(patch: WrittenPatch, watched: &[Watched], events: &Events) -> PatchCoverage {
    let has_live_deletion = patch.files.iter().any(|WrittenFile { watched, deletions, .. }| {
        watched.is_some_and(|file| deletions.iter().any(|&def| events.was_entered(file, def)))
    });
    let files = patch.files.into_iter().map(|file| {
        let WrittenFile { name, watched: index, lines, unobservable, .. } = file;
        let lines = lines.into_iter().map(|WrittenLine { line, text, probe }| {
            let seen = events.judge(index.unwrap_or_default(), &probe);
            let (why, processes) = (seen.err(), seen.cloned().unwrap_or_default());
            let (function, weight) = (probe.function.map(|one| one.name), probe.weight);
            LineCoverage { line, text, function, ran: why.is_none(), why, weight, processes }
        });
        let path = index.and_then(|index| Some(watched.get(index)?.path.clone()));
        FileCoverage { file: name, path, lines: lines.collect(), reason: unobservable }
    });
    let files = Vec::from_iter(files);
    let lines = || files.iter().flat_map(|file| &file.lines);
    let heaviest = lines().map(|line| line.weight).max();
    let decisive = || lines().filter(|line| Some(line.weight) == heaviest);
    let is_missed = |line: &LineCoverage| line.why.is_some_and(|why| !why.is_unobservable());
    let (coverage, reason) = match heaviest {
        None if files.is_empty() => (Verdict::NotObservable, Some("the patch changes no file")),
        None => (Verdict::NotObservable, None),
        _ if has_live_deletion && !decisive().any(|line| line.ran) => {
            (Verdict::NotObservable, Some("the patch also deletes lines from code that ran"))
        }
        _ if decisive().all(|line| line.why == Some(Gap::NeverImported)) => {
            (Verdict::NeverImported, None)
        }
        Some(Weight::Import) => (Verdict::NotObservable, Some("the patch only changes imports")),
        _ if decisive().all(is_missed) => (Verdict::NeverRan, None),
        _ if !decisive().any(|line| line.ran) => (Verdict::NotObservable, None),
        _ if lines().any(is_missed) => (Verdict::PartlyRan, None),
        _ => (Verdict::Ran, None),
    };
    let processes = decisive().flat_map(|line| line.processes.clone());
    let processes = processes.filter(|_| coverage != Verdict::NotObservable).collect();
    PatchCoverage { name: patch.name, coverage, reason, processes, files }
}

impl PatchCoverage {
    fn finding(&self) -> Option<Finding> {
        let (code, message) = match self.coverage {
            Verdict::NeverRan => ("never-ran", "its code never ran"),
            Verdict::NeverImported => ("never-imported", "no process imported its code"),
            _ => return None,
        };
        Some(Finding { patch: Some(self.name.clone()), ..Finding::warning(code, message) })
    }
}
