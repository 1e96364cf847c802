//! An object whose fields are taken out one by one, so that what is left can be listed.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub struct Fields {
    path: String,
    rest: Map<String, Value>,
}

impl Fields {
    pub fn new(path: impl Into<String>, value: Value) -> Result<Self> {
        let path = path.into();
        let rest: Option<_> =
            serde_json::from_value(value).ok().with_context(|| format!("{path} is not a map"))?;
        let mut rest: Map<_, _> = rest.unwrap_or_default();
        rest.retain(|_, value| !is_unset(value));
        Ok(Self { path, rest })
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}.{name}", self.path)
    }

    pub fn any(&mut self, name: &str) -> Option<Value> {
        self.rest.remove(name)
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let typed = self.any(name).map(|value| {
            // People quote numbers and flags, and leave the quotes off a name such as 2024.
            let requoted = match &value {
                Value::String(text) => text.trim().to_lowercase().parse().unwrap_or_default(),
                scalar @ (Value::Bool(_) | Value::Number(_)) => scalar.to_string().into(),
                _ => Value::Null,
            };
            serde_json::from_value(value)
                .or_else(|error| serde_json::from_value(requoted).map_err(|_| error))
        });
        typed.transpose().with_context(|| self.path(name))
    }

    /// A number of runners, within what a ScaleSet can hold.
    pub fn count(&mut self, name: &str) -> Result<Option<u32>> {
        let count = self.take::<u32>(name)?;
        let fits = count.is_none_or(|count| i32::try_from(count).is_ok());
        ensure!(fits, "{} is above {}; lower it", self.path(name), i32::MAX);
        Ok(count)
    }

    pub fn names(&mut self, name: &str) -> Result<Vec<String>> {
        let items: Vec<Value> = self.take(name)?.unwrap_or_default();
        let text =
            |item: &Value| item.as_str().map_or_else(|| item.to_string(), |it| it.trim().into());
        Ok(items.iter().filter(|item| !is_unset(item)).map(text).collect())
    }

    pub fn child(&mut self, name: &str) -> Result<Self> {
        Self::new(self.path(name), self.any(name).unwrap_or_default())
    }

    pub fn children(&mut self, name: &str) -> Result<Vec<Self>> {
        let items: Vec<Value> = self.take(name)?.unwrap_or_default();
        let child = |(index, item)| Self::new(format!("{}[{index}]", self.path(name)), item);
        items.into_iter().enumerate().map(child).collect()
    }

    /// Drops fields, with a note for each that says why.
    pub fn leave_out(&mut self, names: &[&str], why: &str, notes: &mut Vec<String>) {
        for name in names {
            if self.any(name).is_some() {
                notes.push(format!("{} is left out: {why}", self.path(name)));
            }
        }
    }

    /// Takes all that is left.
    pub fn into_rest(self) -> Map<String, Value> {
        self.rest
    }

    /// Adds a note for each field that was not taken.
    pub fn close(self, notes: &mut Vec<String>) {
        let left = self.rest.keys().map(|name| self.path(name));
        notes.extend(left.map(|path| format!("{path} is left out: Startline has nothing like it")));
    }
}

/// Whether a value is empty. The API server returns Go's zero values for fields that no one set.
pub fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
