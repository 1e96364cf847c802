//! How the API server and GitHub answer the planner's steps.

use startline_model::{CallError, ListedRunner, Origin, RunnerName, SetKey, calls::ApiCall};
use startline_planner::*;

use super::Rig;

impl Rig {
    pub(super) fn take(&mut self, step: Step) -> Option<Outcome> {
        let credential = match &step {
            Step::Runner { action: Action::Register { ticket, .. }, .. } => {
                self.registered_with.push(ticket.credential.clone());
                Some(ticket.credential.as_str())
            }
            _ => None,
        };
        if let Some((call, error)) = self.failing.clone()
            && call == step.call()
            && self.failing_credential.is_none_or(|failing| credential == Some(failing))
        {
            return Some(self.fail(step, error));
        }
        Some(match step {
            Step::WriteClaim { key, over, .. }
                if over.as_ref().map(|it| &it.version)
                    != self.claims.get(&key).map(|it| &it.version) =>
            {
                let result = Ok(ClaimWrite::Lost(self.claims.get(&key).cloned()));
                Outcome::ClaimWritten { key, result }
            }
            Step::WriteClaim { key, over, record } => {
                let version = self.calls.len().to_string();
                let uid = over.map_or_else(|| format!("{key} at {version}"), |it| it.uid);
                let claim = Claim { key: key.clone(), uid, version, record };
                self.claims.insert(key.clone(), claim.clone());
                self.planner.handle(Event::ClaimApplied(claim.clone()), self.now);
                Outcome::ClaimWritten { key, result: Ok(ClaimWrite::Written(claim)) }
            }
            Step::WriteBudget { key, .. } => Outcome::BudgetWritten { key, result: Ok(()) },
            Step::ReleaseClaim(claim) => {
                self.claims.remove(&claim.key);
                Outcome::ClaimReleased { key: claim.key, done: true }
            }
            Step::Check { key, .. } => {
                let result =
                    Checked { credentials: self.credentials.clone(), ..Checked::default() };
                Outcome::Checked { key, result }
            }
            Step::Audit { key, ticket } => {
                let rows = self.pods.values().map(|pod| self.row(pod));
                let rows = rows.chain(self.others_listed.clone()).collect();
                Outcome::Audited { key, ticket, result: Ok(rows) }
            }
            Step::Runner { key, name, action } => {
                let result = self.act(&key, &name, action);
                Outcome::Runner { key, name, result }
            }
            Step::DeleteTarget { job, .. } => {
                if let Some(seconds) = &mut self.unanswered_deletions {
                    seconds.push(self.now.as_second());
                    return None;
                }
                self.planner.handle(Event::TargetDeleted(&job), self.now);
                Outcome::TargetDeleted(job)
            }
            Step::Spare { key, name, write } => {
                self.write_spare(&key, &name, &write);
                Outcome::SpareWritten { key, name, write, result: Ok(()) }
            }
            Step::ReadOrigin { key, run, ticket, .. } => {
                Outcome::OriginRead { key, run, ticket, result: Ok(Origin::Repository) }
            }
            Step::ReadForecast => Outcome::ForecastRead(Some(self.forecast.clone())),
            Step::WriteForecast { text, .. } => {
                self.forecast = text;
                Outcome::ForecastWritten { done: true }
            }
            Step::Tell(warning) => {
                self.warnings.push(warning);
                return None;
            }
        })
    }

    fn fail(&mut self, step: Step, error: CallError) -> Outcome {
        match step {
            Step::WriteClaim { key, .. } => Outcome::ClaimWritten { key, result: Err(error) },
            Step::ReleaseClaim(claim) => Outcome::ClaimReleased { key: claim.key, done: false },
            Step::WriteBudget { key, .. } => Outcome::BudgetWritten { key, result: Err(error) },
            Step::Check { key, .. } => Outcome::Checked {
                key,
                result: Checked { setback: Some(error), ..Checked::default() },
            },
            Step::Audit { key, ticket } => Outcome::Audited { key, ticket, result: Err(error) },
            Step::DeleteTarget { job, .. } => {
                let (call, began) = (ApiCall::DeleteTarget, self.now);
                self.planner
                    .handle(Event::CallFinished { call, began, error: Some(&error) }, began);
                Outcome::TargetDeleted(job)
            }
            Step::Runner { key, name, action } => {
                let result = match action {
                    Action::Create { .. } => Done::Created(Err(error)),
                    Action::Register { ticket, .. } => Done::Registered(ticket, Err(error)),
                    Action::LookUp { ticket, .. } => Done::LookedUp(ticket, Err(error)),
                    Action::ReadLog => Done::LogRefused(error),
                    Action::Deregister { ticket, .. } => Done::Deregistered(ticket, Err(error)),
                    Action::Change(change) => Done::ChangeFailed(change, error),
                };
                Outcome::Runner { key, name, result }
            }
            Step::Spare { key, name, write } => {
                Outcome::SpareWritten { key, name, write, result: Err(error) }
            }
            other => panic!("{other:?} cannot be made to fail"),
        }
    }

