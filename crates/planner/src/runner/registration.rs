//! The life of a runner's registration at GitHub. The pod is created first, so that a refused pod
//! costs no registration, a crash leaks none, and scheduling overlaps the call to GitHub.

use jiff::Timestamp;

use crate::permits::Permit;

#[derive(Debug, PartialEq)]
pub enum Registration {
    /// The pod is being created. The permit was taken first, so that no pod waits for a rate limit.
    AwaitingPod(Permit),
    /// The pod exists, and the permit is still unused.
    Ready(Permit),
    /// The call to GitHub is in flight, or must be made again.
    Pending { rate_limited_until: Option<Timestamp> },
    /// GitHub refused it for good.
    Refused,
    /// With the runner's id. Its JIT config could not be stored, and GitHub gives that out only
    /// once.
    ConfigLost(u64),
    /// With the runner's id.
    Registered(u64),
    /// Another process created the pod and has not recorded an id. Only that process may register
    /// it.
    Unknown,
    /// The runner has ended, and what GitHub may still have of it is tracked as an orphan.
    Orphaned,
}

impl Registration {
    pub fn id(&self) -> Option<u64> {
        match self {
            Self::ConfigLost(id) | Self::Registered(id) => Some(*id),
            _ => None,
        }
    }

    pub fn awaits_pod(&self) -> bool {
        matches!(self, Self::AwaitingPod(_))
    }

    /// Whether the pod exists and this process has yet to register its runner.
    pub fn awaits_github(&self) -> bool {
        matches!(self, Self::Ready(_) | Self::Pending { .. })
    }

    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Refused | Self::ConfigLost(_))
    }

    /// Without a JIT config the container cannot start, whatever the cache says of its pod.
    pub fn may_have_config(&self) -> bool {
        matches!(self, Self::ConfigLost(_) | Self::Registered(_) | Self::Unknown)
    }

    pub fn rate_limited_until(&self) -> Option<Timestamp> {
        match self {
            Self::Pending { rate_limited_until } => *rate_limited_until,
            _ => None,
        }
    }

    /// Takes the unused permit, and gives up the registration if it has no pod yet.
    pub fn take_permit(&mut self) -> Option<Permit> {
        let (permit, next) = match self {
            Self::AwaitingPod(permit) => (permit.clone(), Self::Unknown),
            Self::Ready(permit) => (permit.clone(), Self::Pending { rate_limited_until: None }),
            _ => return None,
        };
        *self = next;
        Some(permit)
    }
}
