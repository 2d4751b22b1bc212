//! The trend of a time against cache size, and how far it can be trusted.
//!
//! Plain least squares would be wrong here for three reasons. Load often rises while the cache
//! fills, so steps are compared only within groups that did the same work. A server's first steps
//! are very slow and its cache is then empty, so the first guess is the median slope between pairs
//! (Theil), and the least-squares step that follows it clips its outliers (Huber). And a slow step
//! is followed by slow steps, so the interval comes from how much whole stretches of the run
//! differ, with fewer degrees of freedom the more that one stretch resembles the next.

use serde::Serialize;

use super::{median, quantile};

/// Fewer pairs than this give no slope.
const MIN_PAIRS: usize = 8;

/// A residual counts for at most this many times the upper quartile of their sizes.
const CLIP: f64 = 3.0;

/// The most stretches into which the run is cut, and the fewest that are taken as independent. With
/// no such floor a curved trend, whose residuals follow each other too, could never be found.
const STRETCHES: usize = 64;
const MIN_INDEPENDENT: f64 = 5.5;

/// The normal quantiles of the 95% interval, and of the 99.5% one that a trend must pass. A report
/// tests five phases, and all of them together may name a false trend one time in twenty.
const Z_INTERVAL: f64 = 1.96;
const Z_TREND: f64 = 2.8;

/// One step: `x` is the cache's size, and `y` a time.
#[derive(Clone, Copy)]
pub struct Point {
    /// Its place in the run.
    pub order: u64,
    pub x: f64,
    pub y: f64,
}

/// Steps that did the same work, so that their times can be compared.
pub struct ComparableSteps {
    /// Sorted by `x`.
    pub points: Vec<Point>,
    /// Over a shorter distance, a slope would be noise divided by almost nothing.
    pub least_distance: f64,
}

/// A slope and its 95% interval.
#[derive(Clone, Copy, Serialize)]
pub struct Slope {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
    pub pairs: usize,
    /// Whether it is unlikely to be noise, allowing for the several phases that are tested.
    #[serde(skip)]
    pub is_significant: bool,
    /// The typical `y` of the steps, weighted by their influence on the slope.
    #[serde(skip)]
    pub level: f64,
}

impl ComparableSteps {
    /// Pairs the lower half with the upper half, so that the two of a pair are far apart.
    fn pair_slopes(&self) -> impl Iterator<Item = f64> {
        let pairs = self.points.iter().zip(&self.points[self.points.len().div_ceil(2)..]);
        let distant = pairs.filter(|(low, high)| high.x - low.x >= self.least_distance);
        distant.map(|(low, high)| (high.y - low.y) / (high.x - low.x))
    }

    /// The group's median `y`, and each step's residual from `slope` as a share of that `y`. Noise
    /// grows with a step's length, and this way a long step does not outweigh a short one.
    fn deviations(&self, slope: f64) -> (f64, impl Iterator<Item = Point>) {
        let middle = mean(self.points.iter().map(|point| point.x));
        let flattened = move |point: &Point| point.y - slope * (point.x - middle);
        let usual = median(self.points.iter().map(flattened)).unwrap_or_default();
        let level = usual.max(1.0);
        let deviation = move |point: &Point| Point {
            order: point.order,
            x: (point.x - middle) / level,
            y: (flattened(point) - usual) / level,
        };
        (level, self.points.iter().map(deviation))
    }
}

