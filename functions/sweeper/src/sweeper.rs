//! Runs passes: load the state, run the three parts in every scope until done or stopped, save.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Result, bail};
use futures::future::{join_all, join4, select};
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use startline_function::{Aws, ServiceError, Store, settings::under_lambda};
use startline_github::Clients;
use startline_model::Team;
use tokio::time::sleep;

use crate::{
    checker,
    client::BudgetedClient,
    pass::Pass,
    recovery,
    report::Report,
    rerunner, scanner,
    scopes::{Set, SweptScope},
    secrets::GithubSecret,
    settings::Settings,
    share::Part,
    state::State,
    targets::Targets,
};

/// The time limit of a pass outside Lambda, so that it ends before the next minute's starts.
const LONGEST_PASS: Duration = Duration::from_secs(50);
/// How long before Lambda's deadline a pass stops, to have time to save its state.
const MARGIN: Duration = Duration::from_secs(9);
/// So that odd targets leave room in the report for other causes.
const MOST_NAMED_TARGETS: usize = 10;

/// In Lambda, runs one pass for each invocation. Anywhere else, runs one pass and returns.
pub async fn run() -> Result<()> {
    let (settings, aws) = (Settings::from_env()?, Aws::default());
    let store = Store::from_env(&aws).await?;
    let sweeper = Sweeper { settings, aws, store, clients: Clients::default() };
    if under_lambda() {
        let invoke = service_fn(|event| sweeper.invoke(event));
        return lambda_runtime::run(invoke).await.map_err(anyhow::Error::from_boxed);
    }
    let (signal, timeout) = (pin!(startline_process::stop_signal()?), pin!(sleep(LONGEST_PASS)));
    sweeper.sweep(select(signal, timeout)).await.map(drop)
}

/// What is kept from one invocation to the next: settings, connections and tokens.
struct Sweeper {
    settings: Settings,
    aws: Aws,
    store: Store,
    clients: Clients,
}

impl Sweeper {
    async fn invoke(&self, event: LambdaEvent<IgnoredAny>) -> Result<Report, Diagnostic> {
        let left = event.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
        self.sweep(sleep(left - MARGIN.min(left / 3))).await.map_err(|error| Diagnostic {
            error_type: "SweepFailed".into(),
            error_message: format!("{error:#}"),
        })
    }

    /// One pass. When `stop` resolves, the work is cancelled and its progress is saved.
    async fn sweep(&self, stop: impl Future) -> Result<Report> {
        let (mut stop, report) = (pin!(stop), Mutex::new(Report::start()));
        let state = tokio::select! {
            state = State::load(&self.store, &report) => Mutex::new(state?),
            _ = &mut stop => bail!("the pass ended before the cluster answered: check that the function reaches it"),
        };
        tokio::select! {
            () = Box::pin(self.work(&state, &report)) => {}
            _ = stop => report.lock().set_unfinished(),
        }
        let (mut state, mut report) = (state.into_inner(), report.into_inner());
        report.set_last_full_passes(|url| state.scan(url).scan.last_full_pass());
        if let Err(error) = state.save(&self.store, &report).await {
            report.add_error(&error.to_string());
        }
        report.publish()
    }

    async fn work(&self, state: &Mutex<State>, report: &Mutex<Report>) {
        let served = self.store.served(Duration::ZERO).await;
        served.error.iter().for_each(|error| report.lock().add_error(&error.to_string()));
        let (targets, locations) = (Targets::new(&self.store, &served), &self.settings.secrets);
        let read_secret = async |location| {
            let secret = GithubSecret::read(location, &self.aws, locations.len() == 1).await;
            secret.map_err(|error| report.lock().add_error(&format!("{error:#}")))
        };
        let read_namespace = async |team: &Arc<Team>| {
            let namespace = &team.name;
            let sets = self.store.sets(namespace, Duration::ZERO);
            let (sets, odd_targets) = tokio::try_join!(sets, targets.load(team))?;
            for set in self.store.unusable_sets(namespace).await? {
                report
                    .lock()
                    .add_off(&format!("the ScaleSet {set}; it gets no jobs until it is corrected"));
            }
            for target in odd_targets.iter().take(MOST_NAMED_TARGETS) {
                report
                    .lock()
                    .add_off(&format!("the ScaleTarget {target}; it is not checked, so delete it"));
            }
            Ok::<_, ServiceError>(Vec::from_iter(sets.iter().filter_map(|set| Set::new(set, team))))
        };
        let (secrets, namespaces) = tokio::join!(
            join_all(locations.iter().map(read_secret)),
            join_all(served.teams.iter().map(read_namespace)),
        );
        let secrets: Vec<_> = secrets.into_iter().flatten().collect();
        for error in namespaces.iter().filter_map(|read| read.as_ref().err()) {
            report.lock().add_error(&error.to_string());
        }
        let sets = namespaces.into_iter().flatten().flatten().collect();
        let pass = Pass::new(&self.settings, &self.clients, targets, state, report, sets, &secrets);
        let scopes = pass.shuffled_scopes().into_iter().map(|scope| sweep_scope(&pass, scope));
        tokio::join!(pass.hand_over(), join_all(scopes));
    }
}

async fn sweep_scope(pass: &Pass<'_>, scope: &SweptScope<'_>) {
    pass.report().add_scope(&scope.url);
    let github = match BudgetedClient::new(pass, scope, Part::Deliveries).await {
        Ok(github) => github,
        Err(error) => return pass.report().add_failure(&scope.url, error),
    };
    let (checks, scan) = (github.for_part(Part::Checks), github.for_part(Part::Scan));
    let (deliveries, reruns) = (recovery::run(&github), rerunner::run(&checks));
    let results = join4(deliveries, checker::run(&checks), scanner::run(&scan), reruns).await;
    for error in <[_; 4]>::from(results).into_iter().filter_map(Result::err) {
        github.report(error);
    }
}
