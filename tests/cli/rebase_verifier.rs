//! The merges that `rebase` must refuse, and the outcomes that it must not claim.
//! `benches/merge_oracle.py` generates many more.

use crate::site::*;

const REBASE: &str = "rebase series --from 0.34.0 --to site --write";

/// A def with these lines, which are parted by `;` and indented by `>`.
fn def(lines: &str) -> String {
    let line = |line: &str| format!("    {}\n", line.trim().replace('>', "    "));
    let body = String::from_iter(lines.split(';').map(line));
    format!("def finish(self, job):\n    self.begin(job.id)\n{body}    return self.outputs\n")
}

/// The change from `base` to `ours` as a diff and as a captured manifest, with `theirs` installed.
fn sites(base: &str, ours: &str, theirs: &str) -> [Site; 2] {
    ["p.patch", "p.toml"].map(|patch| {
        let site = Site::with(&[("m.py", theirs)]);
        site.release("0.34.0", &[("m.py", base)]);
        site.git_diff("p.patch", "", "m.py", base, ours);
        site.install("edited/vllm", "0.34.0", &[("m.py", base)]);
        site.write("edited/vllm/m.py", ours);
        site.bare("capture --root edited --name p --output p.toml").exits(0);
        site.write("series", format!("{patch}\n"));
        site
    })
}

#[track_caller]
fn conflicts(base: &str, ours: &str, theirs: &str) {
    modules_conflict(&def(base), &def(ours), &def(theirs), "");
}

/// `other` is a second module of the new release.
#[track_caller]
fn modules_conflict(base: &str, ours: &str, theirs: &str, other: &str) {
    for site in sites(base, ours, theirs) {
        site.write("site/vllm/other.py", other);
        let run = site.bare(REBASE);
        assert_eq!(run.code, Some(1), "{ours} | {theirs} | {}", site.read("series"));
        run.says("in conflict");
    }
}

#[track_caller]
fn gives(base: &str, ours: &str, theirs: &str, result: &str, words: &str) {
    for site in sites(&def(base), &def(ours), &def(theirs)) {
        site.bare(REBASE).exits(0).says(words);
        site.ok("sync series");
        assert_eq!(site.file("m.py"), def(result));
    }
}

#[test]
fn a_statement_that_upstream_has_somewhere_else_is_neither_merged_nor_repeated() {
    let (base, ours) = ("self.send(); self.drop()", "self.free(job); self.send(); self.drop()");
    for theirs in [
        "self.send(); self.drop(); self.free(job)",
        "if job.aborted:; >self.free(job); self.send(); self.drop()",
        "if job.done:; >return None; self.free(job); self.send(); self.drop()",
        "self.send(); self.drop(); self.free(job, now=True)",
    ] {
        conflicts(base, ours, theirs);
    }
    conflicts(
        "self.sync(0); self.send()",
        "self.sync(7); self.send()",
        "self.sync(7); self.sync(0); self.send()",
    );
}

#[test]
fn a_change_does_not_go_to_a_new_twin_of_its_statement() {
    let theirs = "self.sync(9); self.send(); self.drop(); self.sync(0)";
    conflicts(
        "self.sync(0); self.send(); self.drop()",
        "self.sync(7); self.send(); self.drop()",
        theirs,
    );
}

#[test]
fn a_change_that_upstream_has_in_another_layout_is_merged_upstream() {
    let theirs = "self.send(); # Why.; self.free(; >job,; >\"all\",; ); self.drop()";
    gives(
        "self.send(); self.drop()",
        "self.send(); self.free(job, 'all'); self.drop()",
        theirs,
        theirs,
        "merged upstream",
    );
}

#[test]
fn quotes_prefixes_and_commas_are_code() {
    for (old, new) in
        [("f\"ls {job}\"", "f\"ls '{job}'\""), ("(1)", "(1,)"), ("'{job}'", "f'{job}'")]
    {
        let call = |first, wait| format!("self.run({first}, wait={wait})");
        gives(&call(old, 5), &call(new, 5), &call(old, 9), &call(new, 9), "carried");
        gives(&call(old, 5), &call(old, 9), &call(new, 5), &call(new, 9), "");
    }
}

#[test]
fn order_is_kept() {
    conflicts(
        "self.run(['cc', 'a.c'])",
        "self.run(['cc', '-O', '1', 'a.c'])",
        "self.run(['cc', '-O', '2', 'a.c'])",
    );
    let base = "self.load(); self.check(); self.plan(); self.send(); self.drop()";
    let moved = "self.check(); self.plan(); self.send(); self.drop(); self.load()";
    let added = "self.load(); self.check(); self.plan(); self.log(job); self.send(); self.drop()";
    conflicts(base, moved, added);
    conflicts(base, added, moved);
    conflicts(base, moved, "self.check(); self.plan(); self.send(); self.drop()");
}

