//! A cache of one remote value.

use std::sync::Arc;
use std::time::Duration;

use crate::{Moment, ServiceError};

/// A cached value. Each caller says how old it may be, and concurrent callers share one read.
/// Errors are cached too, so an outage does not multiply calls.
pub struct Cached<T> {
    state: parking_lot::Mutex<State<T>>,
    reading: tokio::sync::Mutex<()>,
    keep_failures: Duration,
}

struct State<T> {
    /// The latest answer, and when it was asked for: the world may have changed since then.
    latest: Option<(Moment, Result<Arc<T>, ServiceError>)>,
    last_good: Option<Arc<T>>,
}

impl<T> Cached<T> {
    /// A failed read is repeated no sooner than `keep_failures` after it began.
    pub fn new(keep_failures: Duration) -> Self {
        let state = State { latest: None, last_good: None };
        Self { state: state.into(), reading: ().into(), keep_failures }
    }

    /// An answer that was at most `max_age` old at `now`, from `read` if none is cached.
    pub async fn get(
        &self,
        now: Moment,
        max_age: Duration,
        read: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<Arc<T>, ServiceError> {
        if let Some(answer) = self.if_fresh(now, max_age) {
            return answer;
        }
        let _reading = self.reading.lock().await;
        if let Some(answer) = self.if_fresh(now, max_age) {
            return answer;
        }
        let asked = Moment::now().or_later(now);
        let answer = read.await.map(Arc::new);
        let mut state = self.state.lock();
        if let Ok(value) = &answer {
            state.last_good = Some(value.clone());
        }
        state.latest = Some((asked, answer.clone()));
        answer
    }

    /// Like [`Self::get`], but an outage at the source does not take away the last good answer.
    pub async fn get_or_last(
        &self,
        now: Moment,
        max_age: Duration,
        read: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<Arc<T>, ServiceError> {
        let answer = self.get(now, max_age, read).await;
        answer.or_else(|error| self.state.lock().last_good.clone().ok_or(error))
    }

    /// Drops `stale` if it is still cached, so that many callers who saw it fail cause only one
    /// read.
    pub fn forget(&self, stale: &Arc<T>) {
        let mut state = self.state.lock();
        state.latest.take_if(|(_, answer)| answer.as_ref().is_ok_and(|it| Arc::ptr_eq(it, stale)));
    }

    fn if_fresh(&self, now: Moment, max_age: Duration) -> Option<Result<Arc<T>, ServiceError>> {
        let state = self.state.lock();
        let (asked, answer) = state.latest.as_ref()?;
        let max_age = if answer.is_ok() { max_age } else { max_age.min(self.keep_failures) };
        (now.since(*asked) <= max_age).then(|| answer.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::FutureExt;
    use futures::future::{join_all, pending};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);
    const HOUR: Duration = Duration::from_secs(3600);

    async fn count(reads: &Cell<u32>) -> Result<u32, ServiceError> {
        reads.set(reads.get() + 1);
        tokio::task::yield_now().await;
        Ok(reads.get())
    }

    async fn fail() -> Result<u32, ServiceError> {
        Err(ServiceError::new("away"))
    }

    #[tokio::test]
    async fn concurrent_callers_share_one_read() {
        let (cached, reads, now) = (Cached::new(MINUTE), Cell::new(0), Moment::now());
        join_all((0..50).map(|_| cached.get(now, Duration::ZERO, count(&reads)))).await;
        assert_eq!(reads.get(), 1);
    }

    #[tokio::test]
    async fn each_caller_decides_how_old_is_too_old() {
        let (cached, reads, now) = (Cached::new(MINUTE), Cell::new(0), Moment::now());
        cached.get(now, HOUR, count(&reads)).await.unwrap();
        let later = now + 10 * MINUTE;
        assert_eq!(*cached.get(later, HOUR, count(&reads)).await.unwrap(), 1);
        assert_eq!(*cached.get(later, MINUTE, count(&reads)).await.unwrap(), 2);
        assert_eq!(*cached.get(later, MINUTE, count(&reads)).await.unwrap(), 2);
    }

    #[tokio::test]
    async fn a_failure_is_kept_only_briefly() {
        let (cached, reads, now) = (Cached::new(MINUTE), Cell::new(0), Moment::now());
        cached.get(now, HOUR, fail()).await.unwrap_err();
        cached.get(now, HOUR, count(&reads)).await.unwrap_err();
        assert_eq!(*cached.get(now + 10 * MINUTE, HOUR, count(&reads)).await.unwrap(), 1);
    }

    #[tokio::test]
    async fn the_last_good_answer_outlives_an_outage() {
        let (cached, reads, now) = (Cached::new(MINUTE), Cell::new(0), Moment::now());
        cached.get(now, MINUTE, count(&reads)).await.unwrap();
        assert_eq!(*cached.get_or_last(now + HOUR, MINUTE, fail()).await.unwrap(), 1);
    }

    #[tokio::test]
    async fn forgetting_an_answer_twice_costs_one_read() {
        let (cached, reads, now) = (Cached::new(MINUTE), Cell::new(0), Moment::now());
        let stale = cached.get(now, HOUR, count(&reads)).await.unwrap();
        for _ in 0..2 {
            cached.forget(&stale);
            assert_eq!(*cached.get(now, HOUR, count(&reads)).await.unwrap(), 2);
        }
    }

    #[tokio::test]
    async fn an_abandoned_read_blocks_nobody() {
        let (cached, reads, now) = (Cached::new(MINUTE), Cell::new(0), Moment::now());
        assert!(cached.get(now, HOUR, pending()).now_or_never().is_none());
        assert_eq!(*cached.get(now, HOUR, count(&reads)).await.unwrap(), 1);
    }
}
