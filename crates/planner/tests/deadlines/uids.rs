//! A creation that is retried after a lost answer can make a second pod of the same name.

use startline_model::Stage;
use startline_planner::{Event, Exit, Pod, PodState};

use crate::Rig;

/// The ways in which the first pod can end, each as its last version in the watch.
fn ends(pod: &Pod) -> [Pod; 3] {
    let failed = PodState::Ended(Exit { code: None, cause: "Evicted".into() });
    [pod.clone(), Pod { deleting: Some(30), ..pod.clone() }, Pod { state: failed, ..pod.clone() }]
}

#[test]
fn the_end_of_an_earlier_pod_of_its_name_neither_frees_a_runners_slot_nor_retires_it() {
    // The retry comes at second 1, so the watch shows that end before or after it.
    for (end, shown_at) in (0..3).flat_map(|end| [(end, 0), (end, 5)]) {
        let mut rig = Rig::new(0, Some(1));
        rig.loses_next_creation = true;
        rig.job(1, Stage::Queued, None);
        rig.run_to(shown_at);

        let first = ends(rig.lost.as_ref().unwrap())[end].clone();
        rig.tell(Event::PodApplied(first.clone()));
        rig.tell(Event::PodDeleted { key: &first.key, name: &first.name, uid: &first.uid });
        rig.run_to(200);

        assert_eq!((&rig.created[..], &rig.deleted[..]), (&[0, 1][..], &[][..]), "{first:?}");
        assert_eq!((rig.oldest_pod(), rig.counts().idle), (first.name, 1));
    }
}

#[test]
fn the_end_of_a_runners_own_pod_frees_its_slot() {
    let mut rig = Rig::new(0, Some(1));
    rig.loses_next_creation = true;
    rig.job(1, Stage::Queued, None);
    rig.run_to(5);
    rig.vanish(&rig.oldest_pod());
    assert_eq!(rig.created, [0, 1, 5]);
}
