//! What each section of a diff does to the package, if anything.

use super::outcome::{EditReport, Outcome};
use crate::base::{Globs, RelPath, Result};
use crate::diff::{Diff, DiffPath, Layout, Section, SectionKind, is_native};
use crate::tree::Tree;

/// What a section does to the package.
pub enum Action {
    Create(RelPath),
    Delete(RelPath),
    Modify(RelPath),
    /// A rename or a copy.
    Move(RelPath, RelPath),
    /// It is left out, or refused.
    Nothing(Box<EditReport>),
}

impl Action {
    pub fn paths(&self) -> Vec<&RelPath> {
        match self {
            Self::Create(path) | Self::Delete(path) | Self::Modify(path) => vec![path],
            Self::Move(from, to) => vec![from, to],
            Self::Nothing(_) => Vec::new(),
        }
    }
}

/// One action for each section; `None` if the diff has nothing to do with the package.
pub fn actions(diff: &Diff, tree: &dyn Tree) -> Result<Option<Vec<Action>>> {
    let layout = Layout::of(diff, tree);
    let excluded = Globs::new(&diff.options.exclude)?;
    let mut relevant = false;
    let mut actions = Vec::new();
    for section in &diff.sections {
        let path = |name: &Option<String>| {
            let path = name.as_deref().map(|name| layout.path(name)).transpose();
            path.map_err(|error| error.at(section.at.clone()))
        };
        let (from, to) = (path(&section.from)?, path(&section.to)?);
        let (name, is_excluded) = match to.as_ref().or(from.as_ref()) {
            Some(DiffPath::Inside(path)) => {
                let package = tree.package();
                (format!("{package}/{path}"), excluded.has_file_of(package, path))
            }
            Some(DiffPath::Outside(path)) => (path.clone(), excluded.has(path)),
            None => continue,
        };
        let action = match action(section, from, to, &layout) {
            _ if is_excluded => Err((Outcome::Skipped, "is excluded")),
            Ok(None) if is_native(&name) => Err((
                Outcome::Unsupported,
                "is a native source, which cannot take effect without a build; if the rest works without it, leave it out with --exclude",
            )),
            Ok(None) => Err((Outcome::Skipped, "is outside the package")),
            Ok(Some(action)) => Ok(action),
            Err(why) => Err((Outcome::Unsupported, why)),
        };
        relevant |= !matches!(action, Err((Outcome::Skipped, _)))
            || (is_excluded && name.starts_with(tree.package()));
        actions.push(action.unwrap_or_else(|(outcome, why)| {
            let report = EditReport::because(outcome, format!("{name} {why}"));
            Action::Nothing(Box::new(EditReport { left_out: Some(name), ..report }))
        }));
    }
    Ok(relevant.then_some(actions))
}

/// `None` if the section is outside the package; an error if it is inside and cannot be made.
fn action(
    section: &Section,
    from: Option<DiffPath>,
    to: Option<DiffPath>,
    layout: &Layout,
) -> Result<Option<Action>, &'static str> {
    use DiffPath::{Inside, Outside};
    let moves = matches!(section.kind, SectionKind::Rename | SectionKind::Copy);
    Ok(Some(match (from, to) {
        (None | Some(Outside(_)), None | Some(Outside(_))) => return Ok(None),
        _ if section.kind == SectionKind::Binary => {
            return Err(
                "has a binary change, which cannot be applied; leave it out with --exclude",
            );
        }
        _ if section.kind == SectionKind::Link => {
            return Err("is a link or a submodule; leave it out with --exclude");
        }
        (None, Some(Inside(path))) => Action::Create(path),
        (Some(Inside(path)), None) => Action::Delete(path),
        (Some(Inside(from)), Some(Inside(to))) if moves => Action::Move(from, to),
        _ if moves => {
            return Err("moves into or out of the package; make the diff with --no-renames");
        }
        // `diff -u x.py.orig x.py` names one file in two ways, in either order.
        (Some(Inside(from)), Some(Inside(to))) => {
            let is_backup = |copy: &RelPath, of: &RelPath| copy.as_str().starts_with(of.as_str());
            let takes_from =
                from != to && (is_backup(&to, &from) || (!layout.has(&to) && layout.has(&from)));
            Action::Modify(if takes_from { from } else { to })
        }
        (Some(Inside(path)), _) | (_, Some(Inside(path))) => Action::Modify(path),
    }))
}
