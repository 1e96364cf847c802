//! Things that go wrong in the field, played against the real binaries and a real API server.
//!
//! Besides what each test asserts, its `World` checks that no job was killed, that no runner config
//! was used twice, that the chart's Roles were enough, and that no log holds a secret.

mod agent;
mod caches;
mod configuration;
mod crashes;
mod credentials;
mod events;
mod failing_runners;
mod github;
mod headroom;
mod installs;
mod job_pods;
mod leases;
mod listener;
mod listener_faults;
mod never_kill;
mod odd_objects;
mod policy;
mod real_runner;
mod refusals;
mod restoring;
mod restrictions;
mod retiring;
mod sizes;
mod status;
mod team_changes;
mod teams;
mod two_sources;
mod who_takes_which;

use std::time::Duration;

use serde_json::{Value, json};
use startline_github_double::ServiceQuirks;
use startline_harness::{Setup, World};

/// For jobs that only have to run.
const MOMENT: Duration = Duration::from_millis(300);

/// In the path of a listener's polls and acknowledgements.
const QUEUE: &str = "scalesets/message";

/// Plays a scenario twice, with all that is unknown about the scale-set service settled either way.
async fn either_way(setup: impl Fn() -> Setup, play: impl AsyncFn(&World)) {
    let once = async |service| {
        let world = setup().start().await;
        world.github.set_quirks(|quirks| quirks.service = service);
        play(&world).await;
        for set in world.list("scalesets").await.iter().chain(&world.list("events").await) {
            assert!(!set.to_string().contains("eyJ"), "a token is in {set}");
        }
    };
    tokio::join!(once(ServiceQuirks::default()), once(ServiceQuirks::opposite()));
}

fn no_webhook() -> Setup {
    World::setup().without_hook()
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A set's template with these containers, each given as a name and an image.
fn template(containers: &[(&str, &str)]) -> Value {
    let containers = containers.iter().map(|(name, image)| json!({"name": name, "image": image}));
    json!({"spec": {"containers": containers.collect::<Vec<_>>()}})
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is missing from {message:?}");
    }
}
