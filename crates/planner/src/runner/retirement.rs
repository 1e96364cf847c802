//! How far a runner's pod is on its way out. It only ever moves forward.

use jiff::Timestamp;

use crate::step::Grace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retirement {
    InService,
    /// An audit or a deadline says that it must be replaced, unless it gets a job first.
    Unfit,
    /// It is to be deleted, unless we hear of a job first.
    Decided,
    /// Since then we have known that its pod is labelled as retiring.
    Labelled(Timestamp),
    Deleting(Deletion),
    Gone {
        was_deleting: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deletion {
    pub grace: Grace,
    /// Since when we have known of this grace period.
    pub since: Timestamp,
    /// When the runner's log was last read, or else `since`.
    pub log_read_at: Timestamp,
}

impl Retirement {
    /// Whether it is certain that the runner goes, so that no job can count on it.
    pub fn is_decided(self) -> bool {
        !matches!(self, Self::InService | Self::Unfit)
    }

    pub fn deletion(self) -> Option<Deletion> {
        let Self::Deleting(deletion) = self else { return None };
        Some(deletion)
    }

    pub fn grace(self) -> Option<Grace> {
        Some(self.deletion()?.grace)
    }

    /// Whether a deletion was seen, as opposed to the pod's just being gone.
    pub fn was_deleted(self) -> bool {
        matches!(self, Self::Deleting(_) | Self::Gone { was_deleting: true })
    }

    pub fn is_gone(self) -> bool {
        matches!(self, Self::Gone { .. })
    }

    /// Moves to `next` if that is further on, and says whether it was. A shorter grace is further
    /// on.
    pub fn advance(&mut self, next: Self) -> bool {
        let is_further = next.rank() > self.rank();
        if self.is_gone() || next.is_gone() {
            *self = Self::Gone { was_deleting: self.was_deleted() || next.was_deleted() };
        } else if is_further {
            *self = next;
        }
        is_further
    }

    fn rank(self) -> (u8, Option<Grace>) {
        let stage = match self {
            Self::InService => 0,
            Self::Unfit => 1,
            Self::Decided => 2,
            Self::Labelled(_) => 3,
            Self::Deleting(_) => 4,
            Self::Gone { .. } => 5,
        };
        (stage, self.grace())
    }
}
