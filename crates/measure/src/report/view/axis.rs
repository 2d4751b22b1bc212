//! Maps values to pixels.

use std::ops::Range;

use common::table::count;

/// A linear scale from zero, in round steps.
pub struct Axis {
    step: f64,
    steps: u32,
    pixels: Range<f64>,
}

impl Axis {
    /// The shortest scale that holds `values`, in six steps or fewer.
    pub fn covering(values: impl Iterator<Item = f64>, min_step: f64, pixels: Range<f64>) -> Self {
        let most = values.fold(min_step, f64::max);
        let rough = (most / 6.0).max(min_step);
        let power = 10_f64.powf(rough.log10().floor());
        let round = [1.0, 2.0, 5.0].into_iter().find(|round| round * power >= rough);
        let step = power * round.unwrap_or(10.0);
        Self { step, steps: (most / step).ceil() as u32, pixels }
    }

    /// A scale with one step for each category.
    pub fn of_categories(categories: usize, pixels: Range<f64>) -> Self {
        Self { step: 1.0, steps: categories as u32, pixels }
    }

    pub fn place(&self, value: f64) -> f64 {
        let Range { start, end } = self.pixels;
        start + (end - start) * value.max(0.0) / (self.step * f64::from(self.steps))
    }

    /// The pixel and label of each tick. Large numbers are shortened, so that labels never touch.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let (unit, suffix) = match self.step {
            5e5.. => (1e6, "M"),
            5e3.. => (1e3, "k"),
            _ => (1.0, ""),
        };
        let decimals = (-(self.step / unit).log10().floor()).max(0.0) as usize;
        (0..=self.steps).map(move |index| {
            let value = self.step * f64::from(index);
            let name = match (index, decimals) {
                (0, _) => "0".to_owned(),
                (_, 0) => format!("{}{suffix}", count((value / unit).round() as u64)),
                _ => format!("{:.decimals$}{suffix}", value / unit),
            };
            (self.place(value), name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_short_and_cover_the_values() {
        for (most, names) in [
            (0.35, "0 0.1 0.2 0.3 0.4"),
            (3072.0, "0 1,000 2,000 3,000 4,000"),
            (59_999.0, "0 10k 20k 30k 40k 50k 60k"),
            (1_400_000.0, "0 0.5M 1.0M 1.5M"),
        ] {
            let axis = Axis::covering([most].into_iter(), 1e-6, 0.0..100.0);
            assert_eq!(Vec::from_iter(axis.ticks().map(|(_, name)| name)).join(" "), names);
            assert!(axis.place(most) <= 100.0);
        }
    }
}
