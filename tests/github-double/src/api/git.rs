//! A repository's refs and commits: as much as tells a run's origin.

use serde_json::json;

use super::{Answer, Reply};
use crate::{Caller, Trigger, auth::Need, render::SHA, world::World};

impl World {
    pub(super) fn git_route(&self, caller: &Caller, repo: &str, rest: &[&str]) -> Answer {
        self.authorize(caller, &repo.into(), Need::Contents)?;
        let mut runs = self.jobs.runs.values().filter(|run| run.repo.eq_ignore_ascii_case(repo));
        match rest {
            ["git", "ref", kind, name] => {
                let is_its_tag =
                    |trigger| matches!(trigger, Trigger::Tag | Trigger::TagOnDefaultBranch);
                let exists = match *kind {
                    "heads" => *name == "main",
                    _ => runs.any(|run| is_its_tag(run.trigger) && run.branch == *name),
                };
                let object = json!({"type": "commit", "sha": SHA});
                let found =
                    exists.then(|| json!({"ref": format!("refs/{kind}/{name}"), "object": object}));
                Ok(Reply::ok(&found.ok_or_else(Reply::not_found)?))
            }
            ["compare", range] => {
                let head = range.strip_prefix(&format!("{SHA}...")).ok_or_else(Reply::not_found)?;
                let run = runs.find(|run| run.sha() == head).ok_or_else(Reply::not_found)?;
                let status = match run.is_on_default_branch() {
                    _ if head == SHA => "identical",
                    true => "behind",
                    false => "diverged",
                };
                Ok(Reply::ok(&json!({"status": status})))
            }
            _ => Err(Reply::not_found()),
        }
    }
}
