//! Records on each job's target the pod that ran it.

use jiff::Timestamp;
use startline_model::{SetKey, calls::ApiCall};
use startline_planner::{Action, Change, Now, RecordedSet, Step};

use super::{Leadership, dispatch::Finished};
use crate::steps;

/// Without it in the CRD, the API server would drop the record.
const FIELD: &str = "ScaleTarget.spec.pod";

impl Leadership {
    pub(super) fn now(&self) -> Now {
        Now { steady: self.clock.now(), wall: Timestamp::now() }
    }

    /// Runs the steps, and those that were held. A pod's deletion is held until it is recorded.
    pub(super) fn dispatch_all(&mut self, steps: Vec<Step>) {
        for step in std::mem::take(&mut self.held).into_iter().chain(steps) {
            match &step {
                Step::Runner { name, action: Action::Change(Change::Delete(_)), .. }
                    if self.records.holds_pod(name) =>
                {
                    self.held.push(step)
                }
                _ => self.dispatch(step),
            }
        }
    }

    pub(super) fn write_records(&mut self) {
        let set_of = |key: &SetKey| {
            let name = self.planner.holder(key)?;
            let view = self.sets.get(name)?.as_ref().ok()?;
            Some(RecordedSet {
                name,
                host: &view.set.route.url.host,
                has_retry: view.has_retry,
                has_listener: view.has_listener,
            })
        };
        let now = self.now();
        for write in self.records.take_writes(set_of, now) {
            let (context, reporter) = (self.context.clone(), self.reporter.clone());
            let is_dropped = self.install.missing_fields.borrow().iter().any(|it| it == FIELD);
            self.calls.spawn(async move {
                let is_done = is_dropped
                    || reporter
                        .watching(ApiCall::RecordPod, steps::record_pod(&context, &write.record))
                        .await
                        .is_ok();
                Finished::Record(write.into(), is_done)
            });
        }
    }
}
