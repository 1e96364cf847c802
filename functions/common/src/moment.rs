//! A point in time that survives both a freeze and a clock that is set back.

use std::ops::Add;
use std::time::{Duration, Instant, SystemTime};

/// A reading of both clocks: the monotonic one may stand still while a function is frozen, and
/// the wall clock may be set back.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    steady: Instant,
    wall: SystemTime,
}

impl Moment {
    pub fn now() -> Self {
        Self { steady: Instant::now(), wall: SystemTime::now() }
    }

    pub fn wall(self) -> SystemTime {
        self.wall
    }

    pub fn or_later(self, other: Self) -> Self {
        Self { steady: self.steady.max(other.steady), wall: self.wall.max(other.wall) }
    }

    /// The longer of the two clocks' answers; zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        let by_wall = self.wall.duration_since(earlier.wall).unwrap_or_default();
        by_wall.max(self.steady.saturating_duration_since(earlier.steady))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self { steady: self.steady + span, wall: self.wall + span }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_freeze_counts_even_if_the_monotonic_clock_stood_still() {
        let before = Moment::now();
        assert_eq!(Moment { wall: before.wall + HOUR, ..before }.since(before), HOUR);
    }

    #[test]
    fn setting_the_clock_back_makes_nothing_younger() {
        let before = Moment::now();
        let after = Moment { steady: before.steady + HOUR, wall: before.wall - HOUR };
        assert_eq!(after.since(before), HOUR);
    }
}
