//! The real routing, planner and sweeper logic in a made-up world with a virtual clock.
//!
//! A seed decides everything: the sets, the jobs, and every lost event, crash, stale cache, lost
//! node, spent budget, lasting fault and step of the clock. [`run`] plays it, and fails if a promise
//! is broken. A [`Case`] plays one lasting fault alone, to see what it costs and whom it harms.

mod agent;
mod cluster;
mod equipped;
mod github;
mod isolation;
mod kubelet;
mod lasting;
mod limits;
mod listener;
mod nodes;
mod service;
mod spares;
mod story;
mod sweeper;
mod thrift;
mod waits;
mod workflows;
mod world;

use jiff::SignedDuration;

pub use isolation::Case;
pub use service::Sources;
pub use thrift::Thrift;
pub use waits::{Day, Waits};
use world::World;
pub use world::narrate;

/// The word for [`run_equipped`] on the command line.
pub const EQUIPPED: &str = "equipped";

/// What happened in a run, to show that the faults were really played.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(std::collections::BTreeMap<&'static str, u64>);

impl Tally {
    pub fn get(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or_default()
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }

    fn count(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(f, "{count:>10}  {what}"))
    }
}

/// Plays one seed with this many jobs. An error names the broken promise and how to replay it.
pub fn run(seed: u64, jobs: usize) -> Result<Tally, String> {
    run_with(seed, jobs, Sources::Webhook)
}

pub fn run_with(seed: u64, jobs: usize, sources: Sources) -> Result<Tally, String> {
    let mut world = World::new(seed);
    world.sources = sources;
    tell(world, seed, jobs, sources.name())
}

/// The same with headroom, sizes and caches in every set. One seed in three has listeners too.
pub fn run_equipped(seed: u64, jobs: usize) -> Result<Tally, String> {
    let mut world = World::new(seed);
    world.is_equipped = true;
    world.sources = if seed.is_multiple_of(3) { Sources::Both } else { Sources::Webhook };
    tell(world, seed, jobs, EQUIPPED)
}

fn tell(mut world: World, seed: u64, jobs: usize, kind: &str) -> Result<Tally, String> {
    match play(&mut world, jobs) {
        Ok(()) => Ok(world.tally),
        Err(broken) => Err(format!(
            "seed {seed}, at {:.0}: {broken}\nreplay it: cargo run -p startline-simulation -- {seed} {jobs} {kind}",
            world.now
        )),
    }
}

fn play(world: &mut World, jobs: usize) -> Result<(), String> {
    let hours = SignedDuration::from_hours;
    world.begin_story(jobs);
    // After a day in the queue GitHub would cancel a job.
    world.run_until(world.calm_from + hours(23), World::unfinished_job)?;
    world.run_until(world.now + hours(3), World::unrest)?;
    world.remove_all_sets();
    // A job whose end was never heard of keeps its target for up to six days.
    world.run_until(world.now + hours(7 * 24), World::remains)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_promise_holds_under_every_fault() {
        let mut tally = Tally::default();
        // The last is the first seed in which GitHub refuses a deregistration.
        for seed in (0..24).chain([46]) {
            tally.add(&run(seed, 150).unwrap_or_else(|broken| panic!("{broken}")));
        }
        let faults = [
            "agent crashes",
            "budgets deleted",
            "calls spoiled by a lasting fault",
            "clock steps",
            "deliveries failed",
            "deliveries late",
            "deliveries never sent",
            "deliveries repeated",
            "jobs lost with their nodes",
            "audits while jobs were stalled",
            "calls refused by a rate limit",
            "deregistrations refused as busy",
            "busy flags that lag",
            "jobs saved by the guard",
            "offers that expired",
            "pods behind a gate",
            "pods edited",
            "pods removed by force",
            "registrations dropped at once",
            "runners found busy by a look-up",
            "replies lost",
            "sets recreated",
            "sidecars that ignore SIGTERM",
        ];
        for fault in faults {
            assert!(tally.get(fault) > 0, "no seed had {fault}:\n{tally}");
        }
    }

    #[test]
    fn every_promise_holds_with_the_listener_alone_and_beside_the_webhook() {
        for sources in [Sources::Listener, Sources::Both] {
            let mut tally = Tally::default();
            for seed in 0..16 {
                tally
                    .add(&run_with(seed, 150, sources).unwrap_or_else(|broken| panic!("{broken}")));
            }
            for fault in [
                "agent crashes",
                "assignments that lapsed",
                "counts that are too low",
                "counts that stick",
                "job messages lost",
                "jobs called completed while they run",
                "messages repeated",
                "outages of the service",
                "outages of the webhook",
                "scale sets deleted",
                "sessions refused",
            ] {
                assert!(tally.get(fault) > 0, "no seed had {fault} with {sources:?}:\n{tally}");
            }
        }
    }

    #[test]
    fn every_promise_holds_with_headroom_sizes_and_caches() {
        let mut tally = Tally::default();
        for seed in 0..18 {
            tally.add(&run_equipped(seed, 200).unwrap_or_else(|broken| panic!("{broken}")));
        }
        for what in [
            "agent crashes",
            "jobs lost with their nodes",
            "jobs with a restored volume",
            "jobs with a reused volume",
            "placeholders preempted",
            "placeholders with a size",
            "pods that were never recorded",
            "pods with a size",
            "volumes that never attach",
        ] {
            assert!(tally.get(what) > 0, "no seed had {what}:\n{tally}");
        }
    }

    #[test]
    fn headroom_gives_a_fixed_pools_wait_for_half_of_its_idle_time() {
        let waits = Waits::measure(Day::Staged(100), SignedDuration::from_mins(1), 0..1).unwrap();
        assert!(waits.meets_goal(), "{waits}");
    }

    #[test]
    fn two_sources_start_hardly_more_pods_than_one() {
        Thrift::measure(0..4, false).and_then(Thrift::judge).unwrap();
    }

    #[test]
    fn a_lasting_fault_is_named_costs_little_and_slows_no_other_set() {
        let broken = Vec::from_iter(Case::all(0).filter_map(|case| case.run().err()));
        assert!(broken.is_empty(), "{}", broken.join("\n"));
    }

    #[test]
    fn every_promise_holds_in_longer_stories() {
        for (seed, jobs) in [(130, 300), (923, 500), (1642, 500), (2033, 500), (2135, 500)] {
            run(seed, jobs).unwrap_or_else(|broken| panic!("{broken}"));
        }
    }

    #[test]
    fn a_seed_always_plays_the_same() {
        assert_eq!(run(99, 60), run(99, 60));
        assert_eq!(run_with(99, 60, Sources::Both), run_with(99, 60, Sources::Both));
    }
}