    /// Only placeholders are played here. The simulation has volumes.
    fn write_spare(&mut self, key: &SetKey, name: &str, write: &SpareWrite) {
        if let SpareWrite::CreatePlaceholder(size) = write {
            let (template, state) = ("template".into(), self.fate.clone());
            let pod = Placeholder {
                key: key.clone(),
                name: name.into(),
                size: size.clone(),
                template,
                state,
            };
            self.placeholders.insert(name.into(), pod.clone());
            self.planner.handle(Event::PlaceholderApplied(pod), self.now);
        } else if self.placeholders.remove(name).is_some() {
            self.planner.handle(Event::PlaceholderDeleted { key, name }, self.now);
        }
    }

    fn row(&self, pod: &Pod) -> ListedRunner {
        ListedRunner {
            id: pod.name.serial(),
            name: pod.name.to_string(),
            online: self.lists_online && pod.state == PodState::Running && pod.disruption.is_none(),
            busy: pod.busy && self.lists_busy,
        }
    }

    fn put(&mut self, pod: Pod) {
        self.pods.insert(pod.name.clone(), pod.clone());
        if self.watches_pods {
            self.planner.handle(Event::PodApplied(pod), self.now);
        }
    }

    fn act(&mut self, key: &SetKey, name: &RunnerName, action: Action) -> Done {
        match action {
            Action::Create { .. } => {
                self.created.push(self.now.as_second());
                if std::mem::take(&mut self.loses_next_creation) {
                    let uid = "lost".into();
                    self.lost = Some(Pod {
                        uid,
                        runner_id: None,
                        state: PodState::Starting,
                        ..self.new_pod(key, name)
                    });
                    return Done::Created(Err(CallError::Retry("the connection broke".into())));
                }
                let is_gated = matches!(self.fate, PodState::Gated(_));
                let state = if is_gated { self.fate.clone() } else { PodState::Starting };
                // After a lost answer, the watch is still behind with the earlier pod.
                if self.lost.is_none() {
                    self.put(Pod { runner_id: None, state, ..self.new_pod(key, name) });
                }
                if is_gated {
                    Done::CreatedBehindGate("uid".into())
                } else {
                    Done::Created(Ok("uid".into()))
                }
            }
            Action::Register { ticket, .. } => {
                Done::Registered(ticket, Ok(Registration::new(name.serial())))
            }
            Action::LookUp { ticket, .. } => {
                let listed = || Ok(self.pods.get(name).map(|pod| self.row(pod)));
                Done::LookedUp(ticket, self.lookup.clone().unwrap_or_else(listed))
            }
            Action::ReadLog => Done::LogRead(self.log.clone()),
            Action::Deregister { ticket, .. } => {
                self.deregistered.push(self.now.as_second());
                self.others_listed.retain(|row| row.name != name.as_str());
                Done::Deregistered(ticket, Ok(self.removal))
            }
            Action::Change(change) => {
                match change {
                    Change::MarkBusy(_) | Change::MarkStarted(_) => {
                        self.pods.get_mut(name).unwrap().busy = true
                    }
                    Change::StoreConfig => self.put(self.new_pod(key, name)),
                    Change::RestoreLabels { is_busy } => {
                        self.put(Pod {
                            is_edited: false,
                            busy: is_busy,
                            ..self.pods[name].clone()
                        });
                    }
                    Change::RecordId(_) | Change::MarkRetiring => {}
                    Change::Delete(grace) => self.delete(key, name, grace),
                }
                Done::Changed(change, Effect::Applied)
            }
        }
    }

    fn new_pod(&self, key: &SetKey, name: &RunnerName) -> Pod {
        Pod {
            scale_set: None,
            runs_on: self.planner.runs_on(key, name).cloned(),
            key: key.clone(),
            name: name.clone(),
            uid: "uid".into(),
            created: self.now,
            template: "template".into(),
            runner_id: Some(name.serial()),
            busy: false,
            job_id: None,
            retiring: None,
            deleting: None,
            state: self.fate.clone(),
            disruption: None,
            stops_itself: false,
            has_old_guard: false,
            is_edited: false,
            lacks_secret: false,
        }
    }

    fn delete(&mut self, key: &SetKey, name: &RunnerName, grace: Grace) {
        self.deleted.push((self.now.as_second(), grace));
        let has_ended = matches!(self.pods[name].state, PodState::Ended(_));
        if self.holds_deleted_pods && grace != Grace::Force && !has_ended {
            return;
        }
        let pod = self.pods.remove(name).unwrap();
        if !has_ended && grace != Grace::Force {
            let state = PodState::Ended(Exit { code: Some(0), cause: "Completed".into() });
            let deleting = Some(grace.seconds().into());
            self.planner.handle(Event::PodApplied(Pod { state, deleting, ..pod }), self.now);
        }
        self.planner.handle(Event::PodDeleted { key, name, uid: "uid" }, self.now);
    }
}
