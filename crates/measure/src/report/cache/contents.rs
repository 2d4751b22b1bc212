//! Numbers the distinct block hashes, so that a replay can index arrays and needs no hash map.

use hashbrown::HashTable;

/// Identifies a block's content: the index of its hash among a trace's distinct hashes.
pub type ContentId = u32;

/// One engine's hashes. A trace may have millions, and this takes less memory than a map.
#[derive(Default)]
pub struct ContentIds {
    hashes: Vec<u64>,
    numbers: HashTable<ContentId>,
}

impl ContentIds {
    /// The number of `hash`, which gets the next one if it is new.
    pub fn number(&mut self, hash: u64) -> ContentId {
        self.find(hash).unwrap_or_else(|| {
            let next = self.hashes.len() as ContentId;
            self.hashes.push(hash);
            self.numbers
                .insert_unique(spread(hash), next, |&old| spread(self.hashes[old as usize]));
            next
        })
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    /// This table's number for the hash that has the number `content` in `other`.
    pub fn translate(&self, other: &Self, content: ContentId) -> Option<ContentId> {
        self.find(other.hashes[content as usize])
    }

    fn find(&self, hash: u64) -> Option<ContentId> {
        self.numbers.find(spread(hash), |&number| self.hashes[number as usize] == hash).copied()
    }
}

/// The table uses a key's highest and lowest bits, and a trace's hashes may have under 64 bits.
fn spread(hash: u64) -> u64 {
    let product = u128::from(hash) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
