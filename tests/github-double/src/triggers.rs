//! What started a run. A `workflow_job` event shows none of it but the branch's name.

use crate::{Github, jobs::Run, render::SHA};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trigger {
    /// Of the branch's latest commit.
    #[default]
    Push,
    /// At a commit that the branch has moved on from.
    Schedule,
    PullRequest,
    ForkPullRequest,
    /// From a fork that has been deleted since.
    LostPullRequest,
    /// A fork's pull request, run as if on the default branch.
    PullRequestTarget,
    /// A push of a tag with the branch's name.
    Tag,
    TagOnDefaultBranch,
    /// The same as `Tag`, which has been deleted since.
    DeletedTag,
}

impl Run {
    pub fn event(&self) -> &'static str {
        use Trigger::{ForkPullRequest, LostPullRequest, PullRequest};
        match self.trigger {
            Trigger::Schedule => "schedule",
            PullRequest | ForkPullRequest | LostPullRequest => "pull_request",
            Trigger::PullRequestTarget => "pull_request_target",
            _ => "push",
        }
    }

    pub fn sha(&self) -> String {
        let is_latest = matches!(
            self.trigger,
            Trigger::Push | Trigger::PullRequestTarget | Trigger::TagOnDefaultBranch
        );
        if is_latest && self.is_on_default_branch() {
            SHA.into()
        } else {
            format!("{:040x}", self.id)
        }
    }

    pub fn is_on_default_branch(&self) -> bool {
        use Trigger::{PullRequestTarget, Push, Schedule, TagOnDefaultBranch};
        self.branch == "main"
            && matches!(self.trigger, Push | Schedule | PullRequestTarget | TagOnDefaultBranch)
    }
}

impl Github {
    /// A run whose branch is called `main`, whatever it is.
    pub fn start_run_by(&self, repo: &str, trigger: Trigger) -> u64 {
        let run = self.start_run(repo);
        self.shared.update(|world| world.jobs.run_mut(run).trigger = trigger);
        run
    }
}
