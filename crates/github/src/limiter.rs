//! Tracks one credential's rate limit from the headers of GitHub's replies.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use startline_model::{Rate, Window};

use crate::{Error, Reply};

const SHORTEST_BLOCK: SignedDuration = SignedDuration::from_secs(1);
/// The longest wait that a header can ask for. No limit of GitHub's lasts longer.
const LONGEST_BLOCK: SignedDuration = SignedDuration::from_mins(61);
const FIRST_BACKOFF: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub(crate) struct Limiter(Mutex<State>);

#[derive(Default)]
struct State {
    /// By resource, each with its raw `x-ratelimit-reset`, which identifies the window.
    windows: BTreeMap<String, (i64, Window)>,
    blocked_until: Option<Timestamp>,
    /// Refusals in a row that did not say how long to wait.
    refusals: u32,
}

impl Limiter {
    pub fn rate(&self) -> Rate {
        let state = self.0.lock();
        Rate {
            budgets: state
                .windows
                .iter()
                .map(|(resource, (_, window))| (resource.clone(), *window))
                .collect(),
            blocked_until: state.blocked_until.filter(|until| *until > Timestamp::now()),
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        match self.0.lock().blocked_until {
            Some(until) if until > Timestamp::now() => Err(Error::WaitUntil(until)),
            _ => Ok(()),
        }
    }

    /// Records a reply's rate-limit headers. Returns the reply, unless it is rate-limited or a 5xx.
    pub fn observe(&self, reply: Reply) -> Result<Reply, Error> {
        let mut state = self.0.lock();
        let window = state.note_window(&reply);
        let spent = window.filter(|window| window.remaining == 0);
        let retry_after = reply.header("retry-after").and_then(|seconds| seconds.parse().ok());
        let is_limit = || {
            spent.is_some()
                || retry_after.is_some()
                || reply.summary().to_lowercase().contains("rate limit")
        };
        let (now, was_unblocked) =
            (reply.received, state.blocked_until.is_none_or(|until| until <= reply.received));
        match reply.status {
            429 => {}
            403 if is_limit() => {}
            500.. => return Err(reply.unexpected()),
            _ => {
                state.refusals = if was_unblocked { 0 } else { state.refusals };
                return Ok(reply);
            }
        }
        let wait = match (retry_after, spent) {
            (Some(seconds), _) => SignedDuration::from_secs(seconds),
            (None, Some(window)) => window.reset.duration_since(now),
            (None, None) => {
                // Calls that were under way together count as one refusal.
                state.refusals += u32::from(was_unblocked);
                FIRST_BACKOFF * (1 << state.refusals.saturating_sub(1).min(4))
            }
        };
        let until = (now + wait.clamp(SHORTEST_BLOCK, LONGEST_BLOCK))
            .max(state.blocked_until.unwrap_or(now));
        state.blocked_until = Some(until);
        Err(Error::WaitUntil(until))
    }
}

impl State {
    fn note_window(&mut self, reply: &Reply) -> Option<Window> {
        let header = |name| reply.header(&format!("x-ratelimit-{name}"));
        let written: i64 = header("reset")?.parse().ok()?;
        let window = Window {
            limit: header("limit")?.parse().ok()?,
            remaining: header("remaining")?.parse().ok()?,
            reset: reply
                .our_time(Timestamp::from_second(written).ok()?)
                .min(reply.received + LONGEST_BLOCK),
        };
        let resource = header("resource").unwrap_or("core").to_owned();
        let known = self.windows.entry(resource).or_insert((written, window));
        // Replies overtake each other, so within a window the lowest count is the latest.
        if known.0 == written {
            known.1.remaining = known.1.remaining.min(window.remaining);
        } else if window.reset > reply.received {
            *known = (written, window);
        }
        Some(window)
    }
}
