//! Checks that each statement of a merged body runs under the right conditions.

use std::collections::HashMap;

use itertools::Itertools;

use super::Objection;
use super::alignment::{REWORDED, is_unordered, similarity};
use super::statements::{Id, Versions};
use crate::python::{Role, Statement, first_word};

/// One version of a body, by its statements' ids.
struct Tree<'a> {
    order: Vec<Id>,
    statements: HashMap<Id, (&'a Statement, Option<Id>)>,
}

impl<'a> Tree<'a> {
    fn new(list: &'a [Statement], id: impl Fn(usize) -> Id) -> Self {
        let order = (0..list.len()).map(&id).collect_vec();
        let statements =
            list.iter().zip(&order).map(|(one, own)| (*own, (one, one.parent.map(&id))));
        Self { statements: statements.collect(), order }
    }

    fn get(&self, id: Id) -> Option<&'a Statement> {
        Some(self.statements.get(&id)?.0)
    }

    /// `None` if it lacks the statement.
    fn parent(&self, id: Id) -> Option<Option<Id>> {
        Some(self.statements.get(&id)?.1)
    }

    /// The blocks around a statement, innermost first.
    fn blocks(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(self.parent(id).flatten(), |&block| self.parent(block).flatten())
    }

    /// The statements of a statement's own block, above it and below it, nearest first.
    fn siblings(&self, id: Id) -> [Vec<Id>; 2] {
        let at = self.order.iter().position(|own| *own == id).unwrap_or_default();
        let is_sibling = |other: &Id| {
            self.parent(*other) == self.parent(id)
                && self.get(*other).is_some_and(|one| one.role != Role::Clause)
        };
        let (above, below) = (self.order[..at].iter().rev(), self.order[at + 1..].iter());
        [above.copied().filter(is_sibling).collect(), below.copied().filter(is_sibling).collect()]
    }
}

struct Trees<'a> {
    base: Tree<'a>,
    ours: Tree<'a>,
    theirs: Tree<'a>,
    result: Tree<'a>,
}

/// `ids` tell which statement each of `result` is. Returns the conditions that upstream has put on
/// our changes, as words.
pub fn check(
    versions: &Versions,
    result: &[Statement],
    ids: &[Id],
) -> Result<Vec<String>, Objection> {
    let trees = Trees {
        base: Tree::new(versions.base, Id::Base),
        ours: Tree::new(versions.ours, |index| versions.our_id(index)),
        theirs: Tree::new(versions.theirs, |index| versions.their_id(index)),
        result: Tree::new(result, |index| ids[index]),
    };
    let mut conditions = Vec::new();
    for (&id, statement) in ids.iter().zip(result) {
        if !trees.is_in_its_block(id) {
            let why = if trees.is_ours(id) {
                "under other conditions than in the patch"
            } else {
                "in another block than upstream has it"
            };
            return Err(Objection::new(format!("`{}` would be {why}", statement.text)));
        } else if trees.is_ours(id) {
            conditions.extend(trees.new_conditions(id, statement)?);
            trees.refuse_dead_code(id, statement)?;
            trees.refuse_guessed_order(id, statement)?;
            trees.refuse_other_loop(id, statement)?;
            let marks = if let Id::Base(_) = id { vec![id] } else { trees.neighbours(id) };
            marks.into_iter().try_for_each(|mark| trees.refuse_copies(mark))?;
        }
    }
    // What we remove must be what we meant, too.
    for &id in trees.base.order.iter().filter(|&&id| trees.ours.get(id).is_none()) {
        trees.refuse_copies(id)?;
        let blocks = trees.theirs.blocks(id).collect_vec();
        if let Some(statement) = trees.theirs.get(id).filter(|one| !is_unordered(one))
            && !trees.base.blocks(id).all(|block| blocks.contains(&block))
        {
            return Err(Objection::new(format!(
                "upstream has taken `{}` out of its block",
                statement.text
            )));
        }
    }
    Ok(conditions)
}

