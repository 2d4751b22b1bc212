//! Seeded random edits in git. Each round trip must give the last commit's tree, and leave the
//! patches that nobody touched as they were.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::git_rig::*;
use crate::site::*;

/// Changes one line of a module in `folder`: it may be one that an earlier patch wrote.
fn edit(site: &Site, folder: &str, random: &mut Rng) {
    let (path, number) =
        (format!("{folder}/vllm/{}.py", ["a", "b"][random.usize(..2)]), random.u32(100..));
    if random.usize(..12) == 0 {
        return site.write(&format!("{folder}/vllm/new_{number}.py"), "NEW = 1\n");
    }
    let text = site.read(&path);
    let mut lines = Vec::from_iter(text.lines().map(String::from));
    let inside = Vec::from_iter((0..lines.len()).filter(|&at| lines[at].contains(" = job")));
    let (at, new) =
        (inside[random.usize(..inside.len().min(8))], format!("    value_{number} = job.size"));
    match random.usize(..5) {
        0 => _ = lines.remove(at),
        1 | 2 => lines[at] = new,
        _ => lines.insert(at, new),
    }
    site.write(&path, lines.join("\n") + "\n");
}

/// Captures five patches, of both kinds. An edit that is work for `refresh` is taken back.
fn stack(random: &mut Rng) -> Site {
    let (site, mut series) = (released(), String::new());
    for number in 0..5 {
        let name = format!("p{number}.{}", ["toml", "patch"][random.usize(..2)]);
        (0..random.usize(1..3)).for_each(|_| edit(&site, "site", random));
        if site.run(&format!("capture --output set/{name}")).code == Some(0) {
            series += &format!("# About p{number}.\n{name}\n");
        }
        site.write("set/series", format!("# Ours.\n\n{series}"));
        site.shell("rm -r site/vllm").exits(0);
        site.install(
            "site/vllm",
            "0.35.0",
            &[("__init__.py", ""), ("a.py", &module(&[])), ("b.py", &module(&[]))],
        );
        site.ok("sync set");
    }
    site.ok("rollback");
    site
}

/// Amends, splits, squashes, reorders or drops, and gives up where git has a conflict.
fn edit_history(site: &Site, random: &mut Rng) {
    let count = site.git("git rev-list --count base..").stdout.trim().parse::<usize>().unwrap();
    let at = random.usize(1..=count.max(1));
    let stop = format!("{at}s/pick/edit/");
    let done = match random.usize(..6) {
        0 | 1 if site.rebase_with(&stop).code == Some(0) => {
            edit(site, "work", random);
            site.git("git add -A; git commit -q --amend; git rebase -X theirs --continue || git rebase --continue")
        }
        2 if site.rebase_with(&stop).code == Some(0) => site.git(
            "git reset -q HEAD~; printf 'y\\nq\\n' | git add -p >/dev/null; git commit -qC ORIG_HEAD
             commit 'The rest' || true; git rebase --continue",
        ),
        3 => site.rebase_with(&format!("{}s/pick/{}/", at.max(2), ["squash", "fixup"][random.usize(..2)])),
        4 => site.rebase_with(&format!("{at}{{h;d}};{}G", random.usize(at..=count.max(1)) + 1)),
        _ => site.rebase_with(&format!("{at}s/pick/drop/")),
    };
    if done.code != Some(0) {
        site.git("git rebase --abort || true; git reset -q --hard; git clean -fdq").exits(0);
    }
}

/// Each commit's diff with its context and without its line numbers, by the patch that it names.
fn diffs(site: &Site) -> BTreeMap<String, String> {
    let log =
        site.git("git log -p --format='%x00%(trailers:key=Vllm-Patch,valueonly)' base..").stdout;
    let commits = log.split('\0').filter_map(|commit| commit.split_once('\n'));
    let is_content =
        |line: &&str| !line.starts_with("@@") && !line.starts_with("index ") && !line.is_empty();
    commits
        .map(|(name, diff)| {
            (name.into(), Vec::from_iter(diff.lines().filter(is_content)).join("\n"))
        })
        .collect()
}

#[test]
fn a_round_trip_gives_the_last_commit_and_keeps_untouched_patches() {
    let seeds = std::env::var("VPATCH_TEST_SEEDS").map_or(16, |count| count.parse().unwrap());
    let (mut revised, mut untouched) = (0, 0);
    for seed in 0..seeds {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let site = stack(random);
        site.bare(TO_GIT).exits(0);
        let (files, before) = (snapshot(&site.path("set")), diffs(&site));
        (0..random.usize(1..4)).for_each(|_| edit_history(&site, random));
        let report = site.bare(&format!("{FROM_GIT} --json")).exits(0).json();
        site.gives_last_commit();

        let (now, after) = (snapshot(&site.path("set")), diffs(&site));
        for (path, (_, text)) in &files {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            // One that requires another may have lost that.
            if before.get(&*name).is_some_and(|diff| after.get(&*name) == Some(diff))
                && !text.contains("requires")
            {
                assert_eq!(now[path].1, *text, "{report}");
                untouched += 1;
            }
            revised += usize::from(now[path].1 != *text && name != "series");
        }
        assert_eq!(now[std::path::Path::new("series")].1.matches("# About").count(), before.len());
    }
    assert!(revised > seeds as usize / 4 && untouched > seeds, "{revised} {untouched}");
}
