//! Cache volumes while their watch shows nothing. The simulation has the rest.

use jiff::SignedDuration;
use startline_model::{Stage, calls::ApiCall};
use startline_planner::CachePolicy;

use crate::Rig;

#[test]
fn volumes_that_the_watch_never_shows_still_count_against_the_bound() {
    let (mut rig, mut set, hour) =
        (Rig::without_sets(None), Rig::set(0, None), SignedDuration::from_hours(1));
    let (name, settings) = ("npm".into(), "settings".into());
    let cache = CachePolicy {
        name,
        settings,
        snapshots_from: None,
        max_volumes: 3,
        max_age: hour,
        attach_timeout: hour,
    };
    set.policy.as_mut().unwrap().caches.push(cache);
    rig.apply(set);

    for id in 1..=10 {
        rig.job(id, Stage::Queued, None);
        let pod = rig.oldest_pod();
        rig.job(id, Stage::Completed, Some(&pod));
        rig.vanish(&pod);
    }

    assert_eq!((rig.created.len(), rig.calls_of(ApiCall::WriteVolume).len()), (10, 3));
}
