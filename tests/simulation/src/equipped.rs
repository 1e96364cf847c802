//! A story whose sets have headroom, sizes and caches.

use jiff::SignedDuration;
use startline_model::size::{Size, Sizes};
use startline_planner::{CachePolicy, HeadroomPolicy, Set};

use crate::{
    github::{JobSpec, RESTRICTED_REPOSITORY},
    world::World,
};

/// No set has it, so its jobs wait until they are cancelled.
pub const TOO_LARGE: &str = "linux/cpu=999";
const JOBS: [(&str, &[&str]); 8] = [
    ("acme/api", &["linux"]),
    ("acme/api", &["linux/large"]),
    ("acme/api", &["linux/cpu=8/memory=32gi"]),
    ("acme/web", &["linux/memory=32gb/cpu=8"]),
    ("acme/api", &["gpu", "linux/large"]),
    ("acme/web", &["web/cpu=2"]),
    (RESTRICTED_REPOSITORY, &["linux/large"]),
    ("acme/api", &[TOO_LARGE]),
];

impl World {
    pub fn equip(&mut self, set: &mut Set) {
        let max = Size::parse("cpu=16/memory=64Gi").expect("a size").amounts;
        set.route.sizes = Some(Sizes { names: ["large".into()].into(), max }.into());
        let Ok(policy) = &mut set.policy else { return };
        let lead = SignedDuration::from_secs(90);
        let (min, max) = (self.rng.usize(..3), self.rng.usize(3..20));
        let nodes_stay = SignedDuration::from_mins(max as i64 % 3);
        policy.headroom = Some(HeadroomPolicy { min, max, lead, nodes_stay });
        let writers = ["acme/api", "acme/web"].map(String::from).into();
        for (name, snapshots_from) in [("reused", None), ("restored", Some(writers))] {
            policy.caches.push(CachePolicy {
                name: name.into(),
                settings: name.into(),
                snapshots_from,
                max_volumes: self.rng.usize(1..30),
                max_age: self.span(600.0..=20_000.0),
                attach_timeout: SignedDuration::from_mins(2),
            });
        }
    }

    /// A run of one of a few workflows, whose first job leads to this many sized ones.
    pub fn plan_sized_run(&mut self, jobs: usize, latest: f64) {
        let kind = self.rng.usize(..JOBS.len());
        let (repository, labels) = JOBS[kind];
        let spec = |labels: &[&str]| JobSpec { workflow: kind, ..JobSpec::new(repository, labels) };
        let time = self.now + self.span(0.0..=latest);
        self.plan_stages(time, [(spec(&["linux"]), 1), (spec(labels), jobs)].into());
    }
}
