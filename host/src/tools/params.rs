//! A tool's parameters: one description gives both the schema and the check of a call.

use anyhow::bail;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::plugin::{self, Parameter, ParameterKind};
use crate::text::one_line;

const MAX_ARGUMENT_BYTES: usize = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ValueType {
    Text,
    Integer,
    /// An integer from 0 up.
    Count,
    Number,
    Boolean,
    Texts,
    Integers,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Param {
    pub name: String,
    pub description: String,
    pub value_type: ValueType,
    pub required: bool,
    pub default: Option<Value>,
    pub choices: Vec<Value>,
}

impl ValueType {
    fn item(self) -> Option<Self> {
        match self {
            Self::Texts => Some(Self::Text),
            Self::Integers => Some(Self::Integer),
            _ => None,
        }
    }

    /// Its JSON Schema type, and its name in a message.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Text => ("string", "a string"),
            Self::Integer => ("integer", "an integer"),
            Self::Count => ("integer", "an integer from 0 up"),
            Self::Number => ("number", "a number"),
            Self::Boolean => ("boolean", "true or false"),
            Self::Texts => ("array", "an array of strings"),
            Self::Integers => ("array", "an array of integers"),
        }
    }

    /// The value in its plain form, if it is of this kind. JSON Schema counts `5.0` as an integer.
    fn accept(self, value: &Value) -> Option<Value> {
        let whole = value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 9e15);
        let integer = value.as_i64().or(whole.map(|number| number as i64));
        match self {
            Self::Text => value.as_str().map(Value::from),
            Self::Integer => integer.map(Value::from),
            Self::Count => integer.filter(|count| *count >= 0).map(Value::from),
            Self::Number => value.as_f64().map(Value::from),
            Self::Boolean => value.as_bool().map(Value::from),
            Self::Texts | Self::Integers => {
                value.as_array()?.iter().map(|item| self.item()?.accept(item)).collect()
            }
        }
    }
}

impl Param {
    /// The fields of a type that is a tool's arguments.
    pub(super) fn of<T: JsonSchema>() -> Vec<Self> {
        let inline =
            SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        let schema = inline.into_generator().into_root_schema_for::<T>().to_value();
        let among = |list: &Value, name: &str| {
            list == name || list.as_array().is_some_and(|all| all.contains(&name.into()))
        };
        let param = |(name, field): (&String, &Value)| {
            let is = |name| among(&field["type"], name);
            let value_type = match () {
                () if is("integer") && field["minimum"] == 0 => ValueType::Count,
                () if is("integer") => ValueType::Integer,
                () if is("boolean") => ValueType::Boolean,
                () if is("array") && field["items"]["type"] == "integer" => ValueType::Integers,
                () if is("array") => ValueType::Texts,
                () => ValueType::Text,
            };
            let choices = field["enum"].as_array().into_iter().flatten();
            Self {
                name: name.clone(),
                description: field["description"].as_str().unwrap_or_default().into(),
                value_type,
                required: among(&schema["required"], name),
                default: field.get("default").filter(|default| !default.is_null()).cloned(),
                choices: choices.filter(|choice| !choice.is_null()).cloned().collect(),
            }
        };
        schema["properties"].as_object().into_iter().flatten().map(param).collect()
    }

    /// Only keywords that every client takes: no type lists, `$ref`, `anyOf` or `format`.
    pub fn schema(params: &[Self]) -> Map<String, Value> {
        let properties: Map<_, _> = params.iter().map(|p| (p.name.clone(), p.property())).collect();
        let required: Vec<_> = params.iter().filter(|p| p.required).map(|p| &p.name).collect();
        let mut schema = Map::from_iter([("type".into(), json!("object"))]);
        schema.insert("properties".into(), properties.into());
        if !required.is_empty() {
            schema.insert("required".into(), json!(required));
        }
        schema.insert("additionalProperties".into(), false.into());
        schema
    }

    fn property(&self) -> Value {
        let mut scalar =
            json!({"type": self.value_type.item().unwrap_or(self.value_type).names().0});
        if !self.choices.is_empty() {
            scalar["enum"] = json!(self.choices);
        }
        let mut property = match self.value_type.item() {
            Some(_) => json!({"type": "array", "items": scalar}),
            None => scalar,
        };
        if !self.description.is_empty() {
            property["description"] = json!(self.description);
        }
        if let Some(default) = &self.default {
            property["default"] = default.clone();
        }
        property
    }

    pub(super) fn check(&self, given: &Value) -> anyhow::Result<Value> {
        let name = &self.name;
        let shown = || one_line(&given.to_string(), 60);
        let Some(value) = self.value_type.accept(given) else {
            bail!("`{name}` must be {}, not {}", self.value_type.names().1, shown());
        };
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        if !self.choices.is_empty() && !items.iter().all(|item| self.choices.contains(item)) {
            bail!("`{name}` must be one of {}, not {}", json!(self.choices), shown());
        }
        let bytes: usize = items.iter().map(|item| item.as_str().map_or(1, str::len)).sum();
        if bytes > MAX_ARGUMENT_BYTES {
            bail!(
                "`{name}` is {bytes} bytes, over the limit of 1 MB: put the material in a file \
                 and name that"
            );
        }
        if self.required && value.as_str().is_some_and(|text| text.trim().is_empty()) {
            bail!("`{name}` is empty: give it a value. {}", self.description);
        }
        Ok(value)
    }

    /// A value as it is typed on a command line. Each use of a list's name adds one item.
    pub fn add_typed(params: &[Self], given: &mut Map<String, Value>, name: &str, text: &str) {
        let wanted = params
            .iter()
            .find(|param| param.name == name)
            .map_or(ValueType::Text, |p| p.value_type);
        let parsed = serde_json::from_str::<Value>(text).ok();
        if let Some(value) =
            parsed.as_ref().filter(|_| wanted != ValueType::Text).and_then(|v| wanted.accept(v))
        {
            given.insert(name.into(), value);
        } else if let Some(item) = wanted.item()
            && let Value::Array(items) = given.entry(name).or_insert_with(|| json!([]))
        {
            items.push(parsed.filter(|_| item != ValueType::Text).unwrap_or_else(|| text.into()));
        } else {
            given.insert(name.into(), text.into());
        }
    }
}

impl From<&Parameter> for Param {
    fn from(parameter: &Parameter) -> Self {
        let value_type = match parameter.kind {
            ParameterKind::Text => ValueType::Text,
            ParameterKind::Integer => ValueType::Integer,
            ParameterKind::Number => ValueType::Number,
            ParameterKind::Boolean => ValueType::Boolean,
            ParameterKind::Texts => ValueType::Texts,
        };
        Self {
            required: parameter.required,
            default: parameter.default.as_ref().map(to_json),
            choices: parameter.choices.iter().map(to_json).collect(),
            name: parameter.name.clone(),
            description: parameter.description.clone(),
            value_type,
        }
    }
}

pub(super) fn to_json(value: &plugin::Value) -> Value {
    match value {
        plugin::Value::Text(text) => json!(text),
        plugin::Value::Integer(number) => json!(number),
        plugin::Value::Number(number) => json!(number),
        plugin::Value::Boolean(flag) => json!(flag),
        plugin::Value::Texts(texts) => json!(texts),
    }
}
