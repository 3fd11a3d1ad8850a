//! A pack as it is typed. `docs/packs.md` describes each key.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pack {
    #[serde(default = "default_description")]
    pub description: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub tool: Vec<Tool>,
}

fn default_description() -> String {
    "A template pack".into()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[tool]] table")]
pub struct Tool {
    pub name: Spanned<String>,
    pub description: Spanned<String>,
    pub access: Access,
    pub prompt: Spanned<String>,
    pub verify: Option<Spanned<String>>,
    #[serde(default)]
    pub protect: Vec<Spanned<String>>,
    pub for_each: Option<Spanned<String>>,
    pub isolate: Option<Spanned<Isolate>>,
    /// Commands, by the name under which the prompt has their output.
    #[serde(default)]
    pub before: BTreeMap<Spanned<String>, Spanned<String>>,
    pub model: Option<Spanned<String>>,
    pub effort: Option<Spanned<String>>,
    #[serde(default)]
    pub params: BTreeMap<Spanned<String>, Parameter>,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    Write,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "lowercase")]
pub enum Isolate {
    Merge,
    Hold,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [tool.params.NAME] table")]
pub struct Parameter {
    #[serde(rename = "type")]
    pub kind: Type,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub required: bool,
    pub default: Option<Spanned<toml::Value>>,
    #[serde(rename = "enum")]
    pub choices: Option<Spanned<Vec<Spanned<toml::Value>>>>,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    String,
    Integer,
    Number,
    Boolean,
    Array,
}
