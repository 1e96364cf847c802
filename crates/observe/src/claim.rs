//! A claim is the Lease by which one ScaleSet owns a key. It is never renewed, and never expires.

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{ResourceExt, api::ObjectMeta};
use startline_cluster::names;
use startline_model::SetKey;
use startline_planner::{Claim, ClaimRecord};

const CONNECTION: &str = "startline.dev/connection";
const RESERVED: &str = "startline.dev/reserved-serials";

pub fn claim(lease: &Lease) -> Option<Claim> {
    let key = SetKey::parse(lease.metadata.name.as_ref()?.strip_prefix(names::CLAIM_PREFIX)?)?;
    let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref());
    let (install, set) = holder.and_then(|holder| holder.split_once('/')).unwrap_or_default();
    let annotation = |name| lease.annotations().get(name);
    let record = ClaimRecord {
        install: install.to_owned(),
        set: set.to_owned(),
        connection: annotation(CONNECTION).cloned().unwrap_or_default(),
        reserved: annotation(RESERVED).and_then(|text| text.parse().ok()).unwrap_or(1),
    };
    Some(Claim { key, uid: lease.uid()?, version: lease.resource_version()?, record })
}

/// The Lease that records this, in place of `over` if there is one.
pub fn lease(key: &SetKey, record: &ClaimRecord, over: Option<&Claim>) -> Lease {
    let annotations = [
        (CONNECTION.to_owned(), record.connection.clone()),
        (RESERVED.to_owned(), record.reserved.to_string()),
    ];
    Lease {
        metadata: ObjectMeta {
            name: Some(names::claim(key)),
            labels: Some([(names::KEY.to_owned(), key.to_string())].into()),
            annotations: Some(annotations.into()),
            uid: over.map(|claim| claim.uid.clone()),
            resource_version: over.map(|claim| claim.version.clone()),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: Some(format!("{}/{}", record.install, record.set)),
            ..LeaseSpec::default()
        }),
    }
}
