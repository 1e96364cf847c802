//! The places that a set's pods have left on nodes which are still there.
//!
//! The agent sees no nodes. But if so many pods ran at once a moment ago, there is room for as many
//! until the node autoscaler removes what is empty.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use crate::clock::Clock;

/// A placeholder must be on the node before its time is up.
const MARGIN: SignedDuration = SignedDuration::from_secs(5);

#[derive(Debug, Default)]
pub struct Vacancies {
    running: usize,
    /// How many pods ran at once, and until when. Each is later and smaller than the one before.
    peaks: VecDeque<(usize, Timestamp)>,
}

impl Vacancies {
    /// Takes in how many pods run now, and returns how many there is known to be room for.
    pub fn places(&mut self, running: usize, stay: SignedDuration, clock: &mut Clock) -> usize {
        let before = std::mem::replace(&mut self.running, running);
        if running < before {
            self.peaks.truncate(self.peaks.partition_point(|(pods, _)| *pods > before));
            self.peaks.push_back((before, clock.now()));
        }
        while self.peaks.pop_front_if(|(_, until)| clock.reached(*until + stay - MARGIN)).is_some()
        {
        }
        self.peaks.front().map_or(running, |(pods, _)| running.max(*pods))
    }
}
