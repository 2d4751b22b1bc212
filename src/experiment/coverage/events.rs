//! What the events of a coverage file say of each line.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::BufRead;

use serde::Serialize;

use super::format::{self, Event, EventKind};
use crate::base::Result;
use crate::python::{Probe, Signal};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Process {
    pub pid: u32,
    /// As `ps` shows it.
    pub name: String,
}

/// Why a line was not seen to run.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gap {
    NeverImported,
    NeverCalled,
    NotReached,
    /// torch.compile has read it.
    Compiled,
    /// It is in a kernel of Triton or the like.
    Kernel,
    /// Python before 3.12 reports this branch of an expression whether or not it is taken.
    Branch,
    /// The tracer was displaced, or the file changed.
    Untraced,
}

impl Gap {
    /// Whether the line may have run all the same.
    pub fn is_unobservable(self) -> bool {
        matches!(self, Self::Compiled | Self::Kernel | Self::Branch | Self::Untraced)
    }
}

#[derive(Default)]
pub struct Events {
    /// The processes that have reported each event, by its file and line.
    seen: HashMap<(EventKind, usize, usize), BTreeSet<Process>>,
    imported: HashSet<usize>,
    pub changed: BTreeSet<usize>,
    pub started: usize,
    has_old_python: bool,
    pub displaced: BTreeSet<Process>,
    /// The rows that cannot be read.
    pub damaged: usize,
}

impl Events {
    pub fn read(file: &mut impl BufRead) -> Result<Self> {
        let mut events = Self::default();
        loop {
            let row = format::next_row(file)?;
            // A row without its end is being written just now.
            if !row.ends_with(b"\n") {
                return Ok(events);
            }
            match serde_json::from_slice(&row) {
                Ok(event) => events.add(event),
                Err(_) => events.damaged += 1,
            }
        }
    }

    fn add(&mut self, Event { event, pid, process, file, lines }: Event) {
        let process = Process { pid, name: process };
        match event {
            EventKind::Start => self.started += 1,
            EventKind::StartOld => (self.started, self.has_old_python) = (self.started + 1, true),
            EventKind::Import => _ = self.imported.insert(file),
            EventKind::Changed => _ = self.changed.insert(file),
            EventKind::Displaced => _ = self.displaced.insert(process.clone()),
            _ => {}
        }
        for line in lines {
            self.seen.entry((event, file, line)).or_default().insert(process.clone());
        }
    }

    /// Whether the def at this line of a watched file was entered, or with `None` the module.
    pub fn was_entered(&self, file: usize, def: Option<usize>) -> bool {
        let is_seen = |def| {
            let mut events = [EventKind::Call, EventKind::Compiled].into_iter();
            events.any(|event| self.seen.contains_key(&(event, file, def)))
        };
        def.map_or(self.imported.contains(&file), is_seen)
    }

    /// The processes in which a line of a watched file ran.
    pub fn judge(&self, file: usize, probe: &Probe) -> Result<&BTreeSet<Process>, Gap> {
        let seen = |event, line| self.seen.get(&(event, file, line));
        let def = probe.function.as_ref().map(|function| function.line);
        let (event, line) = match probe.signal {
            Signal::Call => (EventKind::Call, def.unwrap_or_default()),
            Signal::Lambda => (EventKind::Lambda, def.unwrap_or_default()),
            // A line with no bytecode, such as the rest of a string, runs with the one that has it.
            Signal::Line { at, first, last } => {
                let mut lines = (first..=at).rev().chain(at..=last);
                let line = lines.find(|&line| seen(EventKind::Import, line).is_some());
                (EventKind::Line, line.unwrap_or(at))
            }
        };
        if self.changed.contains(&file) {
            Err(Gap::Untraced)
        } else if let Some(processes) = seen(event, line) {
            if probe.is_first_branch && self.has_old_python {
                Err(Gap::Branch)
            } else {
                Ok(processes)
            }
        } else if !self.displaced.is_empty() || self.damaged > 0 {
            Err(Gap::Untraced)
        } else if !self.imported.contains(&file) {
            Err(Gap::NeverImported)
        } else if probe.function.as_ref().is_some_and(|function| function.is_kernel)
            || seen(EventKind::Kernel, line).is_some()
        {
            Err(Gap::Kernel)
        } else if seen(EventKind::Compiled, line).is_some() {
            Err(Gap::Compiled)
        } else if def.is_some_and(|def| seen(EventKind::Call, def).is_none()) {
            Err(Gap::NeverCalled)
        } else {
            Err(Gap::NotReached)
        }
    }
}
