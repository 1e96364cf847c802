//! The sets that want to start runners. They share rate limits and the install's cap, so runners
//! are started one at a time, each for the most urgent set.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
};

use jiff::Timestamp;
use startline_model::{SetKey, budget::Wait};

use crate::{
    context::Context,
    set::{ScaleSet, status::Throttle},
};

#[derive(Debug, Default)]
pub struct StartQueue {
    /// How many runners each set wants to start.
    wanted: BTreeMap<SetKey, usize>,
    throttled: BTreeMap<SetKey, Throttle>,
    /// Jobs wait for the install's cap.
    is_at_cap: bool,
    is_stopped: bool,
    next_deadline: Option<Timestamp>,
}

impl StartQueue {
    pub fn request(&mut self, key: &SetKey, runners: usize) {
        if runners > 0 && !self.is_stopped {
            self.wanted.insert(key.clone(), runners);
        } else {
            self.wanted.remove(key);
            self.throttled.remove(key);
        }
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
        self.wanted.clear();
    }

    pub fn is_at_cap(&self) -> bool {
        self.is_at_cap
    }

    pub fn throttle(&self, key: &SetKey) -> Option<Throttle> {
        self.throttled.get(key).copied()
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.next_deadline
    }

    /// Starts as many runners as the limits allow, and returns the sets whose status may have
    /// changed.
    pub fn run(&mut self, sets: &mut BTreeMap<SetKey, ScaleSet>, cx: &mut Context) -> Vec<SetKey> {
        let live = || sets.values().map(|set| set.demand().live()).sum::<usize>();
        let mut room =
            cx.install().max_runners.map_or(usize::MAX, |cap| cap.saturating_sub(live()));
        let entry = |key: &SetKey, set: &ScaleSet, cx: &Context| {
            Some((set.urgency(cx.jobs(), cx.now())?, Reverse(key.clone())))
        };
        let mut heap: BinaryHeap<_> =
            self.wanted.keys().filter_map(|key| entry(key, sets.get(key)?, cx)).collect();
        let mut changed = Vec::new();
        self.is_at_cap = false;

        while let Some((_, Reverse(key))) = heap.pop() {
            let Some(set) = sets.get_mut(&key) else { continue };
            let throttle = match (room > 0).then(|| set.start_runner(cx)) {
                None => {
                    self.is_at_cap |= set.demand().needs_room_under_install_cap();
                    Some(Throttle::InstallCap)
                }
                Some(Err(Wait::Until(time))) => Some(Throttle::RateLimit(time)),
                Some(Err(Wait::CallsInFlight)) => None,
                Some(Ok(())) => {
                    room -= 1;
                    changed.push(key.clone());
                    let left = self.wanted.remove(&key).filter(|_| set.has_runner_name());
                    if let Some(left @ 2..) = left {
                        self.wanted.insert(key.clone(), left - 1);
                        heap.extend(entry(&key, set, cx));
                    }
                    None
                }
            };
            changed.extend((self.throttled.remove(&key) != throttle).then(|| key.clone()));
            self.throttled.extend(throttle.map(|throttle| (key, throttle)));
        }
        self.next_deadline = cx.clock().next_deadline();
        changed
    }
}
