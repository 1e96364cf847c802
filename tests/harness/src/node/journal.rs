//! What the node has seen. It follows a watch, so it misses nothing that polling would.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::status::runner_has_ended;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Happening {
    Created,
    /// The runner's container started.
    Started,
    /// The runner's container ended with this code.
    Exited(i32),
    /// The pod's deletion cut this job short. Accidents that a test causes are not counted.
    KilledJob(u64),
    Removed,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub at: Timestamp,
    pub pod: String,
    pub what: Happening,
}

#[derive(Clone, Debug, Default)]
pub struct Journal {
    pub entries: Vec<Entry>,
    /// The most pods that were live at once: their runners had not ended.
    pub peak: usize,
    /// By UID: whether the pod is live.
    present: HashMap<String, bool>,
    /// The pods that have had each cache volume, in order, each as its name and its UID.
    pub caches: HashMap<String, Vec<(String, String)>>,
    /// The cache volumes that were in two pods at once.
    pub shared_caches: Vec<String>,
}

impl Journal {
    /// The name of every pod that was ever created, in order.
    pub fn created(&self) -> Vec<String> {
        let created = self.entries.iter().filter(|entry| entry.what == Happening::Created);
        created.map(|entry| entry.pod.clone()).collect()
    }

    pub fn has(&self, pod: &str, what: Happening) -> bool {
        self.entries.iter().any(|entry| entry.pod == pod && entry.what == what)
    }

    pub fn killed_jobs(&self) -> Vec<&Entry> {
        self.entries.iter().filter(|entry| matches!(entry.what, Happening::KilledJob(_))).collect()
    }

    pub(super) fn note(&mut self, pod: &Pod, what: Happening) {
        self.entries.push(Entry { at: Timestamp::now(), pod: pod.name_any(), what });
    }

    pub(super) fn saw(&mut self, pod: &Pod) {
        let live = !runner_has_ended(pod);
        if self.present.insert(pod.uid().unwrap_or_default(), live).is_none() {
            self.note(pod, Happening::Created);
            for volume in cache_volumes(pod) {
                let pods = self.caches.entry(volume.clone()).or_default();
                let is_in_use = pods.last().is_some_and(|(_, uid)| self.present.contains_key(uid));
                self.shared_caches.extend(is_in_use.then_some(volume));
                pods.push((pod.name_any(), pod.uid().unwrap_or_default()));
            }
        }
        self.peak = self.peak.max(self.present.values().filter(|live| **live).count());
    }

    pub(super) fn removed(&mut self, pod: &Pod) {
        self.present.remove(&pod.uid().unwrap_or_default());
        self.note(pod, Happening::Removed);
    }
}

/// The names of the PersistentVolumeClaims that a pod has as its caches.
pub fn cache_volumes(pod: &Pod) -> Vec<String> {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let caches = volumes.filter(|volume| volume.name.starts_with("startline-cache-"));
    caches.filter_map(|it| Some(it.persistent_volume_claim.as_ref()?.claim_name.clone())).collect()
}
