//! Checks one statement that both sides have changed.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::edit::compare_ranges;
use crate::python::{Node, Shape};

/// Whether `result` has our changes to `base`, and theirs, and nothing else.
pub fn is_merged(sides @ [base, ours, theirs, result]: [&Node; 4]) -> bool {
    if let Some(wanted) = one_sided(base, ours, theirs) {
        return result == wanted;
    } else if sides.iter().any(|side| side.shape != base.shape) {
        return false;
    }
    let lists = sides.map(|side| &side.children[..]);
    let moves_items = |side: &Node| side.children.len() != base.children.len();
    match base.shape {
        Shape::Word | Shape::Operator | Shape::Unpacking | Shape::Line => false,
        // Each side counts on its own indices, in callers that cannot be seen from here.
        Shape::Positional if moves_items(ours) && moves_items(theirs) => {
            keys(&ours.children) == keys(&theirs.children) && in_order(lists)
        }
        Shape::Positional | Shape::Ordered(_) => in_order(lists) && has_each_once(lists),
        Shape::Unordered => by_key(lists),
        Shape::Dict => by_key(lists) && keeps_overrides(lists),
    }
}

/// The only right result, unless the two sides have made different changes.
fn one_sided<'a, T: PartialEq + ?Sized>(base: &T, ours: &'a T, theirs: &'a T) -> Option<&'a T> {
    if ours == base || ours == theirs { Some(theirs) } else { (theirs == base).then_some(ours) }
}

fn keys(list: &[Node]) -> Vec<u64> {
    list.iter().map(|item| item.key).collect()
}

/// The items that both sides still have split the lists into stretches. Only one side may have
/// changed the length of each.
fn in_order([base, ours, theirs, mut result]: [&[Node]; 4]) -> bool {
    let [in_ours, in_theirs] = [ours, theirs].map(|side| {
        let equal = compare_ranges(&keys(base), &keys(side)).filter(|(is_equal, ..)| *is_equal);
        HashMap::<_, _>::from_iter(equal.flat_map(|(_, old, new)| old.zip(new)))
    });
    let kept =
        (0..base.len()).filter_map(|at| Some([at, *in_ours.get(&at)?, *in_theirs.get(&at)?]));
    let bounds = kept.flat_map(|at| [at, at.map(|index| index + 1)]);
    let mut start = [0; 3];
    for end in bounds.chain([[base.len(), ours.len(), theirs.len()]]) {
        let [base, ours, theirs] =
            [0, 1, 2].map(|side| &[base, ours, theirs][side][start[side]..end[side]]);
        let wanted = one_sided(base, ours, theirs);
        let Some((own, rest)) = result.split_at_checked(wanted.unwrap_or(base).len()) else {
            return false;
        };
        let pair_up = || {
            (ours.len(), theirs.len()) == (base.len(), base.len())
                && (0..base.len()).all(|n| is_merged([&base[n], &ours[n], &theirs[n], &own[n]]))
        };
        if !wanted.map_or_else(pair_up, |wanted| own == wanted) {
            return false;
        }
        (start, result) = (end, rest);
    }
    result.is_empty()
}

/// Both sides may have added or removed one item, each at a place of its own.
fn has_each_once(lists: [&[Node]; 4]) -> bool {
    let [base, ours, theirs, result] = lists.map(|list| {
        list.iter().filter(|item| item.shape != Shape::Operator).counts_by(|item| item.key)
    });
    let is_one_sides = |key| {
        let [base, ours, theirs, result] =
            [&base, &ours, &theirs, &result].map(|side| side.get(key));
        ours == base || theirs == base || (ours == theirs && result == ours)
    };
    result.keys().all(is_one_sides)
}

fn by_key(lists: [&[Node]; 4]) -> bool {
    let maps =
        lists.map(|list| HashMap::<_, _>::from_iter(list.iter().map(|item| (item.key, item))));
    let [base, ours, theirs, _] = &maps;
    let adds = ours
        .keys()
        .chain(theirs.keys())
        .any(|key| !base.contains_key(key) && ours.contains_key(key) != theirs.contains_key(key));
    let is_right = |key| match maps.each_ref().map(|side| side.get(key).copied()) {
        [Some(base), Some(ours), Some(theirs), Some(result)] => {
            is_merged([base, ours, theirs, result])
        }
        // What one side adds may be its new name for an item that both drop.
        [Some(_), None, None, _] if adds => false,
        [base, ours, theirs, result] => one_sided(&base, &ours, &theirs) == Some(&result),
    };
    maps.iter().zip(lists).all(|(map, list)| map.len() == list.len())
        && maps.iter().flat_map(HashMap::keys).all(is_right)
}

/// A dict keeps each side's order. A new `**` of one side and a new item of the other have none to
/// keep, unless an old item stands between them.
fn keeps_overrides([base, ours, theirs, result]: [&[Node]; 4]) -> bool {
    let keeps_order = |side: &[Node]| {
        let [own, all] = [side, result].map(|list| HashSet::<_>::from_iter(keys(list)));
        let shared = |list: &[Node]| {
            Vec::from_iter(
                keys(list).into_iter().filter(|key| own.contains(key) && all.contains(key)),
            )
        };
        shared(side) == shared(result)
    };
    let has = |list: &[Node], item: &Node| list.iter().any(|other| other.key == item.key);
    let is_a_guess = |new: &[Node]| {
        new.iter().any(|item| item.shape == Shape::Unpacking)
            && [ours, theirs].iter().all(|side| new.iter().any(|item| !has(side, item)))
    };
    keeps_order(ours)
        && keeps_order(theirs)
        && !result.split(|item| has(base, item)).any(is_a_guess)
}
