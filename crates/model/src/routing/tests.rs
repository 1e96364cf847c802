use super::*;
use crate::{ClaimId, JobRef, Sighting};

fn set(name: &str, url: &str, labels: &[&str]) -> Route {
    let (url, labels) = (url.parse().unwrap(), labels.iter().collect());
    Route {
        namespace: "ci".into(),
        name: name.into(),
        key: SetKey::new(&url, None, &labels),
        url,
        labels,
        priority: 0,
        repositories: Repositories::default(),
        sizes: None,
        broken: false,
    }
}

fn job(labels: &[&str]) -> Job {
    Job {
        repository: "Acme/Web".into(),
        enterprise: Some("big".into()),
        labels: labels.iter().collect(),
        ..Job::default()
    }
}

fn winner(labels: &[&str], sets: &[Route]) -> Option<String> {
    let forwards = route("github.com", &job(labels), sets);
    assert_eq!(forwards, route("github.com", &job(labels), sets.iter().rev()));
    forwards.map(|route| route.name.clone())
}

fn fact(stage: Stage, labels: &[&str], runner: Option<String>) -> Fact {
    let sighting = Sighting { job: job(labels), runner, ..Sighting::default() };
    Fact { job: JobRef { host: "github.com".into(), id: 1 }, stage, sighting }
}

#[test]
fn a_job_needs_its_scope_and_all_of_its_labels() {
    let sets = [
        set("other-org", "github.com/other", &["linux", "gpu"]),
        set("other-host", "git.test/acme", &["linux", "gpu"]),
        set("plain", "github.com/acme", &["linux"]),
    ];
    assert_eq!(winner(&["LINUX", "linux"], &sets).unwrap(), "plain");
    assert_eq!(winner(&["linux", "gpu"], &sets), None);
    assert_eq!(winner(&[], &sets), None);
}

#[test]
fn health_then_priority_then_scope_then_unused_labels_decide() {
    let mut sets = vec![
        Route { priority: 1, ..set("preferred", "github.com/enterprises/big", &["a", "b", "c"]) },
        set("repository", "github.com/acme/web", &["a", "b", "c"]),
        set("exact", "github.com/acme", &["a"]),
        set("roomy", "github.com/acme", &["a", "b"]),
        set("enterprise", "github.com/enterprises/big", &["a"]),
        Route { broken: true, priority: 9, ..set("broken", "github.com/acme/web", &["a"]) },
    ];
    while !sets.is_empty() {
        assert_eq!(winner(&["a"], &sets).unwrap(), sets.remove(0).name);
    }
}

#[test]
fn deny_beats_allow() {
    let filter = Repositories {
        deny_public: false,
        allow: vec!["ACME/w* ".into(), "docs.git".into()],
        deny: vec!["*-archive".into()],
    };
    assert!(filter.admit("acme/Web") && filter.admit("other/docs"));
    assert!(!filter.admit("acme/web-archive") && !filter.admit("acme/api"));
}

#[test]
fn demand_goes_to_one_namespace_and_its_end_to_all() {
    let first = set("linux", "github.com/acme", &["a"]);
    let sets = [Route { namespace: "spare".into(), ..first.clone() }, first];
    let to = |stage| Vec::from_iter(destinations(&fact(stage, &["a"], None), &sets, &[]));
    assert_eq!(to(Stage::Queued), ["ci"]);
    assert_eq!(to(Stage::Completed), ["ci", "spare"]);
}

#[test]
fn an_event_on_our_runner_is_stored_whatever_its_labels() {
    let namespaces = ["ci".to_owned(), "spare".to_owned()];
    let to = |install| {
        let runner = RunnerName::new("linux", &ClaimId::new(install, "uid"), 1).to_string();
        Vec::from_iter(destinations(&fact(Stage::Assigned, &[], Some(runner)), [], &namespaces))
    };
    assert_eq!(to("spare"), ["spare"]);
    assert!(to("someone-else").is_empty());
}

#[test]
fn a_job_of_a_renamed_repository_goes_to_its_old_set_unless_another_takes_it() {
    let (old, queued) =
        (set("old", "github.com/acme/site", &["linux"]), fact(Stage::Queued, &["linux"], None));
    let former_name = |routes: &[Route], new: &str| {
        let moved = [(old.clone(), new.parse().unwrap())];
        under_former_name(&queued, routes, &moved).map(|fact| fact.sighting.job.repository)
    };
    assert_eq!(former_name(&[], "github.com/acme/web").unwrap(), "acme/site");
    assert_eq!(former_name(&[], "github.com/acme/api"), None);
    assert_eq!(former_name(&[], "github.com/acme"), None);
    assert_eq!(
        former_name(&[set("new", "github.com/acme", &["linux"])], "github.com/acme/web"),
        None
    );
}
