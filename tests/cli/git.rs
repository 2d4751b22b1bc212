//! `to-git` and `from-git` on a stack.

use crate::git_rig::*;
use crate::site::*;

const MAIL: &str = "From 1234567 Mon Sep 17 00:00:00 2001\nFrom: =?UTF-8?q?T=C3=A9st?= <t@localhost>\n\
    Date: Tue, 1 Sep 2026 10:00:00 +0200\nSubject: [PATCH 1/2] Return\n ten\n\nThe reason.\n---\n a.py | 2 +-\n\n";
const MANIFEST: &str = "name = 'two'  # Ours.\ndescription = 'Return twenty'\n\n# Why.\n[[edit]]\nop = 'replace-one-of'\nfile = 'a.py'\n\
    one-of = [\n  { old = 'yield 2', new = 'yield 20' },  # 0.30\n  { old = 'return 2', new = 'return 20' },\n]\n";
const SERIES: &str = "# Production.\n\n# About one.\none.patch -p1\ntwo.toml\noff.toml\n\n# About three.\nthree.patch  # mine\n";

fn site() -> Site {
    let site = released();
    site.git_diff(
        "set/one.patch",
        MAIL,
        "a.py",
        &module(&[]),
        &module(&[("return 0", "return 10")]),
    );
    site.write("set/two.toml", MANIFEST);
    site.manifest("off", &format!("when-env = 'DEBUG'\n{}", replace("b.py", "END = 0", "END = 1")));
    site.git_diff(
        "set/three.patch",
        "",
        "b.py",
        &module(&[]),
        &module(&[("return 3", "return 30")]),
    );
    site.write("set/series", SERIES);
    site.shell("mv off.toml set").exits(0);
    site
}

fn in_git() -> Site {
    let site = site();
    site.bare(TO_GIT).exits(0).says("off: it has no commit").says("3 commits");
    site
}

#[test]
fn each_patch_is_a_commit_with_its_author_and_message() {
    let site = in_git();
    let log = site.git("git status --short; git log --reverse --format='%an|%at|%B' base..").stdout;
    let wanted = "Tést|1788249600|Return ten\n\nThe reason.\n\nVllm-Patch: one\n\n\
        vllm-patch|946684800|Return twenty\n\nVllm-Patch: two\n\nvllm-patch|946684800|three\n\nVllm-Patch: three\n\n";
    assert_eq!(log, wanted);
    site.gives_last_commit();
    let before = snapshot(&site.path("set"));
    site.bare(FROM_GIT).exits(0).says("Nothing to change");
    assert_eq!(snapshot(&site.path("set")), before);
    site.bare(TO_GIT).exits(2).says("work exists");
}

#[test]
fn the_commits_are_the_same_from_a_patched_install_and_with_any_settings() {
    let site = in_git();
    site.ok("sync set");
    site.write("hooks/post-checkout", "#!/bin/sh\nexit 1\n");
    site.write("config", "[core]\nautocrlf = true\nhooksPath = ../hooks\n[commit]\ngpgSign = true\n[diff]\nnoprefix = true\n[log]\nshowSignature = true\n[i18n]\nlogOutputEncoding = UTF-16\n[status]\nshowUntrackedFiles = no\n");
    site.shell(
        "export GIT_CONFIG_GLOBAL=$PWD/config GIT_DIR=/nowhere GIT_AUTHOR_DATE='1 Jan 2020'
         $0 to-git set --root site --output other; $0 from-git other --into set | grep Nothing
         unset GIT_DIR; test $(git -C work rev-parse HEAD) = $(git -C other rev-parse HEAD)",
    )
    .exits(0);
}

#[test]
fn a_changed_patch_is_revised_and_the_others_keep_their_bytes() {
    let site = in_git();
    let [one, three] = ["set/one.patch", "set/three.patch"].map(|path| site.read(path));
    site.git("sed -i 's/return 20/return 21/' vllm/a.py; git commit -qa --fixup HEAD~; git rebase -qi --autosquash base").exits(0);
    site.bare(&format!("{FROM_GIT} --dry-run"))
        .exits(0)
        .says("+  { old = 'return 2', new = \"return 21\" },");
    assert_eq!(site.read("set/two.toml"), MANIFEST);
    site.bare(FROM_GIT).exits(0).says("two    revised");
    assert_eq!(site.read("set/two.toml"), MANIFEST.replace("'return 20'", "\"return 21\""));
    assert_eq!(
        [site.read("set/one.patch"), site.read("set/three.patch"), site.read("set/series")],
        [one, three, SERIES.into()]
    );

    // The repository knows the series as it is now.
    site.git("sed -i 's/return 10/return 11/' vllm/a.py; git commit -qa --fixup HEAD~2; git rebase -qi --autosquash base").exits(0);
    site.bare(FROM_GIT).exits(0);
    assert!(site.read("set/one.patch").starts_with(MAIL));
    site.gives_last_commit();
}

