//! Which of a listening set's runners are members of its scale set, and which are plain.
//!
//! A member gets only the jobs that GitHub has assigned to the scale set, and a plain runner may get
//! only the others. So the jobs that the listener does not hear of need plain runners.

use jiff::{SignedDuration, Timestamp};
use startline_model::RunnerName;

use crate::{
    clock::Clock,
    runner::{Runner, retirement::Retirement},
    set::runners::{Group, Runners},
};

/// The default is for a set without a listener, whose runners are all plain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mix {
    /// The scale set, while runners can be registered in it.
    pub scale_set: Option<u64>,
    /// Jobs are expected through the scale set, so a runner that no job needs is a member.
    pub prefers_members: bool,
    /// How many more available runners of each kind the waiting jobs need. Negative is a surplus.
    pub members_short: isize,
    pub plain_short: isize,
}

impl Mix {
    /// The scale set for one more runner.
    pub fn next(&self) -> Option<u64> {
        let is_member = self.members_short > 0 || (self.plain_short <= 0 && self.prefers_members);
        self.scale_set.filter(|_| is_member)
    }

    /// Counts a runner of this kind in (`by` 1) or out (`by` -1).
    pub fn count(&mut self, scale_set: Option<u64>, by: isize) {
        *if scale_set.is_some() { &mut self.members_short } else { &mut self.plain_short } -= by;
    }

    /// Whether those of the wrong kind are members, and how many they are.
    fn misfits(&self) -> Option<(bool, usize)> {
        let (are_members, count) = if self.plain_short > 0 {
            (true, self.plain_short.min(-self.members_short))
        } else if self.scale_set.is_some() && self.prefers_members {
            (false, -self.plain_short)
        } else if self.scale_set.is_some() {
            (false, self.members_short.min(-self.plain_short))
        } else {
            return None;
        };
        (count > 0).then(|| (are_members, count.unsigned_abs()))
    }
}

/// Replaces runners of the wrong kind, once they have had their chance at a job.
#[derive(Debug, Default)]
pub struct Exchange {
    /// Which kind has been wrong, and since when.
    wrong: Option<(bool, Timestamp)>,
}

impl Exchange {
    pub fn due(
        &mut self,
        mix: Mix,
        runners: &Runners,
        patience: SignedDuration,
        clock: &mut Clock,
    ) -> Vec<RunnerName> {
        let Some((are_members, count)) = mix.misfits() else {
            self.wrong = None;
            return Vec::new();
        };
        self.wrong.take_if(|(kind, _)| *kind != are_members);
        let (_, since) = *self.wrong.get_or_insert((are_members, clock.now()));
        if !clock.reached(since + patience) {
            return Vec::new();
        }
        let is_wrong = |runner: &&Runner| {
            runner.runs_on().is_none() && runner.scale_set().is_some() == are_members
        };
        let (going, staying): (Vec<_>, Vec<_>) = (runners.of(Group::Idle).filter(is_wrong))
            .partition(|runner| runner.retirement() == Retirement::Unfit);
        let passed_over =
            staying.into_iter().filter(|it| clock.reached(it.container_since() + patience));
        passed_over.take(count.saturating_sub(going.len())).map(|it| it.name().clone()).collect()
    }
}
