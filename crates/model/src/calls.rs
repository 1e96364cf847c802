//! Every call that the agent makes, and what each class of answer leads to.
//!
//! The agent cannot call the API server without naming an [`ApiCall`], and each step of the planner
//! has one. `docs/faults.md` shows this table, and a test holds the two together.

use crate::{CallError, Problem, Reason};

/// Why a call did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The caller lacks the right.
    Denied,
    Invalid,
    /// An admission rule rejects the object.
    Policy,
    /// A ResourceQuota, or GitHub's rate limit.
    Quota,
    /// An admission webhook cannot be reached.
    AdmissionFailure,
    /// A 5xx, a conflict, or a broken connection.
    ServerError,
    Timeout,
    /// A redirect, or any other answer that is not the server's own.
    Redirect,
    /// The object, its namespace or its scope is not there.
    Gone,
}

impl Answer {
    pub const ALL: [Self; 9] = [
        Self::Denied,
        Self::Invalid,
        Self::Policy,
        Self::Quota,
        Self::AdmissionFailure,
        Self::ServerError,
        Self::Timeout,
        Self::Redirect,
        Self::Gone,
    ];
}

/// What an answer leads to. A call that fails is always tried again, ever more rarely.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    /// It is named at once.
    Name,
    /// It may pass, so it is named only if it lasts.
    Retry,
    /// The credential's calls wait until GitHub allows them again.
    Wait,
    /// Nothing is wrong, or nothing needs the call.
    Accept,
    /// That server has no such answer.
    Never,
}

/// What suffers while a call fails, which decides where that is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// No runner starts: `Ready`, or `Scaling` for a quota.
    Starts,
    /// A drain could evict a running job: `DrainsGuarded`.
    Drains,
    /// Jobs run, but something is not recorded or cleaned up: `Maintained`.
    Upkeep,
    /// Jobs run, but without headroom or a warm cache: `Configured`.
    Spare,
    /// GitHub's scale-set service tells of no jobs: `Listening`.
    Listening,
    /// The agent cannot write to a set, so only its log and its metrics tell.
    Agent,
}

macro_rules! calls {
    ($($name:ident: $what:literal, $harm:ident, [$($reaction:ident)*];)*) => {
        /// A kind of call to the API server or to GitHub.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum ApiCall { $($name,)* }

        impl ApiCall {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }

            /// The words that follow "cannot".
            pub fn what(self) -> &'static str {
                match self { $(Self::$name => $what,)* }
            }

            pub fn harm(self) -> Harm {
                match self { $(Self::$name => Harm::$harm,)* }
            }

            pub fn reaction(self, answer: Answer) -> Reaction {
                let row: [Reaction; Answer::ALL.len()] =
                    match self { $(Self::$name => [$(Reaction::$reaction),*],)* };
                row[answer as usize]
            }
        }
    };
}

