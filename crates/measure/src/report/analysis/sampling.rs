//! Sampling by hash, and its error.

/// The error comes from how much this many disjoint parts of the sample disagree.
const GROUPS: usize = 8;

/// Student's t for 95%, with one degree of freedom fewer than there are groups.
const T_95: f64 = 2.36;

/// Spreads a hash over all 64 bits. A trace's may have fewer, and a sampled one's top bits are zero.
pub fn mixed(hash: u64) -> u64 {
    let fold = |value: u64| {
        let product = u128::from(value) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    fold(fold(hash ^ 0x5851_f42d_4c95_7f2d))
}

/// Which hashes are kept.
#[derive(Clone, Copy)]
pub struct Sample {
    /// The recorder kept one in this many.
    recorded: u32,
    /// How often that has been halved since, to stay within the budget.
    halvings: u32,
}

impl Sample {
    pub fn new(recorded: u32) -> Self {
        Self { recorded, halvings: 0 }
    }

    pub fn halve(&mut self) {
        self.halvings += 1;
    }

    /// How many hashes each kept one stands for.
    pub fn rate(self) -> u64 {
        u64::from(self.recorded) << self.halvings.min(20)
    }

    /// `hash` is [`mixed`]. A table uses its lowest and highest bits, so this uses those between.
    pub fn keeps(self, hash: u64) -> bool {
        (hash >> 32).trailing_zeros() >= self.halvings
    }
}

/// An estimate of some tokens, in parts by hash.
#[derive(Clone, Copy, Default)]
pub struct Spread([f64; GROUPS]);

impl Spread {
    /// `hash` is [`mixed`], and stands for `rate` times its `tokens`.
    pub fn add(&mut self, hash: u64, tokens: u32, rate: u64) {
        // The part that was not sampled is all that adds error.
        let weight = ((rate - 1) as f64 * rate as f64).sqrt();
        self.0[(hash >> 28) as usize % GROUPS] += f64::from(tokens) * weight;
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += other);
    }

    /// Half of the 95% interval of the sum, in tokens.
    pub fn error(&self) -> f64 {
        let count = GROUPS as f64;
        let mean = self.0.iter().sum::<f64>() / count;
        let squares: f64 = self.0.iter().map(|part| (part - mean).powi(2)).sum();
        T_95 * (squares * count / (count - 1.0)).sqrt()
    }
}
