//! TOML, with its comments and layout.

use std::fmt;

use anyhow::anyhow;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::syntax::Syntax;

pub struct TomlFile(DocumentMut);

impl TomlFile {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        // The parser's own rendering quotes the line, which may hold a token.
        text.parse().map(Self).map_err(|error: toml_edit::TomlError| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow!("{} on line {}", error.message(), before.matches('\n').count() + 1)
        })
    }

    /// The table that holds `place`, made if need be, and the key in it.
    fn holder<'k>(&mut self, place: &[&'k str]) -> Option<(&mut dyn TableLike, &'k str)> {
        let (key, parents) = place.split_last()?;
        let mut table: &mut dyn TableLike = self.0.as_table_mut();
        for parent in parents {
            if !table.contains_key(parent) {
                let mut new = Table::new();
                new.set_implicit(true);
                table.insert(parent, new.into());
            }
            table = table.get_mut(parent)?.as_table_like_mut()?;
        }
        Some((table, key))
    }
}

impl Syntax for TomlFile {
    fn get(&self, place: &[&str]) -> Option<Value> {
        let all: Value = toml::from_str(&self.0.to_string()).ok()?;
        place.iter().try_fold(&all, |value, key| value.get(key)).cloned()
    }

    fn set(&mut self, place: &[&str], value: &Value) -> Option<()> {
        let (table, key) = self.holder(place)?;
        let mut new = input(value)?;
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            None => drop(table.insert(key, new.into())),
        }
        Some(())
    }

    fn push(&mut self, place: &[&str], value: &Value) -> Option<()> {
        let (table, key) = self.holder(place)?;
        table.get_mut(key)?.as_array_mut()?.push(input(value)?);
        Some(())
    }

    fn remove(&mut self, place: &[&str]) -> Option<()> {
        let (table, key) = self.holder(place)?;
        let removed = table.remove(key)?;
        // A comment above a header counts as part of that table, whatever it is about.
        let above = removed.as_table().and_then(|table| table.decor().prefix()?.as_str());
        if let Some(comment) = above.filter(|above| above.contains('#')) {
            let trailing = self.0.trailing().as_str().unwrap_or_default();
            self.0.set_trailing(format!("{comment}{trailing}"));
        }
        Some(())
    }
}

impl fmt::Display for TomlFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn input(value: &Value) -> Option<toml_edit::Value> {
    toml::Value::try_from(value).ok()?.to_string().parse().ok()
}
