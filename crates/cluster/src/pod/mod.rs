//! Runner pods, built without I/O.
//!
//! A [`Blueprint`] is the user's template with our additions. What the user wrote wins, but for the
//! few fields without which a runner cannot work: those are errors, never silently replaced.
//! Nothing of the ScaleSet's own metadata gets here, so no GitOps tool takes a pod for its own.

mod busy;
mod ca;
mod caches;
mod dind;
mod exposure;
mod guard;
mod hardening;
mod isolation;
mod mode;
mod os;
mod peaks;
mod placeholder;
mod proxy;
mod public;
mod runner;
mod secret;
mod sizes;
mod socket;
mod template;
#[cfg(test)]
mod tests;
mod wait;

use k8s_openapi::{
    ByteString,
    api::core::v1::Secret,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use startline_model::{Labels, Problem, SetKey, size::Size, text::digest};

pub use self::{
    busy::{busy_patch, disruption_budget, started_patch},
    runner::DEFAULT_IMAGE,
    secret::ProxySettings,
    template::drop_nulls,
};
use self::{mode::Mode, template::Template};
pub use crate::deprecated::*;
use crate::{ScaleSetSpec, Sizes, caches::CacheSpec, invalid, names};

/// Label on a pod: the name of the ScaleSet that it was made for.
pub const SET_LABEL: &str = "startline.dev/scale-set";

/// A warning about a set's pods, with its fix. It does not keep them from starting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// Deleting a pod can harm its job, despite the preStop hook.
    Exposed(String),
    /// A setting does not have the effect that it seems to.
    Ignored(String),
}

/// All that one set's pods have in common.
#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    template: Value,
    hash: String,
    runner_image: String,
    reads_secrets: bool,
    mounts_ca: bool,
    refuses_public: bool,
    measures_peaks: bool,
    breach: Option<Problem>,
    caveats: Vec<Caveat>,
    sizes: sizes::Named,
    caches: Vec<CacheSpec>,
}

impl Blueprint {
    pub fn new(set_name: &str, spec: &ScaleSetSpec) -> Result<Self, Problem> {
        let mut template = Template::read(spec.template.as_ref())?;
        os::settle(&mut template.spec)?;
        let mode = Mode::read(spec.container_mode.as_ref(), &template.spec)?;
        if let Mode::Dind(_) = mode {
            dind::make_room(&mut template.spec);
        }
        if spec.hardened {
            hardening::prepare(&mut template.spec)?;
        }
        let (place, mut runner) = runner::take(&mut template.spec)?;
        runner::refuse_our_fields(&template, &runner)?;

        let pod = &mut template.spec;
        let mut caveats = exposure::find(pod, &runner);
        let runner_image = runner::complete_container(pod, &mut runner)?;
        guard::stop_on_notice(pod, &mut runner);
        guard::install(pod, &mut runner)?;
        wait::install(spec, pod, &mut runner)?;
        let caches = CacheSpec::read_all(&spec.caches)?;
        caches::mount(&caches, pod, &mut runner)?;
        match &mode {
            Mode::Plain => {}
            Mode::Dind(settings) => caveats.extend(dind::install(settings, pod, &mut runner)?),
            Mode::Kubernetes { claim } => {
                caveats.extend(mode::kubernetes(claim.as_ref(), pod, &mut runner))
            }
            Mode::KubernetesNoVolume => mode::kubernetes_no_volume(&runner_image, pod, &mut runner),
        }
        let reads_secrets = mode::has_kubernetes_hooks(&mode, &runner);
        caches::keep_work_writable(&caches, pod, &mut runner);
        if reads_secrets && caches.iter().any(|cache| cache.snapshots_from.is_some()) {
            let cause = "a job in a kubernetes container mode can mount and write any volume, so \
                         no snapshot could be trusted; use `reuse`, or another containerMode";
            return Err(invalid("caches", cause));
        }
        if spec.headroom.is_some() && pod.is_windows() {
            return Err(invalid("headroom", "works on Linux only; use minRunners"));
        }
        caveats.extend(proxy::install(spec.proxy.as_ref(), pod, &mut runner));
        let ca = spec.github_server_tls.as_ref().filter(|tls| ca::folder(tls).is_some());
        if let Some(tls) = ca {
            ca::install(tls, pod, &mut runner)?;
        }
        let refuses_public = spec.repositories.as_ref().is_some_and(|it| it.deny_public);
        if refuses_public {
            public::refuse(pod, &mut runner);
        }
        pod.containers.insert(place, runner);
        if spec.hardened {
            hardening::complete(pod)?;
        }
        let breach = isolation::breach(pod, reads_secrets).or_else(|| caches::breach(&caches));
        runner::complete_pod(&mut template);
        template.metadata.labels.insert(SET_LABEL.into(), label_value(set_name));

        // The proxy and the CA reach a pod through its Secret, so the template does not show them.
        let mut inputs = json!([template, spec.proxy, ca]);
        let sizes = spec.sizes.as_ref().map(Sizes::read).transpose()?.unwrap_or_default();
        // Added only where they are used, so that other sets' pods keep their hash.
        if !sizes.is_empty() || !caches.is_empty() {
            inputs = json!([inputs, spec.sizes.as_ref().map(|it| &it.named), caches]);
        }
        inputs.sort_all_objects();
        let hash = digest([inputs.to_string().as_str()], 16);
        // This order changes no value, so it is not worth replacing an idle runner for.
        runner::order_variables(&mut template.spec.containers[place]);
        Ok(Self {
            template: json!(template),
            hash,
            runner_image,
            reads_secrets,
            mounts_ca: ca.is_some(),
            refuses_public,
            measures_peaks: false,
            breach,
            caveats,
            sizes,
            caches,
        })
    }

