//! The history's settings.

use std::net::{Ipv4Addr, SocketAddr};

use jiff::{SignedDuration, Timestamp};
use startline_model::duration;
use startline_process::settings::{self, BadSetting, parsed};
use startline_report::Prices;

use crate::spans::DAY;

const MOST_DAYS: i64 = 3650;

/// It has no `Debug`, since the database's URL may hold a password.
pub struct Settings {
    pub database: String,
    pub namespaces: Vec<String>,
    pub listen: SocketAddr,
    /// Tells apart the installs that share a database.
    pub cluster: String,
    pub retention_days: i64,
    pub prices: Prices,
    /// The agent's settings of the same names.
    pub keep_completed: SignedDuration,
    pub max_runners: Option<u32>,
}

impl Settings {
    pub fn from_env() -> Result<Self, BadSetting> {
        let missing = |name, fix: &str| BadSetting { name, cause: format!("not set; {fix}") };
        let (url, namespaces, usual) =
            ("STARTLINE_HISTORY_URL", "STARTLINE_NAMESPACES", Prices::default());
        let max_runners = parsed("STARTLINE_MAX_RUNNERS", |text| {
            text.parse().map_err(|_| format!("{text:?} is not a whole number; unset it for no cap"))
        });
        Ok(Self {
            database: settings::text(url)
                .ok_or_else(|| missing(url, "give sqlite:///path/history.db or postgres://…"))?,
            namespaces: (parsed(namespaces, settings::namespaces)?.filter(|all| !all.is_empty()))
                .ok_or_else(|| {
                missing(namespaces, "list the namespaces that hold the ScaleSets")
            })?,
            listen: loopback()?,
            cluster: settings::text("STARTLINE_CLUSTER").unwrap_or_default(),
            retention_days: parsed("STARTLINE_HISTORY_RETENTION", days)?.unwrap_or(90),
            prices: Prices {
                core_hour: parsed("STARTLINE_PRICE_CORE_HOUR", price)?.unwrap_or(usual.core_hour),
                gib_hour: parsed("STARTLINE_PRICE_GIB_HOUR", price)?.unwrap_or(usual.gib_hour),
            },
            keep_completed: parsed("STARTLINE_KEEP_COMPLETED", duration::parse)?
                .unwrap_or(SignedDuration::from_mins(15)),
            max_runners: max_runners?,
        })
    }

    /// The first second that is kept.
    pub fn oldest(&self, now: Timestamp) -> i64 {
        now.as_second() - self.retention_days * DAY
    }
}

/// It has no login of its own, so it must be reached through a port-forward.
fn loopback() -> Result<SocketAddr, BadSetting> {
    let (name, address) = ("STARTLINE_LISTEN", settings::listen_address()?);
    let names_host =
        settings::text(name).is_some_and(|text| text.rfind(':').is_some_and(|at| at > 0));
    match address.ip() {
        _ if !names_host => Ok((Ipv4Addr::LOCALHOST, address.port()).into()),
        ip if ip.is_loopback() => Ok(address),
        _ => {
            let cause = "the history has no login, so it listens only on loopback; write it like 127.0.0.1:8080";
            Err(BadSetting { name, cause: cause.into() })
        }
    }
}

fn days(text: &str) -> Result<i64, String> {
    let lower = text.to_lowercase();
    let number =
        ["days", "day", "d"].iter().find_map(|unit| lower.strip_suffix(unit)).unwrap_or(&lower);
    let days = number.trim().parse().ok().filter(|days| (1..=MOST_DAYS).contains(days));
    days.ok_or_else(|| format!("{text:?} is not from 1 to {MOST_DAYS} days; write it like 90d"))
}

fn price(text: &str) -> Result<f64, String> {
    let price = text.trim_start_matches('$').parse().ok().filter(|it| (0.0..1e6).contains(it));
    price.ok_or_else(|| format!("{text:?} is not a price; write it like 0.0316"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_and_prices_are_read_as_people_type_them() {
        assert_eq!(["90", "90D", "90 days"].map(days), [Ok(90), Ok(90), Ok(90)]);
        assert!(["0d", "12h", "-1", "9999999"].map(days).iter().all(Result::is_err));
        assert_eq!(["0.5", "$0.5", "5e-1"].map(price), [Ok(0.5), Ok(0.5), Ok(0.5)]);
        assert!(["0,5", "NaN", "inf", "-1"].map(price).iter().all(Result::is_err));
    }
}
