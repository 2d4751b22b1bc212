//! Plays through `import X` in a new process, as Python's import system would.

use super::graph::{Action, Graph, Id, Take};

/// Python's own limit on recursion ends a chain of imports before this.
const MAX_DEPTH: usize = 400;
/// A module that failed is run again by the next import of it, so the work must be bounded.
const MAX_STEPS: usize = 1 << 20;

/// A member was taken from a module that had not got as far as binding it.
pub struct Cycle<'a> {
    pub take: &'a Take,
    /// The modules that were loading, outermost first, each with the place that it had reached.
    pub stack: Vec<(Id, usize)>,
    /// Every import that had run by then, in order.
    pub trail: Vec<(Id, usize)>,
}

#[derive(Clone, Copy)]
enum State {
    Absent,
    /// With its index in the stack.
    Loading(usize),
    Loaded,
}

struct Process<'a> {
    graph: &'a Graph<'a>,
    takes_branches: bool,
    states: Vec<State>,
    stack: Vec<(Id, usize)>,
    trail: Vec<(Id, usize)>,
}

/// `None` for a guarded import that fails for another reason.
type Raised<'a> = Option<Cycle<'a>>;

impl Graph<'_> {
    /// The cycle that makes `import entry` fail, if one does: first if no import that depends on the
    /// machine runs or succeeds, and then if all do.
    pub fn cycles_from(&self, entry: Id) -> [Option<Cycle<'_>>; 2] {
        [false, true].map(|takes_branches| self.cycle_from(entry, takes_branches))
    }

    fn cycle_from(&self, entry: Id, takes_branches: bool) -> Option<Cycle<'_>> {
        let (states, (stack, trail)) = (vec![State::Absent; self.nodes.len()], Default::default());
        let mut process = Process { graph: self, takes_branches, states, stack, trail };
        let cycle = process.load(entry).err()??;
        Some(Cycle { trail: process.trail, ..cycle })
    }
}

impl<'a> Process<'a> {
    fn load(&mut self, id: Id) -> Result<(), Raised<'a>> {
        let is_absent = |this: &Self| matches!(this.states[id], State::Absent);
        if let (true, Some(parent)) = (is_absent(self), self.graph.nodes[id].parent) {
            self.load(parent)?;
        }
        if !is_absent(self) || self.stack.len() > MAX_DEPTH || self.trail.len() > MAX_STEPS {
            return Ok(());
        }
        self.states[id] = State::Loading(self.stack.len());
        self.stack.push((id, 0));
        let result = self.run(id);
        self.stack.pop();
        self.states[id] = if result.is_ok() { State::Loaded } else { State::Absent };
        result
    }

    fn run(&mut self, id: Id) -> Result<(), Raised<'a>> {
        // The ends of the blocks that were left by an error.
        let (mut failed, depth) = (Vec::new(), self.stack.len() - 1);
        for step in self.graph.nodes[id].steps.iter().flatten() {
            let is_skipped = failed.last().is_some_and(|&end| step.at < end)
                || step.after.is_some_and(|(end, has_failed)| failed.contains(&end) != has_failed)
                || (step.is_optional && !self.takes_branches);
            if is_skipped {
                continue;
            }
            self.stack[depth].1 = step.at;
            self.trail.push((id, step.at));
            match self.act(&step.action) {
                Err(cycle)
                    if cycle
                        .as_ref()
                        .is_none_or(|one| step.catches[usize::from(one.take.is_attribute)]) =>
                {
                    failed.push(step.caught_until)
                }
                result => result?,
            }
        }
        Ok(())
    }

    fn act(&mut self, action: &'a Action) -> Result<(), Raised<'a>> {
        match *action {
            Action::Load(module) => self.load(module),
            Action::MayFail if self.takes_branches => Ok(()),
            Action::Fail | Action::MayFail => Err(None),
            Action::Take(ref take) => match (self.states[take.module], take.submodule) {
                (State::Loading(depth), _) if !take.lacking.contains(&self.stack[depth].1) => {
                    Ok(())
                }
                (State::Loading(_), Some(submodule)) => self.load(submodule),
                (State::Loading(_), None) => {
                    Err(Some(Cycle { take, stack: self.stack.clone(), trail: Vec::new() }))
                }
                _ => Ok(()),
            },
        }
    }
}
