//! Has Astral's `ty` check the changed files, before and after.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;

use super::modules::Modules;
use crate::base::{Check, Error, Finding, Lines, RelPath, Result, if_exists, invalid};
use crate::edit::Splice;
use crate::plan::{Draft, Plan};
use crate::python::{Binder, When};

/// The rules about a call's arguments that mean an exception, should the line run.
const ARGUMENTS: &[&str] = &[
    "missing-argument",
    "parameter-already-assigned",
    "positional-only-parameter-as-kwarg",
    "too-many-positional-arguments",
    "unknown-argument",
];
/// It has no packages, so that a finding does not depend on what else is installed.
const EMPTY_ENVIRONMENT: &str = ".environment/lib/python3.13/site-packages";

/// One of `ty`'s findings, in GitLab's format.
#[derive(Deserialize)]
struct Diagnostic {
    check_name: String,
    description: String,
    location: Place,
}

#[derive(Deserialize)]
struct Place {
    path: String,
    positions: Positions,
}

#[derive(Deserialize)]
struct Positions {
    begin: Position,
}

#[derive(Deserialize)]
struct Position {
    line: usize,
}

/// Fails early, and also where there turns out to be nothing to check.
pub fn require_ty() -> Result<()> {
    run(Command::new("ty").arg("--version")).map(drop)
}

/// What `ty` finds in the changed files of `modules`, and does not find in their originals.
pub fn findings(plan: &Plan, [before, after]: &[Modules; 2]) -> Result<Vec<Finding>> {
    let failed = plan.failed_files();
    let changed = Vec::from_iter(
        plan.changed().filter(|(path, _)| path.is_python() && !failed.contains(path)),
    );
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let folder = tempfile::Builder::new().prefix("vllm-patch-types-").tempdir()?;
    fs_err::create_dir_all(folder.path().join(EMPTY_ENVIRONMENT))?;
    let is_code = |path: &&RelPath| matches!(path.extension(), Some("py" | "pyi"));
    let paths = Vec::from_iter(changed.iter().map(|(path, _)| *path));
    lay_out(folder.path(), before, before.files("")?.iter().filter(is_code))?;
    let mut old = diagnostics(folder.path(), before, &paths)?;
    lay_out(folder.path(), after, plan.changed().map(|(path, _)| path).filter(is_code))?;
    let mut new = diagnostics(folder.path(), after, &paths)?;

    let all = new.values().flatten();
    let assignments = all.filter(|one| one.message().starts_with("Unresolved attribute `"));
    let assigned = assignments.map(|one| one.subject().to_owned()).collect();
    let mut findings = Vec::new();
    for (path, draft) in changed {
        let [old, new] = [&mut old, &mut new]
            .map(|all| all.remove(&after.tree.name_of(path)).unwrap_or_default());
        for found in without(old, new, draft)
            .into_iter()
            .filter(|found| is_a_crash(found, &assigned, path, after))
        {
            let message = found.message();
            findings.push(Finding {
                name: message.starts_with("Module ").then(|| found.subject().to_owned()),
                rule: Some(found.check_name.clone()),
                ..super::finding(Check::Type, false, path, found.line(), message.to_owned())
            });
        }
    }
    Ok(findings)
}

impl Diagnostic {
    fn line(&self) -> usize {
        self.location.positions.begin.line
    }

    fn message(&self) -> &str {
        self.description
            .strip_prefix(&format!("{}: ", self.check_name))
            .unwrap_or(&self.description)
    }

    /// The attribute or the argument that it is about. Unlike the message, it names no type, which a
    /// patch may change without changing the fault.
    fn subject(&self) -> &str {
        let quoted = || self.message().split('`').skip(1).step_by(2);
        let is_last = self.message().contains("` has no ");
        (if is_last { quoted().last() } else { quoted().next() }).unwrap_or_default()
    }
}

/// The findings of `new` that `old` lacks. One that is on an unchanged line is paired with one on
/// that very line, so that what is left over is on the lines that the patch wrote.
fn without(mut old: Vec<Diagnostic>, mut new: Vec<Diagnostic>, draft: &Draft) -> Vec<Diagnostic> {
    let Some((original, patched)) = draft.original_document().zip(draft.document()) else {
        return new;
    };
    let splices = Splice::between(original.text(), patched.text());
    let moved = |line: usize| {
        let start = original.span(&(line - 1..line)).start;
        let (above, rest) = splices.split_at(splices.partition_point(|one| one.range.end <= start));
        let is_rewritten = rest.first().is_some_and(|next| next.range.start <= start);
        let growth = above.iter().map(Splice::growth).sum();
        (!is_rewritten).then(|| patched.index(start.saturating_add_signed(growth)) + 1)
    };
    for is_exact in [true, false] {
        new.retain(|found| {
            let is_same = |earlier: &Diagnostic| {
                (&earlier.check_name, earlier.subject()) == (&found.check_name, found.subject())
                    && moved(earlier.line()) == is_exact.then(|| found.line())
            };
            old.iter().position(is_same).map(|index| old.swap_remove(index)).is_none()
        });
    }
    new
}

