//! The sweeper's share of one credential's rate limit. The rest is the agent's, to register
//! runners.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use startline_model::Rate;

pub const DEFAULT_PERCENT: u32 = 20;
const HOUR: SignedDuration = SignedDuration::from_hours(1);
/// This much of the share is there at the start of the hour; the rest comes evenly.
const UP_FRONT: f64 = 0.25;
/// No part takes more than this of the share, so none can starve the other two.
const ONE_PART: f64 = 0.6;
/// The last tenth of a budget is left to the agent, whoever spent the rest.
const RESERVE: f64 = 0.1;
/// Work that may wait stops at this much of what is released, so the next pass can see what is new.
const SPARE: f64 = 0.8;
/// GitHub's secondary limit on reads of one endpoint, which counts a 304 too.
const READS_A_MINUTE: u32 = 900;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    Deliveries,
    Checks,
    Scan,
}

/// The calls that each part has made this hour. It is stored between passes, since GitHub's headers
/// do not tell the sweeper's calls from the agent's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Share {
    /// `None` where limits are off, or before the first reply.
    limit: Option<u32>,
    remaining: Option<u32>,
    reset: Timestamp,
    blocked_until: Timestamp,
    spent: [u32; 3],
    #[serde(skip)]
    calls_this_pass: [u32; 3],
}

impl Share {
    /// Starts a pass. A share that was just read from storage needs no such call.
    pub fn begin(&mut self) {
        self.calls_this_pass = [0; 3];
    }

    /// Whether the part may start another step. A step may then make more calls than are due so
    /// far, or a long list could never be read to its end.
    pub fn may_start(&mut self, part: Part, percent: u32, now: Timestamp) -> bool {
        if !self.has_room(percent, now)
            || self.calls_this_pass[part as usize] >= READS_A_MINUTE * percent / 100
        {
            return false;
        }
        self.is_under(1.0, part, percent, now)
    }

    /// Like [`Share::may_start`], for work that may wait.
    pub fn has_spare(&mut self, part: Part, percent: u32, now: Timestamp) -> bool {
        self.may_start(part, percent, now) && self.is_under(SPARE, part, percent, now)
    }

    /// Whether less is spent than this fraction of what has been released so far.
    fn is_under(&self, fraction: f64, part: Part, percent: u32, now: Timestamp) -> bool {
        let elapsed = 1.0 - self.reset.duration_since(now).div_duration_f64(HOUR).min(1.0);
        let released = fraction * self.size(percent) * (UP_FRONT + (1.0 - UP_FRONT) * elapsed);
        self.total() < released && f64::from(self.spent[part as usize]) < released * ONE_PART
    }

    /// Pays for one call before it is made. False if the hour's share does not allow it.
    pub fn spend(&mut self, part: Part, percent: u32, now: Timestamp) -> bool {
        let allowed = self.has_room(percent, now);
        self.spent[part as usize] = self.spent[part as usize].saturating_add(allowed.into());
        self.calls_this_pass[part as usize] += u32::from(allowed);
        allowed
    }

    /// Takes back a call that was answered with a 304, which GitHub does not count.
    pub fn refund(&mut self, part: Part) {
        self.spent[part as usize] = self.spent[part as usize].saturating_sub(1);
    }

    pub fn observe(&mut self, rate: &Rate, now: Timestamp) {
        self.blocked_until = self.blocked_until.max(rate.blocked_until.unwrap_or_default());
        if let Some(window) = rate.budgets.get("core").filter(|window| window.reset > now) {
            self.roll_over(now);
            (self.limit, self.remaining, self.reset) =
                (Some(window.limit), Some(window.remaining), window.reset);
        }
    }

    /// Whether forgetting it would change nothing.
    pub fn is_over(&self, now: Timestamp) -> bool {
        self.reset.max(self.blocked_until) <= now
    }

    fn has_room(&mut self, percent: u32, now: Timestamp) -> bool {
        self.roll_over(now);
        let budget = self.remaining.zip(self.limit);
        let is_low = budget
            .is_some_and(|(remaining, limit)| f64::from(remaining) <= f64::from(limit) * RESERVE);
        self.blocked_until <= now && !is_low && self.total() + 1.0 <= self.size(percent)
    }

    fn roll_over(&mut self, now: Timestamp) {
        if self.reset <= now {
            (self.spent, self.remaining, self.reset) = ([0; 3], None, now + HOUR);
        }
    }

    fn size(&self, percent: u32) -> f64 {
        self.limit.map_or(f64::INFINITY, |limit| f64::from(limit) * f64::from(percent) / 100.0)
    }

    fn total(&self) -> f64 {
        self.spent.iter().copied().map(f64::from).sum()
    }
}

#[cfg(test)]
mod tests {
    use startline_model::Window;

    use super::*;

    fn minute(number: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_mins(number)
    }

    fn share(remaining: u32) -> Share {
        let window = Window { limit: 5000, remaining, reset: minute(60) };
        let mut share = Share::default();
        share.observe(
            &Rate { budgets: [("core".into(), window)].into(), blocked_until: None },
            minute(0),
        );
        share
    }

    /// How many calls a part with endless work makes in one pass.
    fn greedy(share: &mut Share, part: Part, now: i64) -> usize {
        share.begin();
        let call = || {
            (share.may_start(part, 20, minute(now)) && share.spend(part, 20, minute(now)))
                .then_some(())
        };
        std::iter::from_fn(call).count()
    }

    #[test]
    fn the_share_lasts_the_hour_and_is_never_exceeded() {
        let mut share = share(5000);
        let parts = [Part::Deliveries, Part::Checks, Part::Scan];
        let pass = |now| parts.map(|part| greedy(&mut share, part, now)).iter().sum();
        let calls: Vec<usize> = (0..60).map(pass).collect();
        assert!(calls.iter().all(|&calls| calls >= 12), "{calls:?}");
        assert!((980..=1000).contains(&calls.iter().sum::<usize>()));
        while share.spend(Part::Scan, 20, minute(59)) {}
        assert_eq!(share.spent.iter().sum::<u32>(), 1000);
        assert_eq!(greedy(&mut share, Part::Scan, 60), 150);
    }

    #[test]
    fn an_endless_scan_leaves_room_for_failed_deliveries() {
        let mut share = share(5000);
        assert_eq!(greedy(&mut share, Part::Scan, 0), 150);
        assert_eq!(greedy(&mut share, Part::Deliveries, 0), 100);
    }

    #[test]
    fn the_end_of_a_budget_is_the_agents_and_a_block_is_obeyed() {
        assert_eq!(greedy(&mut share(500), Part::Checks, 59), 0);
        let mut share = share(5000);
        share.observe(&Rate { blocked_until: Some(minute(3)), ..Rate::default() }, minute(0));
        assert_eq!(greedy(&mut share, Part::Checks, 2), 0);
        assert!(greedy(&mut share, Part::Checks, 3) > 0);
    }

    #[test]
    fn a_server_without_limits_is_only_spared_bursts() {
        let mut share = Share::default();
        assert!((0..60).all(|now| greedy(&mut share, Part::Scan, now) == 180));
    }
}
