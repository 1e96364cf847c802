//! How long jobs wait for nodes, and what it costs to shorten that: the benchmark for headroom.

use std::{fmt, ops::Range};

use fastrand::Rng;
use jiff::SignedDuration;
use startline_planner::HeadroomPolicy;

use crate::{github::JobSpec, nodes::Nodes, workflows::Stages, world::World};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const WORKFLOWS: usize = 4;
const MOST_IN_A_POOL: u32 = 64;
/// What docs/headroom.md advises: an idle runner for first jobs, and placeholders for what follows.
const OURS: Policy = Policy { min_runners: 1, headroom: Some((0, 100)), has_nodes_stay: true };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Day {
    /// So many runs of a lint job, then a matrix, then a report.
    Staged(usize),
    SingleJobs,
    /// As staged, but after one run in four a workflow has other times and another matrix, or none.
    Changing,
}

#[derive(Clone, Copy)]
struct Policy {
    min_runners: u32,
    headroom: Option<(usize, usize)>,
    has_nodes_stay: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Figures {
    mean_wait: f64,
    p95_wait: f64,
    /// Pod-minutes a job, of placeholders and of runners without a job.
    idle: f64,
    /// The same for all places on all nodes, jobs included.
    paid: f64,
}

/// Its name, and its value with a sign that makes it rise with the size of a pool.
type Measure = (&'static str, fn(&Figures) -> f64);
const WAIT: Measure = ("mean wait", |it| -it.mean_wait);
const IDLE: Measure = ("idle time", |it| it.idle);

/// One kind of day, played with each policy.
pub struct Waits {
    day: Day,
    none: Figures,
    ours: Figures,
    without_nodes_stay: Figures,
    /// The two fixed pools between which the one lies that matches ours.
    pools: [(u32, Figures); 2],
}

impl Day {
    pub const ALL: [Self; 4] =
        [Self::Staged(100), Self::Staged(600), Self::SingleJobs, Self::Changing];

    /// What a fixed pool is chosen to match, what is then compared, and the most that ours may be
    /// of the pool's.
    fn goal(self) -> (Measure, Measure, f64) {
        match self {
            Self::Staged(_) => (WAIT, IDLE, 0.5),
            _ => (IDLE, WAIT, 1.1),
        }
    }

    fn runs(self, rng: &mut Rng) -> Vec<Stages> {
        let shape = |rng: &mut Rng| (rng.u32(45..240), rng.usize(8..=24), rng.u32(180..480));
        let mut shapes = [(); WORKFLOWS].map(|()| shape(rng));
        let run = |_| {
            let workflow = rng.usize(..WORKFLOWS);
            if self == Self::Changing && rng.u8(..4) == 0 {
                let (lint, jobs, test) = shape(rng);
                shapes[workflow] = (lint, [0, jobs / 4, jobs][rng.usize(..3)], test);
            }
            let ((lint, jobs, test), seed) = (shapes[workflow], u64::from(rng.u32(..)));
            let spec = |seconds: u32| JobSpec {
                workflow,
                length: Some((seconds.into(), seed + u64::from(seconds) * 256)),
                ..JobSpec::new("acme/web", &["web"])
            };
            let first = JobSpec { fails: rng.u8(..10) == 0, ..spec(lint) };
            match self {
                Self::SingleJobs => [(spec(rng.u32(30..600)), 1)].into(),
                _ if jobs == 0 => [(first, 1)].into(),
                _ => [(first, 1), (spec(test), jobs), (spec(40), 1)].into(),
            }
        };
        let count = match self {
            Self::Staged(runs) => runs,
            Self::SingleJobs => 600,
            Self::Changing => 100,
        };
        (0..count).map(run).collect()
    }

    fn play(self, seed: u64, policy: Policy, scale_down: SignedDuration) -> Result<World, String> {
        let (mut world, mut rng) = (World::new(seed), Rng::with_seed(seed));
        (world.agent.credentials, world.agent.lag, world.has_only_plain_jobs) = (1, 0.05, true);
        world.nodes = Some(Nodes::new(scale_down));
        world.create_plain_set("web");
        world.set_min_runners("web", policy.min_runners);
        let (mut set, lead) = (world.cluster.sets["web"].clone(), SignedDuration::from_secs(90));
        let nodes_stay = if policy.has_nodes_stay { scale_down } else { SignedDuration::ZERO };
        let headroom =
            policy.headroom.map(|(min, max)| HeadroomPolicy { min, max, lead, nodes_stay });
        set.policy.iter_mut().for_each(|policy| policy.headroom = headroom);
        world.put_set(set);
        let runs = self.runs(&mut rng);
        let mut times = Vec::from_iter(runs.iter().map(|_| rng.i64(180..DAY.as_secs())));
        times.sort_unstable();
        for (second, stages) in times.into_iter().zip(runs) {
            world.plan_stages(world.now + SignedDuration::from_secs(second), stages);
        }
        world.start_agent();
        world.run_for(DAY)?;
        world.run_until(world.now + DAY, World::unfinished_job)?;
        Ok(world)
    }

    fn measure(
        self,
        seeds: Range<u64>,
        policy: Policy,
        scale_down: SignedDuration,
    ) -> Result<Figures, String> {
        let (mut waits, mut idle, mut paid) = (Vec::new(), 0.0, 0.0);
        for seed in seeds {
            let World { github, nodes, now, .. } = self.play(seed, policy, scale_down)?;
            let started =
                github.jobs.values().filter_map(|job| Some((job.queued, job.runner.as_ref()?.1)));
            waits.extend(
                started.map(|(queued, started)| started.duration_since(queued).as_secs_f64()),
            );
            let nodes = nodes.expect("a world with nodes");
            (idle, paid) = (idle + nodes.idle_minutes(now), paid + nodes.paid_minutes(now));
        }
        waits.sort_by(f64::total_cmp);
        let jobs = waits.len() as f64;
        let (mean_wait, p95_wait) =
            (waits.iter().sum::<f64>() / jobs, waits[waits.len() * 95 / 100]);
        Ok(Figures { mean_wait, p95_wait, idle: idle / jobs, paid: paid / jobs })
    }
}

impl Waits {
    pub fn measure(
        day: Day,
        scale_down: SignedDuration,
        seeds: Range<u64>,
    ) -> Result<Self, String> {
        let with = |policy| day.measure(seeds.clone(), policy, scale_down);
        let pool = |min_runners| {
            with(Policy { min_runners, headroom: None, ..OURS }).map(|it| (min_runners, it))
        };
        let (none, ours, ((_, matched), ..)) = (pool(0)?, with(OURS)?, day.goal());
        let mut pools = [none, pool(1)?];
        while matched(&pools[1].1) < matched(&ours) && pools[1].0 < MOST_IN_A_POOL {
            pools = [pools[1], pool(pools[1].0 * 2)?];
        }
        while pools[1].0 - pools[0].0 > 1 {
            let middle = pool(pools[0].0.midpoint(pools[1].0))?;
            pools[usize::from(matched(&middle.1) >= matched(&ours))] = middle;
        }
        let without_nodes_stay = with(Policy { has_nodes_stay: false, ..OURS })?;
        Ok(Self { day, none: none.1, ours, without_nodes_stay, pools })
    }

    /// Ours over the matching pool's, which is taken to lie on a line between the two whole ones.
    fn ratio(&self) -> f64 {
        let ([(_, small), (_, large)], ((_, matched), (_, compared), _)) =
            (&self.pools, self.day.goal());
        let share = (matched(&self.ours) - matched(small)) / (matched(large) - matched(small));
        compared(&self.ours)
            / (compared(small) + share.clamp(0.0, 1.0) * (compared(large) - compared(small)))
    }

    pub fn meets_goal(&self) -> bool {
        self.ratio() <= self.day.goal().2
    }
}

impl fmt::Display for Waits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<34} mean wait   p95 wait    idle   nodes", format!("{:?}", self.day))?;
        let pools = self.pools.map(|(size, figures)| (format!("minRunners {size}"), figures));
        let ours = [
            (format!("headroom, and minRunners {}", OURS.min_runners), self.ours),
            ("the same without nodesStay".into(), self.without_nodes_stay),
        ];
        for (name, it) in [("no headroom".into(), self.none)].into_iter().chain(pools).chain(ours) {
            writeln!(
                f,
                "  {name:<32} {:>7.1} s {:>8.1} s {:>7.2} {:>7.2}",
                it.mean_wait, it.p95_wait, it.idle, it.paid
            )?;
        }
        let ((matched, _), (compared, _), most) = self.day.goal();
        let verdict = if self.meets_goal() { "met" } else { "MISSED" };
        writeln!(
            f,
            "  {compared} over that of a fixed pool with the same {matched}: {:.2}; {verdict}: at most {most}",
            self.ratio()
        )
    }
}