#[test]
fn the_series_follows_the_commits() {
    let site = in_git();
    site.rebase_with("1{h;d};3G").exits(0);
    site.git("git mv vllm/b.py vllm/c.py; commit 'Move b: away\n\n--- not a diff'").exits(0);
    site.bare(FROM_GIT).exits(0).says("move-b-away");
    let wanted = "# Production.\n\ntwo.toml\noff.toml\n# About three.\nthree.patch  # mine\n\n# About one.\none.patch -p1\nmove-b-away.patch\n";
    assert_eq!(site.read("set/series"), wanted);
    assert!(site.read("set/move-b-away.patch").contains("\nrename to vllm/c.py\n"));
    site.gives_last_commit();
    site.git("git checkout -q HEAD~; git am -q ../set/move-b-away.patch; git diff --quiet patches; git checkout -q patches").exits(0);

    site.rebase_with("1d;3d").exits(0);
    site.bare(FROM_GIT).exits(0).says("set/two.toml (not deleted)");
    let wanted = wanted.replace("two.toml\n", "").replace("one.patch", "# dropped: one.patch");
    assert_eq!(site.read("set/series"), wanted);
    assert_eq!(site.read("set/two.toml"), MANIFEST);
}

#[test]
fn unfinished_work_and_a_changed_patch_are_refused() {
    let site = in_git();
    site.git("echo 'X = 1' >>vllm/a.py; commit more").exits(0);
    let before = snapshot(&site.path("set"));
    site.write("work/vllm/new.py", "");
    site.bare(FROM_GIT).exits(1).says("not committed: vllm/new.py");
    site.git("rm vllm/new.py").exits(0);
    site.rebase_with("2s/pick/edit/").exits(0);
    site.bare(FROM_GIT).exits(1).says("a rebase is under way");
    site.git("git rebase --abort").exits(0);
    site.write("set/two.toml", format!("{MANIFEST}# Later.\n"));
    site.bare(FROM_GIT).exits(1).says("`two` has changed");
    site.write("set/two.toml", MANIFEST);
    assert_eq!(snapshot(&site.path("set")), before);
}

#[test]
fn a_later_manifest_gets_new_anchors_and_loses_a_requirement_that_is_gone() {
    let site = released();
    site.manifest("low", &replace("a.py", "return 1", "return 10"));
    let insert = "[[edit]]\nop = 'insert-before'\nfile = 'a.py'\nanchor = \"    return 10\\n\"\ntext = \"    log(job)\\n\"\n";
    site.manifest("high", &format!("requires = 'low'\n# Why.\n{insert}"));
    site.write("set/series", "../low.toml\n../high.toml\n");
    site.bare(TO_GIT).exits(0);
    site.git(
        "sed -i 's/return 10/return 1/' vllm/a.py; git reset -q base; git commit -qaC ORIG_HEAD",
    )
    .exits(0);
    site.bare(FROM_GIT).exits(0).says("it now requires nothing");
    let high = site.read("high.toml");
    assert!(
        high.contains("# Why.\n[[edit]]\nop = 'insert-before'")
            && high.matches("[[edit]]").count() == 1,
        "{high}"
    );
    site.gives_last_commit();
}

#[test]
fn a_nested_series_is_spelled_out_only_if_it_must_be() {
    let site = site();
    site.write("set/base.series", "one.patch -p1\ntwo.toml\n");
    site.write("set/series", "base.series --allow import\nthree.patch\n");
    site.bare(TO_GIT).exits(0);
    site.rebase_with("1{h;d};2{H;d};3G").exits(0);
    site.bare(FROM_GIT).exits(0);
    assert_eq!(site.read("set/series"), "three.patch\nbase.series --allow import\n");
    site.rebase_with("2d").exits(0);
    site.bare(FROM_GIT).exits(0).says("listed one by one");
    assert_eq!(site.read("set/series"), "three.patch\ntwo.toml --allow import\n");
    assert_eq!(site.read("set/base.series"), "one.patch -p1\ntwo.toml\n");
}

