//! Nodes that an autoscaler adds and removes, and a scheduler that preempts. Without them a pod gets
//! its node at a random time.

use std::{collections::BTreeMap, ops::RangeInclusive};

use jiff::{SignedDuration, Timestamp};
use startline_model::RunnerName;
use startline_planner::PodState;

use crate::world::World;

const PODS_A_NODE: usize = 4;
const NODE_START: RangeInclusive<f64> = 50.0..=70.0;
const IMAGE_PULL: RangeInclusive<f64> = 15.0..=25.0;
const POD_START: RangeInclusive<f64> = 1.0..=2.0;

/// Runners sort first, as their priority is higher.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tenant {
    Runner(RunnerName),
    Placeholder(String),
}

#[derive(Default)]
pub struct Nodes {
    /// How long a node may be empty.
    scale_down: SignedDuration,
    ready: BTreeMap<u64, Node>,
    starting: usize,
    pending: Vec<Tenant>,
    /// The pods that have a node and no job, and since when.
    idle: BTreeMap<Tenant, Timestamp>,
    idle_time: SignedDuration,
    /// Of the nodes that are gone.
    uptime: SignedDuration,
}

struct Node {
    tenants: Vec<Tenant>,
    since: Timestamp,
    used_at: Timestamp,
    /// When it has the image. It begins to pull it for its first pod.
    has_image_at: Option<Timestamp>,
}

impl Nodes {
    pub fn new(scale_down: SignedDuration) -> Self {
        Self { scale_down, ..Self::default() }
    }

    pub fn idle_minutes(&self, now: Timestamp) -> f64 {
        let open = self.idle.values().map(|since| now.duration_since(*since));
        (self.idle_time + open.sum()).as_secs_f64() / 60.0
    }

    /// The time of every place on every node, used or not.
    pub fn paid_minutes(&self, now: Timestamp) -> f64 {
        let open = self.ready.values().map(|node| now.duration_since(node.since));
        (self.uptime + open.sum()).as_secs_f64() / 60.0 * PODS_A_NODE as f64
    }

    pub fn end_idle_time(&mut self, tenant: &Tenant, now: Timestamp) {
        self.idle_time +=
            self.idle.remove(tenant).map(|it| now.duration_since(it)).unwrap_or_default();
    }

    /// A node with room, and only failing that one with a placeholder to preempt.
    fn node_for(&self, tenant: &Tenant) -> Option<(u64, Option<Tenant>)> {
        let rank = |(_, node): &(&u64, &Node)| {
            (node.has_image_at.unwrap_or(Timestamp::MAX), PODS_A_NODE - node.tenants.len())
        };
        let roomy = self.ready.iter().filter(|(_, node)| node.tenants.len() < PODS_A_NODE);
        if let Some((id, _)) = roomy.min_by_key(rank) {
            return Some((*id, None));
        }
        let victim = |node: &Node| {
            node.tenants.iter().find(|it| matches!(it, Tenant::Placeholder(_))).cloned()
        };
        let held = self
            .ready
            .iter()
            .filter(|(_, node)| matches!(tenant, Tenant::Runner(_)) && victim(node).is_some());
        held.min_by_key(rank).map(|(id, node)| (*id, victim(node)))
    }
}

impl World {
    fn nodes(&mut self) -> &mut Nodes {
        self.nodes.as_mut().expect("a world with nodes")
    }

    pub fn ask_for_node(&mut self, tenant: Tenant) {
        self.nodes().pending.push(tenant.clone());
        self.schedule();
        if self.nodes().pending.contains(&tenant) {
            self.set_state(&tenant, PodState::Unschedulable("no node has room".into()));
        }
    }

    fn set_state(&mut self, tenant: &Tenant, state: PodState) {
        match tenant {
            Tenant::Runner(name) => self.edit_pod(name, |machine| machine.pod.state = state),
            Tenant::Placeholder(name) => self.set_placeholder(name, state),
        }
    }

    pub fn leave_node(&mut self, tenant: &Tenant) {
        let Some(nodes) = &mut self.nodes else { return };
        nodes.pending.retain(|it| it != tenant);
        nodes.end_idle_time(tenant, self.now);
        if let Some((&id, node)) =
            nodes.ready.iter_mut().find(|(_, it)| it.tenants.contains(tenant))
        {
            node.tenants.retain(|it| it != tenant);
            node.used_at = self.now;
            self.remove_if_unused(id);
            self.at(self.now, Self::schedule);
        }
    }

    fn schedule(&mut self) {
        let mut pending = std::mem::take(&mut self.nodes().pending);
        pending.sort_by_key(|tenant| matches!(tenant, Tenant::Placeholder(_)));
        for tenant in pending {
            let Some((id, victim)) = self.nodes().node_for(&tenant) else {
                self.nodes().pending.push(tenant);
                continue;
            };
            if let Some(Tenant::Placeholder(name)) = victim {
                self.note("placeholders preempted", format_args!("{name}"));
                self.remove_placeholder(&name);
            }
            self.bind(tenant, id);
        }
        while self.nodes().pending.len() > self.nodes().starting * PODS_A_NODE {
            self.nodes().starting += 1;
            self.after(NODE_START, Self::add_node);
        }
    }

    fn bind(&mut self, tenant: Tenant, id: u64) {
        let (now, pull, start) = (self.now, self.span(IMAGE_PULL), self.span(POD_START));
        self.set_state(&tenant, PodState::Starting);
        self.nodes().idle.insert(tenant.clone(), now);
        let node = self.nodes().ready.get_mut(&id).expect("a ready node");
        node.tenants.push(tenant.clone());
        let runs_at = now.max(*node.has_image_at.get_or_insert(now + pull)) + start;
        self.at(runs_at, move |world| match tenant {
            Tenant::Runner(name) => world.start_on_node(name),
            Tenant::Placeholder(name) => world.run_placeholder(&name),
        });
    }

    fn add_node(&mut self) {
        let (id, now) = (self.github.new_id(), self.now);
        self.nodes().starting -= 1;
        self.nodes()
            .ready
            .insert(id, Node { tenants: Vec::new(), since: now, used_at: now, has_image_at: None });
        self.remove_if_unused(id);
        self.schedule();
    }

    fn remove_if_unused(&mut self, id: u64) {
        let scale_down = self.nodes().scale_down;
        self.at(self.now + scale_down, move |world| {
            let (now, nodes) = (world.now, world.nodes());
            let is_unused =
                |node: &&Node| node.tenants.is_empty() && node.used_at + scale_down <= now;
            if let Some(since) = nodes.ready.get(&id).filter(is_unused).map(|node| node.since) {
                nodes.uptime += now.duration_since(since);
                nodes.ready.remove(&id);
            }
        });
    }
}
