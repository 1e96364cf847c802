//! What a pod and its containers request.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, PodSpec},
    apimachinery::pkg::api::resource::Quantity,
};
use startline_cluster::quantity;

/// A resource's name, and how many of its base unit make one of ours.
#[derive(Clone, Copy)]
pub struct Unit(&'static str, f64);

pub const CPU_MILLIS: Unit = Unit("cpu", 0.001);
pub const MEMORY_MIB: Unit = Unit("memory", 1_048_576.0);
/// Above any machine, and within what the CRD admits.
const MOST: f64 = 1e9;

impl Unit {
    pub fn request(self, container: &Container) -> u32 {
        self.among(container.resources.as_ref().and_then(|it| it.requests.as_ref())).unwrap_or(0)
    }

    pub fn limit(self, container: &Container) -> Option<u32> {
        self.among(container.resources.as_ref()?.limits.as_ref())
    }

    /// What the scheduler sets aside: an init container runs alone but for the sidecars before it.
    pub fn of_pod(self, pod: &PodSpec) -> u32 {
        let (mut sidecars, mut while_starting) = (0_u32, 0);
        for container in pod.init_containers.iter().flatten() {
            let with_it = sidecars.saturating_add(self.request(container));
            while_starting = with_it.max(while_starting);
            if container.restart_policy.as_deref() == Some("Always") {
                sidecars = with_it;
            }
        }
        let requests = pod.containers.iter().map(|container| self.request(container));
        let most = requests.fold(sidecars, u32::saturating_add).max(while_starting);
        most.saturating_add(self.among(pod.overhead.as_ref()).unwrap_or(0)).min(MOST as u32)
    }

    fn among(self, quantities: Option<&BTreeMap<String, Quantity>>) -> Option<u32> {
        Some((quantity(&quantities?.get(self.0)?.0)? / self.1).round().min(MOST) as u32)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_holds_its_containers_and_sidecars_or_its_largest_init_container() {
        let millis = |init: &str| {
            let asking = |cpu: &str| json!({"name": "a", "resources": {"requests": {"cpu": cpu}}});
            let mut sidecar = asking("500m");
            sidecar["restartPolicy"] = json!("Always");
            let pod = json!({
                "containers": [asking("1"), asking("250m"), {"name": "b"}],
                "initContainers": [sidecar, asking(init)], "overhead": {"cpu": "10m"},
            });
            CPU_MILLIS.of_pod(&serde_json::from_value(pod).unwrap())
        };
        assert_eq!((millis("1"), millis("4")), (1760, 4510));
    }
}
