//! Recognises a series of diffs that is already applied to the tree.
//!
//! A later diff may have rewritten, moved or deleted what an earlier one wrote, so the earlier
//! one's result cannot be found directly. It is found by undoing the diffs, last first.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::action::Action;
use super::hunks::place;
use crate::base::{RelPath, Result, unix_lines};
use crate::diff::{Section, SectionKind};
use crate::edit::{Document, Hunk, Splice};
use crate::tree::Tree;

/// The text of some files; `None` where there is none.
type Texts<'a> = HashMap<&'a RelPath, Option<String>>;

/// For files that change more than once, sets [`Action::Merged`] on the sections already applied.
pub fn mark_merged<'a: 'b, 'b>(
    tree: &dyn Tree,
    diffs: impl Iterator<Item = &'b mut [(&'a Section, Action)]>,
) -> Result<()> {
    // A file's history continues across a rename, so it is filed under the file's first name.
    let mut first_names = HashMap::<RelPath, RelPath>::new();
    let mut histories = BTreeMap::<_, Vec<_>>::new();
    for (diff, actions) in diffs.enumerate() {
        for (section, action) in actions {
            let paths = action.paths();
            let Some(&first) = paths.first() else { continue };
            let first = first_names.get(first).unwrap_or(first).clone();
            first_names.extend(paths.into_iter().map(|path| (path.clone(), first.clone())));
            histories.entry(first).or_default().push((diff, *section, action));
        }
    }
    for mut history in histories.into_values().filter(|history| history.len() > 1) {
        let steps =
            Vec::from_iter(history.iter().map(|(_, section, action)| (*section, &**action)));
        let (mut texts, mut executable) = (Texts::new(), HashSet::new());
        for path in steps.iter().flat_map(|(_, action)| action.paths()).collect::<HashSet<_>>() {
            let file = tree.read_if_file(path)?;
            executable.extend(file.as_ref().filter(|file| file.is_executable()).map(|_| path));
            let text = file.map(|file| unix_lines(String::from_utf8_lossy(&file.bytes).into()));
            texts.insert(path, text);
        }
        // Patches that cancel out are still applied, since another may come between them.
        let is_merged = |&count: &usize| {
            let is_one_diff = history[0].0 == history[count - 1].0;
            undone(&steps[..count], texts.clone(), &executable)
                .is_some_and(|before| is_one_diff || before != texts)
        };
        let count = (2..=steps.len()).rev().find(is_merged).unwrap_or(0);
        for (.., action) in &mut history[..count] {
            **action = Action::Merged(action.paths().pop().expect("it has a history").clone());
        }
    }
    Ok(())
}

/// The files as they were before `steps`, if every step has been applied to `texts`.
fn undone<'a>(
    steps: &[(&Section, &'a Action)],
    mut texts: Texts<'a>,
    executable: &HashSet<&RelPath>,
) -> Option<Texts<'a>> {
    let mut has_last_mode = HashSet::new();
    for &(section, action) in steps.iter().rev() {
        let path = action.paths().pop()?;
        let whole =
            |side: fn(&Hunk) -> String| Some(unix_lines(section.hunks.iter().map(side).collect()));
        let now = texts.insert(path, None)?;
        // Only the last change of a file's mode can be checked, and only if the file still exists.
        if let Some(wanted) = section.executable.filter(|_| has_last_mode.insert(path)) {
            (wanted == executable.contains(path)).then_some(())?;
        }
        has_last_mode.extend(section.to.is_none().then_some(path));
        match action {
            Action::Delete(_) if now.is_none() => drop(texts.insert(path, whole(Hunk::old_text))),
            Action::Create(_) | Action::Modify(_)
                if section.may_create() && now == whole(Hunk::new_text) => {}
            Action::Modify(_) => drop(texts.insert(path, Some(without(section, now?)?))),
            Action::Move(from, _) => {
                let before = Some(without(section, now?)?);
                let left = texts.insert(from, before.clone())?;
                has_last_mode.insert(from);
                (left == before.filter(|_| section.kind == SectionKind::Copy)).then_some(())?;
            }
            _ => return None,
        }
    }
    Some(texts)
}

/// `text` with the hunks of `section` undone, if all of them are applied.
fn without(section: &Section, text: String) -> Option<String> {
    // Most series are not merged, which one search shows.
    section.hunks.iter().take(1).all(|hunk| text.contains(&hunk.new_text())).then_some(())?;
    let (document, mut splices) = (Document::exact(text), Vec::new());
    let placements = place(section, &section.hunks, &document, 0);
    for (hunk, placement) in section.hunks.iter().zip(placements) {
        let fit = placement.ok().filter(|placed| placed.fit.splices.is_empty())?.fit;
        (fit.anchor.len() == hunk.new_text().len()).then_some(())?;
        splices.extend(hunk.undoing(fit.anchor.start));
    }
    Some(Splice::render(document.text(), &Splice::in_order(splices)?))
}
