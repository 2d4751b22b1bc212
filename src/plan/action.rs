//! What each section of a diff does to the package, if anything.

use std::collections::HashSet;

use super::outcome::{EditReport, Outcome};
use crate::base::{Globs, RESERVED, RelPath, Result};
use crate::diff::{Diff, DiffPath, Layout, Section, SectionKind, is_native};
use crate::patch::Edit;
use crate::tree::Tree;

/// What a section does to the package.
#[derive(Clone)]
pub enum Action {
    Create(RelPath),
    Delete(RelPath),
    Modify(RelPath),
    /// A rename or a copy.
    Move(RelPath, RelPath),
    /// The tree already has its change, although later sections have changed the result again.
    Merged(RelPath),
    /// It is skipped or refused, as the report says.
    Nothing(Box<EditReport>),
}

impl Action {
    pub fn paths(&self) -> Vec<&RelPath> {
        match self {
            Self::Create(path) | Self::Delete(path) | Self::Modify(path) | Self::Merged(path) => {
                vec![path]
            }
            Self::Move(from, to) => vec![from, to],
            Self::Nothing(_) => Vec::new(),
        }
    }
}

/// Each section of a diff with its action, or else why the whole diff cannot be applied.
pub type Actions<'a> = Result<Vec<(&'a Section, Action)>, String>;

pub fn actions<'a>(edit: &Edit, diff: &'a Diff, tree: &dyn Tree) -> Result<Actions<'a>> {
    let (layout, excluded) = (Layout::of(diff, tree), Globs::new(&diff.options.exclude)?);
    let (target, exclude) =
        (Target::of(edit, diff, tree), diff.option_name("--exclude", "exclude"));
    let (mut actions, mut is_relevant) = (Vec::new(), false);
    for (index, section) in diff.sections.iter().chain(&diff.mentions).enumerate() {
        let is_mention = index >= diff.sections.len();
        if is_mention && is_by_product(section.name()) {
            continue;
        }
        let path = |name: &Option<String>| {
            let path = name.as_deref().map(|name| match target.for_name(layout.stripped(name)) {
                Some(path) if !is_mention => Ok(DiffPath::Inside(path.clone())),
                _ => layout.path(name),
            });
            path.transpose().map_err(|error| error.at(section.at.clone()))
        };
        let (from, to) = (path(&section.from)?, path(&section.to)?);
        // `diff -u x.py /tmp/edited.py` names the package's file on one side only.
        let sides = || [&to, &from].into_iter().flatten();
        let Some(place) =
            sides().find(|side| matches!(side, DiffPath::Inside(_))).or(sides().next())
        else {
            continue;
        };
        let (name, is_excluded) = match place {
            DiffPath::Inside(path) => {
                (tree.name_of(path), excluded.has_file_of(tree.package(), path))
            }
            DiffPath::Outside(path)
            | DiffPath::OtherLevel(path)
            | DiffPath::OtherPackage(path, _) => (path.clone(), excluded.has(path)),
        };
        let refusal = |why: &str| {
            Err((Outcome::Unsupported, format!("{why}, or leave it out with {exclude}")))
        };
        let action = match place {
            _ if is_excluded => Err((Outcome::Skipped, "is excluded".into())),
            DiffPath::Outside(_) if is_native(&name) => refusal(
                "is a native source, which cannot take effect without a build; build the package with it",
            ),
            DiffPath::Outside(_) => Err((Outcome::Skipped, "is outside the package".into())),
            DiffPath::OtherLevel(_) => refusal(
                "is at another path level than the diff's other files; give it a diff of its own",
            ),
            DiffPath::OtherPackage(_, other) => refusal(&format!(
                "is in the package `{other}`; apply it with {}",
                diff.option_name(&format!("--package {other}"), "package")
            )),
            DiffPath::Inside(_) if is_mention => {
                refusal("is named, but the diff lacks its change; make the diff with `diff -ruN`")
            }
            DiffPath::Inside(_) => action(section, from, to, tree).or_else(refusal),
        };
        is_relevant |= is_excluded || !matches!(action, Err((Outcome::Skipped, _)));
        let action = action.unwrap_or_else(|(outcome, why)| {
            let report = outcome.because(format!("{name} {why}"));
            Action::Nothing(Box::new(EditReport { left_out: Some(name), ..report }))
        });
        actions.push((section, action));
    }
    let names_a_file = || {
        actions.iter().flat_map(|(_, action)| action.paths()).any(|path| edit.file.contains(path))
    };
    Ok(if !is_relevant {
        let (package, strip) = (tree.package(), diff.option_name("-p", "strip"));
        Err(format!(
            "no file of this diff is known to be in the package `{package}`; if its paths are, give their level with {strip}"
        ))
    } else if !edit.file.is_empty() && !edit.has_guards() && !names_a_file() {
        Err("this diff is of several files, and `file` is none of them".into())
    } else {
        Ok(actions)
    })
}

