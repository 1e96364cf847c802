//! Hands out the right to call GitHub, over all credentials.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    GithubUrl, Rate,
    budget::{Budget, Call, Pace, Wait},
};

/// GitHub's limit per repository, organization or enterprise, whatever the credential.
const REGISTRATIONS_PER_SCOPE: (usize, SignedDuration) = (1500, SignedDuration::from_secs(301));

/// The right to one call with one credential. It comes back with the call's outcome.
#[derive(Clone, Debug, PartialEq)]
pub struct Ticket {
    pub credential: String,
    call: Call,
    scope: Option<GithubUrl>,
}

#[derive(Debug, Default)]
pub struct Budgets {
    credentials: BTreeMap<String, Budget>,
    scopes: BTreeMap<GithubUrl, Pace>,
    /// Breaks ties between credentials, so that a trickle of calls is spread too.
    turn: usize,
}

impl Budgets {
    pub fn observe(&mut self, credential: &str, rate: Rate) {
        self.budget(credential).observe(rate);
    }

    pub fn rates(&self) -> impl Iterator<Item = (&str, &Rate)> {
        self.credentials.iter().map(|(credential, budget)| (credential.as_str(), budget.rate()))
    }

    /// The smallest hourly limit of a credential, if it has one.
    pub fn hourly_limit(&self, credential: &str) -> Option<u32> {
        self.credentials.get(credential)?.rate().budgets.values().map(|window| window.limit).min()
    }

    /// A ticket from one of `credentials`, or the shortest wait. Registrations name their `scope`.
    pub fn grant(
        &mut self,
        call: Call,
        credentials: &[String],
        scope: Option<&GithubUrl>,
        now: Timestamp,
    ) -> Result<Ticket, Wait> {
        let credential = self.choose(call, credentials, now)?;
        let scope = scope.filter(|_| self.budget(credential).is_limited()).cloned();
        if let Some(scope) = &scope {
            let (most, per) = REGISTRATIONS_PER_SCOPE;
            let pace = self.scopes.entry(scope.clone()).or_default();
            pace.allows(most, per, now)?;
            pace.begin();
        }
        self.budget(credential).begin(call);
        self.turn = self.turn.wrapping_add(1);
        Ok(Ticket { credential: credential.to_owned(), call, scope })
    }

    /// `made` is false if the ticket was not used.
    pub fn redeem(&mut self, ticket: &Ticket, made: bool, now: Timestamp) {
        self.budget(&ticket.credential).end(ticket.call, made, now);
        if let Some(pace) = ticket.scope.as_ref().and_then(|scope| self.scopes.get_mut(scope)) {
            pace.end(made, now);
        }
    }

    fn choose<'a>(
        &mut self,
        call: Call,
        from: &'a [String],
        now: Timestamp,
    ) -> Result<&'a str, Wait> {
        let mut shortest = None;
        let first = self.turn.checked_rem(from.len()).unwrap_or_default();
        for credential in from[first..].iter().chain(&from[..first]) {
            match self.budget(credential).allows(call, now) {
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
