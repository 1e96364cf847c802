//! Where runs came from. GitHub is asked once for a run, however many jobs it has.

use std::collections::BTreeMap;

use jiff::Timestamp;
use startline_model::{CallError, Origin};

use crate::{
    context::Context,
    retry::{MAX_BACKOFF, Retry},
    set::setup::Setup,
    spare::RunRef,
    step::Step,
};

const MOST_RUNS: usize = 500;

#[derive(Debug, Default)]
pub struct Origins(BTreeMap<RunRef, Question>);

#[derive(Debug, Default)]
struct Question {
    answer: Option<Origin>,
    call: Retry,
    needed_at: Timestamp,
}

impl Origins {
    /// Asks for it if it is not known yet.
    pub fn get(&mut self, run: RunRef, setup: &Setup, cx: &mut Context) -> Option<Origin> {
        if self.0.len() >= MOST_RUNS && !self.0.contains_key(&run) {
            let oldest = self.0.iter().min_by_key(|(_, question)| question.needed_at);
            oldest.map(|(run, _)| run.clone()).and_then(|run| self.0.remove(&run));
        }
        let question = self.0.entry(run.clone()).or_default();
        question.needed_at = cx.now();
        if question.answer.is_none()
            && !setup.credentials().working().is_empty()
            && question.call.is_due(cx.clock())
            && let Ok(ticket) = setup.acquire_rest(cx)
        {
            question.call.begin();
            let caches = setup.policy().into_iter().flat_map(|policy| &policy.caches);
            let mut writers = caches.flat_map(|cache| cache.snapshots_from.iter().flatten());
            let asks_branch = writers.any(|writer| *writer == run.repository);
            cx.push(Step::ReadOrigin { key: setup.key().clone(), run, asks_branch, ticket });
        }
        question.answer
    }

    pub fn read(&mut self, run: &RunRef, result: Result<Origin, CallError>, now: Timestamp) {
        let Some(question) = self.0.get_mut(run) else { return };
        match result {
            Ok(origin) => question.answer = Some(origin),
            Err(CallError::NeedsOperator(_)) => question.answer = Some(Origin::Outside),
            Err(error) => question.call.failed_with(&error, now, MAX_BACKOFF),
        }
    }
}
