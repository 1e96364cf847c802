//! One binary, so that all of these share one control plane.

mod crds;
mod docs;
mod metrics;
mod pods;
mod scale_set_chart;
mod scripts;
mod waiting;
