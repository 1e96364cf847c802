//! The real sweeper under the functions' Role, against a real API server and GitHub's double.

mod budget;
mod checks;
mod deliveries;
mod hosting;
mod rig;
mod scan;
mod with_agent;
