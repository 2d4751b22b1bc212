//! A uniform sample of a stream, the same on every run.

/// The observations that are kept.
pub struct Sample<T> {
    /// One observation in 2^`level` is kept: those whose ticket ends in that many zero bits.
    level: u32,
    kept: Vec<(u32, T)>,
}

impl<T> Default for Sample<T> {
    fn default() -> Self {
        Self { level: 0, kept: Vec::new() }
    }
}

impl<T: Copy> Sample<T> {
    /// Offers an observation. `ticket` must be random, and the observation is made only if kept.
    pub fn offer(&mut self, ticket: u32, observation: impl FnOnce() -> T) {
        if ticket.trailing_zeros() >= self.level {
            self.kept.push((ticket, observation()));
        }
    }

    /// Halves the sample until it has no more than `most`.
    pub fn limit(&mut self, most: usize) {
        while self.kept.len() > most {
            self.thin_to(self.level + 1);
            self.kept.shrink_to(most + 1);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.thin_to(self.level.max(other.level));
        for &(ticket, observation) in &other.kept {
            self.offer(ticket, || observation);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.kept.iter().map(|(_, observation)| observation)
    }

    fn thin_to(&mut self, level: u32) {
        self.level = level;
        self.kept.retain(|(ticket, _)| ticket.trailing_zeros() >= level);
    }
}
