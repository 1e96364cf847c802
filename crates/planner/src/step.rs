//! The calls that the planner asks for, and the answers that it expects. Every step but `Tell` gets
//! exactly one [`Outcome`]. A step that calls GitHub carries a rate-limit [`Permit`] as its
//! `ticket`.

use jiff::Timestamp;
use startline_model::{
    CallError, Job, JobRef, ListedRunner, Origin, Removal, RunnerName, SetKey, calls::ApiCall,
    runner_log::RunnerLog,
};

use crate::{
    input::{Claim, ClaimRecord, GithubScaleSet},
    permits::Permit,
    spare::{RunRef, SpareWrite},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Create the set's Lease, or replace it if it is still as in `over`.
    WriteClaim {
        key: SetKey,
        over: Option<Claim>,
        record: ClaimRecord,
    },
    /// Delete the set's Lease.
    ReleaseClaim(Claim),
    /// Create the set's disruption budget, or restore it.
    WriteBudget {
        key: SetKey,
        claim_uid: String,
    },
    /// Read and try the credentials. With a `set`, also find its runner group and try its template.
    Check {
        key: SetKey,
        connection: String,
        set: Option<String>,
    },
    /// Read GitHub's runner list.
    Audit {
        key: SetKey,
        ticket: Permit,
    },
    Runner {
        key: SetKey,
        name: RunnerName,
        action: Action,
    },
    /// Delete the target, if it is still at this version.
    DeleteTarget {
        job: JobRef,
        version: String,
    },
    /// Write the set's placeholder, volume or snapshot with this name. The set's Lease owns them.
    Spare {
        key: SetKey,
        name: String,
        write: SpareWrite,
    },
    /// Ask GitHub where a run came from, and with `asks_branch` whether from the default branch.
    ReadOrigin {
        key: SetKey,
        run: RunRef,
        asks_branch: bool,
        ticket: Permit,
    },
    /// Read what an earlier leader has learnt of the workflows.
    ReadForecast,
    /// Store that, for as long as one of these Leases exists.
    WriteForecast {
        text: String,
        owners: Vec<Claim>,
    },
    /// Record a warning Event on a ScaleSet.
    Tell(Warning),
}

impl Step {
    /// Its row in the table of calls and answers.
    pub fn call(&self) -> ApiCall {
        match self {
            Self::WriteClaim { .. } => ApiCall::WriteLease,
            Self::ReleaseClaim(_) => ApiCall::DeleteLease,
            Self::WriteBudget { .. } => ApiCall::WriteBudget,
            Self::Check { .. } => ApiCall::FindGroup,
            Self::Audit { .. } => ApiCall::ListRunners,
            Self::DeleteTarget { .. } => ApiCall::DeleteTarget,
            Self::Spare { write, .. } => write.call(),
            Self::ReadOrigin { .. } => ApiCall::ReadOrigin,
            Self::ReadForecast | Self::WriteForecast { .. } => ApiCall::KeepForecast,
            Self::Tell(_) => ApiCall::RecordEvent,
            Self::Runner { action, .. } => match action {
                Action::Create { .. } => ApiCall::CreatePod,
                Action::Register { .. } => ApiCall::Register,
                Action::LookUp { .. } => ApiCall::LookUp,
                Action::ReadLog => ApiCall::ReadLog,
                Action::Deregister { .. } => ApiCall::Deregister,
                Action::Change(change) => change.call(),
            },
        }
    }

    /// The set that a failure of this call is shown on. `None` if that is every set, which an
    /// `Event::CallFinished` then tells.
    pub fn key(&self) -> Option<&SetKey> {
        match self {
            Self::WriteClaim { key, .. }
            | Self::WriteBudget { key, .. }
            | Self::Check { key, .. }
            | Self::Audit { key, .. }
            | Self::Spare { key, .. }
            | Self::ReadOrigin { key, .. }
            | Self::Runner { key, .. } => Some(key),
            Self::ReleaseClaim(_)
            | Self::DeleteTarget { .. }
            | Self::ReadForecast
            | Self::WriteForecast { .. }
            | Self::Tell(_) => None,
        }
    }
}

/// A listener that should run. It is no step, since it lasts.
#[derive(Clone, Debug, PartialEq)]
pub struct Listen {
    pub scale_set: GithubScaleSet,
    /// How many jobs GitHub may assign to it in all. Never 0, at which GitHub can lose jobs.
    pub capacity: usize,
}

