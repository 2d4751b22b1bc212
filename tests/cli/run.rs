//! `run`: a command with an overlay in force.

use crate::overlay::{BLOCK_SIZE, site_with};
use crate::site::*;

/// A site whose package is on PYTHONPATH, with `bin/show.py`, which prints BLOCK_SIZE.
pub fn site() -> Site {
    let site = site_with(&[]);
    site.write("bin/show.py", format!("#!/usr/bin/env python3\n{BLOCK_SIZE}\n"));
    site.shell("chmod +x bin/show.py").exits(0);
    site
}

pub fn shell(site: &Site, script: &str) -> Run {
    site.shell(&format!("export PYTHONPATH=$PWD/site PYTHONDONTWRITEBYTECODE=1; {script}"))
}

#[test]
fn the_streams_the_exit_code_and_the_process_are_the_commands_own() {
    let site = site();
    let before = site.snapshot();
    let run = shell(&site, "$0 run double.toml -- bin/show.py").exits(0).says("applied");
    assert_eq!((run.stdout.as_str(), site.snapshot()), ("32\n", before));
    assert_eq!(shell(&site, "echo in | $0 run double.toml --json -- cat").exits(0).stdout, "in\n");
    shell(&site, "$0 run double.toml -- sh -c 'exit 42'").exits(42);
    let pids = shell(&site, "echo $$; exec $0 run double.toml -- sh -c 'echo $$'").exits(0).stdout;
    assert_eq!(pids.lines().next(), pids.lines().nth(1));
    let masks = "grep -E '^Sig(Ign|Blk)' /proc/self/status";
    let through = shell(&site, &format!("$0 run double.toml -- {masks}")).exits(0);
    assert_eq!(through.stdout, shell(&site, masks).stdout);
}

#[test]
fn two_sets_run_side_by_side_and_children_inherit_theirs() {
    let site = site();
    site.manifest("eight", &replace("config.py", "16", "8"));
    let inner = "$0 run eight.toml -- bin/show.py; sh -c bin/show.py";
    let run = shell(&site, &format!("$0 run double.toml -- sh -c '{inner}' $0")).exits(0);
    assert_eq!(run.stdout, "8\n32\n");
    assert_eq!(
        shell(&site, "stat -c %a cache/overlays; ls cache/overlays | wc -l").stdout,
        "700\n2\n"
    );
}

#[test]
fn it_follows_a_change_of_the_install_and_then_writes_nothing() {
    let site = site();
    let line = "$0 run double.toml --overlay over -- python3 -c 'import vllm.config as c; print(c.BLOCK_SIZE, c.MAX_SEQS)'";
    assert_eq!(shell(&site, line).exits(0).stdout, "32 256\n");
    site.edit("config.py", "256", "1024");
    assert_eq!(shell(&site, line).exits(0).says("built anew").stdout, "32 1024\n");
    let times = "find over -printf '%p %i %C@\n' | sort";
    let before = site.shell(times).stdout;
    shell(&site, line).exits(0);
    assert_eq!(site.shell(times).stdout, before);
}

#[test]
fn a_patch_that_would_not_run_stops_the_command() {
    let site = site();
    site.manifest("missing", &replace("config.py", "nowhere", ""));
    site.manifest("broken", &replace("core/engine.py", "import time", "import time, vllm.gone"));
    site.ok("apply broken.toml --overlay over --allow import");
    shell(&site, "$0 run broken.toml --overlay over --allow import -- true").exits(0);
    for (patch, cause) in [("missing.toml", "anchor"), ("broken.toml --overlay over", "vllm.gone")]
    {
        let run = shell(&site, &format!("$0 run {patch} -- echo started")).exits(1).says(cause);
        assert_eq!(run.stdout, "");
    }
    shell(&site, "$0 run double.toml -- no-such-command").exits(2).says("is not found");
    shell(&site, "$0 run double.toml").exits(2);
}

