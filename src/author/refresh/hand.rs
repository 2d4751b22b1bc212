//! What was edited by hand, and what that is for one patch of the stack.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use super::{Refresh, result};
use crate::base::{Error, RelPath, Result};
use crate::edit::{Splice, kept_lines};
use crate::engine::{LineOrigin, Release, Releases, origins};
use crate::plan::{Plan, Step};
use crate::store::Package;
use crate::tree::{Content, Files, Selector, Tree, hash_of, text_of, with_text};

type File = Option<Rc<Content>>;

impl Refresh<'_> {
    /// The files that are not as the patches or the installer left them. The package is given the
    /// originals of those that it has none of.
    pub(super) fn hand_edits(
        &self,
        package: &mut Package,
        python: &Path,
        notes: &mut Vec<String>,
    ) -> Result<Files> {
        let (name, record) = (package.package().to_owned(), package.installers_record()?);
        let listed: HashMap<_, _> = record.iter().flat_map(|all| all.files_of(&name)).collect();
        let (mut releases, mut paths) = (Releases::new(python, self.offline), BTreeSet::new());
        releases.add(&[&name], self.against.clone())?;
        match (&record, releases.trees().first()) {
            (Some(_), _) => paths.extend(package.audit()?.into_iter().map(|(path, _)| path)),
            (None, Some(originals)) => paths.extend(originals.files()?.into_iter().chain(package.files()?)),
            (None, None) => notes.push("this copy has no RECORD, so only patched files were looked at; --against names the originals of the others".into()),
        }
        paths.extend(package.states.keys().filter(|path| package.has_drifted(path)).cloned());
        let mut edited = Files::new();
        for path in paths.into_iter().filter(|path| !self.exclude.has_file_of(&name, path)) {
            // Neither a cached release nor a slimmed image has the libraries, and a build adds its own.
            if path.extension() == Some("so")
                && !(listed.contains_key(&path) && package.install.has(&path))
            {
                continue;
            }
            let (file, shown) = (package.on_disk(&path)?, package.name_of(&path));
            let cannot = |why: &str| {
                Error::refused(format!("{shown} {why}")).advise("leave it out with --exclude")
            };
            if !package.states.contains_key(&path) {
                if listed.contains_key(&path) && releases.trees().is_empty() {
                    let version = package.version().ok_or_else(|| {
                        cannot(
                            "is edited, and this copy states no version to fetch its original by",
                        )
                    })?;
                    releases
                        .add(&[&name], [Release::Published(Selector::Exact(version.public()))])?;
                }
                let is_new = record.is_some() && !listed.contains_key(&path);
                let original = if is_new { None } else { releases.trees()[0].read(&path)? };
                let vouched = listed.get(&path).map(|hash| hash.trim_end_matches('='));
                if hash_of(&original) == hash_of(&file) {
                    continue;
                } else if record.is_some()
                    && vouched != hash_of(&original).map(|hash| hash.for_record()).as_deref()
                {
                    let error = Error::refused(format!(
                        "{shown} is edited, and by RECORD it did not come from {}",
                        releases.trees()[0].location().display()
                    ));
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

/// What the patch at `own` must leave in a file for the whole stack to give the `edited` one. An edit
/// to another patch's lines is refused.
pub fn beneath_later_patches(
    package: &Package,
    plan: &Plan,
    steps: &[Step],
    own: usize,
    path: &RelPath,
    edited: &File,
) -> Result<File> {
    let (original, planned) = (package.read(path)?, result(package, plan, path)?);
    let refusal = |step: usize, line: usize| {
        let (name, file) = (&plan.patches[step].name, package.name_of(path));
        Error::refused(format!("the edit at {file}:{} is in lines that `{name}` changes", line + 1))
            .advise(format!(
                "refresh `{name}` for that edit, with this patch's own edits set aside"
            ))
    };
    let others = || {
        steps
            .iter()
            .enumerate()
            .filter(|(step, files)| *step != own && files.contains_key(path))
            .map(|(step, _)| step)
    };
    if edited.is_none() || planned.is_none() {
        return others().next_back().map_or(Ok(edited.clone()), |step| Err(refusal(step, 0)));
    }
    let (top, origins) = (text_of(&planned), origins(&original, path, steps));
    let (mut splices, mut growth) = (Splice::between(top.text(), text_of(edited).text()), 0);
    let mut numbers = Vec::new();
    for splice in &splices {
        let lines = top.holding(&splice.range);
        numbers.push(lines.start.saturating_add_signed(growth));
        growth += splice.text.lines().count() as isize - lines.len() as isize;
        let author = |line: usize| match origins.get(line) {
            Some(&LineOrigin::Step(step)) if step != own => Some(step),
            _ => None,
        };
        let around = lines
            .start
            .checked_sub(1)
            .and_then(author)
            .filter(|&above| author(lines.end) == Some(above));
        if let Some(step) = if lines.is_empty() { around } else { lines.clone().find_map(author) } {
            return Err(refusal(step, numbers[numbers.len() - 1]));
        }
    }
    let mut file = planned;
    for step in others().rev().filter(|&step| step > own) {
        let [before, after] = steps[step][path].each_ref().map(text_of);
        let kept = kept_lines(&before, &after);
        for (splice, &number) in splices.iter_mut().zip(&numbers) {
            let lines = after.holding(&splice.range);
            let was = |line: usize| kept.get(line).copied().flatten();
            let below_a_line =
                || lines.start.checked_sub(1).map_or(Some(0), |above| Some(was(above)? + 1));
            let start = if lines.is_empty() {
                below_a_line()
                    .or(was(lines.start))
                    .or(Some(before.count()).filter(|_| lines.start == kept.len()))
            } else {
                was(lines.start)
            };
            let start = start.filter(|start| {
                lines.clone().zip(*start..).all(|(line, old)| was(line) == Some(old))
            });
            let start = start.ok_or_else(|| refusal(step, number))?;
            splice.range = before.span(&(start..start + lines.len()));
        }
        file = steps[step][path][0].clone();
    }
    Ok(with_text(&file, &Splice::render(text_of(&file).text(), &splices)))
}