/// A call about one runner.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Create the pod from the set's template. One that exists already counts as created.
    Create {
        set: String,
        claim_uid: String,
    },
    /// Register the runner, and keep its JIT config for [`Change::StoreConfig`].
    Register {
        set: String,
        pod_uid: String,
        ticket: Permit,
    },
    /// Read the runner at GitHub. Without an `id`, it is found by its name.
    LookUp {
        id: Option<u64>,
        ticket: Permit,
    },
    /// Read the end of the runner container's log.
    ReadLog,
    Deregister {
        id: Option<u64>,
        ticket: Permit,
    },
    Change(Change),
}

/// A write to a runner's pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Create its Secret. One that exists already counts as created.
    StoreConfig,
    /// Annotate it with its runner's id. That also wakes a kubelet which found no Secret, and would
    /// look again only some ten seconds later.
    RecordId(u64),
    MarkBusy(Option<(JobRef, Box<Job>)>),
    /// Like `MarkBusy`, for a job that only the listener has told of.
    MarkStarted(Box<Job>),
    MarkRetiring,
    /// Put back the labels and annotations that someone has changed.
    RestoreLabels {
        is_busy: bool,
    },
    Delete(Grace),
}

impl Change {
    pub fn call(&self) -> ApiCall {
        match self {
            Self::StoreConfig => ApiCall::CreateSecret,
            Self::RecordId(_) => ApiCall::RecordRunnerId,
            Self::MarkBusy(_) | Self::MarkStarted(_) | Self::RestoreLabels { is_busy: true } => {
                ApiCall::LabelBusy
            }
            Self::MarkRetiring | Self::RestoreLabels { is_busy: false } => ApiCall::LabelPod,
            Self::Delete(_) => ApiCall::DeletePod,
        }
    }
}

/// The grace period of a deletion, longest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grace {
    /// As long as a job may run, whatever the pod's template says. The pod's preStop hook (the
    /// guard) lets an idle runner stop at once, and waits for a job that we have not heard of.
    Guarded,
    /// For a pod whose job is over, or cannot be saved.
    Short,
    /// None, for a pod that cannot have a job and whose kubelet does not answer.
    Force,
}

impl Grace {
    pub const SHORT_SECONDS: u32 = 10;

    pub fn seconds(self) -> u32 {
        match self {
            Self::Guarded => startline_model::LONGEST_JOB_SECONDS,
            Self::Short => Self::SHORT_SECONDS,
            Self::Force => 0,
        }
    }
}

/// Something that happened once, for an Event and a metric.
#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    /// The ScaleSet that it concerns, which may be gone.
    pub set: String,
    pub reason: &'static str,
    pub message: String,
}

impl Warning {
    /// A busy runner's container failed.
    pub const RUNNER_DIED: &str = "RunnerDied";
    /// A busy runner's pod vanished, or was ended from outside.
    pub const RUNNER_LOST: &str = "RunnerLost";
    /// A pod was still there long after its job had completed, or its runner had ended.
    pub const RUNNER_HUNG: &str = "RunnerHung";
    /// The reasons that no condition has.
    pub const OWN_REASONS: [&str; 3] = [Self::RUNNER_DIED, Self::RUNNER_LOST, Self::RUNNER_HUNG];
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    ClaimWritten {
        key: SetKey,
        result: Result<ClaimWrite, CallError>,
    },
    ClaimReleased {
        key: SetKey,
        done: bool,
    },
    BudgetWritten {
        key: SetKey,
        result: Result<(), CallError>,
    },
    Checked {
        key: SetKey,
        result: Checked,
    },
    Audited {
        key: SetKey,
        ticket: Permit,
        result: Result<Vec<ListedRunner>, CallError>,
    },
    Runner {
        key: SetKey,
        name: RunnerName,
        result: Done,
    },
    TargetDeleted(JobRef),
    SpareWritten {
        key: SetKey,
        name: String,
        write: SpareWrite,
        result: Result<(), CallError>,
    },
    OriginRead {
        key: SetKey,
        run: RunRef,
        ticket: Permit,
        result: Result<Origin, CallError>,
    },
    /// The text is empty if none is stored. `None` if the call failed.
    ForecastRead(Option<String>),
    ForecastWritten {
        done: bool,
    },
}

