//! Tells code that upstream has removed, as the patch does, from code that it has moved to another file.

use super::Conflict;
use super::carry::{Carried, Trees};
use crate::base::{RelPath, Result};
use crate::diff::ChangeSet;
use crate::edit::Splice;
use crate::tree::{Tree, text_of};

/// A shorter line may stand in another file by chance.
const TELLING: usize = 20;

impl Trees<'_> {
    /// Adds a conflict to `carried` where `changes` remove a line that no other file of the old
    /// release has, and another file of the new one does.
    pub fn look_for_removed(&self, changes: &ChangeSet, carried: &mut Carried) -> Result<()> {
        for (path, change) in changes.iter().filter(|(_, change)| change.after.is_some()) {
            let ([base, ours], theirs) = (change.texts(), text_of(&self.new.read_if_file(path)?));
            let splices = Splice::between(base.text(), ours.text());
            for removal in splices.iter().filter(|splice| splice.text.trim().is_empty()) {
                let lines = base.text()[removal.range.clone()].lines().map(str::trim);
                let is_code = |line: &&str| {
                    !["#", "import ", "from "].iter().any(|start| line.starts_with(start))
                };
                let line = lines.filter(is_code).max_by_key(|line| line.len()).unwrap_or_default();
                let is_gone = line.len() >= TELLING
                    && !theirs.text().contains(line)
                    && !ours.text().contains(line);
                if !is_gone || !carried.conflicts.is_empty() {
                    continue;
                }
                let holder = |tree: &dyn Tree, is_other: &dyn Fn(&RelPath) -> bool| -> Result<_> {
                    for other in tree
                        .files()?
                        .into_iter()
                        .filter(|other| other.extension() == path.extension())
                    {
                        if is_other(&other)
                            && text_of(&tree.read_if_file(&other)?).text().contains(line)
                        {
                            return Ok(Some(other));
                        }
                    }
                    Ok(None)
                };
                if let Some(other) = holder(&self.new, &|other| !carried.files.contains_key(other))?
                    && holder(&self.old, &|other| other != path)?.is_none()
                {
                    let reason =
                        format!("it removes `{line}`, which upstream has moved to {other}");
                    carried.mark(&other, ["", ""], Conflict::because(reason), &self.new)?;
                }
            }
        }
        Ok(())
    }
}
