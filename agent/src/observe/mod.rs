//! From Kubernetes objects to the planner's inputs. No I/O.

mod claim;
mod pod;
mod set;

pub use claim::{claim, lease};
pub use pod::pod;
pub use set::{Recipe, SetView};
