//! Startline's speed and cost, measured from outside on a real control plane.
//!
//! Each timing is taken in turns with its floor: a [`bare`] client that makes only the calls that
//! the design needs. Calls are counted by the API server's audit log and by GitHub's double.
//! Like the harness, everything here panics on failure.

pub mod bare;
mod delivery;
mod distance;
pub mod measures;
mod pods;
pub mod report;
mod site;
mod stats;
mod usage;

/// As many calls as the agent makes at once with one credential.
pub const MOST_AT_ONCE: usize = 64;

/// How much work a measure does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Full,
    /// A tenth, to see that the benchmark works. Its figures mean little.
    Small,
}

impl Size {
    fn of(self, full: usize) -> usize {
        if self == Self::Full { full } else { full.div_ceil(10) }
    }
}
