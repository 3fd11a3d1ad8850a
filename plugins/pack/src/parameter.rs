//! Checks one `[tool.params.NAME]`.

use common::is_reserved;
use common::types::Value;
use toml::Spanned;

use crate::format::{Parameter, Type};
use crate::source::Mistake;
use crate::templates::{self, ParameterKind};

/// A template would read these as something else.
const JINJA_WORDS: [&str; 9] =
    ["true", "false", "none", "True", "False", "None", "not", "loop", "self"];

impl Parameter {
    pub fn check(&self, name: &Spanned<String>) -> Result<templates::Parameter, Mistake> {
        check_name(name)?;
        let choices = self.choices(name.get_ref())?;
        let default = self
            .default
            .as_ref()
            .map(|default| self.check_default(name.get_ref(), default, &choices));
        let kind = match self.kind {
            Type::String => ParameterKind::Text,
            Type::Integer => ParameterKind::Integer,
            Type::Number => ParameterKind::Number,
            Type::Boolean => ParameterKind::Boolean,
            Type::Array => ParameterKind::Texts,
        };
        Ok(templates::Parameter {
            name: name.to_string(),
            description: self.description.trim().into(),
            kind,
            required: self.required,
            default: default.transpose()?,
            choices,
        })
    }

    fn choices(&self, name: &str) -> Result<Vec<Value>, Mistake> {
        let Some(choices) = &self.choices else { return Ok(Vec::new()) };
        if choices.get_ref().is_empty() {
            return Err(Mistake::at(
                choices,
                format!("the `enum` of `{name}` is empty: list values, or remove it"),
            ));
        }
        let kind = if self.kind == Type::Array { Type::String } else { self.kind };
        choices
            .get_ref()
            .iter()
            .map(|choice| typed(choice, kind, &format!("each `enum` value of `{name}`")))
            .collect()
    }

    fn check_default(
        &self,
        name: &str,
        default: &Spanned<toml::Value>,
        choices: &[Value],
    ) -> Result<Value, Mistake> {
        if self.required {
            return Err(Mistake::at(
                default,
                format!("`{name}` is required, so its default is never used: remove one"),
            ));
        }
        let value = typed(default, self.kind, &format!("the default of `{name}`"))?;
        let is_allowed = match &value {
            _ if choices.is_empty() => true,
            Value::Texts(items) => {
                items.iter().all(|item| choices.contains(&Value::Text(item.clone())))
            }
            value => choices.contains(value),
        };
        if !is_allowed {
            return Err(Mistake::at(
                default,
                format!("the default of `{name}` is not in its `enum`"),
            ));
        }
        Ok(value)
    }
}

pub fn check_name(place: &Spanned<String>) -> Result<(), Mistake> {
    let name = place.get_ref().as_str();
    let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let reason = if !is_identifier {
        "use ASCII letters, digits and `_`, and no digit first"
    } else if is_reserved("parameter", name) {
        "it is reserved for an argument that every tool gets"
    } else if JINJA_WORDS.contains(&name) {
        "it is reserved by Jinja"
    } else {
        return Ok(());
    };
    Err(Mistake::at(place, format!("`{name}` cannot name a parameter: {reason}")))
}

fn typed(value: &Spanned<toml::Value>, kind: Type, what: &str) -> Result<Value, Mistake> {
    let raw = value.get_ref();
    let texts = |items: &Vec<toml::Value>| {
        items.iter().map(|item| item.as_str().map(String::from)).collect()
    };
    let number = || {
        raw.as_float()
            .filter(|number| number.is_finite())
            .or(raw.as_integer().map(|integer| integer as f64))
    };
    let (converted, wanted) = match kind {
        Type::String => (raw.as_str().map(|text| Value::Text(text.into())), "a string"),
        Type::Integer => (raw.as_integer().map(Value::Integer), "an integer"),
        Type::Number => (number().map(Value::Number), "a finite number"),
        Type::Boolean => (raw.as_bool().map(Value::Boolean), "true or false"),
        Type::Array => (raw.as_array().and_then(texts).map(Value::Texts), "an array of strings"),
    };
    converted.ok_or_else(|| Mistake::at(value, format!("{what} must be {wanted}")))
}
