//! The sweeper finds the jobs whose webhook deliveries were lost. Each pass has three parts:
//!
//! | Part | Decides, without I/O or a clock | Calls GitHub and the cluster |
//! |---|---|---|
//! | Store the events that GitHub failed to deliver | [`deliveries`] | `recovery` |
//! | Ask about ScaleTargets that have had no event for a while | [`check`] | `checker` |
//! | Search repositories for jobs that have no ScaleTarget | [`scan`], `runs` | `scanner` |
//!
//! Beside them, `handover` picks another namespace for each job that its own cannot run, and
//! `rerun` and `rerunner` have a job run again whose node was lost.
//! [`share`] limits how much of GitHub's rate limit they use. [`run`] is the entry point.

pub mod check;
mod checker;
mod client;
pub mod deliveries;
mod error;
mod handover;
mod pass;
mod recovery;
mod report;
mod rerun;
mod rerunner;
mod runs;
pub mod scan;
mod scanner;
mod scopes;
mod secrets;
mod settings;
pub mod share;
mod state;
mod sweeper;
mod targets;

pub use sweeper::run;
