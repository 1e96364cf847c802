//! The sweeper's own settings.

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use startline_function::settings::list;
use startline_model::duration;
use startline_process::settings::parsed;

use crate::{check::QUIET_AFTER, secrets::Location, share::DEFAULT_PERCENT};

pub struct Settings {
    pub secrets: Vec<Location>,
    pub percent: u32,
    pub quiet_after: SignedDuration,
}

impl Settings {
    pub fn from_env() -> Result<Self> {
        let arns = list("STARTLINE_GITHUB_SECRET_ARNS").into_iter().map(Location::SecretsManager);
        let folders = list("STARTLINE_GITHUB_SECRET_DIRS").into_iter().map(Location::Folder);
        let secrets: Vec<_> = arns.chain(folders).collect();
        ensure!(
            !secrets.is_empty(),
            "there is no GitHub credential: set STARTLINE_GITHUB_SECRET_ARNS to Secrets Manager secrets, \
             or STARTLINE_GITHUB_SECRET_DIRS to mounted Secrets"
        );
        Ok(Self {
            secrets,
            percent: parsed("STARTLINE_SWEEP_BUDGET_PERCENT", percent)?.unwrap_or(DEFAULT_PERCENT),
            quiet_after: parsed("STARTLINE_SWEEP_QUIET_AFTER", duration::parse)?
                .unwrap_or(QUIET_AFTER),
        })
    }
}

fn percent(text: &str) -> Result<u32, String> {
    let number = text.trim_end_matches(['%', ' ']).parse().ok();
    number.filter(|number| (1..=100).contains(number)).ok_or_else(|| {
        format!("{text:?} is not a valid percentage; use a whole number from 1 to 100")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_a_whole_percentage() {
        assert_eq!(["20", "20%", "20 %"].map(percent), [Ok(20), Ok(20), Ok(20)]);
        assert!(["0", "101", "0.2", "-5", "half"].iter().all(|text| percent(text).is_err()));
    }
}
