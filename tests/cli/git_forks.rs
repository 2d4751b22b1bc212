//! A fork moves in: `from-git --range`, and `rebase --from REPO@REV`.

use crate::git_rig::*;
use crate::site::*;

const RANGE: &str = "from-git work --range v0.35.0..mine --into set";

/// A checkout of the release, on a branch of its own.
fn fork() -> Site {
    let site = released();
    site.shell("mkdir -p work/csrc work/tests; cp -r site/vllm work").exits(0);
    site.git("git init -q; touch csrc/k.cu tests/t.py; commit start; git tag v0.35.0; git checkout -qb mine").exits(0);
    site
}

#[test]
fn a_branch_becomes_a_series_and_can_be_written_again() {
    let site = fork();
    site.git(
        "sed -i 's/return 1/return 10/' vllm/a.py; echo x >tests/t.py; commit 'One'
         git checkout -qb side; echo 'S = 1' >vllm/side.py; chmod +x vllm/side.py; commit 'Side'; git checkout -q mine
         sed -i 's/return 10/return 1/' vllm/a.py; commit 'Undo'; git merge -q side
         sed -i 's/return 1/return 11/' vllm/a.py; echo x >csrc/k.cu; commit 'One'",
    )
    .exits(0);
    site.bare(RANGE).exits(1).says("native code").says("csrc/k.cu");
    assert!(!site.path("set").exists());
    let command = format!("{RANGE} --exclude csrc/**");
    site.bare(&command).exits(0).says("in no patch: tests/t.py").says("is a merge");
    let series = "one.patch\nundo.patch\nmerge-branch-side-into-mine.patch\none-2.patch\n";
    assert_eq!(site.read("set/series"), series);
    site.gives_last_commit();

    site.git("mv .git/vllm-patch.json ..").exits(0);
    site.bare(&command).exits(0).says("Nothing to change");
    site.git("sed -i 's/return 11/return 12/' vllm/a.py; git commit -qa --amend; rm .git/vllm-patch.json").exits(0);
    site.bare(&command).exits(1).says("no commit has the change of `one-2`");
    site.git("mv ../vllm-patch.json .git").exits(0);
    site.bare(&command).exits(0).says("one-2  revised");
    assert_eq!(site.read("set/series"), series);
    site.gives_last_commit();
}

#[test]
fn what_no_series_gives_is_refused() {
    let site = fork();
    site.git("printf '\\377' >vllm/blob.bin; commit Blob").exits(0);
    site.bare(RANGE).exits(1).says("vllm/blob.bin is not UTF-8 text");
    site.bare("from-git work --into set").exits(2).says("--range");
    site.git("git checkout -qb next v0.35.0; echo x >tests/t.py; commit Next; git tag v0.36.0")
        .exits(0);
    site.bare("from-git work --range v0.36.0..mine --into set")
        .exits(1)
        .says("do not start from the base");
    site.git("git checkout -q mine; git mv vllm/b.py b; mkdir vllm/b.py; git mv b vllm/b.py/b.py; commit Folder").exits(0);
    site.bare(&format!("{RANGE} --exclude *.bin")).exits(1).says("cannot both be files");
    site.write("set/mine.toml", "");
    site.bare(RANGE).exits(1).says("would leave out mine.toml");
}

#[test]
fn a_pull_request_is_carried_from_its_commit_to_a_release() {
    let site = fork();
    site.git(
        "sed -i 's/first_1 = job.tokens/first_1 = job.ids/' vllm/a.py; commit 'On main'
         sed -i 's/return 1/return 10/' vllm/a.py; echo x >tests/t.py; commit PR; git show >../pr.patch",
    )
    .exits(0);
    site.bare("check pr.patch --release 0.35.0").exits(1);
    site.bare("rebase pr.patch --from work@mine~ --to 0.35.0 --write").exits(0).says("carried");
    site.bare("diff pr.patch --release 0.35.0").exits(0).says("+    return 10");
    site.bare("rebase pr.patch --from work@nothing --to 0.35.0")
        .exits(2)
        .says("no commit `nothing`");
}
