//! Every decision of the agent, as a state machine with no I/O and no clock.
//!
//! [`Planner::handle`] takes in an [`Event`]: an object changed, or a call ended.
//! [`Planner::reconcile`] answers with the [`Step`]s to take now. It never waits, so no call can
//! block another. Each set is sized from its current counts alone:
//!
//! ```text
//! start   min(waiting + minRunners - available, maxRunners - live)
//! retire  available - waiting - minRunners, after scaleDownDelay
//! ```
//!
//! Only the sets and runners that an event or a deadline touched are reconciled, so an event costs
//! the same however many there are. To follow the code, start at `ScaleSet::reconcile` in
//! `set/mod.rs`.

mod advice;
mod caps;
mod clock;
mod context;
mod deprecated;
mod event;
mod forecast;
mod health;
mod input;
mod jobs;
mod overflow;
mod permits;
mod planner;
mod records;
mod report;
mod retry;
mod runner;
mod scale_set_names;
mod set;
mod spare;
mod start_queue;
mod step;
mod team_planner;
mod wall_clock;
mod work_queue;

pub use deprecated::*;
pub use event::{Event, ListenerNews};
pub use input::*;
pub use permits::Permit;
pub use planner::Planner;
pub use records::{Now, PodFacts, RecordWrite, RecordedSet, Records};
pub use report::{Counts, Listening, Report};
pub use spare::*;
pub use step::*;
pub use team_planner::{Reconciled, Shared, TeamPlanner};