    /// The same, with pods that report what their job used, where they can tell. The hash stays,
    /// since that is no reason to replace an idle runner.
    #[must_use]
    pub fn measuring(self) -> Self {
        match peaks::measuring(&self.template) {
            Some(template) => Self { template, measures_peaks: true, ..self },
            None => self,
        }
    }

    /// The same for pods of this size. `None` if the set has no size of that name.
    pub fn resized(&self, size: &Size) -> Option<Self> {
        Some(Self { template: sizes::resized(&self.template, &self.sizes, size)?, ..self.clone() })
    }

    /// The same for a runner that has these labels in place of the set's.
    #[must_use]
    pub fn running_on(mut self, labels: &Labels) -> Self {
        self.template["metadata"]["annotations"][names::RUNS_ON] =
            labels.as_slice().join(",").into();
        self
    }

    /// The same for a pod that has this PersistentVolumeClaim as its cache.
    #[must_use]
    pub fn attaching(mut self, cache: &str, volume: &str) -> Self {
        caches::attach(&mut self.template, cache, volume);
        self
    }

    /// The same for a runner that leaves room on its node for the pods of its job.
    #[must_use]
    pub fn clearing_its_node(mut self) -> Self {
        placeholder::clear_node_for(&mut self.template);
        self
    }

    pub fn caches(&self) -> &[CacheSpec] {
        &self.caches
    }

    /// A hash that changes exactly when the pods would. Each has it in the annotation
    /// [`names::TEMPLATE`].
    pub fn hash(&self) -> &str {
        &self.hash
    }

    pub fn runner_image(&self) -> &str {
        &self.runner_image
    }

    /// Whether jobs can read every Secret in the runners' namespace, as in the kubernetes modes.
    pub fn reads_secrets(&self) -> bool {
        self.reads_secrets
    }

    /// How a job can reach its node or other jobs, if it can.
    pub fn breach(&self) -> Option<&Problem> {
        self.breach.as_ref()
    }

