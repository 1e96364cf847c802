//! A ScaleSet's spec, read and checked.

use std::sync::Arc;

use jiff::SignedDuration;
use kube::ResourceExt;
use startline_cluster::{ScaleSet, ScaleSetSpec, invalid, pod::Blueprint};
use startline_model::{
    Labels, Problem, Reason, Scope, SetKey, Team, duration,
    routing::Route,
    schedule::{Bounds, Timetable},
    text::printable,
};
use startline_planner::{GithubScaleSet, Overflow, Policy, Set};

use crate::{
    connection::{Connection, object_name},
    spare::{cache_policy, headroom_policy},
};

const SCALE_DOWN_DELAY: SignedDuration = SignedDuration::from_secs(30);
const OVERFLOW_AFTER: SignedDuration = SignedDuration::from_mins(2);

/// A parsed ScaleSet. Its URL and labels are valid, though the rest of its spec may not be.
pub struct SetView {
    pub set: Set,
    pub connection: Option<Connection>,
    /// `Some` exactly when `set.policy` is `Ok`.
    pub recipe: Option<Arc<Recipe>>,
    /// A part of the spec that is left out, while the rest works.
    pub misconfiguration: Option<Problem>,
    /// It has `spec.githubScaleSet`, whether or not the rest is valid.
    pub has_listener: bool,
    pub has_retry: bool,
}

/// What it takes to make one of the set's runners.
#[derive(Clone)]
pub struct Recipe {
    pub blueprint: Blueprint,
    pub labels: Labels,
    pub runner_group: String,
}

impl Recipe {
    /// How its jobs can reach what is not theirs, worst first. `teams` are all of the install's.
    pub fn breach(&self, team: &Team, teams: &[Team]) -> Option<Problem> {
        let runners = team.runner_namespace();
        if runners == team.name && self.blueprint.reads_secrets() {
            let message = "jobs in a kubernetes container mode can read every Secret in this \
                           namespace, the GitHub credentials too; set runnerNamespace in the \
                           startline chart";
            return Some(Problem::new(Reason::CredentialsExposed, message));
        }
        let shares = |other: &&Team| other.name != team.name && other.runner_namespace() == runners;
        self.blueprint.breach().cloned().or_else(|| {
            let message = format!(
                "namespace {} runs its pods in {runners} too, so either one's sets can mount the \
                 other's Secrets; give each a runnerNamespace of its own",
                teams.iter().find(shares)?.name
            );
            Some(Problem::new(Reason::OtherJobsExposed, message))
        })
    }
}

impl SetView {
    pub fn new(object: &ScaleSet) -> Result<Self, Problem> {
        Self::with_faults(object, &[])
    }

    /// The set as an agent takes it for this team. One that the limits rule out gets no key, so its
    /// runners drain and its credential goes nowhere.
    pub fn within(team: &Team, object: &ScaleSet, faults: &[String]) -> Result<Self, Problem> {
        let view = Self::with_faults(object, faults)?;
        let url = &view.set.route.url;
        team.permits(url, object.spec.runner_group.as_deref())?;
        let Some(connection) = &view.connection else { return Ok(view) };
        team.permits_api(url, &connection.github_api_url)?;
        match plain_http(connection, &object.spec) {
            Some(problem) if team.require_tls => Err(problem),
            _ => Ok(view),
        }
    }

    /// The recipe for a runner that a sized job asked for with these labels. `None` if the set has no
    /// such size.
    pub fn recipe_for(&self, labels: &Labels) -> Option<Recipe> {
        let (recipe, size) = (self.recipe.as_ref()?, self.set.route.size(labels)?.ok()?);
        let blueprint = recipe.blueprint.resized(&size)?.running_on(labels);
        Some(Recipe {
            blueprint,
            labels: labels.clone(),
            runner_group: recipe.runner_group.clone(),
        })
    }

    /// See [`Blueprint::measuring`].
    pub fn measure_peaks(&mut self) {
        if let Some(recipe) = self.recipe.as_mut().map(Arc::make_mut) {
            recipe.blueprint = recipe.blueprint.clone().measuring();
        }
    }

