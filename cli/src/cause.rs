//! The names that `explain` and `doctor` give to what they find. Scripts may rely on them.

use serde::Serialize;
use startline_model::{EndCause, Reason};

macro_rules! causes {
    ($($name:ident,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize)]
        pub enum Cause {
            $($name,)*
            /// The reason of a set's condition.
            #[serde(untagged)]
            Set(Reason),
            /// What cut a job short.
            #[serde(untagged)]
            Ended(EndCause),
            /// One that only a newer agent knows.
            #[serde(untagged)]
            Newer(String),
        }

        impl Cause {
            #[cfg(test)]
            const OWN: &[&str] = &[$(stringify!($name),)*];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Set(reason) => reason.as_str(),
                    Self::Ended(cause) => cause.as_str(),
                    Self::Newer(reason) => reason,
                }
            }
        }
    };
}

causes! {
    // Nothing holds the job.
    WouldStart,
    RunnerStarting,
    RunnerReady,
    Running,
    Completed,

    // No set takes the job.
    NoScaleSets,
    NoLabels,
    NoSuchLabel,
    InvalidSize,
    OutOfScope,
    RepositoryExcluded,
    PublicRepository,
    GroupExcludesRepository,

    // The job has not reached a set.
    AwaitingApproval,
    NoDelivery,
    NotAssigned,
    UnknownJob,

    // The install.
    CrdsMissing,
    ObjectUnreadable,
    AgentNotRunning,
    AgentRightsMissing,
    FunctionRightsMissing,
    ActionsUnreadable,
    RunnerExpiring,
    JobsExposed,
    SettingIgnored,
    HostedLabel,
    RestrictionOff,
    NamespaceUnreadable,
    SweeperNotRunning,
    SweeperFailing,

    // The webhook, from GitHub to the cluster.
    HookMissing,
    HookInactive,
    HookLacksEvent,
    DeliveriesFailing,
    WebhookUnreachable,
    WebhookSecretWrong,
    WebhookCannotStore,
    NamespaceNotServed,
}

impl Cause {
    pub fn of_condition(reason: &str) -> Self {
        Reason::parse(reason).map_or_else(|| Self::Newer(reason.into()), Self::Set)
    }
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        Self::Set(reason)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use startline_planner::Warning;

    use super::*;

    #[test]
    fn the_troubleshooting_guide_has_one_entry_for_each_name_and_no_other() {
        let guide = include_str!("../../docs/troubleshooting.md");
        let rows = guide.lines().filter_map(|row| row.strip_prefix("| `")?.split_once("` | "));
        let documented: BTreeSet<_> = rows.map(|(name, _)| name).collect();

        let reasons = Reason::ALL.iter().map(|reason| reason.as_str());
        let own = Cause::OWN.iter().copied().chain(EndCause::ALL.map(EndCause::as_str));
        let known: BTreeSet<_> = reasons.chain(own).chain(Warning::OWN_REASONS).collect();
        let differences: Vec<_> = known.symmetric_difference(&documented).collect();
        assert!(differences.is_empty(), "docs/troubleshooting.md differs in {differences:?}");
    }
}
