//! Finds an install's hand edits, and restates them as changes to one patch of the stack.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use super::{Refresh, planned_file};
use crate::base::{RelPath, Result, refused};
use crate::diff::{ChangeSet, File};
use crate::edit::{Splice, kept_lines};
use crate::engine::{LineOrigin, Release, Releases, origins};
use crate::plan::Plan;
use crate::store::Package;
use crate::tree::{Content, Files, Selector, Tree, hash_of, text_of, with_text};

impl Refresh<'_> {
    /// The files that are not as the patches or the installer left them. If no patch has changed
    /// one, its original is fetched and added to `package`.
    pub(super) fn hand_edits(
        &self,
        package: &mut Package,
        python: &Path,
        notes: &mut Vec<String>,
    ) -> Result<Files> {
        let (name, record) = (package.package().to_owned(), package.installers_record()?);
        let listed: HashMap<_, _> = record.iter().flat_map(|all| all.files_of(&name)).collect();
        let (mut releases, mut paths) =
            (Releases::new(python, self.edits.offline), BTreeSet::new());
        releases.add(&[&name], self.edits.against.clone().map(Release::Path))?;
        match (&record, releases.trees().first()) {
            (Some(_), _) => paths.extend(package.audit()?.into_iter().map(|(path, _)| path)),
            (None, Some(originals)) => paths.extend(originals.files()?.into_iter().chain(package.files()?)),
            (None, None) => notes.push("this copy has no RECORD, so only patched files were looked at; --against names the originals of the others".into()),
        }
        paths.extend(package.states.keys().filter(|path| package.has_drifted(path)).cloned());
        let mut edited = Files::new();
        for path in paths.into_iter().filter(|path| !self.edits.exclude.has_file_of(&name, path)) {
            // Cached releases and slim images lack the libraries, and a local build adds its own.
            let is_listed = listed.contains_key(&path);
            if path.extension() == Some("so") && !(is_listed && package.install.has(&path)) {
                continue;
            }
            let (file, shown) = (package.on_disk(&path)?, package.name_of(&path));
            let cannot =
                |why: &str| refused!("{shown} {why}").advise("leave it out with --exclude");
            if !package.states.contains_key(&path) {
                if is_listed && releases.trees().is_empty() {
                    let why = "is edited, and this copy states no version to fetch its original by";
                    let version = package.version().ok_or_else(|| cannot(why))?.public();
                    releases.add(&[&name], [Release::Published(Selector::Exact(version))])?;
                }
                let is_new = record.is_some() && !is_listed;
                let original = if is_new { None } else { releases.trees()[0].read(&path)? };
                let recorded = listed.get(&path).map(|hash| hash.trim_end_matches('='));
                if hash_of(&original) == hash_of(&file) {
                    continue;
                } else if record.is_some()
                    && recorded != hash_of(&original).map(|hash| hash.for_record()).as_deref()
                {
                    let source = releases.trees()[0].location().display();
                    let error =
                        refused!("{shown} is edited, and by RECORD it did not come from {source}");
                    return Err(
                        error.advise("name the wheel or folder that it came from with --against")
                    );
                } else if original.is_none() && path.is_backup() {
                    notes.push(format!("{shown} looks like a backup, and is left out"));
                    continue;
                }
                let mode = file.as_ref().map(|file| file.mode);
                let original = original
                    .map(|old| Rc::new(Content::new(old.bytes.clone(), mode.unwrap_or(old.mode))));
                package.adopted.insert(path.clone(), original);
            }
            if file.as_ref().is_some_and(|file| file.document().is_none()) {
                return Err(cannot("is not UTF-8 text"));
            }
            edited.insert(path, file);
        }
        Ok(edited)
    }
}

/// What the patch at index `own` must leave in a file, so that the whole stack gives the `edited`
/// file. `sets` are the changes of each patch. An edit to another patch's lines is refused.
pub fn before_later_patches(
    package: &Package,
    plan: &Plan,
    sets: &[ChangeSet],
    own: usize,
    path: &RelPath,
    edited: &File,
) -> Result<File> {
    let (original, planned) = (package.read(path)?, planned_file(package, plan, path)?);
    let refusal = |patch: usize, line: usize| {
        let (name, file) = (&plan.patches[patch].name, package.name_of(path));
        let advice =
            format!("refresh `{name}` for that edit, with this patch's own edits set aside");
        refused!("the edit at {file}:{} is in lines that `{name}` changes", line + 1).advise(advice)
    };
    let mut others = (0..sets.len()).rev().filter(|&n| n != own && sets[n].contains_key(path));
    if edited.is_none() || planned.is_none() {
        return others.next().map_or(Ok(edited.clone()), |patch| Err(refusal(patch, 0)));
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
    let mut file = planned;
    for patch in others.filter(|&patch| patch > own) {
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
    Ok(with_text(&file, &Splice::render(text_of(&file).text(), &splices)))
}
