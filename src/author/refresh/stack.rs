//! Restates a hand edit as a change to one patch of the stack.

use std::rc::Rc;

use crate::author::hand_edits::planned_file;
use crate::base::{RelPath, Result, refused};
use crate::diff::{ChangeSet, File, FileChange};
use crate::edit::{Splice, kept_lines};
use crate::engine::{LineOrigin, origins};
use crate::plan::Plan;
use crate::store::Package;
use crate::tree::{Content, Files, LayeredTree, Tree, hash_of, text_of, with_text};

/// The changes that each patch must make, so that the stack gives the `edited` files with the edits in
/// the patch at index `own`. `sets` are the changes that they make now.
pub fn with_edits(
    package: &Package,
    plan: &Plan,
    sets: &[ChangeSet],
    own: usize,
    edited: &Files,
) -> Result<Vec<ChangeSet>> {
    let (mut wanted, mut below) = (sets.to_vec(), LayeredTree::new(package));
    sets[..own].iter().for_each(|changes| below.apply(changes));
    for (path, file) in edited {
        let mut before = below.read(path)?;
        for (patch, after) in results(package, plan, sets, own, path, file)?.into_iter().rev() {
            // A change of mode is not folded in.
            let like = sets[patch].get(path).map_or(&before, |change| &change.after);
            let mode = like.as_ref().map_or(0o644, |file| file.mode);
            let after = after.map(|file| Rc::new(Content::new(file.bytes.clone(), mode)));
            wanted[patch].insert(path.clone(), FileChange { before, after: after.clone() });
            before = after;
        }
    }
    wanted.iter_mut().for_each(|changes| changes.retain(|_, change| change.changes_anything()));
    Ok(wanted)
}

/// What the later patches of a file must leave in it, last first, and then the patch at index `own`.
/// An edit to another patch's lines is refused.
fn results(
    package: &Package,
    plan: &Plan,
    sets: &[ChangeSet],
    own: usize,
    path: &RelPath,
    edited: &File,
) -> Result<Vec<(usize, File)>> {
    let (original, planned) = (package.read(path)?, planned_file(package, plan, path)?);
    let refusal = |patch: usize, line: usize| {
        let (name, file) = (&plan.patches[patch].name, package.name_of(path));
        let advice =
            format!("refresh `{name}` for that edit, with this patch's own edits set aside");
        refused!("the edit at {file}:{} is in lines that `{name}` changes", line + 1).advise(advice)
    };
    let mut others = (0..sets.len()).rev().filter(|&n| n != own && sets[n].contains_key(path));
    if edited.is_none() || planned.is_none() {
        return others
            .next()
            .map_or(Ok(vec![(own, edited.clone())]), |patch| Err(refusal(patch, 0)));
    }
    let (top, origins) = (text_of(&planned), origins(&original, path, sets));
    let author = |line: usize| match origins.get(line) {
        Some(&LineOrigin::Patch(patch)) if patch != own => Some(patch),
        _ => None,
    };
    let mut splices = Splice::between(top.text(), text_of(edited).text());
    // The line of each splice in the edited file, for messages.
    let (mut numbers, mut growth) = (Vec::new(), 0);
    for splice in &splices {
        let lines = top.holding(&splice.range);
        let number = lines.start.saturating_add_signed(growth);
        numbers.push(number);
        growth += splice.text.lines().count() as isize - lines.len() as isize;
        let above = lines.start.checked_sub(1).and_then(author);
        let around = above.filter(|&above| author(lines.end) == Some(above));
        if let Some(patch) = if lines.is_empty() { around } else { lines.clone().find_map(author) }
        {
            return Err(refusal(patch, number));
        }
    }
    // The splices are moved back through each later patch, last first.
    let (mut file, mut all) = (planned, Vec::new());
    let result = |file: &File, splices: &[Splice]| {
        with_text(file, &Splice::render(text_of(file).text(), splices))
    };
    for patch in others.filter(|&patch| patch > own) {
        all.push((patch, result(&file, &splices)));
        let [before, after] = sets[patch][path].texts();
        let kept = kept_lines(&before, &after);
        let was = |line: usize| kept.get(line).copied().flatten();
        for (splice, &number) in splices.iter_mut().zip(&numbers) {
            let lines = after.holding(&splice.range);
            let mut start = was(lines.start);
            if lines.is_empty() {
                let below =
                    lines.start.checked_sub(1).map_or(Some(0), |above| Some(was(above)? + 1));
                start = below.or(start).or((lines.start == kept.len()).then(|| before.count()));
            }
            let is_intact =
                |&start: &usize| lines.clone().zip(start..).all(|(n, old)| was(n) == Some(old));
            let start = start.filter(is_intact).ok_or_else(|| refusal(patch, number))?;
            splice.range = before.span(&(start..start + lines.len()));
        }
        file = sets[patch][path].before.clone();
    }
    all.push((own, result(&file, &splices)));
    if hash_of(&all[0].1) != hash_of(edited) {
        let name = package.name_of(path);
        return Err(refused!(
            "no patch gives the bytes of {name}: a patched file keeps its own line ends"
        ));
    }
    Ok(all)
}
