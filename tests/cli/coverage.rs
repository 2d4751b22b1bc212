//! `run --coverage` and `coverage`. `tests/differential` checks each kind of line on each Python.

use serde_json::Value;

use crate::site::*;

const STEP: &str = "import vllm.config, vllm.core.engine as e; e.time.sleep = id; x = e.Engine(); x.result = 1; x.step()";

fn within(def: &str, new: &str) -> String {
    replace("core/engine.py", "self.poll(timeout=5)", new) + &format!("within = \"Engine.{def}\"\n")
}

fn record(site: &Site, patches: &str, code: &str) -> Run {
    site.shell(&format!("$0 run {patches} --root site --coverage lines -- python3 -c '{code}'"))
}

fn verdicts(site: &Site) -> String {
    let json = site.bare("coverage lines --json").exits(0).json();
    let of = |patch: &Value| format!("{}={}", patch["name"], patch["coverage"]).replace('"', "");
    Vec::from_iter(json["patches"].as_array().unwrap().iter().map(of)).join(" ")
}

/// The verdict on a patch with these edits.
fn verdict(edits: &str) -> String {
    let site = Site::with(&[FILES, &[("unused.py", "A = 1\n")]].concat());
    site.manifest("p", edits);
    record(&site, "p.toml", STEP).exits(0);
    verdicts(&site).replace("p=", "")
}

