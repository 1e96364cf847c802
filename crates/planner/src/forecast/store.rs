//! When the forecast's memory is read and written, so that it outlasts a leader.

use jiff::{SignedDuration, Timestamp};

use super::memory::Memory;
use crate::{
    clock::Clock,
    input::Claim,
    retry::{MAX_BACKOFF, Retry},
    step::Step,
};

const BETWEEN_WRITES: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Default)]
pub struct Store {
    /// Until then a write would replace what an earlier leader knew.
    is_read: bool,
    is_stale: bool,
    call: Retry,
}

impl Store {
    pub fn memory_changed(&mut self) {
        self.is_stale = true;
    }

    pub fn next_step(
        &mut self,
        memory: &Memory,
        owners: impl FnOnce() -> Vec<Claim>,
        clock: &mut Clock,
    ) -> Option<Step> {
        if !self.is_read {
            return self.call.try_begin(clock).then_some(Step::ReadForecast);
        }
        let is_due = self.is_stale && self.call.is_due(clock);
        let owners = is_due.then(owners).filter(|owners| !owners.is_empty())?;
        self.call.begin();
        self.is_stale = false;
        Some(Step::WriteForecast { text: memory.text(), owners })
    }

    pub fn read(&mut self, is_done: bool, now: Timestamp) {
        self.is_read |= is_done;
        if is_done { self.call.succeeded() } else { self.call.failed(now, MAX_BACKOFF) }
    }

    pub fn written(&mut self, is_done: bool, now: Timestamp) {
        self.is_stale |= !is_done;
        self.call.repeat_at(now + BETWEEN_WRITES);
    }
}
