//! Reads a range of commits: each one's message, and what it does to each package.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::TRAILER;
use crate::base::{Error, Finding, RelPath, Result, refused};
use crate::diff::{ChangeSet, FileChange, Message, is_native};
use crate::tree::{Git, GitTree};

/// The files by which git knows that it is in the middle of something.
const UNDER_WAY: [(&str, &str); 5] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or `git am`"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];
/// The most files that one message names.
const MOST_NAMED: usize = 20;

/// The old name of each file that is renamed.
type Renames = BTreeMap<RelPath, RelPath>;

/// What one commit does to one package.
pub struct Commit {
    /// Without the lines that name patches.
    pub message: Message,
    /// The patches that its message names. There are several after a squash.
    pub names: Vec<String>,
    /// The index of the package.
    pub tree: usize,
    pub changes: ChangeSet,
    pub renames: Renames,
}

pub struct History<'a> {
    pub git: &'a Git,
    pub trees: &'a [GitTree],
    /// Whether a file, by its path in the repository, is to be left out.
    pub is_excluded: &'a dyn Fn(&str) -> bool,
    pub findings: Vec<Finding>,
}

impl History<'_> {
    /// Refuses work that the commits up to `last` lack.
    pub fn refuse_unfinished(&self, last: &str) -> Result<()> {
        let folder = self.git.folder.display();
        for (file, what) in UNDER_WAY {
            if self.git.own_file(file)?.exists() {
                return Err(
                    refused!("a {what} is under way in {folder}").advise("finish it, or abort it")
                );
            }
        }
        let is_bare = self.git.text(&["rev-parse", "--is-bare-repository"])? == "true";
        if is_bare || self.git.commit("HEAD").ok().as_deref() != Some(last) {
            return Ok(());
        }
        let flags = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
        ];
        let status = self.git.text(&flags)?;
        let is_work = |(state, path): &(&str, &str)| {
            let is_code =
                |(_, own): (usize, RelPath)| !own.is_backup() && own.extension() != Some("pyc");
            !(self.is_excluded)(path) && (*state != "?? " || self.place(path).is_some_and(is_code))
        };
        let work = status.split('\0').filter_map(|line| line.split_at_checked(3)).filter(is_work);
        let paths = BTreeSet::from_iter(work.map(|(_, path)| path.to_owned()));
        if paths.is_empty() {
            return Ok(());
        }
        let error = refused!("{folder} has work that is not committed: {}", listed(&paths));
        Err(error.advise("commit it, or stash it"))
    }

    /// The package that a path of the repository is in, and the path there.
    fn place(&self, path: &str) -> Option<(usize, RelPath)> {
        let own = |tree: &GitTree| RelPath::parse(path.strip_prefix(&tree.prefix)?).ok();
        self.trees.iter().enumerate().find_map(|(index, tree)| Some((index, own(tree)?)))
    }

    /// The commits after `first` up to `last`, along their first parents. Those that change no
    /// package are left out.
    pub fn read(&mut self, first: &str, last: &str) -> Result<Vec<Commit>> {
        let (format, range) =
            ("--format=%x00%H%x00%P%x00%an <%ae>%x00%aD%x00%B%x00", format!("{first}..{last}"));
        let log = self.git.text(&[
            "rev-list",
            "--first-parent",
            "--reverse",
            "--encoding=UTF-8",
            format,
            &range,
        ])?;
        let (mut commits, mut previous, mut outside) = (Vec::new(), first, BTreeSet::new());
        for (_, hash, parents, author, date, text) in log.split('\0').tuples() {
            let (names, lines): (Vec<_>, Vec<_>) =
                text.lines().partition(|line| line.starts_with(TRAILER));
            let text = lines.iter().map(|line| line.trim_end()).join("\n").trim().to_owned();
            let message = Message { author: Some(author.into()), date: Some(date.into()), text };
            let title = format!("{hash:.10} ({})", message.subject().unwrap_or_default());
            if parents.split(' ').next() != Some(previous) {
                return Err(refused!("the commits do not start from the base: {title} has another parent")
                    .advise("`git rebase` them onto it; or start --range where they fork, and use `rebase --from REPO@REV`"));
            } else if parents.contains(' ') {
                let message = format!("{title} is a merge, and all that it brings in is one patch");
                self.findings.push(Finding::note("merge", message));
            }
            let parts = self.changes(previous, hash, &mut outside)?;
            if parts.is_empty() {
                self.findings.push(Finding::note(
                    "no-change",
                    format!("{title} changes no package, and gives no patch"),
                ));
            }
            for (tree, (changes, renames)) in parts {
                let names =
                    names.iter().map(|line| line[TRAILER.len()..].trim().to_owned()).collect();
                commits.push(Commit { message: message.clone(), names, tree, changes, renames });
            }
            previous = hash;
        }
        if previous != last {
            return Err(refused!("the range ends before it starts"));
        }
        let (native, others): (BTreeSet<_>, _) =
            outside.into_iter().partition(|path| is_native(path));
        if !native.is_empty() {
            let message = format!(
                "the commits change native code, which only a build can put in force: {}",
                listed(&native)
            );
            return Err(Error::refused(message)
                .advise("to go on without it, pass --exclude, as in --exclude 'csrc/**'"));
        } else if !others.is_empty() {
            let message =
                format!("these are outside the package, and in no patch: {}", listed(&others));
            self.findings.push(Finding::note("outside", message));
        }
        Ok(commits)
    }

    /// The changes and renames between two commits, by package. Other paths go into `outside`.
    fn changes(
        &self,
        parent: &str,
        commit: &str,
        outside: &mut BTreeSet<String>,
    ) -> Result<BTreeMap<usize, (ChangeSet, Renames)>> {
        let compare = |flags: [&str; 2]| {
            self.git.text(&["diff-tree", "-r", "-z", flags[0], flags[1], parent, commit])
        };
        let mut parts = BTreeMap::<_, (ChangeSet, Renames)>::new();
        let raw = compare(["--raw", "--no-renames"])?;
        for (about, name) in raw.split('\0').tuples().filter(|(_, name)| !(self.is_excluded)(name))
        {
            let Some((tree, path)) = self.place(name) else {
                outside.insert(name.to_owned());
                continue;
            };
            let fields = about.trim_start_matches(':').split(' ').collect_vec();
            let side = |side: usize| {
                let file = (fields[side] != "000000")
                    .then(|| self.git.file(name, fields[side], fields[side + 2]));
                match file.transpose() {
                    Ok(Some(file)) if file.document().is_none() => {
                        Err(refused!("{name} is not UTF-8 text"))
                    }
                    file => file,
                }
                .map_err(|error| {
                    error.advise("no patch can change it; leave it out with --exclude")
                })
            };
            let change = FileChange { before: side(0)?, after: side(1)? };
            parts.entry(tree).or_default().0.insert(path, change);
        }
        let has_deletion =
            parts.values().flat_map(|(changes, _)| changes.values()).any(|one| one.after.is_none());
        let renames = if has_deletion {
            compare(["--find-renames", "--diff-filter=R"])?
        } else {
            String::new()
        };
        for (_, from, to) in renames.split('\0').tuples() {
            if let Some(((tree, from), (other, to))) = self.place(from).zip(self.place(to))
                && let Some((changes, renames)) = parts.get_mut(&tree).filter(|_| tree == other)
                && changes.contains_key(&from)
                && changes.contains_key(&to)
            {
                renames.insert(to, from);
            }
        }
        Ok(parts)
    }
}

fn listed(paths: &BTreeSet<String>) -> String {
    let more = paths.len().checked_sub(MOST_NAMED).filter(|&more| more > 0);
    paths
        .iter()
        .take(MOST_NAMED)
        .cloned()
        .chain(more.map(|more| format!("and {more} more")))
        .join(", ")
}
