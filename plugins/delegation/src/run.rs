//! The `run` import, which the tests replace.

use std::collections::BTreeMap;

use common::run::{self, Ran};
use common::types::Value;
use common::{field, value_of};

pub const ESCALATE_TO: &str = "escalate_to";

/// By path.
pub type Digests = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Memo {
    pub passed_before: bool,
    /// The protected files, as they must end.
    pub protected: Digests,
    /// Those that the last check found otherwise, as it found them. Empty for one that was gone.
    pub violated: Digests,
}

pub trait Run {
    fn command(&mut self, line: &str) -> Result<Ran, String>;
    fn digests(&self, glob: &str) -> Result<Vec<(String, String)>, String>;
    fn changed_by_others(&self) -> Vec<String>;
    fn recall(&self) -> Memo;
    fn remember(&mut self, memo: Memo);
    /// Hands the next turn to the stronger model, if the user has named one.
    fn escalate(&mut self);
}

pub struct Host;

impl Run for Host {
    fn command(&mut self, line: &str) -> Result<Ran, String> {
        run::command(line)
    }

    fn digests(&self, glob: &str) -> Result<Vec<(String, String)>, String> {
        run::digests(glob)
    }

    fn changed_by_others(&self) -> Vec<String> {
        run::changed_by_others()
    }

    fn recall(&self) -> Memo {
        let fields = run::recall();
        let digests = |name| match value_of(&fields, name) {
            Some(Value::Texts(texts)) => {
                texts.as_chunks().0.iter().map(|pair: &[String; 2]| pair.clone().into()).collect()
            }
            _ => Digests::new(),
        };
        Memo {
            passed_before: value_of(&fields, "passed-before") == Some(&Value::Boolean(true)),
            protected: digests("protected"),
            violated: digests("violated"),
        }
    }

    fn remember(&mut self, memo: Memo) {
        let texts =
            |digests: Digests| Value::Texts(digests.into_iter().flat_map(<[_; 2]>::from).collect());
        run::remember(&[
            field("passed-before", Value::Boolean(memo.passed_before)),
            field("protected", texts(memo.protected)),
            field("violated", texts(memo.violated)),
        ]);
    }

    fn escalate(&mut self) {
        if let Some(Value::Text(model)) = value_of(&common::host::settings(), ESCALATE_TO) {
            run::choose_model(model);
        }
    }
}
