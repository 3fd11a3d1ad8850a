use serde_json::Value;

/// Edits that leave the rest of the text as it is. They give `None` if something on the way to
/// `place` is not the kind of container that it must be.
pub trait Syntax: ToString {
    fn get(&self, place: &[&str]) -> Option<Value>;
    fn set(&mut self, place: &[&str], value: &Value) -> Option<()>;
    fn push(&mut self, place: &[&str], value: &Value) -> Option<()>;
    fn remove(&mut self, place: &[&str]) -> Option<()>;
}
