//! Why a job waits: the reasons and messages of a set's conditions, and the error of a call.

use std::fmt;

use jiff::Timestamp;

use crate::text::printable;

macro_rules! reasons {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// The `reason` of a condition. The names are public interface.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
        pub enum Reason { $($(#[$doc])* $name,)* }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }
        }
    };
}

reasons! {
    // Ready=False: the set starts no runners, and routing passes it over.
    InvalidSpec,
    InvalidTemplate,
    /// Another ScaleSet or install holds this key.
    Duplicate,
    /// The operator's limits for its namespace rule out its URL or its runner group.
    NotAllowed,
    /// Its credential would be sent without TLS. Unless the chart requires TLS, `Configured` has it.
    PlainHttp,
    Suspended,
    /// The API server refused a call that the set needs, such as creating its claim.
    ClusterRefused,
    SecretMissing,
    SecretInvalid,
    /// The CA for GitHub's certificate cannot be read.
    CertificateInvalid,
    /// GitHub answered 401.
    CredentialRejected,
    PermissionDenied,
    AppNotInstalled,
    /// GitHub does not let Apps manage an enterprise's runners.
    AppOnEnterprise,
    /// GitHub shows the credential no such repository, organization or enterprise.
    ScopeNotFound,
    RunnerGroupMissing,
    /// A GitHub Enterprise Server before 3.10.
    JitUnsupported,
    /// GitHub refused a registration for a cause of its own, such as a full group.
    RegistrationRefused,
    GitHubUnreachable,
    /// An admission rule refused the pod.
    PodRefused,
    ImagePullFailed,
    /// The pod has a node, but its runner container does not start.
    PodNotStarting,
    /// GitHub refuses the runner's version.
    RunnerOutdated,
    /// Runners exit without having run a job.
    RunnerCrashing,

    // Scaling=False: the set works, but jobs wait for more than a pod's start.
    AtMaxRunners,
    /// The cap over all of the install's sets is reached.
    AtInstallCap,
    /// Its namespace has reached its own cap, or its share of the install's.
    AtNamespaceCap,
    QuotaExceeded,
    Unschedulable,
    RateLimited,
    /// Idle, online runners have passed jobs over.
    JobsStalled,
    /// Pods run, but GitHub does not see their runners.
    RunnersOffline,
    /// A scheduling gate holds pods back, as Kueue's does.
    WaitingForAdmission,
    /// The pods of one size are refused or fail, while the others work.
    SizeFailing,

    // Configured=False: the set works, but not as its spec says.
    /// A schedule is left out, or cut to `maxRunners`.
    InvalidSchedule,
    OverflowTargetMissing,
    /// Another set fits one of its labels equally well.
    AmbiguousLabels,
    /// Its repository or organization was renamed or transferred.
    ScopeMoved,
    /// Its scale set at GitHub has other labels, and GitHub cannot edit them.
    LabelsDiffer,
    /// It has a repository filter that its listener cannot keep.
    FilterIgnored,
    /// It has sizes, and only its listener tells of jobs.
    SizesNeedWebhook,
    /// Its placeholders are refused, or do not run.
    HeadroomUnavailable,
    /// Its pods get empty folders in place of a cache, or nothing is kept.
    CacheUnavailable,

    // Listening=False: one of the set's two sources of jobs fails.
    /// Calls to GitHub's scale-set service keep failing.
    ListenerSilent,
    /// Something else listens on its scale set.
    SessionConflict,
    /// The webhook tells of jobs that the scale-set service does not.
    JobsNotOffered,
    /// The scale-set service tells of jobs that the webhook does not.
    WebhookSilent,
    /// Its session is not open yet. With this one, `Listening` is unknown.
    Connecting,
    /// A message was passed over. Only an Event has this one.
    MessageUnreadable,

    // Maintained=False, which also takes the reasons of failed calls.
    /// Runners are still in an earlier runner namespace.
    RunnersLeftBehind,

    // Isolated=False: a warning.
    /// Jobs can read the Secrets of the namespace that holds the GitHub credentials.
    CredentialsExposed,
    /// Jobs can take over their node.
    NodeExposed,
    /// Jobs can read or change what other jobs have.
    OtherJobsExposed,

    // CrdsCurrent=False: a warning.
    /// The cluster's CRDs would drop a field that this agent knows.
    CrdOutdated,
}

impl Reason {
    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|reason| reason.as_str() == text)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A reason, and a message that names the cause and the fix. It is shown, so it holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize)]
#[error("{reason}: {message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    /// Cuts the message, which may quote other systems, to one line that fits a condition.
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self { reason, message: printable(message.as_ref(), 1000) }
    }
}

/// A failed call, sorted by its remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    Retry(String),
    #[error("GitHub's rate limit allows no call until {0:.0}")]
    WaitUntil(Timestamp),
    #[error(transparent)]
    NeedsOperator(#[from] Problem),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reason_is_read_back_from_a_condition() {
        for &reason in Reason::ALL {
            assert_eq!(Reason::parse(&reason.to_string()), Some(reason));
        }
        assert_eq!(Reason::parse("Ready"), None);
    }
}
