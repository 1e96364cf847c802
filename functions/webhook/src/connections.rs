//! The cap on open connections. At the cap, the one that has kept us waiting longest makes room.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

/// With the calls that we make, this stays under the usual limit of 1,024 open files.
const MOST_CONNECTIONS: usize = 800;
/// The time that a connection has for its request even at the cap, so a burst only queues.
const GRACE: Duration = Duration::from_millis(500);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(20);

/// The connections whose clients owe us a request or the rest of one, by since when and by number.
type Waiting = Arc<Mutex<BTreeMap<(Instant, u64), CancellationToken>>>;

pub struct Connections {
    slots: Arc<Semaphore>,
    waiting: Waiting,
    admitted: u64,
}

/// One connection's place under the cap.
pub struct Slot {
    number: u64,
    waiting: Waiting,
    waiting_since: Mutex<Option<Instant>>,
    evicted: CancellationToken,
    _permit: OwnedSemaphorePermit,
}

impl Connections {
    pub fn new() -> Self {
        Self::at_most(MOST_CONNECTIONS)
    }

    fn at_most(slots: usize) -> Self {
        Self { slots: Semaphore::new(slots).into(), waiting: Waiting::default(), admitted: 0 }
    }

    /// Waits until there is room for one more.
    pub async fn admit(&mut self) -> Slot {
        let permit = loop {
            if self.slots.available_permits() == 0 {
                self.evict_one();
            }
            if let Ok(Ok(permit)) =
                timeout(LOOK_AGAIN_AFTER, self.slots.clone().acquire_owned()).await
            {
                break permit;
            }
        };
        self.admitted += 1;
        let slot = Slot {
            number: self.admitted,
            waiting: self.waiting.clone(),
            waiting_since: None.into(),
            evicted: CancellationToken::new(),
            _permit: permit,
        };
        slot.wait_for_client();
        slot
    }

    /// Closes the connection that has kept us waiting longest, if it is past its grace.
    pub fn evict_one(&self) {
        let mut waiting = self.waiting.lock();
        if let Some(oldest) = waiting.first_entry().filter(|it| it.key().0.elapsed() >= GRACE) {
            oldest.remove().cancel();
        }
    }
}

impl Slot {
    /// Resolves when the connection is to be closed.
    pub async fn evicted(&self) {
        self.evicted.cancelled().await;
    }

    /// A whole request has arrived, so the connection stays until it is answered.
    pub fn keep(&self) {
        if let Some(since) = self.waiting_since.lock().take() {
            self.waiting.lock().remove(&(since, self.number));
        }
    }

    pub fn wait_for_client(&self) {
        self.keep();
        let since = *self.waiting_since.lock().insert(Instant::now());
        self.waiting.lock().insert((since, self.number), self.evicted.clone());
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.keep();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_longest_waiting_connection_makes_room_after_its_grace_and_a_kept_one_never() {
        let (mut connections, began) = (Connections::at_most(3), Instant::now());
        let kept = connections.admit().await;
        let (older, newer) = (connections.admit().await, connections.admit().await);
        kept.keep();
        tokio::join!(connections.admit(), async move { older.evicted().await });
        assert!(began.elapsed() >= GRACE);
        assert!(!kept.evicted.is_cancelled() && !newer.evicted.is_cancelled());
    }
}
