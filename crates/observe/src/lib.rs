//! Reads a cluster's objects the way the agent does. The `startline` command uses the same code,
//! so it sees what the agent sees.
//!
//! [`SetView`], [`claim`] and [`pod`] turn a ScaleSet, a Lease and a Pod into the planner's inputs,
//! without I/O. [`connection`] reads a set's Secrets and makes GitHub clients of them.

mod budget;
mod claim;
pub mod connection;
mod leader;
mod pod;
mod pod_record;
mod resources;
mod set;
mod spare;

pub use budget::budget;
pub use claim::{claim, lease};
pub use leader::leader;
pub use pod::pod;
pub use pod_record::pod_facts;
pub use set::{Recipe, SetView};
pub use spare::{placeholder, snapshot, volume};
