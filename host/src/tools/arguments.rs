use anyhow::bail;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::params::Param;
use crate::plugin::{self, Field, Parameter, ParameterKind};
use crate::text::one_line;

/// Arguments that fit their parameters, with defaults filled in.
#[derive(Debug)]
pub struct Arguments(Map<String, Value>);

impl Arguments {
    pub fn check(tool: &str, params: &[Param], given: &Map<String, Value>) -> anyhow::Result<Self> {
        let accepted = || match params.iter().map(|param| &*param.name).collect::<Vec<_>>() {
            names if names.is_empty() => format!("{tool} takes no arguments"),
            names => format!("{tool} accepts: {}", names.join(", ")),
        };
        if let Some(unknown) = given.keys().find(|name| params.iter().all(|p| p.name != **name)) {
            bail!("unknown argument `{}`. {}", one_line(unknown, 60), accepted());
        }
        let mut checked = Map::new();
        for param in params {
            // Some clients send null, or an empty text, for every optional argument.
            let is_no_choice = |value: &Value| {
                value == "" && !param.choices.is_empty() && !param.choices.contains(value)
            };
            let value =
                given.get(&param.name).filter(|value| !value.is_null() && !is_no_choice(value));
            match value.or(param.default.as_ref()) {
                Some(value) => drop(checked.insert(param.name.clone(), param.check(value)?)),
                None if param.required => bail!("`{}` is missing. {}", param.name, accepted()),
                None => {}
            }
        }
        Ok(Self(checked))
    }

    pub(super) fn without_empty(mut self) -> Self {
        self.0.retain(|_, value| value != "");
        self
    }

    /// Without a plugin's own, which keep their meaning where the host has the same name.
    pub(super) fn without(mut self, parameters: &[Parameter]) -> Self {
        self.0.retain(|name, _| parameters.iter().all(|own| own.name != *name));
        self
    }

    pub(super) fn parse<T: DeserializeOwned>(self) -> serde_json::Result<T> {
        serde_json::from_value(self.0.into())
    }

    /// A plugin's own arguments, as it receives them.
    pub fn fields(&self, parameters: &[Parameter]) -> Vec<Field> {
        let field = |parameter: &Parameter| {
            let given = self.0.get(&parameter.name)?;
            let value = match parameter.kind {
                ParameterKind::Text => plugin::Value::Text(given.as_str()?.into()),
                ParameterKind::Integer => plugin::Value::Integer(given.as_i64()?),
                ParameterKind::Number => plugin::Value::Number(given.as_f64()?),
                ParameterKind::Boolean => plugin::Value::Boolean(given.as_bool()?),
                ParameterKind::Texts => {
                    plugin::Value::Texts(serde_json::from_value(given.clone()).ok()?)
                }
            };
            Some(Field { name: parameter.name.clone(), value })
        };
        parameters.iter().filter_map(field).collect()
    }
}