impl Trees<'_> {
    /// Whether we add or change it, or move it to another block.
    fn is_ours(&self, id: Id) -> bool {
        let code = |tree: &Tree| tree.get(id).map(|one| one.code.value);
        self.ours.get(id).is_some()
            && (code(&self.ours) != code(&self.base)
                || self.ours.parent(id) != self.base.parent(id))
    }

    fn is_in_its_block(&self, id: Id) -> bool {
        let [base, ours, theirs, result] =
            [&self.base, &self.ours, &self.theirs, &self.result].map(|tree| tree.parent(id));
        match id {
            Id::Theirs(_) => result == theirs,
            Id::Base(_) if ours == base || ours == theirs => result == theirs,
            Id::Base(_) => theirs == base && result == ours,
            Id::Ours(_) => {
                let (own, clause) =
                    (ours.flatten(), self.ours.get(id).is_some_and(|one| one.role == Role::Clause));
                let added =
                    self.result.blocks(id).take_while(|block| Some(*block) != own).collect_vec();
                // Upstream may have put a block around our place. It must then hold our neighbours too.
                let neighbours = self.neighbours(id);
                let is_around = |block: &Id| {
                    !neighbours.is_empty()
                        && neighbours.iter().all(|&one| self.result.blocks(one).contains(block))
                };
                own.is_none_or(|own| self.result.blocks(id).contains(&own))
                    && added
                        .iter()
                        .all(|block| matches!(block, Id::Theirs(_)) && !clause && is_around(block))
            }
        }
    }

    /// The surviving statements that mark the place of one that we add: the nearest on each side,
    /// or at the start or the end of a block, all of that block's.
    fn neighbours(&self, id: Id) -> Vec<Id> {
        let survives = |one: &Id| matches!(one, Id::Base(_)) && self.theirs.get(*one).is_some();
        match self.ours.siblings(id).map(|side| side.into_iter().filter(survives).collect_vec()) {
            [above, below] if above.is_empty() || below.is_empty() => [above, below].concat(),
            [above, below] => vec![above[0], below[0]],
        }
    }

    /// Each block that is around a change of ours must still be. Returns those that are new or changed.
    fn new_conditions(&self, id: Id, statement: &Statement) -> Result<Vec<String>, Objection> {
        let now = self.result.blocks(id).collect_vec();
        for block in self.ours.blocks(id) {
            let is_changed = self
                .base
                .get(block)
                .zip(self.theirs.get(block))
                .is_some_and(|(old, new)| old.code != new.code);
            // With another condition and none of its statements, it is not the block that we meant.
            let keeps_one = || {
                self.base.order.iter().any(|&one| {
                    [&self.base, &self.theirs]
                        .iter()
                        .all(|tree| tree.parent(one) == Some(Some(block)))
                })
            };
            if !now.contains(&block) || (is_changed && !keeps_one()) {
                let [own, block] = [Some(statement), self.ours.get(block)]
                    .map(|one| one.map_or("", |one| &one.text));
                return Err(Objection::new(format!("`{own}` would no longer be under `{block}`")));
            }
        }
        let code = |tree: &Tree, block| tree.get(block).map(|one| one.code.value);
        let is_new = |&&block: &&Id| {
            code(&self.result, block) != code(&self.ours, block)
                || !self.ours.blocks(id).contains(&block)
        };
        // Of an `if` and its `else`, only the clause that holds the change is named.
        let is_passed = |&&block: &&Id| {
            let is_clause =
                |one: &Id| self.result.get(*one).is_some_and(|one| one.role == Role::Clause);
            now.iter().any(|inner| {
                is_clause(inner)
                    && is_new(&inner)
                    && self.result.parent(*inner) == Some(Some(block))
            })
        };
        let blocks = now.iter().rev().filter(is_new).filter(|block| !is_passed(block));
        let blocks = blocks.filter_map(|&block| self.result.get(block));
        let conditions = blocks.map(|block| format!("under `{}`", block.text));
        Ok(conditions.chain(self.new_returns(id)).collect())
    }

    /// Upstream's new early returns that come before a change of ours.
    fn new_returns(&self, id: Id) -> impl Iterator<Item = String> {
        let above = self.result.order.iter().take_while(move |one| **one != id);
        above.filter(|one| matches!(one, Id::Theirs(_))).filter_map(move |&one| {
            let block = self.result.parent(one).flatten()?;
            let exit = self.result.get(one).filter(|one| one.role == Role::Exit)?;
            let is_return = exit.text.starts_with("return");
            let is_guard =
                matches!(block, Id::Theirs(_)) && !self.result.blocks(id).contains(&block);
            let condition = &self.result.get(block)?.text;
            (is_return && is_guard).then(|| format!("after a `return` under `{condition}`"))
        })
    }

    /// Where upstream has put a statement of the base into a new block, it may have a copy in another.
    fn refuse_copies(&self, id: Id) -> Result<(), Objection> {
        let is_new = |one: &Id| matches!(one, Id::Theirs(_));
        let own = self.theirs.get(id).filter(|own| matches!(own.role, Role::Action | Role::Block));
        let (Some(own), true) = (own, self.theirs.blocks(id).any(|block| is_new(&block))) else {
            return Ok(());
        };
        let is_apart =
            |one: &&Id| is_new(one) && self.theirs.parent(**one) != self.theirs.parent(id);
        let mut others =
            self.theirs.order.iter().filter(is_apart).filter_map(|&one| self.theirs.get(one));
        match others.any(|other| similarity(own, other) >= REWORDED) {
            true => {
                Err(Objection::new(format!("upstream now has `{}` in several branches", own.text)))
            }
            false => Ok(()),
        }
    }

    /// A `break` or a `continue` must still be about the same loop.
    fn refuse_other_loop(&self, id: Id, statement: &Statement) -> Result<(), Objection> {
        let starts = |one: &Statement, words: &[&str]| {
            words.contains(&first_word(one.text.trim_start_matches("async ")))
        };
        let nearest_loop = |tree: &Tree| {
            tree.blocks(id)
                .find(|&block| tree.get(block).is_some_and(|one| starts(one, &["for", "while"])))
        };
        if starts(statement, &["break", "continue"])
            && nearest_loop(&self.ours) != nearest_loop(&self.result)
        {
            return Err(Objection::new(format!("`{}` would be in another loop", statement.text)));
        }
        Ok(())
    }

    /// Where both sides add statements at one place, their order is a guess. It decides what runs if the
    /// first may leave.
    fn refuse_guessed_order(&self, id: Id, statement: &Statement) -> Result<(), Objection> {
        let may_leave = |top: Id| {
            let is_inside = |one: Id| one == top || self.result.blocks(one).contains(&top);
            self.result.statements.iter().any(|(&one, (own, _))| {
                own.role == Role::Exit && !matches!(one, Id::Base(_)) && is_inside(one)
            })
        };
        if !matches!(id, Id::Ours(_)) || self.theirs.get(id).is_some() || is_unordered(statement) {
            return Ok(());
        }
        let is_new = |one: &Id| !matches!(one, Id::Base(_));
        let [above, below] = self.result.siblings(id).map(|side| {
            side.into_iter()
                .take_while(is_new)
                .filter(|one| matches!(one, Id::Theirs(_)))
                .collect_vec()
        });
        let rival = above
            .into_iter()
            .find(|&one| may_leave(one))
            .or(below.first().copied().filter(|_| may_leave(id)));
        let Some(rival) = rival.and_then(|one| self.result.get(one)) else { return Ok(()) };
        Err(Objection::new(format!(
            "upstream has added `{}` where `{}` goes, and their order matters",
            rival.text, statement.text
        )))
    }

    /// One side's new `return` must not stand right before the other side's new statement.
    fn refuse_dead_code(&self, id: Id, statement: &Statement) -> Result<(), Objection> {
        let is_exit = |one: &Id| self.result.get(*one).is_some_and(|one| one.role == Role::Exit);
        let [above, below] = self.result.siblings(id);
        let exit = above
            .iter()
            .filter(|one| is_exit(one))
            .find(|&&one| !self.ours.siblings(id)[0].contains(&one));
        let hidden = below.first().filter(|one| matches!(one, Id::Theirs(_)) && is_exit(&id));
        let Some(other) = exit.or(hidden).and_then(|&one| self.result.get(one)) else {
            return Ok(());
        };
        let (first, second) = if exit.is_some() { (other, statement) } else { (statement, other) };
        Err(Objection::new(format!(
            "`{}` would never be reached after `{}`",
            second.text, first.text
        )))
    }
}
