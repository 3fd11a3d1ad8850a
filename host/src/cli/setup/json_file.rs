//! JSON as editors allow it, with comments and trailing commas.

use std::fmt;

use anyhow::Context;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;

use super::syntax::Syntax;

const WHAT_CLIENTS_READ: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub struct JsonFile {
    root: CstRootNode,
    top: CstObject,
}

impl JsonFile {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let root = CstRootNode::parse(text, &WHAT_CLIENTS_READ)?;
        let top = root.object_value_or_create().context("it is not a JSON object")?;
        Ok(Self { root, top })
    }

    fn node(&self, place: &[&str]) -> Option<CstNode> {
        place.iter().try_fold(self.top.clone().into(), |node: CstNode, key| match node.as_array() {
            Some(array) => array.elements().into_iter().nth(key.parse().ok()?),
            None => node.as_object()?.get(key)?.value(),
        })
    }
}

impl Syntax for JsonFile {
    fn get(&self, place: &[&str]) -> Option<Value> {
        self.node(place)?.to_serde_value()
    }

    fn set(&mut self, place: &[&str], value: &Value) -> Option<()> {
        let (key, parent) = place.split_last()?;
        if self.node(parent).is_none() {
            self.set(parent, &Value::Object(Default::default()))?;
        }
        let object = self.node(parent)?.as_object()?;
        match object.get(key) {
            Some(property) => property.set_value(input(value)),
            None => drop(object.append(key, input(value))),
        }
        Some(())
    }

    fn push(&mut self, place: &[&str], value: &Value) -> Option<()> {
        self.node(place)?.as_array()?.append(input(value));
        Some(())
    }

    fn remove(&mut self, place: &[&str]) -> Option<()> {
        let (key, parent) = place.split_last()?;
        match self.node(parent)?.as_object() {
            Some(object) => object.get(key)?.remove(),
            None => self.node(place)?.remove(),
        }
        Some(())
    }
}

impl fmt::Display for JsonFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(f)
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