impl Slope {
    /// The slope that all the groups share, if they have enough pairs.
    pub fn of(groups: impl Iterator<Item = ComparableSteps>) -> Option<Self> {
        let groups = Vec::from_iter(groups.filter(|group| group.pair_slopes().next().is_some()));
        let slopes = Vec::from_iter(groups.iter().flat_map(ComparableSteps::pair_slopes));
        let pairs @ MIN_PAIRS.. = slopes.len() else { return None };
        let guess = median(slopes)?;

        let (mut deviations, mut weighted_levels) = (Vec::new(), 0.0);
        for group in &groups {
            let (level, of_group) = group.deviations(guess);
            deviations.extend(of_group.inspect(|each| weighted_levels += level * each.x.powi(2)));
        }
        let leverage: f64 = deviations.iter().map(|each| each.x.powi(2)).sum();
        let clip = CLIP * quantile(deviations.iter().map(|each| each.y.abs()), 0.75)?;
        let unclipped = mean(deviations.iter().map(|each| f64::from(each.y.abs() <= clip)));
        deviations.iter_mut().for_each(|each| each.y = each.y.clamp(-clip, clip) / unclipped);
        let correction = deviations.iter().map(|each| each.x * each.y).sum::<f64>() / leverage;
        deviations.iter_mut().for_each(|each| each.y -= correction * each.x);

        deviations.sort_unstable_by_key(|each| each.order);
        let (variance, freedom) = noise(&deviations, &groups);
        let margin = |z| student(z, freedom) * variance.sqrt() / leverage;
        let estimate = guess + correction;
        Some(Self {
            estimate,
            low: estimate - margin(Z_INTERVAL),
            high: estimate + margin(Z_INTERVAL),
            pairs,
            is_significant: estimate.abs() > margin(Z_TREND),
            level: weighted_levels / leverage,
        })
    }
}

/// The variance of the sum of `x * y` over `residuals`, which are in the run's order, and its
/// degrees of freedom.
fn noise(residuals: &[Point], groups: &[ComparableSteps]) -> (f64, f64) {
    let stretches = residuals.chunks(residuals.len().div_ceil(STRETCHES).max(2));
    let (mut levels, mut between, mut within) = (Vec::new(), 0.0, 0.0);
    for stretch in stretches {
        let (x, y) = (stretch.iter().map(|each| each.x), stretch.iter().map(|each| each.y));
        let middle = mean(x.clone());
        levels.push(mean(y));
        between += (middle * stretch.len() as f64).powi(2);
        within += x.map(|x| (x - middle).powi(2)).sum::<f64>();
    }
    let (count, middle) = (levels.len() as f64, mean(levels.iter().copied()));
    levels.iter_mut().for_each(|level| *level -= middle);
    let spread: f64 = levels.iter().map(|level| level.powi(2)).sum();
    let carried: f64 = levels.windows(2).map(|pair| pair[0] * pair[1]).sum();
    // Taking a mean and a slope out of few values hides some of their correlation. Half a standard
    // error is added too, since a guess that is too low does far more harm than one too high.
    let measured = carried / spread.max(f64::MIN_POSITIVE);
    let correlation = (count * measured + 2.0 + count.sqrt() / 2.0) / (count - 4.0);
    let correlation = correlation.clamp(0.0, 1.0);
    let freedom = (count * (1.0 - correlation) / (1.0 + correlation)).max(MIN_INDEPENDENT) - 2.0;
    let single = mean(residuals.iter().map(|each| each.y.powi(2)));
    // Each group's centre was estimated from these same steps, which hides some of the noise. A
    // group that lasted for only a part of the run also hides that part's slow noise.
    let shrinkage = 1.0 - groups.len() as f64 / residuals.len() as f64;
    let lasting = between * spread / freedom / breadth(groups);
    ((lasting + within * single) / shrinkage, freedom)
}

/// How widely a group's steps are spread over the run, from 0 to 1.
fn breadth(groups: &[ComparableSteps]) -> f64 {
    let scatter = |groups: &[ComparableSteps]| {
        let points = groups.iter().flat_map(|group| &group.points);
        let orders = Vec::from_iter(points.map(|point| point.order as f64));
        let middle = mean(orders.iter().copied());
        orders.iter().map(|order| (order - middle).powi(2)).sum::<f64>()
    };
    (groups.chunks(1).map(scatter).sum::<f64>() / scatter(groups)).sqrt()
}

/// The quantile of Student's t that corresponds to the normal `z`. It is within 3% from three
/// degrees of freedom up.
fn student(z: f64, freedom: f64) -> f64 {
    (freedom * (z * z * (freedom - 1.5) / (freedom - 1.0).powi(2)).exp_m1()).sqrt()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_quantiles_agree_with_the_tables() {
        for (z, freedom, t) in
            [(1.96, 3.0, 3.182), (1.96, 30.0, 2.042), (2.576, 3.0, 5.841), (2.576, 10.0, 3.169)]
        {
            assert!((student(z, freedom) / t - 1.0).abs() < 0.03, "{}", student(z, freedom));
        }
    }
}
