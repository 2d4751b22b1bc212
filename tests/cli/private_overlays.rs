//! The overlays that `run` keeps in the cache: they never change, and go when nothing uses them.

use crate::overlay::BLOCK_SIZE;
use crate::run::{shell, site};
use crate::site::*;

fn serve(site: &Site, patch: &str) -> Server {
    site.start(&format!("export PYTHONPATH=$PWD/site; exec $0 run {patch} -- python3 {SERVER}"))
}

fn count(site: &Site) -> usize {
    site.shell("ls -d cache/overlays/*/vllm || true").stdout.lines().count()
}

#[test]
fn no_command_changes_one() {
    let site = site();
    site.install("site/other", "1.0", FILES);
    site.manifest("more", &replace("config.py", "256", "512"));
    site.manifest("theirs", &format!("package = 'other'\n{}", replace("config.py", "16", "8")));
    let mut server = serve(&site, "double.toml");
    let before = snapshot(&site.path("cache"));
    for command in ["apply more.toml", "sync more.toml", "apply theirs.toml", "rollback"] {
        // The overlay says what it is, whatever cache the second command has.
        let line = format!("$0 run double.toml -- env VPATCH_CACHE_DIR=other $0 {command}");
        shell(&site, &line).exits(1).says("private overlay, which never changes");
    }
    shell(&site, "$0 run double.toml -- $0 apply double.toml").exits(0).says("Nothing to do");
    assert_eq!(snapshot(&site.path("cache")), before);
    assert_eq!(server.ask(BLOCK_SIZE), "32");
}

#[test]
fn a_change_of_the_install_makes_a_new_one_and_leaves_the_servers_alone() {
    let site = site();
    let mut server = serve(&site, "double.toml");
    site.edit("config.py", "256", "512");
    let seqs = "from vllm.config import MAX_SEQS; print(MAX_SEQS)";
    assert_eq!(serve(&site, "double.toml").ask(seqs), "512");
    assert_eq!((server.ask(seqs), count(&site)), ("256".into(), 2));
    drop(server);
    shell(&site, "$0 run double.toml -- true").exits(0);
    assert_eq!(count(&site), 1);
}

#[test]
fn a_hand_edit_does_not_run_again_and_is_not_lost() {
    for (file, edit) in [("core/engine.py", "sed -i s/5/7/"), ("config.py", "sed -i s/32/7/")] {
        let site = site();
        shell(&site, &format!("$0 run double.toml -- true; {edit} cache/overlays/*/vllm/{file}"))
            .exits(0);
        let line = format!("$0 run double.toml -- sh -c 'cat ${{PYTHONPATH%%:*}}/vllm/{file}'");
        let run = shell(&site, &line).exits(0).says(&format!("hand edits, in vllm/{file}"));
        assert!(!run.says("is saved as").stdout.contains('7'));
        site.bare("cache prune").exits(0).says("Removed 1 overlay.");
        site.shell(&format!("grep 7 cache/overlays/*/.vllm-patch-overlay/edited-1/vllm/{file}"))
            .exits(0);
    }
}

#[test]
fn a_file_that_a_package_writes_there_stays_and_is_named() {
    let site = site();
    shell(&site, "$0 run double.toml -- sh -c ': >${PYTHONPATH%%:*}/vllm/built.so'").exits(0);
    shell(&site, "$0 run double.toml --strict -- true").exits(0).says("vllm/built.so");
    site.shell("ls cache/overlays/*/vllm/built.so").exits(0);
}

#[test]
fn a_file_that_python_would_import_in_place_of_another_does_not_run() {
    let site = site();
    for (folder, file) in [("vllm/config", "__init__.py"), ("", "os.py")] {
        let add = format!(
            "cd ${{PYTHONPATH%%:*}}; mkdir -p ./{folder}; echo BLOCK_SIZE=7 >./{folder}/{file}"
        );
        shell(
            &site,
            &format!("$0 run double.toml -- sh -c '{add}; : >.vllm-patch-overlay/current/log'"),
        )
        .exits(0);
        assert_eq!(shell(&site, "$0 run double.toml -- bin/show.py").exits(0).stdout, "32\n");
    }
    site.bare("cache prune").exits(0).says("Removed 1 overlay.");
    let left = site.shell("find cache -type f -printf '%f\n' | sort").stdout;
    assert_eq!(left, "__init__.py\nlog\nlog\nos.py\n");
}

#[test]
fn prune_leaves_those_in_use_and_the_releases() {
    let site = site();
    let wheel = site.path(&site.release("0.35.0", FILES));
    site.manifest("eight", &replace("config.py", "16", "8"));
    shell(&site, "$0 run eight.toml -- true").exits(0);
    let folder = shell(&site, "$0 run double.toml -- printenv PYTHONPATH").stdout;
    let folder = folder.split(':').next().unwrap();
    // Each shows in one way only: by the command's lock, by Python's, and by its environment.
    site.write("forget.py", "import os; os.execvpe('sh', ['sh', '-c', 'echo ready; cat'], {})");
    let activate = format!("import runpy; runpy.run_path('{folder}/sitecustomize/__init__.py')");
    site.write("activate.py", format!("{activate}; print('ready', flush=True); open(0).read()"));
    for user in [
        "PYTHONPATH=site exec $0 run double.toml -- python3 -B forget.py",
        "exec python3 activate.py",
        &format!("PYTHONPATH={folder} exec sh -c 'echo ready; cat'"),
    ] {
        let _server = site.start(user);
        let pruned = site.bare("cache prune --json").exits(0).json();
        assert_eq!((pruned["in_use"][0].as_str(), count(&site)), (Some(folder), 1));
    }
    site.bare("cache prune").exits(0).says("Removed 1 overlay.");
    assert_eq!((site.shell("ls cache/overlays").stdout.as_str(), wheel.exists()), ("", true));
    site.bare("cache prune --releases").exits(0).says("1 release");
    assert!(!wheel.exists());
    assert_eq!(site.bare("cache dir").stdout, format!("{}\n", site.path("cache").display()));
}

#[test]
fn old_ones_go_by_themselves() {
    let site = site();
    let _server = serve(&site, "double.toml");
    let run = |size: usize| {
        site.manifest("size", &replace("config.py", "16", &size.to_string()));
        shell(&site, "$0 run size.toml -- true").exits(0);
    };
    (100..110).for_each(run);
    assert_eq!(count(&site), 8 + 1);
    site.shell("touch -d '15 days ago' cache/overlays/*").exits(0);
    run(109);
    assert_eq!(count(&site), 1 + 1);
}

#[test]
fn runs_that_race_with_prune_start_patched_or_not_at_all() {
    let site = site();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..30).for_each(|_| drop(site.bare("cache prune").exits(0))));
        for _ in 0..6 {
            let run = shell(&site, "$0 run double.toml -- bin/show.py");
            assert_eq!(run.stdout, if run.code == Some(0) { "32\n" } else { "" });
        }
    });
}

#[test]
fn a_folder_that_others_can_write_to_is_not_used() {
    let site = site();
    site.shell("mkdir -p cache; mkdir -m 777 cache/overlays").exits(0);
    let line = "$0 run double.toml -- printenv PYTHONPATH";
    shell(&site, line).exits(0).says("/vllm-patch-");
    shell(&site, &format!("chmod 777 vllm-patch-*; {line}")).exits(3).says("not this user's alone");
    assert_eq!(site.shell("ls cache/overlays").stdout, "");
}
