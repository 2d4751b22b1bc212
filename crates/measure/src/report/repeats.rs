//! Detects repeated rows, as in two overlapping dumps of one log, without storing the rows.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};

/// The most ranges that are remembered. A complete log is one range, and each gap adds another.
const MAX_RANGES: usize = 1 << 16;

/// The numbers of the rows that have been read from one writer.
#[derive(Default)]
pub struct SeenRows {
    /// The first and the last number of each range of consecutive ones.
    ranges: BTreeMap<u64, u64>,
    /// The first row's number and fingerprint, to detect a log that reuses numbers.
    first_row: Option<(u64, u64)>,
}

/// A number for a row whose writer gives it none.
pub fn fingerprint(text: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text);
    hasher.finish()
}

impl SeenRows {
    /// Whether this row has the first one's number and other content. No recorder writes such a
    /// pair, but a log that was edited or generated may have one.
    pub fn is_contradicted_by(&self, number: u64, text: &[u8]) -> bool {
        self.first_row.is_some_and(|(first, print)| number == first && fingerprint(text) != print)
    }

    /// Remembers a row, and says whether it is new.
    pub fn insert(&mut self, number: u64, text: &[u8]) -> bool {
        self.first_row.get_or_insert_with(|| (number, fingerprint(text)));
        // The fast path: nearly every row of a step log extends the newest range.
        if let Some(mut newest) = self.ranges.last_entry()
            && newest.get().checked_add(1) == Some(number)
        {
            newest.insert(number);
            return true;
        }
        let first = match self.ranges.range(..=number).next_back() {
            Some((_, &last)) if last >= number => return self.is_contradicted_by(number, text),
            Some((&first, &last)) if last + 1 == number => first,
            _ => number,
        };
        let following = number.checked_add(1).and_then(|next| self.ranges.remove(&next));
        self.ranges.insert(first, following.unwrap_or(number));
        if self.ranges.len() > MAX_RANGES {
            self.ranges.pop_first();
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
            let (mut seen, mut set) = (SeenRows::default(), BTreeSet::new());
            for number in numbers {
                prop_assert_eq!(seen.insert(number, &number.to_be_bytes()), set.insert(number));
            }
            let is_start = |&&number: &&u64| number == 0 || !set.contains(&(number - 1));
            prop_assert_eq!(seen.ranges.len(), set.iter().filter(is_start).count());
        }
    }
}
