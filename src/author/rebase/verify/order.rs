//! Checks the statements that one side moves: the other has not dropped them, and they pass none
//! that it adds.

use itertools::Itertools;

use super::alignment::is_unordered;
use super::statements::{Id, Versions};

/// `ids` tell which statement each of the result is.
pub fn check(versions: &Versions, ids: &[Id]) -> Result<(), String> {
    let Versions { base, ours, theirs, to_ours, to_theirs, .. } = versions;
    let our_ids = (0..ours.len()).map(|index| versions.our_id(index)).collect_vec();
    let their_ids = (0..theirs.len()).map(|index| versions.their_id(index)).collect_vec();
    let place = |id: Id| ids.iter().position(|own| *own == id);
    for (from, to) in to_ours.displaced(base, ours) {
        if to_theirs.forward[from].is_none() && !their_ids.contains(&our_ids[to]) {
            let moved = &base[from].text;
            return Err(format!("the patch moves `{moved}`, which upstream has moved or removed"));
        }
    }
    let us = ("the patch moves", *ours, to_ours, &our_ids);
    let them = ("upstream has moved", *theirs, to_theirs, &their_ids);
    for ((moves, list, alignment, mover_ids), (_, others, to_others, other_ids)) in
        [(us, them), (them, us)]
    {
        for (from, to) in alignment.displaced(base, list) {
            let Some((was, is)) = to_others.forward[from].zip(place(mover_ids[to])) else {
                continue;
            };
            let is_passed = |&added: &usize| {
                !is_unordered(&others[added])
                    && place(other_ids[added]).is_some_and(|now| (was < added) != (is < now))
            };
            if let Some(added) = to_others.added().find(is_passed) {
                let [moved, added] = [&base[from].text, &others[added].text];
                return Err(format!("{moves} `{moved}` to the other side of `{added}`"));
            }
        }
    }
    Ok(())
}
