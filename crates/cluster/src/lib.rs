//! Startline's objects in the Kubernetes API, which is its only database.

pub mod caches;
pub mod client;
pub mod crds;
mod decoded;
mod deprecated;
pub mod names;
pub mod pod;
mod quantity;
mod scale_set;
pub mod targets;
pub mod teams;

pub use decoded::Decoded;
pub use quantity::quantity;
pub use scale_set::*;
pub use targets::{ScaleTarget, ScaleTargetSpec};
