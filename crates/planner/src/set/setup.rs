//! What a set needs before it can start a runner: a valid spec, its Lease, and credentials that
//! work.

use startline_model::{
    JobChange, JobMessage, Problem, Reason, RunnerName, SetKey,
    budget::{Call, Wait},
    calls::ApiCall,
};

use crate::{
    context::Context,
    input::{GithubScaleSet, Policy, Set},
    permits::{Permit, Via},
    set::{credentials::Credentials, lease::Lease, service::Service},
    step::Step,
};

#[derive(Debug)]
pub struct Setup {
    key: SetKey,
    /// The ScaleSet that holds the key. `None` once it is deleted or relabelled.
    spec: Option<Set>,
    lease: Lease,
    credentials: Credentials,
    service: Service,
    /// Another key has the scale set at GitHub that the spec names.
    name_clash: Option<Problem>,
}

impl Setup {
    pub fn new(key: SetKey, install: &str) -> Self {
        Self {
            lease: Lease::new(key.clone(), install),
            key,
            spec: None,
            credentials: Credentials::default(),
            service: Service::default(),
            name_clash: None,
        }
    }

    pub fn key(&self) -> &SetKey {
        &self.key
    }

    pub fn spec(&self) -> Option<&Set> {
        self.spec.as_ref()
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    pub fn lease_mut(&mut self) -> &mut Lease {
        &mut self.lease
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub fn credentials_mut(&mut self) -> &mut Credentials {
        &mut self.credentials
    }

    pub fn service(&self) -> &Service {
        &self.service
    }

    pub fn service_mut(&mut self) -> &mut Service {
        &mut self.service
    }

    /// Says whether that is news.
    pub fn set_name_clash(&mut self, clash: Option<Problem>) -> bool {
        std::mem::replace(&mut self.name_clash, clash) != self.name_clash
    }

    /// The scale set at GitHub to listen on. A suspended set leaves its jobs to others.
    pub fn scale_set_to_listen_on(&self) -> Option<&GithubScaleSet> {
        let is_ours = self.lease.claim().is_some() && self.name_clash.is_none();
        let may_listen = is_ours && !self.is_draining() && !self.credentials.working().is_empty();
        self.policy()?.github_scale_set.as_ref().filter(|_| may_listen)
    }

    /// The runner that took the job, if it is one of this set's. ARC's may be in the same scale set.
    pub fn own_runner(&self, job: &JobMessage) -> Option<RunnerName> {
        let has_taken = matches!(job.change, JobChange::Started | JobChange::Completed);
        let name = RunnerName::parse(job.runner.as_deref().filter(|_| has_taken)?)?;
        (*name.claim() == self.lease.claim()?.id()).then_some(name)
    }

    /// Says whether the new spec has another connection or template, which must be checked.
    pub fn replace_spec(&mut self, spec: Option<Set>) -> bool {
        let checked =
            |it: &Self| Some((it.spec()?.connection.clone(), it.template().map(String::from)));
        let before = checked(self);
        self.spec = spec;
        self.spec.is_some() && checked(self) != before
    }

    pub fn policy(&self) -> Option<&Policy> {
        self.spec()?.policy.as_ref().ok()
    }

    pub fn template(&self) -> Option<&str> {
        Some(&self.policy()?.template)
    }

    pub fn overflow_to(&self) -> Option<&str> {
        Some(&self.policy()?.overflow.as_ref()?.to)
    }

    /// The ScaleSet's name, unless it is gone or its spec is invalid.
    pub fn valid_name(&self) -> Option<&str> {
        Some(&self.policy().and(self.spec())?.route.name)
    }

    /// The name of the ScaleSet that holds the key, or held it last.
    pub fn last_name(&self) -> Option<&str> {
        Some(
            self.spec()
                .map(|spec| &spec.route.name)
                .or(self.lease.claim().map(|it| &it.record.set))?,
        )
    }

    /// Whether the set should have no idle runners at all.
    pub fn is_draining(&self) -> bool {
        self.spec.is_none() || self.policy().is_some_and(|policy| policy.suspended)
    }

    /// How to reach GitHub. Without a valid one in the spec, the Lease's serves the runners that
    /// exist.
    pub fn connection(&self) -> Option<&str> {
        let own = self.spec().map(|spec| spec.connection.as_str()).filter(|it| !it.is_empty());
        own.or(self.lease.claim().map(|claim| claim.record.connection.as_str()))
    }

    pub fn can_reach_github(&self) -> bool {
        self.connection().is_some() && !self.credentials.are_lost()
    }

    pub fn can_start_runners(&self) -> bool {
        self.credentials.are_verified() && self.problem().is_none()
    }

    /// Why the set starts no runners at all.
    pub fn problem(&self) -> Option<Problem> {
        match &self.spec()?.policy {
            Err(problem) => Some(problem.clone()),
            Ok(policy) if policy.suspended => Some(Problem::new(
                Reason::Suspended,
                "the set starts no runners; set spec.suspend to false to resume",
            )),
            Ok(_) => (self.lease.problem())
                .or_else(|| self.name_clash.as_ref().or(self.credentials.problem()).cloned()),
        }
    }

    /// Asks for a rate-limit permit for one of the set's credentials.
    pub fn acquire(&self, call: Call, cx: &mut Context) -> Result<Permit, Wait> {
        let kind = match call {
            Call::Register => ApiCall::Register,
            Call::Deregister => ApiCall::Deregister,
            Call::Audit => ApiCall::ListRunners,
            Call::Read => ApiCall::LookUp,
        };
        let scale_set = self.service.for_call(kind, cx.clock());
        cx.acquire(call, Via { credentials: self.credentials.working(), scale_set })
    }

    /// The same for a read that only the REST API can answer.
    pub fn acquire_rest(&self, cx: &mut Context) -> Result<Permit, Wait> {
        cx.acquire(Call::Read, Via { credentials: self.credentials.working(), scale_set: None })
    }

    /// The same for a registration in this scale set, which is sent once its pod exists.
    pub fn reserve(
        &self,
        scale_set: Option<u64>,
        is_for_job: bool,
        cx: &mut Context,
    ) -> Result<Permit, Wait> {
        let via = Via { credentials: self.credentials.working(), scale_set };
        cx.reserve(via, self.spec().map(|spec| &spec.route.url), is_for_job)
    }

    pub fn check_credentials(&mut self, cx: &mut Context) {
        if self.connection().is_some() && self.credentials.try_begin_check(cx.clock()) {
            let connection = self.connection().unwrap_or_default().into();
            cx.push(Step::Check {
                key: self.key.clone(),
                connection,
                set: self.valid_name().map(Into::into),
            });
        }
    }

    /// Keeps the Lease while there is a ScaleSet or a runner, and deletes it once `is_cleaned_up`.
    pub fn reconcile_lease(&mut self, has_runners: bool, is_cleaned_up: bool, cx: &mut Context) {
        if self.spec.is_some() || has_runners {
            self.lease.keep(self.spec.as_ref().filter(|spec| spec.policy.is_ok()), cx);
        } else {
            self.lease.release(is_cleaned_up || self.credentials.are_lost(), cx);
        }
    }
}
