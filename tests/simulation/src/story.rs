//! What a seed makes of the sets, the jobs and the mishaps, and what must hold at the end.

use jiff::SignedDuration;
use startline_model::{
    Labels, RunnerName, SetKey,
    routing::{Repositories, Route},
    schedule::{Bounds, Timetable},
};
use startline_planner::{GithubScaleSet, Overflow, Policy, Set};

use crate::{
    cluster::Cluster,
    github::{JobSpec, RESTRICTED_GROUP, RESTRICTED_REPOSITORY},
    service::Sources,
    world::{NAMESPACE, World},
};

/// Every job matches several of these, and the two `linux` sets differ only in their runner group.
const SETS: [(&str, &str, Option<&str>, &[&str]); 5] = [
    ("linux", "github.com/acme", None, &["linux"]),
    ("restricted", "github.com/acme", Some(RESTRICTED_GROUP), &["linux"]),
    ("gpu", "github.com/acme", None, &["linux", "gpu"]),
    ("gpu-on-demand", "github.com/acme", None, &["linux", "gpu", "on-demand"]),
    ("web", "github.com/acme/web", None, &["linux", "web"]),
];
const JOBS: [(&str, &[&str]); 8] = [
    ("acme/api", &["linux"]),
    ("acme/api", &["linux"]),
    ("acme/web", &["linux"]),
    ("acme/web", &["web"]),
    ("acme/api", &["linux", "gpu"]),
    ("acme/docs", &["gpu"]),
    (RESTRICTED_REPOSITORY, &["linux"]),
    ("acme/api", &["ubuntu-latest"]),
];

impl World {
    pub fn begin_story(&mut self, jobs: usize) {
        let length = jobs as f64 * [2.0, 10.0, 30.0][self.rng.usize(..3)] + 600.0;
        self.calm_from = self.now + SignedDuration::from_secs_f64(length);
        self.github.hourly_limit = [None, Some(1000), Some(5000)][self.rng.usize(..3)];
        self.agent.credentials = self.rng.usize(1..=2);
        self.agent.max_runners = self.chance(30.0).then(|| self.rng.usize(8..40));
        (0..SETS.len()).for_each(|index| _ = self.create_set(index));

        let mut left = jobs;
        while left > 0 {
            let size = [1, 1, 1, 2, 5, 12, 60][self.rng.usize(..7)].min(left);
            left -= size;
            if self.is_equipped && self.rng.bool() {
                self.plan_sized_run(size, length - 300.0);
                continue;
            }
            let (repository, labels) = JOBS[self.rng.usize(..JOBS.len())];
            let spec = JobSpec::new(repository, labels);
            self.github.jobs_to_come += size;
            self.after(0.0..=length - 300.0, move |world| world.begin_run(&spec, size));
        }
        for _ in 0..(length / 200.0) as usize {
            self.after(0.0..=length, Self::mishap);
        }
        self.at(self.calm_from, |world| world.set_wall_clock(SignedDuration::ZERO));
        if self.sources != Sources::Webhook {
            self.service.plain_runners_take_assigned_jobs = self.rng.bool();
            self.service.is_slow = self.chance(30.0);
            // Without a webhook nobody would hear of such jobs.
            self.service.gives_jobs_up = self.sources == Sources::Both && self.rng.bool();
            (0..(length / 600.0) as usize)
                .for_each(|_| self.after(0.0..=length, Self::service_mishap));
        }
        self.start_agent();
        if self.sources != Sources::Listener {
            self.sweep();
        }
    }

    /// One with no cap, no idle runners and no overflow.
    pub fn create_plain_set(&mut self, name: &str) -> SetKey {
        let key = self.create_set(SETS.iter().position(|set| set.0 == name).expect("a known set"));
        self.set_min_runners(name, 0);
        key
    }

    /// Also takes the set's cap and its overflow away.
    pub fn set_min_runners(&mut self, name: &str, min: u32) {
        let (mut set, bounds) = (self.cluster.sets[name].clone(), Bounds { min, max: None });
        if let Ok(policy) = &mut set.policy {
            policy.timetable = Timetable::new(bounds, &[]).expect("no schedules");
            (policy.overflow, policy.scale_down_delay) = (None, SignedDuration::from_secs(30));
        }
        self.cluster.kinds.entry(set.route.key.clone()).and_modify(|kind| kind.2 = bounds);
        self.put_set(set);
    }

