//! Startline's decisions, with no I/O and no clock: time is always passed in.
//!
//! A webhook delivery is [`payload::parse`]d into a [`Fact`]: one job at one stage. The facts about
//! a job add up to its [`Target`], and [`routing`] picks the ScaleSet for it. The functions, the
//! planner and the CLI all share this code.

pub mod budget;
pub mod calls;
mod deprecated;
pub mod duration;
mod end_cause;
mod fact;
mod github_url;
mod held;
mod job;
mod job_message;
pub mod json;
mod key;
mod labels;
mod origin;
pub mod ownership;
pub mod payload;
mod pod_record;
mod problem;
pub mod routing;
mod runner;
pub mod runner_log;
pub mod schedule;
pub mod size;
mod target;
mod team;
pub mod text;
pub mod ties;
mod wait;

pub use budget::{Rate, Window};
pub use deprecated::*;
pub use end_cause::EndCause;
pub use fact::{Fact, Reading, Stage};
pub use github_url::{BadUrl, GithubUrl, Scope, is_loopback};
pub use held::Held;
pub use job::{Job, JobRef, Sighting};
pub use job_message::{JobChange, JobMessage, Statistics};
pub use key::SetKey;
pub use labels::Labels;
pub use origin::Origin;
pub use pod_record::{Measured, PodRecord, Rerun, RerunState, memory};
pub use problem::{CallError, Problem, Reason};
pub use runner::{ClaimId, LONGEST_JOB_SECONDS, ListedRunner, Removal, RunnerName};
pub use target::{Phase, Record, Stored, Target};
pub use team::{AllowedScope, Team};
pub use wait::Wait;
