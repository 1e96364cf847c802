//! Percentiles within a run, and medians over runs.

use std::time::Duration;

/// By nearest rank, so the result is always a value that was measured.
fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100).max(1) - 1]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

/// One contender's samples, by run.
#[derive(Default)]
pub struct Runs(Vec<Vec<Duration>>);

impl Runs {
    pub fn add(&mut self, run: usize, samples: impl IntoIterator<Item = Duration>) {
        self.0.resize(self.0.len().max(run + 1), Vec::new());
        self.0[run].extend(samples);
    }

    /// Each run's percentile, in milliseconds.
    pub fn each(&self, percent: usize) -> Vec<f64> {
        let of = |run: &Vec<Duration>| percentile(run.iter().map(|it| it.as_secs_f64()), percent);
        self.0.iter().map(|run| of(run) * 1000.0).collect()
    }
}

/// The contenders' indices, starting one later each turn, so that none always goes first.
pub fn in_turn(contenders: usize, turn: usize) -> impl Iterator<Item = usize> {
    (0..contenders).map(move |index| (index + turn) % contenders)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let values = || (1..=256).rev().map(f64::from);
        assert_eq!(percentile(values(), 50), 128.0);
        assert_eq!(percentile(values(), 99), 254.0);
        assert_eq!(percentile([7.0], 99), 7.0);
    }
}
