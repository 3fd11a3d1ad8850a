//! 95% confidence intervals. The unit is a task, and the two arms are paired on it.

use std::f64::consts::FRAC_PI_2;

const LEVEL: f64 = 0.95;
/// The normal quantile for that level.
const Z: f64 = 1.959_963_984_540_054;

#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// Wilson's score interval, which stays sound at 0 and at all.
pub fn proportion(successes: usize, trials: usize) -> Estimate {
    let (n, value) = (trials as f64, successes as f64 / trials as f64);
    let centre = value + Z * Z / (2.0 * n);
    let spread = Z * (value * (1.0 - value) / n + Z * Z / (4.0 * n * n)).sqrt();
    let scale = 1.0 + Z * Z / n;
    Estimate {
        value,
        low: ((centre - spread) / scale).max(0.0),
        high: ((centre + spread) / scale).min(1.0),
    }
}

/// The second's rate of success less the first's, by Newcombe's score method for paired data.
pub fn proportion_gain(pairs: &[[bool; 2]]) -> Estimate {
    let rate =
        |side: usize| proportion(pairs.iter().filter(|pair| pair[side]).count(), pairs.len());
    let (first, second, phi) = (rate(0), rate(1), correlation(pairs));
    let combine = |a: f64, b: f64| (a * a - 2.0 * phi * a * b + b * b).max(0.0).sqrt();
    let value = second.value - first.value;
    Estimate {
        value,
        low: value - combine(second.value - second.low, first.high - first.value),
        high: value + combine(second.high - second.value, first.value - first.low),
    }
}

/// Phi, with a correction for continuity when it is positive.
fn correlation(pairs: &[[bool; 2]]) -> f64 {
    let count = |cell| pairs.iter().filter(|pair| **pair == cell).count() as f64;
    let [both, first, second, neither] =
        [[true, true], [true, false], [false, true], [false, false]].map(count);
    let margins = (both + first) * (second + neither) * (both + second) * (first + neither);
    let cross = both * neither - first * second;
    let corrected = if cross > 0.0 { (cross - pairs.len() as f64 / 2.0).max(0.0) } else { cross };
    if margins > 0.0 { corrected / margins.sqrt() } else { 0.0 }
}

/// Student's interval, which for one value has no bounds.
pub fn mean(values: &[f64]) -> Estimate {
    let n = values.len() as f64;
    let value = values.iter().sum::<f64>() / n;
    let squares: f64 = values.iter().map(|each| (each - value).powi(2)).sum();
    let spread = match values.len() {
        0 | 1 => f64::INFINITY,
        count => student(count - 1) * (squares / (n - 1.0) / n).sqrt(),
    };
    Estimate { value, low: value - spread, high: value + spread }
}

/// With t = √freedom · tan θ, the density of θ is proportional to cos θ to the power freedom − 1.
fn student(freedom: usize) -> f64 {
    const STEPS: u32 = 100_000;
    let width = FRAC_PI_2 / f64::from(STEPS);
    let slice = |step| ((f64::from(step) + 0.5) * width).cos().powi(freedom as i32 - 1);
    let mut left = LEVEL * (0..STEPS).map(slice).sum::<f64>();
    let mut step = 0;
    while left > slice(step) {
        left -= slice(step);
        step += 1;
    }
    (freedom as f64).sqrt() * ((f64::from(step) + left / slice(step)) * width).tan()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_bounds(estimate: Estimate, low: f64, high: f64) {
        let is_near = (estimate.low - low).abs() < 1e-4 && (estimate.high - high).abs() < 1e-4;
        assert!(is_near, "{estimate:?}");
    }

    #[test]
    fn wilson_has_its_known_values() {
        assert_bounds(proportion(81, 263), 0.2553, 0.3662);
        assert_bounds(proportion(0, 20), 0.0, 0.1611);
        assert_bounds(proportion(29, 29), 0.8830, 1.0);
    }

    #[test]
    fn newcombe_has_its_known_values() {
        let gain = |counts: [usize; 4]| {
            let cells = [[true, true], [false, true], [true, false], [false, false]];
            let pairs = cells.into_iter().zip(counts).flat_map(|(cell, count)| vec![cell; count]);
            proportion_gain(&Vec::from_iter(pairs))
        };
        assert_bounds(gain([36, 12, 2, 0]), 0.0569, 0.3404);
        assert_bounds(gain([20, 12, 2, 16]), 0.0562, 0.3292);
        assert_bounds(gain([20, 0, 0, 0]), -0.1611, 0.1611);
    }

    #[test]
    fn student_has_its_known_values() {
        for (freedom, t) in [(1, 12.7062), (2, 4.3027), (19, 2.0930), (120, 1.9799)] {
            assert!((student(freedom) - t).abs() < 1e-4, "{freedom}: {}", student(freedom));
        }
        // The paired differences of Student's own data on sleep.
        assert_bounds(mean(&[1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4]), 0.7001, 2.4599);
        assert!(mean(&[3.0]).high.is_infinite());
    }
}
