//! Rate-limit permits for calls to GitHub, over all credentials.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    GithubUrl, Rate,
    budget::{Budget, Call, Pace, Wait},
};

/// GitHub's limit per repository, organization or enterprise, whatever the credential.
const REGISTRATIONS_PER_SCOPE: (usize, SignedDuration) = (1500, SignedDuration::from_secs(301));

/// The right to make one call with one credential. It comes back with the call's outcome.
#[derive(Clone, Debug, PartialEq)]
pub struct Permit {
    pub credential: String,
    call: Call,
    scope: Option<GithubUrl>,
    /// It is for a registration that waits for its pod, so it is not among the calls in flight.
    is_reservation: bool,
}

#[derive(Debug, Default)]
pub struct Permits {
    credentials: BTreeMap<String, Budget>,
    scopes: BTreeMap<GithubUrl, Pace>,
    /// Counts permits, to use the credentials in rotation even when none is near its limit.
    issued: usize,
}

impl Permits {
    pub fn observe(&mut self, credential: &str, rate: Rate) {
        self.budget(credential).observe(rate);
    }

    pub fn rates(&self) -> impl Iterator<Item = (&str, &Rate)> {
        self.credentials.iter().map(|(credential, budget)| (credential.as_str(), budget.rate()))
    }

    /// The smallest hourly limit of the permit's credential, if it has one.
    pub fn hourly_limit(&self, permit: &Permit) -> Option<u32> {
        let windows = self.credentials.get(&permit.credential)?.rate().budgets.values();
        windows.map(|window| window.limit).min()
    }

    /// A permit for one of `credentials`, or the shortest wait.
    pub fn acquire(
        &mut self,
        call: Call,
        credentials: &[String],
        now: Timestamp,
    ) -> Result<Permit, Wait> {
        let credential = self.choose(credentials, |budget| budget.allows(call, now))?;
        self.budget(credential).begin(call);
        Ok(self.issue(credential, call, None))
    }

    /// A permit for a registration in `scope`, which must be [redeemed](Permits::redeem).
    pub fn reserve(
        &mut self,
        credentials: &[String],
        scope: Option<&GithubUrl>,
        is_for_job: bool,
        now: Timestamp,
    ) -> Result<Permit, Wait> {
        let credential = self.choose(credentials, |it| it.allows_reservation(is_for_job, now))?;
        let scope = scope.filter(|_| self.budget(credential).is_limited()).cloned();
        if let Some(scope) = &scope {
            let (most, per) = REGISTRATIONS_PER_SCOPE;
            let pace = self.scopes.entry(scope.clone()).or_default();
            pace.allows(most, per, now)?;
            pace.begin();
        }
        self.budget(credential).reserve();
        Ok(self.issue(credential, Call::Register, scope))
    }

    /// Lets a reserved call be sent, or gives its permit back while too many are in flight.
    pub fn redeem(&mut self, permit: Permit) -> Result<Permit, Permit> {
        let budget = self.budget(&permit.credential);
        if !budget.has_room(permit.call) {
            return Err(permit);
        }
        budget.redeem();
        Ok(Permit { is_reservation: false, ..permit })
    }

    pub fn release(&mut self, permit: &Permit, was_used: bool, now: Timestamp) {
        let budget = self.budget(&permit.credential);
        if permit.is_reservation {
            budget.redeem();
        }
        budget.end(permit.call, was_used, now);
        if let Some(pace) = permit.scope.as_ref().and_then(|scope| self.scopes.get_mut(scope)) {
            pace.end(was_used, now);
        }
    }

    fn issue(&mut self, credential: &str, call: Call, scope: Option<GithubUrl>) -> Permit {
        self.issued = self.issued.wrapping_add(1);
        Permit {
            credential: credential.into(),
            call,
            scope,
            is_reservation: call == Call::Register,
        }
    }

    fn choose<'a>(
        &mut self,
        from: &'a [String],
        allows: impl Fn(&mut Budget) -> Result<(), Wait>,
    ) -> Result<&'a str, Wait> {
        let mut shortest = None;
        let first = self.issued.checked_rem(from.len()).unwrap_or_default();
        for credential in from[first..].iter().chain(&from[..first]) {
            match allows(self.budget(credential)) {
                Ok(()) => return Ok(credential),
                Err(wait) => shortest = Some(shortest.map_or(wait, |other: Wait| other.min(wait))),
            }
        }
        Err(shortest.unwrap_or(Wait::CallsInFlight))
    }

    fn budget(&mut self, credential: &str) -> &mut Budget {
        self.credentials.entry(credential.to_owned()).or_default()
    }
}
