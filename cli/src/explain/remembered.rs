//! Asks the history about a job that has ended. An answer can do without it.

use std::collections::BTreeSet;

use anyhow::Result;
use startline_report::{JobRow, Jobs, Query};

use crate::{
    cluster::Cluster,
    history::{Address, History, NoHistory},
    view::View,
};

/// The histories of the installs that were read.
#[derive(Default)]
pub struct Histories {
    all: Vec<History>,
    /// Why one could not be asked.
    pub trouble: Option<String>,
    /// One of the installs has none.
    pub is_missing: bool,
}

impl Histories {
    pub async fn open(address: &Address, cluster: &Cluster, views: &[View]) -> Self {
        let mut found = Self::default();
        for install in BTreeSet::from_iter(views.iter().map(|view| &view.agent.install)) {
            match address.connect_to(cluster.in_namespace(install)).await {
                Ok(history) => found.all.push(history),
                Err(error) if error.is::<NoHistory>() => found.is_missing = true,
                Err(error) => found.trouble = Some(format!("{error:#}")),
            }
        }
        found
    }

    /// The job with this id, or those of the run with it.
    pub async fn jobs(&mut self, id: u64, is_it: impl Fn(&JobRow) -> bool) -> Vec<JobRow> {
        let mut found = Vec::new();
        for history in &self.all {
            match all_pages(history, id).await {
                Ok(jobs) => found.extend(jobs.into_iter().filter(&is_it)),
                Err(error) => self.trouble = Some(format!("{error:#}")),
            }
        }
        found
    }
}

async fn all_pages(history: &History, id: u64) -> Result<Vec<JobRow>> {
    const MOST_PAGES: usize = 10;
    let mut query =
        Query { q: format!("#{id}"), limit: Query::MOST_JOBS.to_string(), ..Query::default() };
    let mut all = Vec::new();
    for _ in 0..MOST_PAGES {
        let Jobs { jobs, next, .. } = history.ask("/api/jobs", &query).await?;
        all.extend(jobs);
        let Some(next) = next else { break };
        query.before = next.to_string();
    }
    Ok(all)
}