#[test]
fn a_command_that_would_not_import_the_overlay_is_refused() {
    let site = site();
    site.install("elsewhere/vllm", "0.35.0", FILES);
    site.write("bin/isolated", "#!/usr/bin/env -S python3 -sI\n");
    site.write(
        "bin/outer",
        "#!/bin/sh\nif true; then\n  sh \"$(dirname \"$0\")/inner\" \"$@\"\nfi\n",
    );
    site.write("bin/quoted", "#!/bin/sh\nexport PYTHONPATH='/app:$PYTHONPATH'\nvllm serve\n");
    site.write(
        "bin/notes",
        "cat >env <<-'END'\nPYTHONPATH=/app\nEND\nbin/show.py\nunset PYTHONPATH\n",
    );
    site.write("bin/inner", "python3 -E \\\n  -m vllm.config  # serve\necho ended\n");
    for (command, cause) in [
        ("-- python3 -I bin/show.py", "-I ignores PYTHONPATH"),
        ("-- python3 -W ignore -BE bin/show.py", "-E ignores PYTHONPATH"),
        ("-- bin/isolated", "-I ignores PYTHONPATH"),
        ("-- env -i bin/show.py", "takes it off PYTHONPATH"),
        ("-- env A=1 PYTHONPATH=site bin/show.py", "PYTHONPATH is replaced"),
        ("-- timeout -k 5 10 nice python3 -I bin/show.py", "-I ignores PYTHONPATH"),
        (
            "-- sh -c 'export PYTHONPATH=$PYTHONPATH_EXTRA; vllm serve; echo done'",
            "for `vllm` in its script",
        ),
        ("-- bin/quoted", "PYTHONPATH is replaced"),
        ("--root elsewhere -- bin/show.py", "belongs to another install"),
        ("-- python3 site/vllm/config.py", "-m vllm.config"),
        ("-- sh -c 'export PYTHONPATH=site; bin/show.py'", "PYTHONPATH is replaced"),
        ("-- sh -ec 'unset PYTHONPATH && bin/show.py'", "PYTHONPATH is unset"),
        ("-- bash -o pipefail -c 'PYTHONPATH=site bin/show.py'", "PYTHONPATH is replaced"),
        ("-- bin/outer", "-E ignores PYTHONPATH"),
    ] {
        let run = shell(&site, &format!("$0 run double.toml {command}")).exits(1);
        assert_eq!(run.says("would not import the overlay").says(cause).stdout, "");
    }
    for command in [
        "python3 -Wignore::ImportWarning bin/show.py -I",
        "env A=1 bin/show.py",
        "sh bin/notes",
        "sh -c 'export PYTHONPATH=elsewhere:$PYTHONPATH; bin/show.py'",
        "sh -c 'PYTHONPATH=tools python3 -Ic pass /models/vllm; PYTHONPATH=${PYTHONPATH}:x bin/show.py'",
        "sh -c 'if [ -z \"$PYTHONPATH\" ]; then export PYTHONPATH=x; fi; bin/show.py'",
    ] {
        assert_eq!(
            shell(&site, &format!("$0 run double.toml -- {command}")).exits(0).stdout,
            "32\n"
        );
    }
}

#[test]
fn a_python_that_loses_the_overlay_and_may_not_be_the_server_is_a_warning() {
    let site = site();
    for script in [
        "PYTHONPATH=site bin/show.py | cat",
        "unset PYTHONPATH; python3 -c pass --key=secret & wait",
    ] {
        let run = shell(&site, &format!("$0 run double.toml -- sh -c '{script}'")).exits(0);
        assert!(!run.says("runs without the patches").stderr.contains("secret"));
        shell(&site, &format!("$0 run double.toml --strict -- sh -c '{script}'")).exits(1);
    }
}

#[test]
fn it_wins_over_a_checkout_in_the_current_folder_in_every_child() {
    let site = site();
    site.install("checkout/vllm", "0.35.0", FILES);
    site.write("checkout/show.py", BLOCK_SIZE);
    let child = "import subprocess, sys; subprocess.run([sys.executable, \"-m\", \"show\"])";
    for command in ["python3 show.py", "sh -c 'python3 -m show'", &format!("python3 -c '{child}'")]
    {
        let run = shell(&site, &format!("cd checkout; $0 run ../double.toml -- {command}"));
        assert_eq!(run.exits(0).stdout, "32\n");
    }
}

#[test]
fn a_sitecustomize_that_is_there_still_runs_and_has_the_patches() {
    for file in ["site/sitecustomize.py", "site/sitecustomize/__init__.py"] {
        let site = site();
        site.write(file, "from vllm.config import BLOCK_SIZE as SEEN");
        let code = "import sitecustomize; print(sitecustomize.SEEN)";
        let run = shell(&site, &format!("$0 run double.toml -- python3 -c '{code}'"));
        assert_eq!(run.exits(0).stdout, "32\n");
    }
}
