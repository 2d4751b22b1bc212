//! The `decorate` edit, which adds a decorator to a def and the import that it needs.

use super::document::Document;
use super::splice::{Fit, Miss, Splice};
use crate::base::whole_lines;

pub fn fit(
    document: &Document,
    within: &[String],
    target: &[String],
    decorator: &str,
    import: Option<&str>,
) -> Result<Fit, Miss> {
    let (text, regions) = (document.text(), document.regions(within)?);
    let mut defs = document.outline().find(target);
    defs.retain(|def| regions.iter().any(|region| region.contains(&def.header)));
    let def = match defs[..] {
        [def] => def,
        [] => return Err(Miss::NoScope(target.to_vec())),
        _ => {
            let found = defs.iter().map(|def| def.header).collect();
            return Err(Miss::TooMany { found, wanted: 1 });
        }
    };
    let mut splices =
        Vec::from_iter(import.and_then(|line| import_above(document, def.header, line)));
    if !text[def.range.start..def.header].lines().any(|line| line.trim() == decorator) {
        splices.push(Splice::insert(def.header, format!("{}{decorator}\n", def.indent)));
    }
    Ok(Fit { anchor: whole_lines(text, &(def.header..def.header)), splices })
}

/// Adds the line `import`, unless the top level has it above `used_at`. It goes before the first
/// class or def, so that it serves every decorator, in whatever order they are added.
pub fn import_above(document: &Document, used_at: usize, import: &str) -> Option<Splice> {
    let outline = document.outline();
    let mut above = outline.imports.iter().take_while(|&&start| start < used_at);
    let is_there = above.any(|&start| document.text()[start..].lines().next() == Some(import));
    (!is_there).then(|| Splice::insert(outline.preamble, format!("{import}\n")))
}
