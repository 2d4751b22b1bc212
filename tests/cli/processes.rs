//! What `status` says is running, and who is told to restart.

use serde_json::Value;

use crate::run::site;
use crate::site::*;

const START_THREAD: &str = "import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start(); time.sleep(0.1); print()";

/// Each process of a report as `PID: PATCHES`, with `!` behind one that needs a restart.
fn processes(run: Run) -> Vec<String> {
    let line = |process: &Value| {
        let names = process["patches"].as_array().map_or("?".into(), |patches| {
            Vec::from_iter(patches.iter().map(|patch| patch["name"].as_str().unwrap())).join(" ")
        });
        let mark = if process["needs_restart"] == true { "!" } else { "" };
        format!("{}: {names}{mark}", process["pid"])
    };
    run.json()["processes"].as_array().into_iter().flatten().map(line).collect()
}

fn running(site: &Site) -> Vec<String> {
    processes(site.ok("status --json"))
}

#[test]
fn a_server_under_run_is_listed_with_its_patches_and_without_its_secrets() {
    let site = site();
    let server = site.start(&format!(
        "PYTHONPATH=$PWD/site API_KEY=secret exec $0 run double.toml -- python3 {SERVER} --api-key secret"
    ));
    assert_eq!(running(&site), [format!("{}: double", server.pid())]);
    site.ok("status").says("Running from the overlay").says("with double");
    for command in ["status -v", "status --json"] {
        assert!(!site.ok(command).shown().contains("secret"));
    }
    site.install("elsewhere/vllm", "0.35.0", FILES);
    site.bare("status --root elsewhere").says("No patch is applied");
    assert_eq!(processes(site.ok("apply double.toml --json")), [""; 0]);
    drop(server);
    assert_eq!(running(&site), [""; 0]);
}

#[test]
fn a_python_that_has_lost_the_overlay_is_shown_without_it() {
    let site = site();
    site.write("start.py", "import os, sys; os.execvpe('python3', ['python3', *sys.argv[1:]], {**os.environ, 'PYTHONPATH': 'site'})");
    let server = site.start(&format!(
        "PYTHONPATH=$PWD/site exec $0 run double.toml -- python3 start.py {SERVER}"
    ));
    assert_eq!(running(&site), [format!("{}: ", server.pid())]);
}

#[test]
fn a_change_in_place_names_those_that_started_before_it_with_what_they_have() {
    let site = site();
    site.manifest("more", &replace("config.py", "256", "512"));
    let serve = || site.start(&format!("PYTHONPATH=site exec python3 {SERVER}"));
    let first = serve();
    site.ok("apply double.toml --strict").says("need a restart").says(&first.pid().to_string());
    let second = serve();
    let [one, two] = [&first, &second].map(Server::pid);
    let sorted = |mut lines: Vec<String>| {
        lines.sort_by_key(|line| !line.starts_with(&format!("{one}:")));
        lines
    };
    assert_eq!(sorted(running(&site)), [format!("{one}: !"), format!("{two}: double")]);
    assert_eq!(site.ok("apply double.toml").stderr, "");
    let both = [format!("{one}: !"), format!("{two}: double!")];
    assert_eq!(sorted(processes(site.ok("rollback --json"))), both);
    assert_eq!(sorted(running(&site)), both);
}

#[test]
fn so_does_a_change_of_a_named_overlay() {
    let site = site();
    let server = site.start(&format!(
        "PYTHONPATH=$PWD/site exec $0 run double.toml --overlay over -- python3 {SERVER}"
    ));
    let outdated = [format!("{}: double!", server.pid())];
    assert_eq!(processes(site.ok("rollback --overlay over --json")), outdated);
    assert_eq!(running(&site), outdated);
}

#[test]
fn a_shell_that_applies_and_then_becomes_the_server_needs_no_restart_until_an_edit() {
    let site = site();
    let mut server = site.start(&format!(
        "export PYTHONPATH=site; sleep 0.1; $0 apply double.toml >&2; exec python3 {SERVER}"
    ));
    server.ask(START_THREAD);
    assert_eq!(running(&site), [format!("{}: double", server.pid())]);
    site.edit("core/engine.py", "5", "6");
    assert_eq!(running(&site), [format!("{}: ?!", server.pid())]);
}

#[test]
fn a_virtualenvs_python_is_found_by_its_path_and_no_other_is_listed() {
    let site = site();
    site.shell("python3 -m venv --without-pip env; mv site/* env/lib/*/site-packages/").exits(0);
    site.install("checkout/vllm", "0.35.0", FILES);
    let server = site.start(&format!("PATH=$PWD/env/bin exec python {SERVER}"));
    let _others = [
        &format!("cd checkout; exec ../env/bin/python {SERVER}"),
        "exec python3 -c 'print(\"ready\", flush=True); open(0).read()'",
        "export VIRTUAL_ENV=$PWD/env; echo ready; exec cat",
    ]
    .map(|script| site.start(script));
    for target in ["--python env/bin/python", "--root env/lib/*/site-packages"] {
        let status = site.shell(&format!("$0 status --json {target}"));
        assert_eq!(processes(status), [format!("{}: ", server.pid())]);
    }
}

#[test]
fn a_worker_with_a_title_in_place_of_its_environment_goes_by_its_parent() {
    let site = site();
    let mut server = site.start(&format!("PYTHONPATH=site exec python3 {SERVER}"));
    let code = "import os; print(os.getpid(), flush=True); open(0).read()";
    let worker = server.ask(&format!(
        "import subprocess; subprocess.Popen(['VLLM::Worker', '-c', '{code}'], executable=sys.executable, env={{'PYTHONHOME': sys.base_prefix}})"
    ));
    // A start is known to a clock tick.
    std::thread::sleep(std::time::Duration::from_millis(50));
    site.ok("apply double.toml").says(&format!("{worker} (")).says(&format!("{} (", server.pid()));
    // Without the note that `apply` has left, the times still tell.
    let status = site.shell("TMPDIR=/nowhere $0 status --json --root site");
    assert!(processes(status).contains(&format!("{worker}: ?!")));
}

#[test]
fn a_program_that_calls_apply_before_it_imports_is_not_told_to_restart() {
    let site = site();
    let code = "import subprocess, sys; subprocess.run([sys.argv[1], \"apply\", \"double.toml\"])";
    let run = site.shell(&format!("PYTHONPATH=site exec python3 -c '{code}' $0"));
    assert_eq!(run.says("Changed").stderr, "");
}
