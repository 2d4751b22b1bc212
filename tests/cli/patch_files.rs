//! What `rebase` and `refresh` keep of the user's patch files. `test_crashes_of_authors.py` kills them.

use crate::site::*;

const REBASE: &str = "rebase p.patch --from 0.35.0 --to 0.36.0";

fn module(change: (&str, &str)) -> String {
    let def = |n| format!("def f{n}(x):\n    y = x + {n}\n    z = y * {n}\n    return z\n\n\n");
    String::from_iter((1..=6).map(def)).replace(change.0, change.1) + "END = 0\n"
}

fn site() -> Site {
    let (old, new) = (module(("", "")), module(("y * 1", "y * 100")));
    let site = Site::with(&[("a.py", &old)]);
    site.release("0.35.0", &[("a.py", &old)]);
    site.release("0.36.0", &[("a.py", &new)]);
    site.git_diff("p.patch", "", "a.py", &old, &module(("x + 1", "x + 10")));
    site
}

/// Runs `script` in a git repository of the install's files.
fn in_git(site: &Site, script: &str) {
    let start = "rm -rf git; cp -r base git; cd git; git init -q; git config user.name n
        git config user.email n@localhost; commit() { git add -A; git commit -qm $1; }; commit base";
    site.shell(&format!("test -e base || cp -r site base; {start}; {script}")).exits(0);
}

#[test]
fn a_save_during_the_run_is_kept() {
    let site = site();
    // The checks start this Python, after the patch has been read.
    site.write("py", "#!/bin/sh\nsed -i '1i My note' p.patch; exec python3 \"$@\"\n");
    site.shell("chmod +x py").exits(0);
    let unchanged =
        |before: &str| assert_eq!(site.read("p.patch").replace("My note\n", ""), before);
    let before = site.read("p.patch");
    site.bare(&format!("{REBASE} --write --python ./py")).exits(1).says("changed by someone else");
    unchanged(&before);
    site.ok("apply p.patch");
    site.edit("a.py", "x + 10", "x + 11");
    site.untouched("refresh p.patch --python ./py", 1).says("changed by someone else");
    unchanged(&before);
}

#[test]
fn output_overwrites_nothing() {
    let site = site();
    site.write("set/series", "../p.patch\n");
    let rebase = "rebase set --from 0.35.0 --to 0.36.0 --output out";
    site.write("out/p.patch", "Reworked by hand.\n");
    site.bare(rebase).exits(2).says("exists, with other content");
    assert_eq!(snapshot(&site.path("out")).len(), 2);
    site.shell("rm out/p.patch").exits(0);
    site.bare(rebase).exits(0);
    site.bare(rebase).exits(0);
}

#[test]
fn a_link_and_a_mode_stay() {
    let site = site();
    site.shell("mkdir real; mv p.patch real; chmod 640 real/p.patch; ln -s real/p.patch .")
        .exits(0);
    site.bare(&format!("{REBASE} --write")).exits(0);
    site.shell("test -L p.patch; grep -q 100 real/p.patch; stat -c %a real/*").exits(0).says("640");
}

#[test]
fn each_mail_keeps_its_own_change() {
    let site = site();
    in_git(
        &site,
        "sed -i 's/x + 1$/x + 10/' vllm/a.py; commit one; sed -i 's/x + 4$/x + 40/' vllm/a.py
        commit two; git format-patch -2 --stdout >../p.patch",
    );
    site.ok("apply p.patch");
    site.edit("a.py", "x + 10", "x + 11");
    site.ok("refresh p.patch");
    in_git(
        &site,
        "git am -q ../p.patch; git show HEAD~ | grep -q '^+.*x + 11'; git show | grep -q '^+.*x + 40'",
    );
}

#[test]
fn a_rename_stays_one() {
    let site = site();
    in_git(
        &site,
        "git mv vllm/a.py vllm/b.py; sed -i 's/x + 6$/x + 60/' vllm/b.py; commit move; git show >../p.patch",
    );
    site.ok("apply p.patch");
    site.edit("b.py", "x + 60", "x + 61");
    site.ok("refresh p.patch");
    assert!(site.read("p.patch").contains("rename from vllm/a.py"));
    site.bare("diff p.patch --release 0.36.0").exits(0).says("x + 61");
}

#[test]
fn comments_stay_in_an_inline_array_and_above_an_edit_that_goes() {
    let site = site();
    let edit = "{ op = 'replace-once', file = 'a.py', old = \"+ 1\\n    z = y * 1\\n\", new = \"+ 2\\n    z = y * 1\\n\" }";
    site.manifest("inline", &format!("edit = [\n  # Why.\n  {edit},\n]\n"));
    site.bare("rebase inline.toml --from 0.35.0 --to 0.36.0 --write").exits(0).says("carried");
    assert!(site.read("inline.toml").contains("edit = [\n  # Why.\n  { op"));

    let edits = replace("a.py", "x + 2", "x + 20") + &replace("a.py", "END = 0", "END = 1");
    site.manifest("p", &format!("# Of the whole patch.\n\n{edits}"));
    site.ok("apply p.toml");
    site.edit("a.py", "x + 20", "x + 2");
    site.ok("refresh p.toml");
    assert!(site.read("p.toml").contains("# Of the whole patch."));
}

#[test]
fn a_source_file_of_two_patches_is_not_changed_for_one() {
    let site = site();
    site.write("hook.txt", "    print(1)\n");
    for (name, n) in [("a", 1), ("b", 5)] {
        let edit = format!("op = 'insert-after'\nfile = 'a.py'\nanchor = \"x + {n}\\n\"");
        site.manifest(name, &format!("[[edit]]\n{edit}\ntext-file = 'hook.txt'\n"));
    }
    site.ok("sync a.toml b.toml");
    site.edit("a.py", "print(1)", "print(2)");
    site.ok("refresh a.toml").says("b.toml reads hook.txt too");
    assert_eq!(site.read("hook.txt"), "    print(1)\n");
    site.untouched("verify --exact a.toml b.toml", 0);
}

#[test]
fn a_diff_that_a_manifest_reads_is_not_rebased_without_it() {
    let site = site();
    site.manifest("wrapper", "[[edit]]\nop = 'diff'\nsource = 'p.patch'\n");
    site.bare(&format!("{REBASE} --write")).exits(1).says("also a source file of");
}