impl Outcome {
    pub fn key(&self) -> Option<&SetKey> {
        match self {
            Self::ClaimWritten { key, .. }
            | Self::ClaimReleased { key, .. }
            | Self::BudgetWritten { key, .. }
            | Self::Checked { key, .. }
            | Self::Audited { key, .. }
            | Self::SpareWritten { key, .. }
            | Self::OriginRead { key, .. }
            | Self::Runner { key, .. } => Some(key),
            Self::TargetDeleted(_) | Self::ForecastRead(_) | Self::ForecastWritten { .. } => None,
        }
    }

    /// Why the call failed. A check has its own error, in [`Checked`].
    pub fn error(&self) -> Option<&CallError> {
        match self {
            Self::ClaimWritten { result: Err(error), .. }
            | Self::BudgetWritten { result: Err(error), .. }
            | Self::SpareWritten { result: Err(error), .. }
            | Self::OriginRead { result: Err(error), .. }
            | Self::Audited { result: Err(error), .. } => Some(error),
            Self::Runner { result, .. } => result.error(),
            _ => None,
        }
    }

    /// The time that GitHub's rate limit named, if it refused the call.
    pub(crate) fn rate_limited_until(&mut self) -> Option<&mut Timestamp> {
        match self {
            Self::Checked {
                result: Checked { setback: Some(CallError::WaitUntil(time)), .. },
                ..
            }
            | Self::OriginRead { result: Err(CallError::WaitUntil(time)), .. }
            | Self::Runner {
                result:
                    Done::Registered(_, Err(CallError::WaitUntil(time)))
                    | Done::LookedUp(_, Err(CallError::WaitUntil(time)))
                    | Done::Deregistered(_, Err(CallError::WaitUntil(time))),
                ..
            } => Some(time),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClaimWrite {
    Written(Claim),
    /// Someone else wrote first, and left this.
    Lost(Option<Claim>),
}

/// The answer to [`Step::Check`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checked {
    /// The credentials that work, by the ids of their rate limits.
    pub credentials: Vec<String>,
    /// What is wrong with one of several credentials, while another works.
    pub warning: Option<CallError>,
    /// What keeps the set from starting runners.
    pub setback: Option<CallError>,
}

/// The answer to an [`Action`].
#[derive(Clone, Debug, PartialEq)]
pub enum Done {
    /// With the pod's uid. After `Retry` the pod may or may not exist.
    Created(Result<String, CallError>),
    /// With the uid of a pod that has a scheduling gate.
    CreatedBehindGate(String),
    Registered(Permit, Result<Registration, CallError>),
    /// With `None` if the runner is not registered.
    LookedUp(Permit, Result<Option<ListedRunner>, CallError>),
    LogRead(RunnerLog),
    Deregistered(Permit, Result<Removal, CallError>),
    Changed(Change, Effect),
    /// Like `Changed` with [`Effect::Failed`], but with the cause.
    ChangeFailed(Change, CallError),
    LogRefused(CallError),
}

impl Done {
    pub(crate) fn call(&self) -> ApiCall {
        match self {
            Self::Created(_) | Self::CreatedBehindGate(_) => ApiCall::CreatePod,
            Self::Registered(..) => ApiCall::Register,
            Self::LookedUp(..) => ApiCall::LookUp,
            Self::LogRead(_) | Self::LogRefused(_) => ApiCall::ReadLog,
            Self::Deregistered(..) => ApiCall::Deregister,
            Self::Changed(change, _) | Self::ChangeFailed(change, _) => change.call(),
        }
    }

    pub(crate) fn error(&self) -> Option<&CallError> {
        match self {
            Self::Created(Err(error))
            | Self::Registered(_, Err(error))
            | Self::LookedUp(_, Err(error))
            | Self::Deregistered(_, Err(error))
            | Self::ChangeFailed(_, error)
            | Self::LogRefused(error) => Some(error),
            _ => None,
        }
    }

    /// The permit that the call used, if it went to GitHub.
    pub(crate) fn permit(&self) -> Option<&Permit> {
        match self {
            Self::Registered(it, _) | Self::LookedUp(it, _) | Self::Deregistered(it, _) => Some(it),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Registration {
    pub runner_id: u64,
    #[deprecated = "`Change::StoreConfig` stores the config, and has its own error"]
    pub undelivered: Option<CallError>,
}

impl Registration {
    #[expect(deprecated)]
    pub fn new(runner_id: u64) -> Self {
        Self { runner_id, undelivered: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Applied,
    PodGone,
    Failed,
}
