//! Telling a row that was given before, as in two dumps of one log, without keeping the rows.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};

/// The most stretches that are remembered. A whole log is one stretch, and each gap adds another.
const MAX_STRETCHES: usize = 1 << 16;

/// The rows that one writer has given so far.
#[derive(Default)]
pub struct Seen {
    /// The first and the last number of each stretch of consecutive ones.
    stretches: BTreeMap<u64, u64>,
    /// The first row's number and fingerprint, which test whether a number names one row.
    witness: Option<(u64, u64)>,
}

/// A number for a row whose writer gives it none.
pub fn fingerprint(text: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text);
    hasher.finish()
}

impl Seen {
    /// Whether this row has the first one's number and other content. No recorder writes such a
    /// pair, but a log that was edited or generated may have one.
    pub fn is_contradicted_by(&self, number: u64, text: &[u8]) -> bool {
        self.witness.is_some_and(|(first, print)| number == first && fingerprint(text) != print)
    }

    /// Remembers a row, and says whether it is new.
    pub fn insert(&mut self, number: u64, text: &[u8]) -> bool {
        self.witness.get_or_insert_with(|| (number, fingerprint(text)));
        // As nearly every row of a step log does.
        if let Some(mut newest) = self.stretches.last_entry()
            && newest.get().checked_add(1) == Some(number)
        {
            newest.insert(number);
            return true;
        }
        let first = match self.stretches.range(..=number).next_back() {
            Some((_, &last)) if last >= number => return self.is_contradicted_by(number, text),
            Some((&first, &last)) if last + 1 == number => first,
            _ => number,
        };
        let following = number.checked_add(1).and_then(|next| self.stretches.remove(&next));
        self.stretches.insert(first, following.unwrap_or(number));
        if self.stretches.len() > MAX_STRETCHES {
            self.stretches.pop_first();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_a_set_and_keeps_only_the_gaps(
            numbers in prop::collection::vec(prop_oneof![0..40_u64, u64::MAX - 3..], 0..120),
        ) {
            let (mut seen, mut set) = (Seen::default(), BTreeSet::new());
            for number in numbers {
                prop_assert_eq!(seen.insert(number, &number.to_be_bytes()), set.insert(number));
            }
            let is_start = |&&number: &&u64| number == 0 || !set.contains(&(number - 1));
            prop_assert_eq!(seen.stretches.len(), set.iter().filter(is_start).count());
        }
    }
}
