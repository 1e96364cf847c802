//! Time for which pods held what they requested.

use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

/// The sums saturate, since an edited object can hold any number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub pod_seconds: i64,
    pub cpu_milli_seconds: i64,
    pub memory_mib_seconds: i64,
}

impl Held {
    pub fn new(seconds: i64, cpu_millis: i64, memory_mib: i64) -> Self {
        Self {
            pod_seconds: seconds,
            cpu_milli_seconds: seconds.saturating_mul(cpu_millis),
            memory_mib_seconds: seconds.saturating_mul(memory_mib),
        }
    }

    /// Applies `change` to each of its sums.
    #[must_use]
    pub fn map(self, change: impl Fn(i64) -> i64) -> Self {
        self.zip(self, |sum, _| change(sum))
    }

    fn zip(self, other: Self, join: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            pod_seconds: join(self.pod_seconds, other.pod_seconds),
            cpu_milli_seconds: join(self.cpu_milli_seconds, other.cpu_milli_seconds),
            memory_mib_seconds: join(self.memory_mib_seconds, other.memory_mib_seconds),
        }
    }
}

impl Add for Held {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, i64::saturating_add)
    }
}

impl AddAssign for Held {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Held {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, i64::saturating_sub)
    }
}