/// `assigned` are attributes that code gives to objects whose classes do not declare them.
fn is_a_crash(
    found: &Diagnostic,
    assigned: &HashSet<String>,
    path: &RelPath,
    modules: &Modules,
) -> bool {
    let (rule, message) = (&&*found.check_name, found.message());
    // Where only some members of a union are at fault, such as `None`, the code may know better.
    if *rule == "missing-attribute" {
        !message.contains(" in union `") && !assigned.contains(found.subject())
    } else if *rule == "not-callable" {
        !message.contains(" | ")
    } else if *rule == "missing-module-member" {
        // The package's own imports have a check that knows more, and of the others only the
        // standard library's can be resolved.
        let is_judged = |text: &str| {
            let (lines, imports) = (Lines::of(text), modules.parse(path, text).imports);
            imports.iter().any(|import| {
                lines.index(import.at) + 1 == found.line()
                    && import.when < When::Probed
                    && !import.caught.missing_member
                    && import.after.is_none()
                    && import.module.split('.').next() != Some(modules.tree.package())
            })
        };
        message.contains("` has no member `")
            && modules.with_text(path, is_judged).is_ok_and(|is| is == Some(true))
    } else {
        ARGUMENTS.contains(rule)
    }
}

/// Makes these files in `folder` what they are in `modules`.
fn lay_out<'p>(
    folder: &Path,
    modules: &Modules,
    paths: impl Iterator<Item = &'p RelPath>,
) -> Result<()> {
    for path in paths {
        let file = folder.join(modules.tree.name_of(path));
        fs_err::create_dir_all(file.parent().unwrap_or(folder))?;
        let write =
            |text: &str| fs_err::write(&file, with_lazy_names_declared(path, text, modules));
        match modules.with_text(path, write)? {
            Some(written) => written?,
            // One that cannot be read, or has an edit that failed, may have any name.
            None if modules.has(path) => fs_err::write(&file, "def __getattr__(name): ...\n")?,
            None => drop(if_exists(fs_err::remove_file(&file))?),
        }
    }
    Ok(())
}

/// To a type checker, a module with a `__getattr__` has every name, so `envs.VLLM_GONE` would pass.
/// Where it is known which names there are, the def is renamed, and they are added at the end.
fn with_lazy_names_declared(path: &RelPath, text: &str, modules: &Modules) -> String {
    let source = text.contains("def __getattr__").then(|| modules.parse(path, text));
    let Some((at, source)) = source.and_then(|source| Some((source.closed_getattr?, source)))
    else {
        return text.to_owned();
    };
    let lazy = source.names.iter().filter(|(_, (_, binder))| *binder == Binder::Getattr);
    let is_imported =
        |name: &String| source.imports.iter().any(|import| import.member.as_ref() == Some(name));
    let lazy = lazy.filter(|(name, _)| !is_imported(name));
    let names: String = lazy.map(|(name, _)| format!("if eval(''): {name} = eval('')\n")).collect();
    format!("{}_{}\n{names}", &text[..at], &text[at..])
}

/// The findings in those of `paths` that exist, by file.
fn diagnostics(
    folder: &Path,
    modules: &Modules,
    paths: &[&RelPath],
) -> Result<HashMap<String, Vec<Diagnostic>>> {
    let names = Vec::from_iter(
        paths.iter().filter(|path| modules.has(path)).map(|path| modules.tree.name_of(path)),
    );
    let mut by_file = HashMap::<_, Vec<_>>::new();
    if names.is_empty() {
        return Ok(by_file);
    }
    // A file of settings keeps the user's own out.
    fs_err::write(folder.join("ty.toml"), "")?;
    let mut ty = Command::new("ty");
    ty.args(["check", "--config-file=ty.toml", "--python=.environment", "--python-platform=linux"]);
    ty.args(["--output-format=gitlab", "--exit-zero", "--no-progress"]);
    ty.args(["--no-respect-ignore-files", "--"]).args(&names);
    ty.current_dir(folder).env_remove("PYTHONPATH").env_remove("CI_PROJECT_DIR");
    let found: Vec<Diagnostic> =
        serde_json::from_slice(&run(&mut ty)?).map_err(|error| failed(&error))?;
    for one in found {
        by_file.entry(one.location.path.clone()).or_default().push(one);
    }
    Ok(by_file)
}

fn run(ty: &mut Command) -> Result<Vec<u8>> {
    let output = ty.output().map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::invalid(
            "--types needs the type checker `ty`, which is not on PATH",
        )
        .advise("install it with `pip install ty`, or install this tool as 'vllm-patch[types]'"),
        _ => failed(&error),
    })?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(failed(&format_args!("{} {}", output.status, stderr.trim())));
    }
    Ok(output.stdout)
}

fn failed(cause: &dyn std::fmt::Display) -> Error {
    invalid!("cannot check types with `ty`: {cause}").advise("upgrade ty, or leave out --types")
}
