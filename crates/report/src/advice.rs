//! Which jobs' pods are too big or too small.

use serde::{Deserialize, Serialize};
use startline_model::{memory, text::counted};

use crate::Prices;

/// One job of a workflow on one size of pod, over the runs that were measured or ran out of memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Peaks {
    pub namespace: String,
    pub scale_set: String,
    pub repository: String,
    pub workflow: String,
    pub name: String,
    pub requested_mib: i64,
    pub measured_runs: i64,
    pub seconds: i64,
    pub peak_mib: i64,
    pub out_of_memory: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Advice {
    #[serde(flatten)]
    pub peaks: Peaks,
    /// What follows the job's name, as a sentence.
    pub message: String,
    /// What the measured runs would have cost less.
    pub saving: f64,
}

impl Peaks {
    /// Fewer runs say too little about the next.
    pub const ENOUGH_RUNS: i64 = 5;

    /// A pod is too big if half of it would have done, with a quarter to spare.
    pub fn advice(self, prices: Prices) -> Option<Advice> {
        let step = if self.peak_mib > 1024 { 512 } else { 128 };
        let round_up = |mib: i64| (mib + step - 1) / step * step;
        let enough = round_up(self.peak_mib + self.peak_mib / 4);
        let (message, saving) = if self.out_of_memory > 0 {
            let times = counted(self.out_of_memory as usize, "time");
            (format!("ran out of memory {times}. Give it a set with more."), 0.0)
        } else if self.measured_runs >= Self::ENOUGH_RUNS && enough * 2 <= self.requested_mib {
            let [asked, used, enough_text] =
                [self.requested_mib, round_up(self.peak_mib), enough].map(memory);
            let runs = self.measured_runs;
            let gib_hours =
                (self.requested_mib - enough) as f64 / 1024.0 * self.seconds as f64 / 3600.0;
            let message = format!(
                "asks for {asked} and never used over {used} in {runs} runs. {enough_text} would do."
            );
            (message, gib_hours * prices.gib_hour)
        } else {
            return None;
        };
        Some(Advice { peaks: self, message, saving })
    }
}

impl Advice {
    pub fn job(&self) -> String {
        let Peaks { repository, workflow, name, .. } = &self.peaks;
        format!("{repository} › {workflow} › {name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_enough_runs_that_fit_into_half_of_the_pod_shrink_it() {
        let advice = |measured_runs, peak_mib, out_of_memory| {
            let peaks = Peaks {
                requested_mib: 16 * 1024,
                measured_runs,
                peak_mib,
                out_of_memory,
                ..Peaks::default()
            };
            peaks.advice(Prices::default()).map(|it| it.message)
        };
        assert_eq!(
            advice(5, 2900, 0).unwrap(),
            "asks for 16 GiB and never used over 3 GiB in 5 runs. 4 GiB would do."
        );
        assert_eq!((advice(4, 2900, 0), advice(50, 7000, 0)), (None, None));
        assert!(advice(50, 2900, 1).unwrap().starts_with("ran out of memory 1 time."));
    }
}
