//! A later snapshot asks only the first one: the run may have rewritten ignore rules and indexes.

use super::rule_path;
use crate::changes::files::join;
use crate::changes::rules::Matcher;
use crate::changes::snapshot::{File, Snapshot};
use crate::changes::walk::{Listing, Tree};

pub fn later(tree: &Tree, prefix: &[u8], first: &Snapshot) -> anyhow::Result<Snapshot> {
    tree.walk((Matcher::default(), false), |path, listing, (mut ignores, mut excluded)| {
        let Listing { files, folders, mut folder } = listing;
        let earlier = first.folders.get(path);
        if let Some(earlier) = earlier {
            ignores.add_ignores(&earlier.rules);
            excluded &= !earlier.rules.fresh;
        }
        let here = rule_path(prefix, path);
        let is_ignored = |name: &[u8], is_folder| {
            excluded || ignores.matches(&[&here, name].concat(), is_folder)
        };
        folder.special.retain(|name| !is_ignored(name, false));
        folder.files.reserve_exact(files.len());
        for (name, stamp) in files {
            match earlier.and_then(|earlier| earlier.file(&name)) {
                Some(earlier) => {
                    let mut file = File::unread(name, stamp, earlier.version.ignored);
                    file.recall(earlier);
                    folder.files.push(file);
                }
                None if excluded => {}
                None => {
                    let ignored = is_ignored(&name, false);
                    folder.files.push(File::unread(name, stamp, ignored));
                }
            }
        }
        let children = folders.into_iter().filter_map(|name| {
            let ignored = is_ignored(&name, true);
            (!ignored || first.folders.contains_key(&join(path, &name)))
                .then(|| (name, (ignores.clone(), ignored)))
        });
        (folder, children.collect())
    })
}
