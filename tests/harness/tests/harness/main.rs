//! Other tests trust the harness to cause real faults and to notice real harm. These check that.

mod cluster;
mod conformance;
mod demo;
mod node;
