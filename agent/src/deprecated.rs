//! Old paths of exported items.

#[deprecated = "moved to `startline_observe::connection`"]
pub mod connection {
    pub use startline_observe::connection::*;
}

#[deprecated = "moved to `startline_observe`"]
pub mod observe {
    pub use startline_observe::{Recipe, SetView, claim, lease, pod};
}