    fn create_set(&mut self, index: usize) -> SetKey {
        let (name, url, group, labels) = SETS[index];
        let (url, labels): (_, Labels) = (url.parse().expect("a URL"), labels.iter().collect());
        let max = self.chance(70.0).then(|| self.rng.u32(3..30));
        let bounds = Bounds { min: self.rng.u32(0..=3).saturating_sub(1), max };
        let overflow = Overflow { to: "gpu-on-demand".into(), after: SignedDuration::from_mins(2) };
        let policy = Policy {
            github_scale_set: (self.sources != Sources::Webhook).then(|| GithubScaleSet {
                name: name.into(),
                identity: SetKey::of_scale_set(&url, group, name),
            }),
            timetable: Timetable::new(bounds, &[]).expect("no schedules"),
            scale_down_delay: self.span(0.0..=60.0),
            overflow: (name == "gpu" && self.chance(50.0)).then_some(overflow),
            suspended: false,
            template: "first".into(),
            headroom: None,
            caches: Vec::new(),
        };
        let route = Route {
            namespace: NAMESPACE.into(),
            name: name.into(),
            key: SetKey::new(&url, group, &labels),
            url,
            labels,
            priority: i32::from(self.chance(20.0)),
            repositories: Repositories::default(),
            sizes: None,
            broken: false,
        };
        let mut set =
            Set { connection: route.url.to_string(), route, created: self.now, policy: Ok(policy) };
        if self.is_equipped {
            self.equip(&mut set);
        }
        let key = set.route.key.clone();
        self.cluster.kinds.insert(key.clone(), (set.route.clone(), group, bounds));
        self.put_set(set);
        key
    }

    fn mishap(&mut self) {
        let set = self.cluster.sets.values().nth(self.rng.usize(..SETS.len())).cloned();
        match (self.rng.u8(..12), set) {
            (0 | 1, _) => self.crash_agent(),
            (2, _) => self.lose_node(),
            (3, _) => self.spend_budget(),
            (4, _) => self.agent.lag = [0.01, 1.0, 5.0, 30.0][self.rng.usize(..4)],
            (5, Some(mut set)) => {
                self.note("templates edited", format_args!("{}", set.route.name));
                set.policy.iter_mut().for_each(|policy| policy.template = self.now.to_string());
                self.put_set(set);
            }
            (6, Some(set)) => {
                self.note("sets recreated", format_args!("{}", set.route.name));
                self.remove_set(&set.route.name);
                self.after(0.0..=240.0, |world| world.put_set(Set { created: world.now, ..set }));
            }
            (7 | 8, Some(set)) => self.begin_lasting_fault(set.route.key),
            (9, _) => {
                self.note("clock steps", format_args!(""));
                let ahead = self.span(-600.0..=600.0);
                self.set_wall_clock(ahead);
            }
            (10, Some(set)) => {
                self.note("budgets deleted", format_args!("{}", set.route.name));
                self.put_budget(set.route.key, None);
            }
            (11, _) => {
                for name in Vec::from_iter(self.cluster.pods.keys().cloned()) {
                    self.note("pods edited", format_args!("{name}"));
                    self.edit_pod(&name, |machine| machine.pod.is_edited = true);
                }
            }
            _ => {}
        }
    }

    pub fn remove_all_sets(&mut self) {
        SETS.iter().for_each(|(name, ..)| self.remove_set(name));
    }

    /// Every runnable job runs.
    pub fn unfinished_job(&self) -> Option<String> {
        if self.now < self.calm_from + SignedDuration::from_mins(5) || self.github.jobs_to_come > 0
        {
            return Some("the story is still being told".into());
        }
        let id = self.github.open.first()?;
        Some(format!("job {id} never ran: {:?}", self.github.jobs[id]))
    }

    /// With no jobs, each set has its budget and its idle runners, and GitHub knows of no others.
    pub fn unrest(&self) -> Option<String> {
        let Cluster { claims, budgets, pods, .. } = &self.cluster;
        if let Some(claim) = claims.values().find(|it| budgets.get(&it.key) != Some(&it.uid)) {
            return Some(format!("set {} has no disruption budget", claim.record.set));
        }
        if let Some(machine) = pods.values().find(|machine| machine.pod.is_edited) {
            return Some(format!("the labels of {} were not restored", machine.pod.name));
        }
        if let Some(unrest) = self.spare_unrest() {
            return Some(unrest);
        }
        let cap = self.agent.max_runners.unwrap_or(usize::MAX);
        let idle: usize = self.cluster.kinds.values().map(|(.., bounds)| bounds.min as usize).sum();
        let (pods, runners) = (self.cluster.pods.len(), self.github.runners.len());
        let online = self.github.runners.values().filter(|runner| runner.online).count();
        ([pods, runners, online] != [idle.min(cap); 3]).then(|| {
            let is_online = |name| self.github.runners.get(name).is_some_and(|it| it.online);
            let mut names = self.cluster.pods.keys().chain(self.github.runners.keys());
            let odd = names.find(|name| !is_online(name)).map_or("none", RunnerName::as_str);
            format!(
                "no rest: {pods} pods, {runners} runners, {online} online, for {idle} wanted; \
                 not online: {odd}"
            )
        })
    }

    /// With no sets, nothing is left.
    pub fn remains(&self) -> Option<String> {
        let Self { cluster, github, spares, .. } = self;
        let left =
            [cluster.pods.len(), cluster.claims.len(), cluster.targets.len(), github.runners.len()];
        let spares = [spares.placeholders.len(), spares.volumes.len(), spares.snapshots.len()];
        (left != [0; 4] || spares != [0; 3]).then(|| {
            format!("left: pods, claims, targets and runners {left:?}; placeholders, volumes and snapshots {spares:?}")
        })
    }
}
