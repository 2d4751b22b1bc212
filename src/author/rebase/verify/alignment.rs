//! Tells which statement of a body has become which in another version of it.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;

use crate::edit::compare_ranges;
use crate::python::{Node, Role, Statement};

/// Two statements this similar are taken for one that was changed.
pub const CHANGED: f32 = 0.5;
/// Two statements in different places that are this similar may be one, in other words.
pub const REWORDED: f32 = 0.7;
/// A rewritten stretch with more pairs than this is not searched for changed statements.
const MOST_PAIRS: usize = 250_000;

pub struct Alignment {
    /// For each statement of the base, its index in the other version. The indices ascend.
    pub forward: Vec<Option<usize>>,
    pub backward: Vec<Option<usize>>,
    /// The statements of the base that stand somewhere else now, unchanged.
    pub moved: HashMap<usize, usize>,
}

impl Alignment {
    pub fn of(base: &[Statement], other: &[Statement]) -> Self {
        let (forward, backward) = (vec![None; base.len()], vec![None; other.len()]);
        let mut all = Self { forward, backward, moved: HashMap::new() };
        let [old, new] =
            [base, other].map(|list| list.iter().map(|one| one.code.value).collect_vec());
        for (_, old, new) in compare_ranges(&old, &new).filter(|(is_equal, ..)| *is_equal) {
            old.zip(new).for_each(|(from, to)| all.pair(from, to));
        }
        let mut unpaired = all.added().map(|to| (new[to], to)).into_group_map();
        for from in (0..base.len()).rev().filter(|&from| all.forward[from].is_none()) {
            all.moved.extend(unpaired.get_mut(&old[from]).and_then(Vec::pop).map(|to| (from, to)));
        }
        for (old, new) in all.gaps() {
            all.pair_changed(base, other, old, new);
        }
        all
    }

    fn pair(&mut self, from: usize, to: usize) {
        (self.forward[from], self.backward[to]) = (Some(to), Some(from));
    }

    /// The other version's statements that are none of the base's.
    pub fn added(&self) -> impl Iterator<Item = usize> {
        self.backward.iter().positions(Option::is_none)
    }

    /// The statements that act, and stand somewhere else now, perhaps in other words.
    pub fn displaced(&self, base: &[Statement], other: &[Statement]) -> Vec<(usize, usize)> {
        let gone = self.forward.iter().positions(Option::is_none);
        let place = |from: usize| {
            let is_it = |&to: &usize| similarity(&base[from], &other[to]) >= REWORDED;
            Some((from, self.moved.get(&from).copied().or_else(|| self.added().find(is_it))?))
        };
        gone.filter(|&from| base[from].role == Role::Action).filter_map(place).collect()
    }

    /// Each stretch between two pairs: the base's statements that have gone, and those that have come.
    pub fn gaps(&self) -> Vec<(Range<usize>, Range<usize>)> {
        let pairs = self.forward.iter().enumerate().filter_map(|(from, to)| Some((from, (*to)?)));
        let (mut gaps, mut start) = (Vec::new(), (0, 0));
        for end in pairs.chain([(self.forward.len(), self.backward.len())]) {
            gaps.extend((end != start).then_some((start.0..end.0, start.1..end.1)));
            start = (end.0 + 1, end.1 + 1);
        }
        gaps
    }

    /// Pairs the statements of a gap, in order, so that their similarities add up to the most.
    fn pair_changed(
        &mut self,
        base: &[Statement],
        other: &[Statement],
        old: Range<usize>,
        new: Range<usize>,
    ) {
        let old = old.filter(|from| !self.moved.contains_key(from)).collect_vec();
        let new = new.filter(|to| !self.moved.values().contains(to)).collect_vec();
        if old.len() * new.len() > MOST_PAIRS {
            return;
        }
        let score = |from: usize, to: usize| {
            // A block is known by its statements too, however its condition is put.
            let holds_the_same = (from + 1..base.len())
                .take_while(|&inner| base[inner].parent >= Some(from))
                .filter(|&inner| base[inner].parent == Some(from))
                .any(|inner| {
                    self.forward[inner].is_some_and(|same| other[same].parent == Some(to))
                });
            let is_same_block = holds_the_same
                && base[from].code.children.first() == other[to].code.children.first();
            let score =
                similarity(&base[from], &other[to]) + if is_same_block { CHANGED } else { 0.0 };
            if score >= CHANGED { score } else { f32::NEG_INFINITY }
        };
        let mut best = vec![vec![0.0_f32; new.len() + 1]; old.len() + 1];
        for (row, column) in (0..old.len()).rev().cartesian_product((0..new.len()).rev()) {
            let paired = score(old[row], new[column]) + best[row + 1][column + 1];
            best[row][column] = paired.max(best[row + 1][column]).max(best[row][column + 1]);
        }
        let (mut row, mut column) = (0, 0);
        while row < old.len() && column < new.len() {
            if best[row][column] == best[row + 1][column] {
                row += 1;
            } else if best[row][column] == best[row][column + 1] {
                column += 1;
            } else {
                self.pair(old[row], new[column]);
                (row, column) = (row + 1, column + 1);
            }
        }
    }
}

/// From 0 to 1: the share of their names and literals that two statements of one kind have in common.
pub fn similarity(one: &Statement, other: &Statement) -> f32 {
    let is_block = |one: &Statement| matches!(one.role, Role::Block | Role::Clause);
    let is_same_kind = (one.role == other.role || (is_block(one) && is_block(other)))
        && one.code.shape == other.code.shape;
    if !is_same_kind || is_unordered(one) {
        return 0.0;
    }
    let share = shared_words(&one.code.words(), &other.code.words());
    let has_same_start =
        !is_block(one) && start(&one.code).is_some_and(|own| Some(own) == start(&other.code));
    if has_same_start { CHANGED + share / 2.0 } else { share }
}

/// What a statement calls, what it assigns to, or its keyword.
fn start(code: &Node) -> Option<&Node> {
    match &code.children[..] {
        [call] => call.children.first(),
        parts => parts.first(),
    }
}

pub fn shared_words(one: &[u64], other: &[u64]) -> f32 {
    let counts = other.iter().counts();
    let shared = one
        .iter()
        .counts()
        .into_iter()
        .map(|(word, count)| count.min(counts.get(word).copied().unwrap_or(0)));
    2.0 * shared.sum::<usize>() as f32 / (one.len() + other.len()).max(1) as f32
}

/// Imports and defs may stand in any order among themselves.
pub fn is_unordered(statement: &Statement) -> bool {
    matches!(statement.role, Role::Import(_) | Role::Def(_))
}
