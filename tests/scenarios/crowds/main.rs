//! Scenarios with hundreds of jobs or installs. Each fills a small machine, so they take turns.

mod bursts;
mod chaos;
mod installs;

use tokio::sync::Mutex;

static MACHINE: Mutex<()> = Mutex::const_new(());
