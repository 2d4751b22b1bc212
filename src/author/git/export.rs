//! `to-git`: makes a repository with a commit for the release, and one for each patch.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Stdio;

use itertools::Itertools;
use serde::Serialize;

use super::record::{Known, Records, Stack};
use super::{BASE, TRAILER};
use crate::base::{Error, Finding, Result, invalid};
use crate::diff::{ChangeSet, File, Message};
use crate::engine::{Run, problems_and_notes};
use crate::patch::{Loader, Patch};
use crate::plan::{Outcome, Plan};
use crate::tree::{Git, Tree};

const BRANCH: &str = "patches";
/// Who made a commit, and when, where the patch does not say. Equal input then gives equal commits.
const NOBODY: &str = "vllm-patch <vllm-patch@localhost>";
const LONG_AGO: i64 = 946_684_800;

/// Nothing was written if a finding is an error.
#[derive(Default, Serialize)]
pub struct Exported {
    /// The patches that have a commit, in order.
    pub commits: Vec<String>,
    #[serde(flatten, serialize_with = "problems_and_notes")]
    pub findings: Vec<Finding>,
}

struct Commit<'a> {
    message: Message,
    tree: &'a dyn Tree,
    changes: ChangeSet,
}

/// `loader` is as it was when it read the `patches`. No check is run, since a stack that fails one
/// is a stack to edit.
pub fn to_git(
    trees: &[&dyn Tree],
    patches: &[Patch],
    loader: Loader,
    folder: &Path,
) -> Result<Exported> {
    if !trees.iter().map(|tree| tree.package()).all_unique() {
        return Err(Error::invalid("a repository is made from one release"));
    } else if folder.read_dir().map_or(folder.exists(), |mut entries| entries.next().is_some()) {
        let error = invalid!("{} exists", folder.display());
        return Err(error.advise("give a new or an empty folder as --output"));
    }
    let run = Run::new(trees.iter().copied(), patches, None)?;
    let mut exported = Exported { findings: run.report().findings(), ..Exported::default() };
    if !run.report().is_ok() {
        return Ok(exported);
    }
    let report = |patch: &Patch| {
        run.plans.iter().flat_map(|plan| &plan.patches).find(|one| one.name == patch.name)
    };
    let is_left_out = |patch: &Patch| {
        report(patch).is_none_or(|one| one.is_passed_over() && one.outcome == Outcome::Skipped)
    };
    let taken = run.patches.iter().copied().filter(|patch| !is_left_out(patch)).collect_vec();
    let mut changes = Vec::new();
    for &tree in trees {
        let (plan, sets) = Plan::with_change_sets(tree, &taken, |_| true)?;
        changes.extend(plan.patches.into_iter().zip(sets).map(|(own, set)| (own.name, tree, set)));
    }
    let (mut commits, mut known) = (Vec::new(), Vec::new());
    for &patch in &run.patches {
        let own = changes.iter().find(|(name, _, set)| *name == patch.name && !set.is_empty());
        let message = message_of(patch);
        known.push(Known::of(patch, own.map(|_| message.text.clone()), is_left_out(patch))?);
        let Some((name, tree, changes)) = own.cloned() else {
            let why = report(patch).map_or("its package is not here".into(), |own| {
                own.reason.clone().unwrap_or(format!("it is {}", own.outcome))
            });
            let note =
                Finding::note("no-commit", format!("it has no commit, and stays as it is: {why}"));
            exported.findings.push(Finding { patch: Some(patch.name.clone()), ..note });
            continue;
        };
        let text = format!("{}\n\n{TRAILER}{name}\n", message.text);
        commits.push(Commit { message: Message { text, ..message }, tree, changes });
        exported.commits.push(name);
    }

    // It is made beside its place, so that a run which fails or is killed leaves no half of it there.
    let folder = std::path::absolute(folder)?;
    let parent = folder.parent().unwrap_or(&folder);
    fs_err::create_dir_all(parent)?;
    let work = tempfile::Builder::new().prefix(".vllm-patch-git-").tempdir_in(parent)?;
    let git = Git::isolated(&work.path().join("new"));
    create(&git, trees, &commits)?;
    let is_loose = patches.iter().all(|patch| patch.lines.is_empty());
    Records {
        packages: trees
            .iter()
            .map(|tree| (tree.package().into(), tree.version().cloned()))
            .collect(),
        diffs: loader.diff_options,
        diff_package: loader.diff_package,
        stacks: vec![Stack {
            base: git.commit(BASE)?,
            patches: known,
            is_loose,
            dropped: Vec::new(),
        }],
    }
    .write(&git)?;
    fs_err::rename(&git.folder, &folder)?;
    Ok(exported)
}

