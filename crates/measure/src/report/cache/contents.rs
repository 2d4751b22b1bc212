//! A small number for each distinct block hash, so that a replay indexes where it would hash.

use hashbrown::HashTable;

/// A block's content: its number among a trace's distinct hashes.
pub type Content = u32;

/// One engine's hashes. A trace may have millions, and this takes less memory than a map.
#[derive(Default)]
pub struct Contents {
    hashes: Vec<u64>,
    numbers: HashTable<Content>,
}

impl Contents {
    /// The number of `hash`, which gets the next one if it is new.
    pub fn number(&mut self, hash: u64) -> Content {
        self.find(hash).unwrap_or_else(|| {
            let next = self.hashes.len() as Content;
            self.hashes.push(hash);
            self.numbers
                .insert_unique(spread(hash), next, |&old| spread(self.hashes[old as usize]));
            next
        })
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    /// Our number for what `other` calls `content`.
    pub fn translate(&self, other: &Self, content: Content) -> Option<Content> {
        self.find(other.hashes[content as usize])
    }

    fn find(&self, hash: u64) -> Option<Content> {
        self.numbers.find(spread(hash), |&number| self.hashes[number as usize] == hash).copied()
    }
}

/// The table uses both ends of its key, and a trace's hashes may be narrower than 64 bits.
fn spread(hash: u64) -> u64 {
    let product = u128::from(hash) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
