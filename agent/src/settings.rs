//! The agent's settings.

use std::{net::SocketAddr, time::Duration};

use jiff::SignedDuration;
use startline_model::{Team, duration};
use startline_planner::{Install, Timing};
use startline_process::settings::{self, BadSetting, parsed};

pub struct Settings {
    pub install: Install,
    /// The release's own namespace, as it is served when there are no `teams`.
    pub own: Team,
    /// The namespaces whose limits the chart's ConfigMap has, the release's own among them.
    pub teams: Vec<String>,
    pub has_disruption_budgets: bool,
    /// Pods report what their job used, for the history's advice.
    pub measures_peaks: bool,
    pub listen: SocketAddr,
    pub lease_duration: Duration,
    /// The agent's own Deployment, which a drain stops.
    pub deployment: Option<String>,
}

impl Settings {
    pub fn from_env() -> Result<Self, BadSetting> {
        let name = "STARTLINE_NAMESPACE";
        let namespace = parsed(name, settings::namespace)?.ok_or_else(|| BadSetting {
            name,
            cause: "not set; name the namespace that holds the ScaleSets".into(),
        })?;
        let runner_namespace = parsed("STARTLINE_RUNNER_NAMESPACE", settings::namespace)?;
        let max_runners = parsed("STARTLINE_MAX_RUNNERS", |text| {
            text.parse().map_err(|_| format!("{text:?} is not a whole number; unset it for no cap"))
        })?;
        let timing = timing()?;
        let lease = at_least_a_second("STARTLINE_LEASE_DURATION", SignedDuration::from_secs(15))?;
        let mut teams = parsed("STARTLINE_NAMESPACES", settings::namespaces)?.unwrap_or_default();
        if !teams.is_empty() && !teams.contains(&namespace) {
            teams.insert(0, namespace.clone());
        }
        let require_tls = parsed("STARTLINE_REQUIRE_TLS", settings::switch)?.unwrap_or(false);
        let budgets = parsed("STARTLINE_DISRUPTION_BUDGETS", settings::switch)?;
        Ok(Self {
            own: Team { runner_namespace, require_tls, ..Team::named(&namespace) },
            teams,
            has_disruption_budgets: budgets.unwrap_or(true),
            measures_peaks: parsed("STARTLINE_MEASURE_PEAKS", settings::switch)?.unwrap_or(false),
            install: Install { namespace, max_runners, timing },
            listen: settings::listen_address()?,
            lease_duration: lease.unsigned_abs(),
            deployment: settings::text("STARTLINE_AGENT_DEPLOYMENT"),
        })
    }
}

fn timing() -> Result<Timing, BadSetting> {
    let usual = Timing::default();
    let wait = |name, usual| Ok(parsed(name, duration::parse)?.unwrap_or(usual));
    Ok(Timing {
        audit_interval: at_least_a_second("STARTLINE_AUDIT_INTERVAL", usual.audit_interval)?,
        stall_after: wait("STARTLINE_STALL_AFTER", usual.stall_after)?,
        offline_after: wait("STARTLINE_OFFLINE_AFTER", usual.offline_after)?,
        exit_wait: wait("STARTLINE_EXIT_WAIT", usual.exit_wait)?,
        config_wait: wait("STARTLINE_CONFIG_WAIT", usual.config_wait)?,
        completed_wait: wait("STARTLINE_COMPLETED_WAIT", usual.completed_wait)?,
        keep_completed: wait("STARTLINE_KEEP_COMPLETED", usual.keep_completed)?,
    })
}

/// Reads the period of a loop, which must be at least a second.
fn at_least_a_second(
    name: &'static str,
    usual: SignedDuration,
) -> Result<SignedDuration, BadSetting> {
    let period = parsed(name, |text| match duration::parse(text)? {
        period if period.as_secs() >= 1 => Ok(period),
        _ => Err(format!("{text:?} is too short; use 1s or more")),
    });
    Ok(period?.unwrap_or(usual))
}