#[test]
fn loose_patches_of_two_packages_get_a_series() {
    let site = released();
    site.install("site/other", "1.0", &[("__init__.py", "N = 1\n")]);
    site.manifest("p", &format!("package = 'other'\n{}", replace("__init__.py", "1", "2")));
    site.manifest("q", &replace("a.py", "return 1", "return 10"));
    site.ok("to-git p.toml q.toml --output work");
    site.git("echo 'M = 1' | tee -a vllm/b.py >>other/__init__.py; commit Both").exits(0);
    site.bare(FROM_GIT).exits(0);
    assert_eq!(
        site.read("set/series"),
        "../p.toml\n../q.toml\nboth.patch --package other\nboth-2.patch\n"
    );
    site.ok("sync set");
    assert_eq!(site.read("site/other/__init__.py"), "N = 2\nM = 1\n");
}

#[test]
fn lines_keep_the_conditions_of_their_patch() {
    let site = site();
    let both = module(&[("return 1", "return 11"), ("return 6", "return 66")]);
    site.git_diff("set/old.patch", "", "b.py", &module(&[]), &both);
    site.write("set/series", "one.patch\nold.patch --versions '<0.36' --unless-env NO\n");
    site.bare(TO_GIT).exits(0);
    site.git("sed -i 's/return 66/return 6/' vllm/b.py; git commit -qa --amend; git checkout -q HEAD@{1} .; commit Half").exits(0);
    site.bare(FROM_GIT).exits(0);
    assert!(site.read("set/series").ends_with("half.patch --versions '<0.36' --unless-env NO\n"));

    site.rebase_with("2s/pick/fixup/").exits(0);
    site.bare(FROM_GIT).exits(1).says("lines of `old`").says("other conditions");
    site.bare(&format!("{FROM_GIT} --force")).exits(0).says("warning");
    site.gives_last_commit();
}

#[test]
fn a_commit_that_comes_back_gets_its_patch_again() {
    let site = site();
    site.write("set/series", "one.patch\ntwo.toml --unless-env NO\n");
    site.bare(TO_GIT).exits(0);
    site.git("git checkout -q HEAD~").exits(0);
    site.bare(FROM_GIT).exits(0).says("HEAD is detached");
    site.git("git checkout -q patches").exits(0);
    site.bare(FROM_GIT).exits(0);
    assert_eq!(site.read("set/series"), "one.patch\ntwo.toml --unless-env NO\n");
}

#[test]
fn other_releases_get_what_they_got() {
    let site = released();
    site.release(
        "0.36.0",
        &[("a.py", &module(&[("return 2", "yield 2")])), ("b.py", &module(&[]))],
    );
    site.manifest("low", &replace("a.py", "first_1 = job.tokens", "first_1 = job.ids"));
    let quoting =
        replace("a.py", "ids\n    second_1 = job.blocks", "ids\n    second_1 = job.slots");
    site.manifest(
        "high",
        &format!("{quoting}versions = '<0.36'\n{}", replace("a.py", "return 1", "return 10")),
    );
    site.write("set/two.toml", MANIFEST);
    site.write("set/series", "../low.toml\n../high.toml\ntwo.toml\n");
    let there = || site.bare("diff set --release 0.36.0").exits(0).stdout;
    let before = there().replace("job.ids", "job.all");
    site.bare(TO_GIT).exits(0);
    site.git(
        "for n in 2 1 0; do git checkout -q patches~$n .; sed -i 's/job.ids/job.all/; s/return 20/return 2/' vllm/a.py
           test $n != 2 || { git checkout -q --detach; git reset -q --soft base; }
           test $n != 0 || echo 'B = 1' >vllm/new.py; git add -A; git commit -qC patches~$n; done",
    )
    .exits(0);
    site.bare(FROM_GIT).exits(0).says("stays for the other releases").says("new edits");
    site.gives_last_commit();
    assert!(there().starts_with(&before), "{}", there());
}

#[test]
fn a_switched_off_patch_that_no_longer_fits_is_named() {
    let site = in_git();
    site.git("sed -i 's/END = 0/END = 5/' vllm/b.py; git commit -qa --fixup HEAD~2; git rebase -qi --autosquash base").exits(0);
    site.bare(FROM_GIT).exits(0).says("with every patch switched on");
}
