//! Runs in stages: GitHub announces a stage's jobs only once the one before has succeeded.

use std::collections::VecDeque;

use jiff::Timestamp;

use crate::{github::JobSpec, world::World};

/// A run's stages that are still to come, each with its number of jobs.
pub type Stages = VecDeque<(JobSpec, usize)>;

impl World {
    pub fn plan_stages(&mut self, time: Timestamp, stages: Stages) {
        self.github.jobs_to_come += stages.iter().map(|(_, jobs)| jobs).sum::<usize>();
        self.at(time, move |world| {
            let run = world.github.new_id();
            world.next_stage(run, stages);
        });
    }

    fn next_stage(&mut self, run: u64, mut stages: Stages) {
        let Some((spec, jobs)) = stages.pop_front() else { return };
        self.github.staged.insert(run, (jobs, stages));
        self.add_jobs(run, &spec, jobs);
    }

    pub fn job_of_run_ended(&mut self, run: u64, has_succeeded: bool) {
        let Some((open, mut stages)) = self.github.staged.remove(&run) else { return };
        if !has_succeeded {
            self.github.jobs_to_come -= stages.drain(..).map(|(_, jobs)| jobs).sum::<usize>();
        }
        if open > 1 {
            self.github.staged.insert(run, (open - 1, stages));
        } else {
            self.after(1.0..=3.0, move |world| world.next_stage(run, stages));
        }
    }
}