#[test]
fn each_verdict_is_explained() {
    let site = Site::with(&[FILES, &[("unused.py", "A = 1\n")]].concat());
    site.manifest("hot", &replace("config.py", "16", "32"));
    site.manifest("half", &within("step", "if self.result == 2:\n            self.drain()"));
    site.manifest("cold", &within("drain", "self.poll(timeout=6)"));
    site.manifest("unused", &replace("unused.py", "1", "2"));
    site.manifest("data", &add("table.json", "{}\n"));
    site.manifest("off", &format!("when-env = \"UNSET\"\n{}", add("off.py", "A = 1\n")));
    let before = site.snapshot();
    record(&site, "hot.toml half.toml cold.toml unused.toml data.toml off.toml", STEP).exits(0);
    assert_eq!(site.snapshot(), before);
    insta::assert_snapshot!(site.bare("coverage lines --lcov out.info").exits(0).shown(), @r"
    ----- stdout -----
    Patch   Coverage        Lines   Ran in
    hot     ran             1 of 1  python3
    half    partly-ran      1 of 2  python3
    cold    never-ran       0 of 1  -
    unused  never-imported  0 of 1  -
    data    not-observable  0 of 0  -

    half
      vllm/core/engine.py:7: Engine.step ran, and did not get here
          7 |             self.drain()

    cold
      vllm/core/engine.py:11: Engine.drain was never called
         11 |         self.poll(timeout=6)

    unused
      vllm/unused.py:1: the module was never imported
          1 | A = 2

    data
      vllm/table.json: not observable: it is not a Python module
    ----- stderr -----
    warning: cold: its code never ran
    warning: unused: no process imported its code
    ");
    site.bare("coverage lines --strict").exits(1).says("error: cold: its code never ran");
    let lcov = site.read("out.info");
    assert!(lcov.contains("/vllm/core/engine.py\nDA:6,1\nDA:7,0\nLF:2\nLH:1\nend_of_record\n"));
    assert!(lcov.starts_with("TN:hot\nSF:/") && !lcov.contains("table.json"));
}

#[test]
fn what_an_import_runs_does_not_vouch_for_a_function() {
    let top =
        |new: &str| replace("core/engine.py", "import time\n", &format!("import time\n{new}"));
    assert_eq!(verdict(&top("import os\n\n\ndef new():\n    return os.sep\n")), "never-ran");
    assert_eq!(verdict(&(top("LIMIT = 6\n") + &within("drain", "self.poll(LIMIT)"))), "never-ran");
    assert_eq!(verdict(&top("LIMIT = 6\n")), "ran");
    assert_eq!(verdict(&top("import os\n")), "not-observable");
    assert_eq!(verdict(&replace("core/engine.py", "drain(self)", "drain(self, a=1)")), "never-ran");
    assert_eq!(verdict(&replace("core/engine.py", "step(self)", "step(self, a=1)")), "ran");
    let constant = replace("config.py", "16", "32");
    assert_eq!(verdict(&(constant + &within("drain", "self.poll(6)"))), "partly-ran");
}

#[test]
fn a_patch_with_no_line_to_run_is_not_observable() {
    assert_eq!(verdict(&replace("config.py", "MAX_SEQS = 256\n", "")), "not-observable");
    assert_eq!(verdict(&replace("config.py", "MAX_SEQS", "# Why.\nMAX_SEQS")), "not-observable");
    let helper = add("helper.py", "def unused():\n    return 1\n");
    let without_poll = |def: &str| {
        let edit = replace("core/engine.py", "        self.poll(timeout=5)\n", "");
        verdict(&format!("{helper}{edit}within = \"Engine.{def}\"\n"))
    };
    assert_eq!([without_poll("step"), without_poll("drain")], ["not-observable", "never-imported"]);
    let site = Site::new();
    site.manifest("first", &replace("config.py", "16", "32"));
    site.manifest("second", &replace("config.py", "32", "64"));
    record(&site, "first.toml second.toml", STEP).exits(0);
    assert_eq!(verdicts(&site), "first=not-observable second=ran");
    site.bare("coverage lines --strict").exits(0).says("later changes have replaced");
}

#[test]
fn it_is_read_while_the_server_runs_and_starts_anew_afterwards() {
    let site = Site::new();
    site.manifest("p", &within("step", "pass"));
    site.manifest("q", &replace("config.py", "16", "32"));
    let mut server =
        site.start(&format!("exec $0 run p.toml --root site --coverage lines -- python3 {SERVER}"));
    assert_eq!(verdicts(&site), "p=never-imported");
    server.ask("import vllm.core.engine; print()");
    assert_eq!(verdicts(&site), "p=never-ran");
    record(&site, "q.toml", STEP).exits(1).says("other patches is still recording");
    // As `ray start` and `vllm serve` do, a second command with the same patches joins the first.
    record(&site, "p.toml", STEP).exits(0);
    assert_eq!(verdicts(&site), "p=ran");
    drop(server);
    record(&site, "p.toml", "pass").exits(0);
    assert_eq!(verdicts(&site), "p=never-imported");
}

#[test]
fn the_environments_own_sitecustomize_still_runs() {
    let site = Site::new();
    site.manifest("p", &replace("config.py", "16", "32"));
    site.write("own/sitecustomize.py", "import vllm.config\nMARK = 'own'\n");
    let run = "$0 run p.toml --root site --coverage lines -- python3 -c";
    let code = "import sitecustomize; print(sitecustomize.MARK)";
    assert_eq!(site.shell(&format!("PYTHONPATH=own {run} '{code}'")).exits(0).stdout, "own\n");
    assert_eq!(verdicts(&site), "p=ran");
}

#[test]
fn an_incomplete_record_proves_nothing_unused() {
    let site = Site::new();
    site.manifest("p", &within("drain", "pass"));
    site.shell("$0 run p.toml --root site --coverage lines -- true").exits(0);
    site.bare("coverage lines").exits(1).says("no Python process has recorded");

    record(&site, "p.toml", STEP).exits(0);
    site.write("lines", site.read("lines") + "{\"event\": \"li");
    assert_eq!(verdicts(&site), "p=never-ran");
    site.write("lines", site.read("lines") + "\n");
    assert_eq!(verdicts(&site), "p=not-observable");
    site.bare("coverage lines --strict").exits(1).says("1 row of the file cannot be read");

    let edit = format!("open(\"over/vllm/core/engine.py\", \"a\").write(\"#\"); {STEP}");
    record(&site, "p.toml --overlay over", &edit).exits(0);
    site.bare("coverage lines --strict").exits(1).says("engine.py changed as the command ran");
}

#[test]
fn no_other_file_is_written_over() {
    let site = Site::new();
    site.manifest("p", &replace("config.py", "16", "32"));
    site.write("lines", "notes\n");
    record(&site, "p.toml", STEP).exits(2).says("not written over");
    site.bare("coverage lines").exits(2).says("not a coverage file");
    assert_eq!(site.read("lines"), "notes\n");
    site.write("lines", "{\"vllm_patch_coverage\":2,}\n");
    site.bare("coverage lines").exits(2).says("upgrade vllm-patch");
    record(&site, "p.toml", STEP).exits(0);
    site.bare("coverage lines --lcov ./lines").exits(2);
    assert_eq!(verdicts(&site), "p=ran");
}
