//! What a reconcile reads of the planner, and where it leaves its steps.

use jiff::Timestamp;
use startline_model::{
    GithubUrl,
    budget::{Call, Wait},
};

use crate::{
    clock::Clock,
    input::Install,
    jobs::Jobs,
    permits::{Permit, Permits},
    step::Step,
};

pub struct Context<'a> {
    install: &'a Install,
    jobs: &'a Jobs,
    permits: &'a mut Permits,
    steps: &'a mut Vec<Step>,
    clock: Clock,
    awaits_permit: bool,
}

impl<'a> Context<'a> {
    pub fn new(
        install: &'a Install,
        jobs: &'a Jobs,
        permits: &'a mut Permits,
        steps: &'a mut Vec<Step>,
        now: Timestamp,
    ) -> Self {
        Self { install, jobs, permits, steps, clock: Clock::new(now), awaits_permit: false }
    }

    pub fn install(&self) -> &'a Install {
        self.install
    }

    pub fn jobs(&self) -> &'a Jobs {
        self.jobs
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn clock(&mut self) -> &mut Clock {
        &mut self.clock
    }

    pub fn push(&mut self, step: Step) {
        self.steps.push(step);
    }

    /// Asks for a rate-limit permit. Without one, the reconcile is requeued for when there may be
    /// one.
    pub fn acquire(
        &mut self,
        call: Call,
        credentials: &[String],
        scope: Option<&GithubUrl>,
    ) -> Result<Permit, Wait> {
        self.permits.acquire(call, credentials, scope, self.now()).inspect_err(|wait| match wait {
            Wait::CallsInFlight => self.awaits_permit = true,
            Wait::Until(time) => self.clock.requeue_at(Some(*time)),
        })
    }

    pub fn release_unused(&mut self, permit: &Permit) {
        self.permits.release(permit, false, self.now());
    }

    /// Whether to reconcile again when a rate-limit permit is freed.
    pub fn awaits_permit(&self) -> bool {
        self.awaits_permit
    }
}
