//! The planner's time never jumps, so that no wait ends early or late. Schedules, the API server's
//! stamps and GitHub's resets are wall-clock times, and are converted as they come in.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use startline_model::{Rate, Target};

/// How far the wall clock is ahead of the planner's time.
#[derive(Clone, Copy, Debug, Default)]
pub struct WallClock(SignedDuration);

impl WallClock {
    pub fn new(ahead: SignedDuration) -> Self {
        Self(ahead)
    }

    pub fn to_wall(self, steady: Timestamp) -> Timestamp {
        steady.checked_add(self.0).unwrap_or(steady)
    }

    pub fn to_steady(self, wall: Timestamp) -> Timestamp {
        wall.checked_sub(self.0).unwrap_or(wall)
    }

    /// The time of something that has happened. It cannot be ahead, whatever its stamp says.
    pub fn past(self, stamp: Timestamp, now: Timestamp) -> Timestamp {
        self.to_steady(stamp).min(now)
    }

    pub fn target(self, target: &Target, now: Timestamp) -> Cow<'_, Target> {
        let mut target = Cow::Borrowed(target);
        if !self.0.is_zero() || target.stored.latest() > now {
            let stored = &mut target.to_mut().stored;
            for stamp in stored.stages.values_mut().chain([&mut stored.created]) {
                *stamp = self.past(*stamp, now);
            }
        }
        target
    }

    pub fn rate(self, mut rate: Rate) -> Rate {
        let resets = rate.budgets.values_mut().map(|window| &mut window.reset);
        resets.chain(&mut rate.blocked_until).for_each(|time| *time = self.to_steady(*time));
        rate
    }
}
