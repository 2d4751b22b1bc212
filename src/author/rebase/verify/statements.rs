//! Checks that a body has each of our changes once and in order, all of upstream's, and nothing else.

use std::collections::{HashMap, HashSet};
use std::ops::{Range, RangeInclusive};

use itertools::Itertools;

use super::Objection;
use super::alignment::{Alignment, REWORDED, is_unordered, similarity};
use super::expression::is_merged;
use crate::python::{Role, Statement};

/// A statement that is less similar by no more than this may be the one that is meant.
const RIVAL: f32 = 0.1;

/// Which statement one of any version is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Id {
    Base(usize),
    /// One that we add, and that upstream may have added too.
    Ours(usize),
    Theirs(usize),
}

/// The statements of one body in the three versions that are merged.
pub struct Versions<'a> {
    pub base: &'a [Statement],
    pub ours: &'a [Statement],
    pub theirs: &'a [Statement],
    pub to_ours: Alignment,
    pub to_theirs: Alignment,
    /// Upstream's statements that we remove.
    removed: HashSet<usize>,
    /// Upstream's statements that are ours, with our index.
    taken: HashMap<usize, usize>,
    /// Those of ours that upstream lacks, each with the statements of upstream's that it may go before.
    pending: Vec<(usize, RangeInclusive<usize>)>,
}