/// The files of the package that each section of `diff` is about.
pub fn section_paths(edit: &Edit, diff: &Diff, tree: &dyn Tree) -> Result<Vec<Vec<RelPath>>> {
    let actions = actions(edit, diff, tree)?.unwrap_or_default();
    let paths = actions.iter().map(|(_, action)| action.paths().into_iter().cloned().collect());
    Ok(paths.chain(std::iter::repeat(Vec::new())).take(diff.sections.len()).collect())
}

/// Whether it is a by-product of using a tree, which `diff -r` reports but nobody meant to add.
fn is_by_product(name: &str) -> bool {
    let name = name.rsplit('/').next().unwrap_or(name);
    name.starts_with(RESERVED)
        || ["__pycache__", ".pyc", ".orig", ".rej", "~"].iter().any(|end| name.ends_with(end))
}

/// The `file` that a manifest gives along with its diff.
struct Target<'a> {
    path: Option<&'a RelPath>,
    /// Whether the diff changes a single file, and so applies to `path` whatever name it uses.
    takes_all: bool,
}

impl<'a> Target<'a> {
    fn of(edit: &'a Edit, diff: &Diff, tree: &dyn Tree) -> Self {
        let path = edit.file.iter().find(|path| tree.has(path)).or(edit.file.first());
        let names: HashSet<_> = diff.sections.iter().map(Section::name).collect();
        let is_of_one_file =
            names.len() == 1 && diff.sections.iter().all(|s| s.kind == SectionKind::Text);
        // With guards, `file` may only say where they look.
        let own_name = diff.sections.first().and_then(|section| section.name().rsplit('/').next());
        let is_named = own_name == path.map(RelPath::name);
        Self { path, takes_all: is_of_one_file && (!edit.has_guards() || is_named) }
    }

    /// The file, if the diff's `name` stands for it.
    fn for_name(&self, name: &str) -> Option<&'a RelPath> {
        self.path.filter(|path| self.takes_all || path.name() == name)
    }
}

/// The action of a section that names a file of the package, or why it can have none.
fn action(
    section: &Section,
    from: Option<DiffPath>,
    to: Option<DiffPath>,
    tree: &dyn Tree,
) -> Result<Action, &'static str> {
    use DiffPath::Inside;
    match (section.kind, from, to) {
        (SectionKind::Binary, ..) => {
            Err("has a binary change, or one that is not UTF-8; make that change in another way")
        }
        (SectionKind::Link, ..) => Err("is a link or a submodule; make that change in another way"),
        (SectionKind::Rename | SectionKind::Copy, Some(Inside(from)), Some(Inside(to))) => {
            Ok(Action::Move(from, to))
        }
        (SectionKind::Rename | SectionKind::Copy, ..) => {
            Err("moves into or out of the package; make the diff with `--no-renames`")
        }
        (_, None, Some(Inside(path))) => Ok(Action::Create(path)),
        (_, Some(Inside(path)), None) => Ok(Action::Delete(path)),
        // `diff -u x.py.orig x.py` names one file in two ways, in either order.
        (_, Some(Inside(from)), Some(Inside(to))) => {
            let is_copy =
                to.as_str().starts_with(from.as_str()) || (!tree.has(&to) && tree.has(&from));
            Ok(Action::Modify(if is_copy { from } else { to }))
        }
        (_, Some(Inside(path)), _) | (_, _, Some(Inside(path))) => Ok(Action::Modify(path)),
        _ => unreachable!("one side is inside"),
    }
}
