//! What Startline may ask of GitHub and the API server. These are counts, so any machine can tell.

use std::time::{Duration, Instant};

use startline_bench::measures::{
    calls::{installation, of_idling, of_other_jobs, of_our_jobs},
    limits::Race,
};
use startline_harness::Cluster;

#[tokio::test]
async fn a_job_costs_one_call_to_github_and_at_most_ten_writes() {
    let (world, jobs) = (installation(&Cluster::shared().await).await, 50);
    let began = Instant::now();
    let calls = of_our_jobs(&world, jobs).await;
    let seconds = began.elapsed().as_secs() as usize;

    assert_eq!(calls.github, jobs, "{calls:?}");
    assert_eq!(calls.writes["create pods"], jobs, "{calls:?}");
    assert!(calls.all_writes() <= 10 * jobs, "{calls:?}");
    assert!(calls.status_writes <= 1 + seconds, "{calls:?} in {seconds} s");
    assert!(calls.audits <= 1 + seconds / 60, "{calls:?} in {seconds} s");
}

#[tokio::test]
async fn someone_elses_job_costs_no_write_and_no_call_to_github() {
    let calls = of_other_jobs(&installation(&Cluster::shared().await).await, 5).await;
    assert_eq!((calls.all_writes(), calls.status_writes, calls.github), (0, 0, 0), "{calls:?}");
}

#[tokio::test]
async fn an_idle_installation_writes_only_to_renew_its_lease() {
    let world = installation(&Cluster::shared().await).await;
    let calls = of_idling(&world, Duration::from_secs(15)).await;
    assert_eq!((calls.all_writes(), calls.status_writes, calls.github), (0, 0, 0), "{calls:?}");
    assert!(calls.elections > 0, "{calls:?}");
}

#[test]
fn a_backlog_is_registered_at_nearly_the_allowed_rate_and_never_refused() {
    let [one, two] = [1, 2].map(|credentials| Race::run(1000, credentials));
    for race in [&one, &two] {
        assert!(race.refused == 0 && race.percent_of_allowed() >= 97.0, "{race:?}");
    }
    assert!(one.ours.div_duration_f64(two.ours) >= 1.9, "{one:?} against {two:?}");
}

#[test]
fn a_listening_set_registers_at_nearly_the_organizations_rate_with_one_credential() {
    let race = Race::listening(1600);
    assert!(race.refused == 0 && race.percent_of_allowed() >= 95.0, "{race:?}");
    assert!(race.ours < Race::run(1600, 1).floor, "{race:?}");
}
