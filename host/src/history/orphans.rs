//! What the children of a killed run had done. Lists hide them, so only their parent can tell.

use std::path::Path;

use super::store::Store;
use crate::changes::ChangeStore;
use crate::run::{ChangedFiles, Facts, Header, State};

/// Also gives the parent their diff and undo. Blocks.
pub fn add_orphans(
    store: &Store,
    changes: &ChangeStore,
    parent: &Header,
    facts: &mut Facts,
) -> anyhow::Result<()> {
    let children = store.children(&parent.id)?;
    if children.is_empty() {
        return Ok(());
    }
    facts.warnings.extend(changes.recover(Path::new(&parent.cwd)));
    let ids = Vec::from_iter(children.iter().map(|child| child.id.to_string()));
    let landed = changes.combine(&ids, parent.id.as_str())?.unwrap_or_default();
    (facts.children, facts.changed_files) = (children.len(), ChangedFiles::Listed(landed.files));
    for is_completed in [false, true] {
        let some =
            children.iter().filter(|child| (child.state == State::Completed) == is_completed);
        let names =
            Vec::from_iter(some.map(|child| format!("{} ({})", child.title, child.id))).join(", ");
        let heading = if is_completed { "completed" } else { "did not complete" };
        facts
            .notes
            .extend((!names.is_empty()).then(|| format!("of its runs, these {heading}: {names}")));
    }
    Ok(())
}
