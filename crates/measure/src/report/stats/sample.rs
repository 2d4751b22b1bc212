//! A uniform sample of a stream, the same on every run.

/// The observations that are kept.
#[derive(Default)]
pub struct Sample<T> {
    /// One observation in 2^`level` is kept: those whose ticket ends in that many zero bits.
    level: u32,
    kept: Vec<(u32, T)>,
    /// The limit of the latest offer.
    most: usize,
}

impl<T: Copy> Sample<T> {
    /// Offers an observation, and halves the sample when it has more than `most`. `ticket` must be
    /// random, and the observation is made only if kept.
    pub fn offer(&mut self, ticket: u32, most: usize, observation: impl FnOnce() -> T) {
        self.most = most;
        if ticket.trailing_zeros() >= self.level {
            self.kept.push((ticket, observation()));
            while self.kept.len() > most {
                self.thin_to(self.level + 1);
                self.kept.shrink_to(most + 1);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.thin_to(self.level.max(other.level));
        for &(ticket, observation) in &other.kept {
            self.offer(ticket, other.most, || observation);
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