    /// Whether the runner has requests, which default to its limits, and a limit on its memory.
    pub fn has_resources(&self) -> bool {
        let pod = &self.template["spec"];
        let containers = pod["containers"].as_array().into_iter().flatten();
        let mut owners = containers.filter(|it| it["name"] == "runner").chain([pod]);
        owners.any(|it| {
            let has = |kind: &str, name: &str| !it["resources"][kind][name].is_null();
            has("limits", "memory") && (has("requests", "cpu") || has("limits", "cpu"))
        })
    }

    pub fn caveats(&self) -> &[Caveat] {
        &self.caveats
    }

    /// One runner's pod. It starts once the [`secret`](Self::secret) of the same name exists.
    pub fn pod(&self, name: &str, key: &SetKey, claim: &OwnerReference) -> Value {
        let mut pod = self.named(self.template.clone(), name, claim);
        secret::fill_in_name(&mut pod["spec"], name);
        let metadata = &mut pod["metadata"];
        metadata["labels"][names::KEY] = json!(key.as_str());
        if self.reads_secrets {
            metadata["labels"][names::NEEDS_API] = json!("true");
        }
        pod
    }

    /// A pod that keeps a place for one runner, and has its node pull the image.
    pub fn placeholder(&self, name: &str, key: &SetKey, claim: &OwnerReference) -> Value {
        let mut pod = self.named(placeholder::like(&self.template), name, claim);
        pod["metadata"]["labels"][names::PLACEHOLDER] = json!(key.as_str());
        pod
    }

    fn named(&self, mut pod: Value, name: &str, claim: &OwnerReference) -> Value {
        pod["apiVersion"] = json!("v1");
        pod["kind"] = json!("Pod");
        let metadata = &mut pod["metadata"];
        metadata["name"] = json!(name);
        metadata["ownerReferences"] = json!([claim]);
        metadata["annotations"][names::TEMPLATE] = json!(self.hash);
        pod
    }

    /// The Secret for the pod `name`, which owns it.
    pub fn secret(
        &self,
        name: &str,
        key: &SetKey,
        pod: &OwnerReference,
        jit_config: &SecretString,
        proxy: &ProxySettings,
    ) -> Secret {
        let as_given = jit_config.expose_secret();
        let pinned = secret::without_self_update(as_given);
        let entries = [
            (names::JIT_CONFIG, Some(pinned.as_deref().unwrap_or(as_given))),
            (secret::CA, proxy.ca_pem.as_deref().filter(|_| self.mounts_ca)),
            (public::HOOK.0, self.refuses_public.then_some(public::HOOK.1)),
            (peaks::HOOK.0, self.measures_peaks.then_some(peaks::HOOK.1)),
            (secret::HTTP_PROXY, proxy.http_proxy.as_ref().map(ExposeSecret::expose_secret)),
            (secret::HTTPS_PROXY, proxy.https_proxy.as_ref().map(ExposeSecret::expose_secret)),
        ];
        let data = (entries.into_iter())
            .filter_map(|(key, text)| Some((key.to_owned(), ByteString(text?.into()))));
        Secret {
            metadata: owned_by(pod, name, key),
            immutable: Some(true),
            data: Some(data.collect()),
            ..Secret::default()
        }
    }
}

fn owned_by(owner: &OwnerReference, name: &str, key: &SetKey) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some([(names::KEY.to_owned(), key.to_string())].into()),
        owner_references: Some(vec![owner.clone()]),
        ..ObjectMeta::default()
    }
}

/// The nearest valid label value: `acme/web` gives `acme.web`, and `Test (arm64)` `Test-arm64`.
fn label_value(text: &str) -> String {
    let text = text.replace('/', ".");
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let words: Vec<_> = text.split(|c| !is_allowed(c)).filter(|word| !word.is_empty()).collect();
    let is_edge = |c: char| !c.is_ascii_alphanumeric();
    let short: String = words.join("-").trim_start_matches(is_edge).chars().take(63).collect();
    short.trim_end_matches(is_edge).to_owned()
}