calls! {
    // The columns are those of `Answer`:                    denied invalid policy quota admission 5xx timeout redirect gone
    Watch: "list and watch",                         Starts, [Retry  Retry  Never  Never  Never  Retry  Retry  Retry  Retry];
    WriteLease: "write the set's Lease",             Starts, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Name];
    ReadSecret: "read a Secret or ConfigMap",        Starts, [Name   Name   Never  Never  Never  Name   Name   Name   Name];
    TryPod: "try the template",                      Starts, [Name   Name   Name   Accept Accept Accept Accept Accept Name];
    CreatePod: "create pods",                        Starts, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Name];
    CreateSecret: "create a pod's Secret",           Starts, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Name];
    RecordRunnerId: "record a runner's id",          Upkeep, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    LabelBusy: "label a pod as busy",                Drains, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    LabelPod: "label a pod",                         Upkeep, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    DeletePod: "delete pods",                        Upkeep, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    ReadLog: "read a runner's log",                  Upkeep, [Name   Accept Never  Never  Never  Accept Accept Accept Accept];
    WriteBudget: "write the disruption budget",      Drains, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Name];
    DeleteBudget: "delete the disruption budget",    Upkeep, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    WatchBudgets: "watch disruption budgets",        Drains, [Retry  Retry  Never  Never  Never  Retry  Retry  Retry  Retry];
    DeleteLease: "delete a removed set's Lease",     Upkeep, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    DeleteTarget: "delete old ScaleTargets",         Upkeep, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    RecordPod: "record a job's pod",                 Upkeep, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    CreatePlaceholder: "create placeholders",        Spare,  [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Name];
    DeletePlaceholder: "delete placeholders",        Spare,  [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    KeepForecast: "store what workflows need",       Spare,  [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Name];
    WatchVolumes: "watch the caches' volumes",       Upkeep, [Retry  Retry  Never  Never  Never  Retry  Retry  Retry  Retry];
    WatchSnapshots: "watch the caches' snapshots",   Upkeep, [Retry  Retry  Never  Never  Never  Retry  Retry  Retry  Retry];
    WriteVolume: "write a cache's volume",           Spare,  [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Retry];
    WriteSnapshot: "write a cache's snapshot",       Spare,  [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Name];
    WatchJobPods: "watch the pods of jobs",          Upkeep, [Retry  Retry  Never  Never  Never  Retry  Retry  Retry  Retry];
    AdoptJobPod: "look after the pods of jobs",      Upkeep, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    FindOldLeases: "look for runners left behind",   Upkeep, [Accept Accept Never  Never  Never  Accept Accept Accept Accept];
    ReadSchemas: "read the CRDs' schemas",           Upkeep, [Accept Accept Never  Never  Never  Accept Accept Accept Accept];
    RecordEvent: "record Events",                    Upkeep, [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    WriteStatus: "write a set's status",             Agent,  [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    Elect: "read or write the leader's Lease",       Agent,  [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Accept];
    WatchInstall: "watch the install's own objects", Agent,  [Retry  Retry  Never  Never  Never  Retry  Retry  Retry  Retry];
    KeepSealKey: "read or write the seals' key",     Agent,  [Name   Name   Name   Name   Retry  Retry  Retry  Retry  Name];
    ApplyCrds: "upgrade the CRDs",                   Agent,  [Name   Name   Name   Name   Name   Name   Name   Name   Name];
    StopAgent: "scale the agent to 0",               Agent,  [Name   Name   Name   Name   Name   Name   Name   Name   Accept];
    FindGroup: "read the runner groups",             Starts, [Name   Name   Never  Wait   Never  Retry  Retry  Name   Name];
    ReadGroup: "read a group's repositories",        Upkeep, [Name   Name   Never  Wait   Never  Retry  Retry  Name   Name];
    Register: "register runners",                    Starts, [Name   Name   Never  Wait   Never  Retry  Retry  Name   Name];
    LookUp: "read a runner",                         Upkeep, [Name   Name   Never  Wait   Never  Retry  Retry  Name   Name];
    Deregister: "deregister runners",                Upkeep, [Name   Accept Never  Wait   Never  Retry  Retry  Name   Name];
    ListRunners: "list the runners",                 Upkeep, [Name   Name   Never  Wait   Never  Retry  Retry  Name   Name];
    ReadOrigin: "learn where a run came from",       Spare,  [Name   Name   Never  Wait   Never  Retry  Retry  Name   Name];
    OpenSession: "open the scale set's session",     Listening, [Name Retry Never Wait Never Retry Retry Name Name];
    Listen: "poll for the scale set's jobs",         Listening, [Name Retry Never Wait Never Retry Retry Name Retry];
}

impl ApiCall {
    pub fn is_to_github(self) -> bool {
        use ApiCall::{Deregister, FindGroup, ListRunners, LookUp, ReadGroup, Register};
        matches!(self, FindGroup | ReadGroup | Register | LookUp | Deregister | ListRunners)
            || self == Self::ReadOrigin
            || self.harm() == Harm::Listening
    }

    /// The error for an answer of the API server, whose own words are `cause`. `None` if the answer
    /// is accepted.
    pub fn error(self, answer: Answer, cause: &str) -> Option<CallError> {
        let message = format!("cannot {}: {cause}; {}", self.what(), self.fix(answer));
        match self.reaction(answer) {
            Reaction::Accept => None,
            Reaction::Name => Some(Problem::new(self.reason(answer), message).into()),
            Reaction::Retry | Reaction::Wait | Reaction::Never => Some(CallError::Retry(message)),
        }
    }

    /// How an error that has lasted reads in a set's status.
    pub fn problem(self, error: &CallError) -> Problem {
        match error {
            CallError::NeedsOperator(problem) => problem.clone(),
            CallError::WaitUntil(_) => Problem::new(Reason::RateLimited, error.to_string()),
            CallError::Retry(cause) if self.is_to_github() => {
                let message = format!(
                    "cannot {}: {cause}; check how the agent reaches GitHub (spec.githubApiUrl, \
                     spec.proxy, spec.githubServerTLS) and GitHub's status",
                    self.what()
                );
                Problem::new(Reason::GitHubUnreachable, message)
            }
            CallError::Retry(message) => Problem::new(Reason::ClusterRefused, message),
        }
    }

    fn reason(self, answer: Answer) -> Reason {
        let makes_pod = matches!(self, Self::TryPod | Self::CreatePod);
        match answer {
            Answer::Invalid if makes_pod => Reason::InvalidTemplate,
            Answer::Policy if makes_pod => Reason::PodRefused,
            Answer::Quota if makes_pod || self == Self::CreateSecret => Reason::QuotaExceeded,
            _ => Reason::ClusterRefused,
        }
    }

    fn fix(self, answer: Answer) -> &'static str {
        match (self.reason(answer), answer) {
            (Reason::InvalidTemplate, _) => "correct spec.template",
            (Reason::PodRefused, _) => "change spec.template or the rule",
            (Reason::QuotaExceeded, _) => {
                "jobs wait for room; raise the ResourceQuota to run more at once"
            }
            (_, Answer::Denied | Answer::Gone | Answer::Redirect)
                if matches!(self, Self::WatchSnapshots | Self::WriteSnapshot) =>
            {
                "install the CSI snapshot controller and its CRDs, and set caches.snapshots to true \
                 in the startline chart"
            }
            (_, Answer::Policy) if self == Self::CreatePlaceholder => {
                "placeholders need the PriorityClass that headroom.createPriorityClass makes in the \
                 startline chart, and every admission rule must let them pass"
            }
            (_, Answer::Invalid) if self == Self::WriteVolume => "correct spec.caches",
            (_, Answer::Denied) => "give the agent the startline chart's Roles in that namespace",
            (_, Answer::Invalid) => "check the cluster's mutating admission webhooks",
            (_, Answer::Policy) => "exempt the agent's service account from the rule",
            (_, Answer::Quota) => "raise the ResourceQuota",
            (_, Answer::AdmissionFailure) => "repair that admission webhook, or remove it",
            (_, Answer::ServerError | Answer::Timeout) => {
                "check the API server and its admission webhooks"
            }
            (_, Answer::Redirect) => "check any proxy between the agent and the API server",
            (_, Answer::Gone) => "check that the namespace and the startline chart's CRDs exist",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_points_at_the_template_or_the_quota_only_if_they_can_be_its_cause() {
        use {Answer::*, ApiCall::*};
        for (call, answer, reason, fix) in [
            (CreatePod, Invalid, Reason::InvalidTemplate, "correct spec.template"),
            (TryPod, Policy, Reason::PodRefused, "change spec.template or the rule"),
            (CreatePod, Quota, Reason::QuotaExceeded, "jobs wait for room"),
            (CreateSecret, Quota, Reason::QuotaExceeded, "jobs wait for room"),
            (CreateSecret, Invalid, Reason::ClusterRefused, "mutating admission webhooks"),
            (CreateSecret, Policy, Reason::ClusterRefused, "exempt the agent's service account"),
            (WriteLease, Quota, Reason::ClusterRefused, "raise the ResourceQuota"),
        ] {
            let Some(CallError::NeedsOperator(problem)) = call.error(answer, "no") else {
                panic!("{answer:?} to {call:?} is not named at once");
            };
            assert_eq!(problem.reason, reason, "{call:?} {answer:?}");
            assert!(problem.message.contains(fix), "{problem}");
        }
    }

    #[test]
    fn a_server_error_is_retried_and_a_pod_that_is_gone_needs_no_deletion() {
        let error = ApiCall::DeletePod.error(Answer::ServerError, "500");
        assert!(
            matches!(error, Some(CallError::Retry(it)) if it.starts_with("cannot delete pods"))
        );
        assert_eq!(ApiCall::DeletePod.error(Answer::Gone, "404"), None);
    }
}
