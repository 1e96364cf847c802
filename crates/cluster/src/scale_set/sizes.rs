//! `spec.sizes`: the pods that a job can choose with its label.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use startline_model::{
    Problem,
    size::{self, Amounts, Resource},
    text::{is_dns_label, tidy},
};

use super::{any_object, invalid};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sizes {
    /// By the name that follows one of the set's labels, as `large` does in `linux/large`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 100))]
    pub named: BTreeMap<String, NamedSize>,
    /// The most that a label such as `linux/cpu=8/memory=32Gi` may ask for. It can set only what is
    /// given here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Quantities>,
}

/// What the runner's container requests, and is limited to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Quantities {
    /// Cores, such as `8` or `500m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Quantity>,
    /// Such as `32Gi`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
    /// Ephemeral storage, such as `100Gi`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedSize {
    #[serde(flatten)]
    pub quantities: Quantities,
    /// Extended resources, such as `nvidia.com/gpu: 1`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Quantity>,
    /// Added to the template's, whose values it replaces.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Added to the template's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
}

/// Text or a number. Kubernetes' own type for that would refuse `0.5`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Quantity(#[schemars(schema_with = "anything")] pub Value);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Toleration(#[schemars(schema_with = "any_object")] pub Value);

fn anything(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

impl Quantity {
    pub fn text(&self) -> String {
        self.0.as_str().map_or_else(|| self.0.to_string(), |text| tidy(text).into())
    }
}

impl Quantities {
    /// `field` is where they are in the spec.
    pub fn read(&self, field: &str) -> Result<Amounts, Problem> {
        let mut amounts = Amounts::default();
        for (resource, typed) in
            Resource::ALL.into_iter().zip([&self.cpu, &self.memory, &self.disk])
        {
            let Some(typed) = typed else { continue };
            let refused = |cause| invalid(&format!("{field}.{}", resource.as_str()), cause);
            amounts.set(resource, resource.parse(&typed.text()).map_err(refused)?);
        }
        Ok(amounts)
    }
}

impl Sizes {
    /// What routing needs. It lets any amount through while `max` is wrong, so that the jobs are
    /// stored, and wait at the set that says what to correct.
    pub fn offered(&self) -> size::Sizes {
        let mut any = Amounts::default();
        Resource::ALL.into_iter().for_each(|resource| _ = any.set(resource, u32::MAX));
        let max = self.max.as_ref().map(|max| max.read("").unwrap_or(any)).unwrap_or_default();
        size::Sizes { names: self.named.keys().map(|name| plain(name)).collect(), max }
    }

    /// The named sizes as labels spell them, with their amounts, if all of the field is sound.
    pub fn read(&self) -> Result<BTreeMap<String, (Amounts, NamedSize)>, Problem> {
        self.max.as_ref().map(|max| max.read("sizes.max")).transpose()?;
        let mut all = BTreeMap::new();
        for (typed, size) in &self.named {
            let (name, field) = (plain(typed), format!("sizes.named.{}", tidy(typed)));
            if !is_dns_label(&name.replace(['.', '_'], "-")) {
                let cause = "a name is up to 63 letters, digits, dots and dashes; rename it";
                return Err(invalid(&field, cause));
            }
            size.check_resources(&field)?;
            if all.insert(name, (size.quantities.read(&field)?, size.clone())).is_some() {
                return Err(invalid(&field, "labels have no case, so it is there twice; keep one"));
            }
        }
        Ok(all)
    }
}

impl NamedSize {
    fn check_resources(&self, field: &str) -> Result<(), Problem> {
        for (name, quantity) in &self.resources {
            let cause = if !name.contains('/') && !name.starts_with("hugepages-") {
                "is no extended resource such as nvidia.com/gpu; cpu, memory and disk have fields \
                 of their own"
            } else if crate::quantity(&quantity.text()).is_none_or(|it| !(0.0..1e18).contains(&it))
            {
                "needs a quantity, such as 1"
            } else {
                continue;
            };
            return Err(invalid(&format!("{field}.resources"), format!("{name:?} {cause}")));
        }
        Ok(())
    }
}

fn plain(name: &str) -> String {
    tidy(name).to_lowercase()
}