    /// `faults` are those of [`startline_cluster::Decoded`]. One in the spec stops the set, since the
    /// field that is missing may be its cap.
    pub fn with_faults(object: &ScaleSet, faults: &[String]) -> Result<Self, Problem> {
        let route = object.route()?;
        let bounds = Bounds {
            min: object.spec.min_runners.unwrap_or_default(),
            max: object.spec.max_runners,
        };
        let (timetable, misconfiguration) = Timetable::best_effort(bounds, &object.spec.schedules);
        let connection = Connection::new(&route.url, &object.spec);
        let parts = connection.clone().and_then(|_| {
            if let Some(fault) = faults.iter().find(|fault| fault.starts_with("spec.")) {
                return Err(Problem::new(Reason::InvalidSpec, format!("{fault}; correct it")));
            }
            let recipe = recipe(&route, &object.spec)?;
            let github_scale_set = github_scale_set(object, &route)?;
            let policy = Policy { github_scale_set, ..policy(&object.spec, timetable, &recipe)? };
            Ok((policy, Arc::new(recipe)))
        });
        let connection = connection.ok();
        let in_the_clear = connection.as_ref().and_then(|it| plain_http(it, &object.spec));
        let as_text = connection.as_ref().and_then(|c| serde_json::to_string(c).ok());
        Ok(Self {
            recipe: parts.as_ref().ok().map(|(_, recipe)| recipe.clone()),
            set: Set {
                route,
                created: object.creation_timestamp().map(|time| time.0).unwrap_or_default(),
                connection: as_text.unwrap_or_default(),
                policy: parts.map(|(policy, _)| policy),
            },
            connection,
            has_listener: object.spec.github_scale_set.is_some(),
            has_retry: object.spec.retry.is_some(),
            misconfiguration: misconfiguration
                .or(in_the_clear)
                .or_else(|| ignored_filter(&object.spec)),
        })
    }
}

fn plain_http(connection: &Connection, spec: &ScaleSetSpec) -> Option<Problem> {
    let field = if spec.github_api_url.is_some() { "githubApiUrl" } else { "githubConfigUrl" };
    (connection.is_plain_http() && !spec.allow_http).then(|| {
        let message = format!(
            "spec.{field}: over plain http, anyone on the way can read the credential; use \
             https, or set spec.allowHttp to true"
        );
        Problem::new(Reason::PlainHttp, message)
    })
}

fn github_scale_set(object: &ScaleSet, route: &Route) -> Result<Option<GithubScaleSet>, Problem> {
    let Some(name) = object.github_scale_set() else { return Ok(None) };
    if name.contains(',') || printable(&name, usize::MAX) != name {
        let cause = "it is a label too, so it can hold no comma or control character";
        return Err(invalid("githubScaleSet.name", cause));
    }
    let identity = SetKey::of_scale_set(&route.url, object.spec.runner_group.as_deref(), &name);
    Ok(Some(GithubScaleSet { name, identity }))
}

fn ignored_filter(spec: &ScaleSetSpec) -> Option<Problem> {
    let filter = spec.github_scale_set.as_ref().and(spec.repositories.as_ref())?;
    let message = "spec.repositories: GitHub's scale-set service counts jobs without their \
                   repositories, so `allow` and `deny` keep no job from starting a runner; limit \
                   the runner group's repositories at GitHub, and remove them";
    let has_patterns = !filter.allow.is_empty() || !filter.deny.is_empty();
    has_patterns.then(|| Problem::new(Reason::FilterIgnored, message))
}

fn recipe(route: &Route, spec: &ScaleSetSpec) -> Result<Recipe, Problem> {
    let runner_group = SetKey::group_or_default(spec.runner_group.as_deref()).to_owned();
    let is_default = runner_group.eq_ignore_ascii_case(SetKey::DEFAULT_GROUP);
    if !is_default && matches!(route.url.scope, Scope::Repository { .. }) {
        let cause = "a repository has no runner groups; remove it, or name the organization in \
                     githubConfigUrl";
        return Err(invalid("runnerGroup", cause));
    }
    let blueprint = Blueprint::new(&route.name, spec)?;
    Ok(Recipe { blueprint, labels: route.labels.clone(), runner_group })
}

pub(crate) fn wait(
    field: &str,
    text: Option<&str>,
    usual: SignedDuration,
) -> Result<SignedDuration, Problem> {
    text.map_or(Ok(usual), duration::parse).map_err(|cause| invalid(field, cause))
}

fn policy(spec: &ScaleSetSpec, timetable: Timetable, recipe: &Recipe) -> Result<Policy, Problem> {
    let caches = spec.caches.iter().zip(recipe.blueprint.caches());
    let overflow = spec.overflow.as_ref().map(|overflow| {
        Ok::<_, Problem>(Overflow {
            to: object_name("overflow.to", &overflow.to)?,
            after: wait("overflow.after", overflow.after.as_deref(), OVERFLOW_AFTER)?,
        })
    });
    Ok(Policy {
        timetable,
        scale_down_delay: wait(
            "scaleDownDelay",
            spec.scale_down_delay.as_deref(),
            SCALE_DOWN_DELAY,
        )?,
        overflow: overflow.transpose()?,
        suspended: spec.suspend,
        template: recipe.blueprint.hash().to_owned(),
        github_scale_set: None,
        headroom: spec.headroom.as_ref().map(headroom_policy).transpose()?,
        caches: caches.map(cache_policy).collect::<Result<_, _>>()?,
    })
}
