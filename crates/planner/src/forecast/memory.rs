//! The stages of each workflow's last runs, within a bound that fits an annotation.

use serde::{Deserialize, Serialize};
use startline_model::Labels;

const RUNS_KEPT: usize = 5;
const MOST_STAGES: usize = 32;
/// Of its text. An object's annotations may have 256 KiB together.
const MOST_BYTES: usize = 200_000;

/// Jobs with the same labels that GitHub announced together. The times are seconds into the run,
/// and are shared with the stages that were announced beside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub labels: Labels,
    pub jobs: u16,
    pub queued: u32,
    /// When the last of them started.
    pub started: u32,
    pub ended: u32,
}

#[derive(Debug, Serialize, Deserialize)]
struct Workflow {
    id: String,
    /// Each with its id, oldest first. A run with nothing to foresee has no stages.
    runs: Vec<(u64, Vec<Stage>)>,
    #[serde(skip)]
    bytes: usize,
}

/// The workflow that ran last is last.
#[derive(Debug, Default)]
pub struct Memory(Vec<Workflow>);

impl Memory {
    pub fn runs_of(&self, workflow: &str) -> &[(u64, Vec<Stage>)] {
        self.0.iter().rfind(|it| it.id == workflow).map_or(&[], |it| &it.runs)
    }

    /// Says whether that changed anything. A run that went on replaces what was known of it.
    pub fn learn(&mut self, workflow: &str, run: u64, mut stages: Vec<Stage>) -> bool {
        let known = self.0.iter().rposition(|it| it.id == workflow).map(|at| self.0.remove(at));
        let is_news = known.is_some() || !stages.is_empty();
        let mut runs = known.map(|it| it.runs).unwrap_or_default();
        stages.truncate(MOST_STAGES);
        runs.retain(|(id, _)| *id != run);
        runs.push((run, stages));
        self.0.extend(Workflow::new(workflow.into(), runs));
        self.trim();
        is_news
    }

    pub fn text(&self) -> String {
        serde_json::json!(self.0).to_string()
    }

    /// Adds the workflows of an earlier [`Memory::text`]. Any other text adds none.
    pub fn restore(&mut self, text: &str) {
        let stored: Vec<Workflow> = serde_json::from_str(text).unwrap_or_default();
        let restored = stored.into_iter().filter_map(|Workflow { id, mut runs, .. }| {
            let own = self.0.iter().position(|it| it.id == id).map(|at| self.0.remove(at));
            runs.extend(own.into_iter().flat_map(|it| it.runs));
            Workflow::new(id, runs)
        });
        let restored = Vec::from_iter(restored);
        self.0.splice(..0, restored);
        self.trim();
    }

    fn trim(&mut self) {
        let mut bytes = 0;
        let fits = |workflow: &&Workflow| {
            bytes += workflow.bytes;
            bytes <= MOST_BYTES
        };
        let kept = self.0.iter().rev().take_while(fits).count();
        self.0.drain(..self.0.len() - kept);
    }
}

impl Workflow {
    /// `None` if it has nothing to foresee, or would crowd out the others.
    fn new(id: String, mut runs: Vec<(u64, Vec<Stage>)>) -> Option<Self> {
        runs.drain(..runs.len().saturating_sub(RUNS_KEPT));
        runs.iter().find(|(_, stages)| !stages.is_empty())?;
        let workflow = Self { id, runs, bytes: 0 };
        let bytes = serde_json::json!(workflow).to_string().len() + 1;
        (bytes <= MOST_BYTES / 10).then_some(Self { bytes, ..workflow })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stages(label: &str, count: usize) -> Vec<Stage> {
        let labels = [label].iter().collect();
        vec![Stage { labels, jobs: 9, queued: 60, started: 70, ended: 99 }; count]
    }

    #[test]
    fn it_stays_within_its_bound_and_keeps_the_latest() {
        let mut memory = Memory::default();
        for run in 0..3000 {
            memory.learn(&(run / 7).to_string(), run, stages(&"x".repeat(run as usize % 99), 9));
        }
        assert!((MOST_BYTES / 2..=MOST_BYTES + 1).contains(&memory.text().len()));
        assert_eq!((memory.runs_of("0").len(), memory.runs_of("427").len()), (0, RUNS_KEPT));
    }

    #[test]
    fn its_text_reads_back_and_an_odd_one_loses_nothing() {
        let (mut first, mut second) = (Memory::default(), Memory::default());
        first.learn("ci", 1, stages("linux", 2));
        second.learn("ci", 2, stages("linux", 3));
        for text in ["", "{", "[{\"id\":1}]", &first.text()] {
            second.restore(text);
        }
        assert_eq!(second.runs_of("ci"), [(1, stages("linux", 2)), (2, stages("linux", 3))]);
    }
}