impl<'a> Versions<'a> {
    /// Works out what a right result must hold, or finds that there is none.
    pub fn new([base, ours, theirs]: [&'a [Statement]; 3]) -> Result<Self, Objection> {
        let (to_ours, to_theirs) = (Alignment::of(base, ours), Alignment::of(base, theirs));
        let (removed, taken, pending) = Default::default();
        let mut all = Self { base, ours, theirs, to_ours, to_theirs, removed, taken, pending };
        for (gone, added) in all.to_ours.gaps() {
            all.replace(gone, added)?;
        }
        for (from, to) in all.to_ours.forward.iter().enumerate() {
            if to.is_some_and(|to| ours[to].code != base[from].code) {
                all.counterpart(from)?;
            }
        }
        all.refuse_repeats()?;
        Ok(all)
    }

    pub fn our_id(&self, index: usize) -> Id {
        self.to_ours.backward[index].map_or(Id::Ours(index), Id::Base)
    }

    pub fn their_id(&self, index: usize) -> Id {
        let new = self.taken.get(&index).map_or(Id::Theirs(index), |&ours| Id::Ours(ours));
        self.to_theirs.backward[index].map_or(new, Id::Base)
    }

    /// Upstream's version of a statement that we change or remove.
    fn counterpart(&self, from: usize) -> Result<usize, Objection> {
        let (own, forward) = (&self.base[from], &self.to_theirs.forward);
        let to = forward[from].ok_or_else(|| Objection::both_changed(own))?;
        // Of equal statements, upstream may have dropped or added any. Only its neighbours tell.
        let count = |list: &[Statement]| list.iter().filter(|one| one.code == own.code).count();
        let above = from.checked_sub(1).map_or(Some(0), |above| Some(forward[above]? + 1));
        let below = forward.get(from + 1).map_or(Some(self.theirs.len()), |below| *below);
        let is_clear = count(self.base).max(count(self.theirs)) == 1
            || (above, below) == (Some(to), Some(to + 1))
            || (count(self.base) == count(self.theirs)
                && (above == Some(to) || below == Some(to + 1)));
        // A statement that upstream has changed may be taken for a new one that is much like it.
        let likeness = |index: usize| similarity(own, &self.theirs[index]);
        let is_rival = |index: usize| likeness(index) >= REWORDED.max(likeness(to) - RIVAL);
        let is_clear =
            is_clear && (self.theirs[to].code == own.code || !self.to_theirs.added().any(is_rival));
        let why = || {
            format!("upstream has several of `{}`, and it is not clear which is meant", own.text)
        };
        if is_clear { Ok(to) } else { Err(Objection::new(why())) }
    }

    /// Takes in one of our changes: these statements of the base have gone, and those of ours have come.
    fn replace(&mut self, gone: Range<usize>, added: Range<usize>) -> Result<(), Objection> {
        let (free, ordered): (Vec<_>, Vec<_>) =
            gone.clone().partition(|&from| is_unordered(&self.base[from]));
        free.into_iter().try_for_each(|from| self.remove_unordered(from))?;
        let new = added.clone().filter(|&index| !is_unordered(&self.ours[index])).collect_vec();
        let around = self.between(&gone, |_| true);
        let places = if ordered.iter().any(|&from| self.to_theirs.forward[from].is_some()) {
            self.remove(&ordered, &new)?
        } else {
            self.look_for(&new, &ordered, &gone, &around)?
        };
        let anywhere = self.between(&gone, |one| !is_unordered(one));
        for index in added {
            let is_free = is_unordered(&self.ours[index]);
            if is_free {
                self.look_for_unordered(index)?;
            }
            if !self.taken.values().contains(&index) {
                self.pending.push((
                    index,
                    if is_free { anywhere.start..=anywhere.end } else { places.clone() },
                ));
            }
        }
        Ok(())
    }

    /// Upstream's statements between the nearest survivors above and below `place` that `count`.
    fn between(&self, place: &Range<usize>, count: impl Fn(&Statement) -> bool) -> Range<usize> {
        let survivor =
            |from: usize| self.to_theirs.forward[from].filter(|_| count(&self.base[from]));
        let above = (0..place.start).rev().find_map(survivor);
        above.map_or(0, |index| index + 1)
            ..(place.end..self.base.len()).find_map(survivor).unwrap_or(self.theirs.len())
    }

    /// Removes statements that upstream still has. Returns the place of those that we put there.
    fn remove(
        &mut self,
        gone: &[usize],
        new: &[usize],
    ) -> Result<RangeInclusive<usize>, Objection> {
        let mut places = Vec::new();
        for &from in gone {
            let to = self.counterpart(from)?;
            if self.theirs[to].code != self.base[from].code {
                return Err(Objection::both_changed(&self.base[from]));
            }
            places.push(to);
        }
        self.removed.extend(&places);
        let (first, last) = (places[0], places[places.len() - 1]);
        let is_between =
            |&index: &usize| !self.removed.contains(&index) && !is_unordered(&self.theirs[index]);
        match (first..last).find(is_between).filter(|_| !new.is_empty()) {
            Some(index) => Err(Objection::new(format!(
                "upstream has put `{}` among the statements that it replaces",
                self.theirs[index].text
            ))),
            None => Ok(first..=last + 1),
        }
    }

    /// For a change of which upstream has none of the old statements, `gone`: notes whether it has
    /// the `new` ones, `around` the place. Returns where they may go if not.
    fn look_for(
        &mut self,
        new: &[usize],
        gone: &[usize],
        place: &Range<usize>,
        around: &Range<usize>,
    ) -> Result<RangeInclusive<usize>, Objection> {
        let is_ordered = |&index: &usize| !is_unordered(&self.theirs[index]);
        let there = around.clone().filter(is_ordered).collect_vec();
        // Upstream may have rewritten a neighbour, and what it has there must stay on that side.
        let is_lost = |from: usize| self.to_theirs.forward[from].is_none();
        let is_code = |&from: &usize| !is_unordered(&self.base[from]);
        let lost_above =
            (0..place.start).rev().take_while(|&from| is_lost(from)).any(|from| is_code(&from));
        let lost_below = (place.end..self.base.len())
            .take_while(|&from| is_lost(from))
            .any(|from| is_code(&from));
        let slots = match (lost_above, lost_below) {
            (false, false) => Some(0..=there.len()),
            (true, false) => Some(there.len()..=there.len()),
            (false, true) => Some(0..=0),
            (true, true) => there.is_empty().then_some(0..=0),
        };

        let mut rest = there.iter().copied();
        let found = new
            .iter()
            .map_while(|&own| rest.find(|&index| self.theirs[index].code == self.ours[own].code));
        let found = found.collect_vec();
        let is_in_place = (!lost_above || lost_below || found.last() == there.last())
            && (!lost_below || found.first() == there.first())
            && (!lost_above || !lost_below || found.len() == there.len());
        if found.len() == new.len() && (is_in_place || new.is_empty()) {
            // What else is there may be upstream's new form of a statement that we remove.
            let is_replaced = |&&from: &&usize| {
                self.to_theirs.moved.contains_key(&from) || found.len() < there.len()
            };
            if let Some(&from) = gone.iter().find(is_replaced) {
                return Err(Objection::both_changed(&self.base[from]));
            }
            // Behind a new `return`, it runs under a condition that the patch does not have.
            let mut before = there.iter().filter(|&index| Some(index) < found.last());
            if before.any(|index| self.theirs[*index].role == Role::Exit && !found.contains(index))
            {
                return Err(Objection::repeats(&self.theirs[found[0]]));
            }
            self.taken.extend(found.into_iter().zip(new.iter().copied()));
            return Ok(around.start..=around.end);
        } else if let Some(&from) = gone.first() {
            return Err(Objection::both_changed(&self.base[from]));
        }
        let why = || {
            format!(
                "upstream has rewritten the statements on both sides of `{}`",
                self.ours[new[0]].text
            )
        };
        let (first, last) = slots.ok_or_else(|| Objection::new(why()))?.into_inner();
        let start = first.checked_sub(1).map_or(around.start, |above| there[above] + 1);
        Ok(start..=there.get(last).copied().unwrap_or(around.end))
    }

    fn remove_unordered(&mut self, from: usize) -> Result<(), Objection> {
        let to = self.to_theirs.forward[from].or(self.to_theirs.moved.get(&from).copied());
        let is_def = |one: &Statement| matches!(one.role, Role::Def(_));
        let is_new_def = |index: usize| {
            is_def(&self.theirs[index])
                && self.ours.iter().all(|own| own.code != self.theirs[index].code)
        };
        // A def that is gone may have a new name.
        let is_same = match to {
            Some(to) => self.theirs[to].role == self.base[from].role,
            None => !is_def(&self.base[from]) || !self.to_theirs.added().any(is_new_def),
        };
        self.removed.extend(to);
        if is_same { Ok(()) } else { Err(Objection::both_changed(&self.base[from])) }
    }

    /// Notes whether upstream has an import or a def that we add. Another of that name is refused.
    fn look_for_unordered(&mut self, index: usize) -> Result<(), Objection> {
        let own = &self.ours[index];
        let blocks = |list: &[Statement], index: usize| {
            std::iter::successors(list[index].parent, |&block| list[block].parent)
                .map(|block| list[block].code.value)
                .collect_vec()
        };
        let is_new = |to: &usize| {
            !self.to_theirs.moved.values().contains(to) && !self.taken.contains_key(to)
        };
        let is_namesake =
            |&to: &usize| own.code == self.theirs[to].code || own.role == self.theirs[to].role;
        // The same import under `TYPE_CHECKING` is not ours.
        let is_beside = |&to: &usize| {
            blocks(self.theirs, to) == blocks(self.ours, index) || matches!(own.role, Role::Def(_))
        };
        let Some(to) = self.to_theirs.added().filter(is_new).filter(is_namesake).find(is_beside)
        else {
            return Ok(());
        };
        if (&own.code, own.role) != (&self.theirs[to].code, self.theirs[to].role) {
            return Err(Objection::repeats(&self.theirs[to]));
        }
        self.taken.insert(to, index);
        Ok(())
    }

    /// Upstream may have taken a statement of ours, and put it somewhere else or in other words.
    fn refuse_repeats(&self) -> Result<(), Objection> {
        let is_new = |&to: &usize| {
            let was = self.to_theirs.backward[to].map(|from| &self.base[from].code);
            was != Some(&self.theirs[to].code)
                && !self.taken.contains_key(&to)
                && !self.to_theirs.moved.values().contains(&to)
        };
        let new = (0..self.theirs.len()).filter(is_new).collect_vec();
        for (from, own) in self.to_ours.forward.iter().enumerate() {
            let Some(own) = own.map(|index| &self.ours[index]) else { continue };
            let is_made = |to: usize| self.theirs[to].code == own.code;
            if own.code != self.base[from].code
                && !self.to_theirs.forward[from].is_some_and(is_made)
                && let Some(&to) = new.iter().find(|&&to| is_made(to))
            {
                return Err(Objection::repeats(&self.theirs[to]));
            }
        }
        let pending = self.pending.iter().map(|(index, _)| &self.ours[*index]);
        for own in pending.clone().filter(|own| !is_unordered(own)) {
            let is_new_name =
                own.binds.is_some() && self.base.iter().all(|one| one.binds != own.binds);
            let is_arm = own.role == Role::Clause && own.code.words().len() > 1;
            let is_same = |one: &&Statement| {
                (is_new_name && one.binds == own.binds) || (is_arm && one.code == own.code)
            };
            if let Some(theirs) = new.iter().map(|&to| &self.theirs[to]).find(is_same) {
                return Err(Objection::repeats(theirs));
            }
        }
        let acts = pending.clone().any(|own| own.role == Role::Action);
        for own in
            pending.filter(|own| own.role == Role::Action || (!acts && own.role == Role::Block))
        {
            let is_ours = |&&to: &&usize| {
                let was = self.to_theirs.backward[to]
                    .map_or(0.0, |from| similarity(&self.base[from], &self.theirs[to]));
                // An old statement that upstream has changed counts only if it is now more like ours.
                similarity(own, &self.theirs[to]) >= REWORDED.max(was + f32::EPSILON)
            };
            if let Some(&to) = new.iter().find(is_ours) {
                return Err(Objection::repeats(&self.theirs[to]));
            }
        }
        Ok(())
    }

    /// Tells which statement each of `result` is. It must be upstream's statements, less those that
    /// we remove and with our changes, and ours between them where they may go.
    pub fn identify(&self, result: &[Statement]) -> Result<Vec<Id>, Objection> {
        let kept =
            (0..self.theirs.len()).filter(|index| !self.removed.contains(index)).collect_vec();
        let is_theirs = |found: &Statement, to: usize| {
            let own = self.to_theirs.backward[to]
                .and_then(|from| Some((from, self.to_ours.forward[from]?)));
            let theirs = &self.theirs[to].code;
            own.map_or(found.code == *theirs, |(from, index)| {
                is_merged([&self.base[from].code, &self.ours[index].code, theirs, &found.code])
            })
        };
        let is_ours =
            |found: &Statement, (index, places): &(usize, RangeInclusive<usize>), next: usize| {
                let slot = |place: usize| kept.partition_point(|&to| to < place);
                (&found.code, found.role) == (&self.ours[*index].code, self.ours[*index].role)
                    && (slot(*places.start())..=slot(*places.end())).contains(&next)
            };
        // Each reading of the result so far, by how many of our statements it has used.
        let mut readings = vec![(0, Vec::new())];
        for found in result {
            let (mut longer, mut stuck) = (Vec::<(usize, Vec<Id>)>::new(), None);
            for (used, ids) in readings {
                let next = ids.len() - used;
                let mut add = |used, mut ids: Vec<Id>, id| {
                    ids.push(id);
                    longer.extend(
                        longer.iter().all(|(other, _)| *other != used).then_some((used, ids)),
                    );
                };
                if let Some(own) = self.pending.get(used).filter(|own| is_ours(found, own, next)) {
                    add(used + 1, ids.clone(), Id::Ours(own.0));
                }
                match kept.get(next) {
                    Some(&to) if is_theirs(found, to) => add(used, ids, self.their_id(to)),
                    to => stuck = to.copied(),
                }
            }
            if longer.is_empty() {
                let from = stuck.filter(|&to| self.theirs[to].code != found.code).and_then(|to| {
                    self.to_theirs.backward[to]
                        .filter(|&from| self.theirs[to].code != self.base[from].code)
                });
                let from = from.filter(|&from| {
                    self.to_ours.forward[from]
                        .is_some_and(|own| self.ours[own].code != self.base[from].code)
                });
                let misplaced = || {
                    Objection::new(format!("`{}` would not be where the patch has it", found.text))
                };
                return Err(
                    from.map_or_else(misplaced, |from| Objection::both_changed(&self.base[from]))
                );
            }
            readings = longer;
        }
        let whole = readings
            .into_iter()
            .find(|(used, ids)| *used == self.pending.len() && ids.len() - used == kept.len());
        whole
            .map(|(_, ids)| ids)
            .ok_or_else(|| Objection::new("a statement of the patch or of upstream would be lost"))
    }
}