#[test]
fn a_new_condition_is_carried_and_named() {
    let (base, ours) =
        ("self.send(job); self.drop(job)", "self.send(job); self.log(); self.drop(job)");
    let under = |lines: &str| format!("if job.live:; >{}", lines.replace("; ", "; >"));
    gives(base, ours, &under(base), &under(ours), "now under `if job.live:`");
    let after = |lines: &str| format!("if job.done:; >return None; {lines}");
    gives(base, ours, &after(base), &after(ours), "after a `return` under `if job.done:`");
    conflicts(&under(base), &under(ours), base);
}

#[test]
fn a_guard_that_holds_by_chance_is_not_believed() {
    let site = Site::with(&[("m.py", &def("self.wait(; >5,; ); self.drop()"))]);
    site.release("0.34.0", &[("m.py", &def("self.load(; ); self.wait(5); self.drop()"))]);
    let guard = "already-contains = \"    )\\n    self.drop()\"";
    site.manifest("p", &(replace("m.py", "    self.wait(5)\n", "") + guard));
    site.write("series", "p.toml\n");
    site.bare(REBASE).exits(0).says("carried");
    site.ok("sync series");
    assert_eq!(site.file("m.py"), def("self.drop()"));
}

#[test]
fn an_import_under_type_checking_is_not_the_patchs() {
    let module =
        |import, value| format!("import typing\n{import}\n\ndef f(x):\n    return {value}\n");
    let import = "from decimal import Decimal\n";
    let theirs = format!("if typing.TYPE_CHECKING:\n    {import}");
    for site in sites(&module("", "x"), &module(import, "Decimal(x)"), &module(&theirs, "x")) {
        if site.bare(REBASE).code == Some(0) {
            site.ok("sync series");
            site.shell("cd site/vllm; python3 -Bc 'import m; m.f(1)'").exits(0);
        }
    }
}

#[test]
fn an_edit_that_now_matches_in_another_def_does_not_fit() {
    let module = |first, second| def(first) + &def(second).replace("finish", "decode");
    let site = Site::with(&[("m.py", &module("self.wait(job.limit)", "self.wait(5)"))]);
    site.release("0.34.0", &[("m.py", &module("self.wait(5)", "self.poll()"))]);
    site.manifest("p", &replace("m.py", "wait(5)", "wait(600)"));
    site.write("series", "p.toml\n");
    site.bare(REBASE).exits(1).says("in conflict");
}

#[test]
fn a_diff_that_only_the_old_release_has_is_not_merged_upstream() {
    let site = Site::with(&[("k.py", "A = 1\nWAIT = 5\nB = 1\nC = 2\n")]);
    site.release("0.34.0", &[("k.py", "A = 1\nWAIT = 600\nB = 1\nC = 1\n")]);
    site.git_diff("p.patch", "", "k.py", "A = 1\nWAIT = 5\nB = 1\n", "A = 1\nWAIT = 600\nB = 1\n");
    site.write("series", "p.patch\n");
    site.bare(REBASE).exits(0);
    site.ok("sync series");
    assert_eq!(site.file("k.py"), "A = 1\nWAIT = 600\nB = 1\nC = 2\n");
}

#[test]
fn a_change_that_is_given_up_is_called_so() {
    let theirs = def("self.poll()");
    let [diff, manifest] = sites(&def("self.wait(5)"), &def("self.wait(50)"), &theirs);
    for (site, folder) in [(&diff, "work/p"), (&manifest, "work/p/edit-1")] {
        site.bare(&format!("{REBASE} --workdir work")).exits(1);
        site.write(&format!("{folder}/vllm/m.py"), &theirs);
        let run = site.bare("rebase --continue --workdir work --json").exits(0);
        assert_eq!(run.json()["patches"][0]["outcome"], "given-up");
    }
    assert_eq!(diff.read("series"), "# given up: p.patch\n");
}

