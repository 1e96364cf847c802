//! What a set's status says of its headroom and its caches. No I/O.

use startline_cluster::{CacheStatus, ExpectedRun, HeadroomStatus};
use startline_planner::{CacheReport, ExpectedJobs, HeadroomReport};

use super::compose::number;

const RUNS_SHOWN: usize = 10;

pub fn headroom(report: &HeadroomReport) -> HeadroomStatus {
    let run = |it: &ExpectedJobs| ExpectedRun {
        repository: it.run.repository.clone(),
        workflow: it.workflow.clone(),
        run_id: it.run.id,
        size: it.size.to_string(),
        jobs: number(it.jobs),
    };
    let [wanted, held, pending] = [report.wanted, report.held, report.pending].map(number);
    HeadroomStatus {
        wanted,
        held,
        pending,
        runs: report.expected.iter().take(RUNS_SHOWN).map(run).collect(),
    }
}

pub fn cache(report: &CacheReport) -> CacheStatus {
    let [free, in_use, snapshots] = [report.free, report.in_use, report.snapshots].map(number);
    CacheStatus { name: report.name.clone(), free, in_use, snapshots }
}
