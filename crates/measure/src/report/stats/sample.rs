//! A uniform sample of a stream, the same on every run.

#[derive(Default)]
pub struct Sample<T> {
    /// One observation in 2^`level` is kept: those whose random number ends in that many zero bits.
    level: u32,
    kept: Vec<(u32, T)>,
    /// The `most` of the latest call of `offer`.
    most: usize,
}

impl<T: Copy> Sample<T> {
    /// Keeps an observation or not, as `random` decides, and halves the sample when it has more
    /// than `most`. `observation` is called only if it is kept.
    pub fn offer(&mut self, random: u32, most: usize, observation: impl FnOnce() -> T) {
        self.most = most;
        if random.trailing_zeros() >= self.level {
            self.kept.push((random, observation()));
            while self.kept.len() > most {
                self.thin_to(self.level + 1);
                self.kept.shrink_to(most + 1);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.thin_to(self.level.max(other.level));
        for &(random, observation) in &other.kept {
            self.offer(random, other.most, || observation);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.kept.iter().map(|(_, observation)| observation)
    }

    fn thin_to(&mut self, level: u32) {
        self.level = level;
        self.kept.retain(|(random, _)| random.trailing_zeros() >= level);
    }
}
