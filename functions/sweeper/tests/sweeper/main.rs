//! The real sweeper under the functions' Role, against a real API server and GitHub's double.

mod budget;
mod checks;
mod deliveries;
mod evidence;
mod handover;
mod hosting;
mod late;
mod moves;
mod odd;
mod reruns;
mod rig;
mod scan;
mod starvation;
mod teams;
mod with_agent;