/// A manifest's author is `author` in its `[metadata]`.
fn message_of(patch: &Patch) -> Message {
    let mut message = Message::of(&patch.prose);
    if patch.as_plain_diff().is_none() {
        message.author = patch.metadata.get("author").and_then(|one| one.as_str()).map(Into::into);
        message.text =
            patch.description.iter().chain(&patch.upstream).map(|text| text.trim()).join("\n\n");
    }
    let lines = message.text.lines().filter(|line| !line.starts_with(TRAILER));
    let text = lines.map(str::trim_end).join("\n").trim().replace('\0', "");
    Message { text: if text.is_empty() { patch.name.clone() } else { text }, ..message }
}

fn create(git: &Git, trees: &[&dyn Tree], commits: &[Commit]) -> Result<()> {
    fs_err::create_dir(&git.folder)?;
    git.text(&["init", "--quiet", "--template=", "--initial-branch", BRANCH])?;
    let info = git.folder.join(".git/info");
    fs_err::create_dir_all(&info)?;
    // Whatever the user's settings, git must not convert a file.
    fs_err::write(info.join("attributes"), "* -text -filter -ident -working-tree-encoding\n")?;
    fs_err::write(info.join("exclude"), "__pycache__/\n")?;

    let mut command =
        git.command(&["-c", "core.compression=1", "fast-import", "--quiet", "--done", "--depth=0"]);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = Git::start(command)?;
    let written =
        write_stream(BufWriter::new(child.stdin.take().expect("it is piped")), trees, commits);
    // If git has stopped, its own words say more than the broken pipe.
    match (written, git.finish(child)) {
        (Err(error), _) if error.kind() != crate::base::ErrorKind::Io => Err(error),
        (written, finished) => finished.and(written),
    }?;
    git.text(&["read-tree", "--reset", "-u", "HEAD"]).map(drop)
}

/// Writes what `git fast-import` reads.
fn write_stream(mut out: impl Write, trees: &[&dyn Tree], commits: &[Commit]) -> Result<()> {
    let version = |tree: &dyn Tree| tree.version().map_or(String::new(), |one| format!(" {one}"));
    let text = trees.iter().map(|tree| format!("{}{}", tree.package(), version(*tree))).join(", ");
    write_header(&mut out, &Message { text: text + "\n", ..Message::default() })?;
    for tree in trees {
        // No patch can change a compiled library, and a cached release has none.
        for path in
            tree.files()?.iter().filter(|path| !path.name().split('.').skip(1).contains("so"))
        {
            write_file(&mut out, &tree.name_of(path), &tree.read_if_file(path)?)?;
        }
    }
    writeln!(out, "reset refs/tags/{BASE}\nfrom refs/heads/{BRANCH}")?;
    for Commit { message, tree, changes } in commits {
        write_header(&mut out, message)?;
        // A file may take the place of a folder, so deletions come first.
        for (path, change) in changes.iter().sorted_by_key(|(_, change)| change.after.is_some()) {
            write_file(&mut out, &tree.name_of(path), &change.after)?;
        }
    }
    writeln!(out, "done")?;
    Ok(out.flush()?)
}

fn write_header(out: &mut impl Write, Message { author, date, text }: &Message) -> Result<()> {
    let clean = |part: &str| {
        part.replace(|c: char| c.is_control() || "<>\"".contains(c), "").trim().to_owned()
    };
    let author = author.as_deref().map_or(NOBODY.into(), |author| {
        let (name, address) = author.rsplit_once('<').unwrap_or((author, ""));
        let [name, address] = [name, address].map(clean);
        format!("{} <{address}>", if name.is_empty() { &address } else { &name })
    });
    let time =
        date.as_deref().and_then(|date| mailparse::dateparse(date).ok()).filter(|&time| time > 0);
    writeln!(
        out,
        "commit refs/heads/{BRANCH}\nauthor {author} {} +0000",
        time.unwrap_or(LONG_AGO)
    )?;
    Ok(writeln!(out, "committer {NOBODY} {LONG_AGO} +0000\ndata {}\n{text}", text.len())?)
}

fn write_file(out: &mut impl Write, name: &str, file: &File) -> Result<()> {
    let name = name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let Some(file) = file else { return Ok(writeln!(out, "D \"{name}\"")?) };
    let mode = if file.is_executable() { "100755" } else { "100644" };
    writeln!(out, "M {mode} inline \"{name}\"\ndata {}", file.bytes.len())?;
    Ok(out.write_all(&file.bytes)?)
}