#[test]
fn a_patch_is_checked_though_another_is_in_conflict_and_a_lost_edit_is_named() {
    let site = Site::with(&[("a.py", "A = None\n"), ("b.py", "SLOW = 1\nB = 1\n")]);
    site.release("0.34.0", &[("a.py", "A = 1\n"), ("b.py", "FAST = 1\nB = 1\n")]);
    site.manifest("a", &replace("a.py", "A = 1", "A = 2"));
    site.manifest("b", &replace("b.py", "B = 1", "B = FAST"));
    site.write("series", "a.toml\nb.toml\n");
    let json = site.bare(&format!("{REBASE} --json")).exits(1).json();
    assert_eq!(json["patches"][1]["outcome"], "waiting");

    let edits = replace("b.py", "B = 1", "B = 2") + &replace("a.py", "A = 1", "A = 2");
    site.manifest("a", &(edits + "required = false"));
    site.write("series", "a.toml\n");
    site.bare(REBASE).exits(0).says("edit 2: it is not required, and is no longer made");
}

#[test]
fn a_name_must_keep_its_meaning_where_the_def_has_moved() {
    let (base, ours) = (def("self.send(job)"), def("self.send(split(job))"));
    let rest = "import os\n\n\ndef stays():\n    return os\n\n\n";
    let ours = format!("from os.path import split\n{rest}{ours}");
    let other = format!("from shlex import split\n\n\n{base}");
    modules_conflict(&format!("{rest}{base}"), &ours, rest, &other);
}

#[test]
fn code_that_upstream_has_only_moved_is_not_removed_upstream() {
    let check = "if job.size == 8:; >raise ValueError('too many')";
    let (base, ours) =
        (def(&format!("self.send(); {check}; self.drop()")), def("self.send(); self.drop()"));
    let helper = def(check).replace("finish", "validate");
    modules_conflict(&base, &ours, &format!("{helper}{ours}"), "");
    modules_conflict(&base, &ours, &ours, &helper);
}

#[test]
fn a_change_does_not_go_to_a_look_alike() {
    let option =
        |name, value| format!("self.add(; >'{name}',; >kind=int,; >count=1,; >value={value},; )");
    conflicts(
        &option("port", 1),
        &option("port", 2),
        &format!("{}; {}", option("port", 8), option("workers", 1)),
    );

    let site = Site::with(&[
        ("c.yaml", "a:\n  m: 1\n  warps: 8\nb:\n  m: 1\n  warps: 4\n"),
        ("m.py", "T = 50\n"),
    ]);
    site.release("0.34.0", &[("c.yaml", "a:\n  m: 1\n  warps: 4\n"), ("m.py", "T = 5\n")]);
    site.write("series", "p.toml\n");
    for edit in [replace("c.yaml", "warps: 4", "warps: 2"), replace("m.py", "T = 5", "T = 15")] {
        site.manifest("p", &edit);
        site.bare(REBASE).exits(1).says("in conflict");
    }
}

#[test]
fn a_new_branch_or_loop_that_changes_the_meaning_is_a_conflict() {
    let arms =
        "if job.big:; >self.run(job); >self.free(job); else:; >self.run(job); >self.free(job)";
    conflicts("self.run(job); self.free(job)", "self.run(job); self.log(); self.free(job)", arms);
    conflicts("self.run(job); self.free(job)", "self.run(job)", arms);
    conflicts(
        "for x in job:; >self.a(x); >self.b(x); >self.c(x)",
        "for x in job:; >self.a(x); >self.b(x); >if x.bad:; >>break; >self.c(x)",
        "for x in job:; >self.a(x); >for y in x:; >>self.b(x); >>self.c(x)",
    );
}

#[test]
fn what_both_sides_add_at_different_places_is_a_conflict() {
    let handlers = |first, last| {
        format!("try:; >self.a(){first}; except KeyError:; >self.b(); >self.c(){last}")
    };
    let new = |body| format!("; except OSError:; >{body}");
    let (ours, theirs) = (new("self.mine()"), new("raise"));
    conflicts(&handlers("", ""), &handlers("", &ours), &handlers(&theirs, ""));
    conflicts("a = 1; b = 2; c = 3", "a = 1; b = 2; c = 3; n = 5", "n = []; a = 1; b = 2; c = 3");
    let list = |items: &str| format!("self.all = [; >{},; ]", items.replace(' ', ",; >"));
    conflicts(&list("1 2 3 4"), &list("1 2 3 9 4"), &list("1 9 2 3 4"));
}

#[test]
fn an_early_return_is_not_put_before_what_upstream_adds_there() {
    let ours = "self.send(job, 1); if job.done:; >return None; self.drop()";
    conflicts("self.send(job); self.drop()", ours, "self.send(job); self.free(job); self.drop()");
}

#[test]
fn an_item_that_upstream_may_have_renamed_is_not_removed_upstream() {
    conflicts(
        "self.all = {'a', 'old', 'z'}",
        "self.all = {'a', 'z'}",
        "self.all = {'a', 'new', 'z'}",
    );
}
