//! Whose code a workflow run ran, as GitHub's API tells it. That decides what a cache keeps.

/// The events whose runs have only the repository's own code, unless a fork opened the pull request.
/// Others, such as `pull_request_target` or a comment, can check a fork out and not show it.
const OWN_EVENTS: [&str; 10] = [
    "push",
    "schedule",
    "pull_request",
    "workflow_dispatch",
    "repository_dispatch",
    "release",
    "create",
    "delete",
    "registry_package",
    "page_build",
];

/// Least trusted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// A fork's, or it could be.
    Outside,
    /// Any branch, tag or pull request of the repository itself.
    Repository,
    /// A push or a schedule whose commit is on the default branch.
    DefaultBranch,
}

impl Origin {
    /// What the run alone shows. The ids are those of its repository and of its head's.
    pub fn of_run(event: &str, repository: u64, head_repository: Option<u64>) -> Self {
        match OWN_EVENTS.contains(&event) && head_repository == Some(repository) {
            true => Self::Repository,
            false => Self::Outside,
        }
    }

    /// Whether a run with this event is trusted if its commit is on the default branch.
    pub fn may_be_default_branch(self, event: &str) -> bool {
        self == Self::Repository && matches!(event, "push" | "schedule")
    }
}
