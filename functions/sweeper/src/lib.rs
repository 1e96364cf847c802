//! The sweeper's decisions, with no I/O and no clock. The binary asks GitHub and writes the answers.
//!
//! Three parts make up for lost events, and each covers for the others:
//! [`deliveries`] finds events that GitHub failed to deliver, [`check`] asks about jobs that have
//! gone quiet, and [`scan`] looks for jobs of which we never heard. [`share`] bounds what they spend.

pub mod check;
pub mod deliveries;
pub mod scan;
pub mod share;
