//! The edits that undo an edit.

use super::{Edit, Op};
use crate::diff::{Diff, Section};
use crate::edit::{Alternative, Hunk, Pick, Side, TextOp};

impl Edit {
    /// Edits that may undo this one, to be tried in order. There are none for an edit that does not
    /// hold what it takes away. Their results are guesses, which the caller must test.
    pub fn inverses(&self) -> Vec<Self> {
        let replace = |old: &str, new: &str, within: &[String]| {
            let one_of =
                vec![Alternative { old: old.into(), new: new.into(), within: within.into() }];
            Op::Text(TextOp::Replace { one_of, pick: Pick::All })
        };
        let ops = match &self.op {
            Op::Text(TextOp::Replace { one_of, .. }) => {
                let undoable = one_of.iter().filter(|one| !one.new.is_empty());
                undoable.map(|one| replace(&one.new, &one.old, &one.within)).collect()
            }
            Op::Text(TextOp::Insert { side, anchor, text, .. }) => {
                let both =
                    if *side == Side::Before { [&**text, anchor] } else { [anchor, &**text] };
                vec![replace(&both.concat(), anchor, &[]), replace(text, "", &[])]
            }
            Op::Diff(diff) => {
                let sections = diff.sections.iter().rev().map(reversed).collect();
                vec![Op::Diff(Diff { sections, ..diff.clone() })]
            }
            _ => Vec::new(),
        };
        let edit = |op| Self { within: self.within.clone(), ..Self::new(self.file.clone(), op) };
        ops.into_iter().map(edit).collect()
    }
}

fn reversed(section: &Section) -> Section {
    Section {
        from: section.to.clone(),
        to: section.from.clone(),
        hunks: section.hunks.iter().map(Hunk::reversed).collect(),
        blobs: section.blobs.clone().map(|[old, new]| [new, old]),
        executable: None,
        ..section.clone()
    }
}
