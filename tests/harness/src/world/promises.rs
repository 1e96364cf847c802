//! What must hold whatever the scenario. Every [`World`] checks it as it ends.

use std::collections::HashSet;

use startline_github_double::Github;

use super::WEBHOOK_SECRET;
use crate::{Call, Namespace, Node, World};

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return self.describe();
        }
        no_job_was_killed(&self.node, &self.github);
        assert_eq!(self.node.journal().shared_caches, [""; 0], "these volumes were in two pods");
        self.no_config_was_used_twice();
        the_roles_were_enough(&[&self.install, &self.runners]);
        self.logs_hold_no_panic_and_no_secret();
    }
}

pub(super) fn no_job_was_killed(node: &Node, github: &Github) {
    let journal = node.journal();
    assert!(journal.killed_jobs().is_empty(), "jobs were killed: {:?}", journal.killed_jobs());
    let cancelled = github.jobs().into_iter().find(|job| job.lost_its_registration);
    assert!(cancelled.is_none(), "a runner was deregistered during {cancelled:?}");
}

pub(super) fn the_roles_were_enough(namespaces: &[&Namespace]) {
    let calls = namespaces.iter().flat_map(|namespace| namespace.audit());
    // A default account is a person in these tests.
    let calls = Vec::from_iter(calls.filter(|call| !call.user.ends_with(":default")));
    // An API server that has just started denies everything until it has read the Roles.
    let right = |call: &Call| (call.user.clone(), call.verb.clone(), call.resource.clone());
    let granted: HashSet<_> = calls.iter().filter(|call| !call.denied).map(right).collect();
    let lacking = calls.iter().find(|call| !granted.contains(&right(call)));
    assert!(lacking.is_none(), "the chart's Roles do not allow {lacking:?}");
}

impl World {
    fn no_config_was_used_twice(&self) {
        for runner in self.github.runners().into_iter().chain(self.github.removed_runners()) {
            assert!(runner.connections <= 1, "the config of {} was used again", runner.name);
        }
    }

    fn logs_hold_no_panic_and_no_secret(&self) {
        let mut logs: Vec<_> = self.agents.lock().iter().map(|agent| agent.log()).collect();
        logs.push(self.webhook.process().log());
        for line in logs.iter().flat_map(|log| log.lines()) {
            // The last three begin an App's token, a registration token and every JWT.
            let key = "PRIVATE KEY-----\\nMI";
            for unwanted in ["panicked at", &self.token, WEBHOOK_SECRET, key, "ghs_", "AREG", "eyJ"]
            {
                assert!(!line.contains(unwanted), "a log has {unwanted:?}: {line}");
            }
        }
    }

    /// What the processes' logs do not tell about a failure.
    fn describe(&self) {
        eprintln!("---- the node's last entries in {} ----", self.runners.name);
        for entry in self.node.journal().entries.iter().rev().take(25).rev() {
            eprintln!("{:.3} {} {:?}", entry.at, entry.pod, entry.what);
        }
        eprintln!("---- the last calls to GitHub ----");
        for call in self.github.calls().iter().rev().take(15).rev() {
            eprintln!("{:.3} {} {} {}", call.at, call.status, call.method, call.path);
        }
    }
}
