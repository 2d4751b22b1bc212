//! Each command's main job, and its manners.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::site::*;

fn site() -> Site {
    let site = Site::new();
    site.manifest("big", &(replace("config.py", "= 16", "= 32") + &add("new/hook.py", "X = 1\n")));
    site.manifest("few", &replace("config.py", "= 256", "= 8"));
    site
}

#[test]
fn diff_apply_verify_and_roll_back() {
    let site = site();
    std::fs::set_permissions(site.path("site/vllm/config.py"), PermissionsExt::from_mode(0o750))
        .unwrap();
    let original = site.snapshot();
    let diff = site.untouched("diff big.toml", 0).stdout;
    assert_eq!(
        diff,
        "--- a/vllm/config.py\n+++ b/vllm/config.py\n@@ -1,2 +1,2 @@\n-BLOCK_SIZE = 16\n\
         +BLOCK_SIZE = 32\n MAX_SEQS = 256\n\
         --- /dev/null\n+++ b/vllm/new/hook.py\n@@ -0,0 +1,1 @@\n+X = 1\n"
    );
    assert_eq!(site.untouched("apply --dry-run big.toml", 0).stdout, diff);
    site.untouched("check big.toml", 0).says("Would change 2 files");
    site.untouched("verify", 1).says("no patch is applied");

    site.ok("apply big.toml").says(&format!("vllm 0.35.0 at {}", site.path("site/vllm").display()));
    assert_eq!(site.file("config.py"), CONFIG.replace("16", "32"));
    assert_eq!(site.snapshot()[std::path::Path::new("vllm/config.py")].0 & 0o777, 0o750);
    site.untouched("verify big.toml --all", 0);
    site.untouched("verify few.toml", 1).says("`few` is not applied");
    site.untouched("status", 0)
        .says("patched         config.py")
        .says("added           new/hook.py");
    assert_eq!(site.untouched("diff big.toml", 0).stdout, "");

    std::fs::remove_file(site.path("big.toml")).unwrap();
    site.ok("rollback");
    assert_eq!(site.snapshot(), original);
    site.untouched("rollback", 0).says("Nothing to do");
}

#[test]
fn a_second_apply_writes_nothing() {
    let site = site();
    assert_eq!(site.ok("apply big.toml --json").outcomes(), "applied applied");
    assert_eq!(site.untouched("apply big.toml --json", 0).outcomes(), "unchanged unchanged");
}

#[test]
fn one_patch_of_two_is_rolled_back() {
    let (both, one) = (site(), site());
    both.ok("apply big.toml");
    both.ok("apply few.toml");
    both.ok("rollback big");
    one.ok("apply few.toml");
    assert_eq!(both.snapshot(), one.snapshot());
    both.untouched("rollback bog", 0).says("`bog` is not applied");
}

#[test]
fn a_moved_install_rolls_back() {
    let site = site();
    let original = site.snapshot();
    site.ok("apply big.toml");
    site.shell("mv site moved; $0 rollback --root moved/vllm").exits(0);
    assert_eq!(snapshot(&site.path("moved")), original);
}

#[test]
fn record_lists_what_is_on_disk() {
    let site = site();
    site.ok("apply big.toml");
    let check = "import base64, csv, hashlib, pathlib
rows = {path: rest for path, *rest in csv.reader(open('vllm-0.35.0.dist-info/RECORD'))}
for path in filter(pathlib.Path.is_file, pathlib.Path('vllm').rglob('*')):
    data = path.read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')
    assert rows.pop(str(path)) == ['sha256=' + digest, str(len(data))], path
print(*rows)";
    site.write("check.py", check);
    assert_eq!(
        site.shell("cd site; python3 ../check.py").exits(0).stdout,
        "vllm-0.35.0.dist-info/RECORD\n"
    );
}

#[test]
fn json_has_the_hashes_before_and_after_each_edit() {
    let site = site();
    let report = site.ok("apply big.toml few.toml --json").json();
    let (once, twice) = (CONFIG.replace("16", "32"), "BLOCK_SIZE = 32\nMAX_SEQS = 8\n");
    let edit = &report["packages"][0]["patches"][1]["edits"][0];
    assert_eq!([&edit["before"], &edit["after"]], [&json!(sha256(&once)), &json!(sha256(twice))]);
    assert_eq!([&report["ok"], &report["changed"]], [true, true]);
}

#[test]
fn every_command_speaks_json() {
    let site = site();
    for command in [
        "diff big.toml",
        "check big.toml",
        "lock big.toml",
        "apply big.toml",
        "status",
        "verify",
        "rollback",
    ] {
        assert_eq!(site.ok(&format!("{command} --json")).json()["ok"], true, "{command}");
    }
    let error = site.run("apply absent.toml --json").exits(2).json();
    assert_eq!([&error["ok"], &error["error"]["kind"]], [&json!(false), &json!("invalid")]);
    let patches = site.bare("list --json").json()["patches"].take();
    let names: Vec<_> = patches.as_array().unwrap().iter().map(|patch| &patch["name"]).collect();
    assert_eq!(names, ["cache-trace", "precache-gate", "step-timing", "compile-cache-key"]);
}

#[test]
fn the_version_comes_from_the_source_if_there_is_no_dist_info() {
    let site = Site::empty();
    site.write("site/vllm/config.py", CONFIG);
    site.manifest("few", &format!("versions = \"==0.35.1\"\n{}", replace("config.py", "256", "8")));
    site.untouched("apply few.toml", 1).says("--assume-version");
    site.untouched("check few.toml --assume-version 0.35.1", 0);
    site.write("site/vllm/_version.py", "__version__ = version = '0.35.1.dev4+gabc'\n");
    site.ok("apply few.toml").says("vllm 0.35.1.dev4+gabc");
}

#[test]
fn no_interpreter_is_needed_but_for_the_python_check() {
    let site = site();
    site.untouched("apply big.toml --python absent", 2).says("--no-python-check");
    site.ok("apply big.toml --python absent --no-python-check");
    // The check was skipped, so it is still owed.
    site.untouched("apply big.toml --python absent", 2);
    site.untouched("verify big.toml --python absent", 0);
}

#[test]
fn a_package_that_is_not_there_is_named() {
    let site = Site::empty();
    site.write("site/other.py", "");
    site.untouched("apply", 2).says("`vllm` is not installed in");
}

#[test]
fn every_command_has_examples_and_completions() {
    let site = Site::empty();
    let help = site.bare("--help").stdout;
    let (groups, _) = help.split_once("Options:").unwrap();
    let listed = groups.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut commands = Vec::from_iter(listed.chain(["help"]));
    let completions = site.bare("completions bash").exits(0).stdout;
    let all = completions
        .lines()
        .filter_map(|line| line.trim().strip_prefix("vllm__patch,")?.strip_suffix(')'));
    commands.sort();
    assert_eq!(commands, Vec::from_iter(all), "each command is in one group");
    for command in commands.into_iter().filter(|command| *command != "help") {
        site.bare(&format!("{command} --help"))
            .says("Example")
            .says(&format!("  vllm-patch {command}"));
    }
}

#[test]
fn colour_is_for_terminals() {
    let site = site();
    site.write("terminal.py", "import pty, sys; pty.spawn(sys.argv[1:])");
    let has_colour = |prefix: &str| {
        let run =
            site.shell(&format!("TERM=xterm {prefix} $0 diff big.toml --root site </dev/null"));
        run.says("BLOCK_SIZE = 32").stdout.contains('\x1b')
    };
    let prefixes = ["", "python3 terminal.py", "NO_COLOR=1 python3 terminal.py"];
    assert_eq!(prefixes.map(has_colour), [false, true, false]);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let site = site();
    site.manifest("long", &add("long.txt", &"line\n".repeat(100_000)));
    let run = site.shell("{ $0 diff long.toml --root site 2>log; echo $? >code; } | head -1");
    assert_eq!((run.stdout, site.read("code")), ("--- /dev/null\n".into(), "0\n".into()));
    assert!(!site.read("log").contains("error"));
}

#[test]
fn the_schema_describes_the_keys() {
    let schema = Site::empty().bare("schema").exits(0).json();
    assert_eq!(schema["required"], json!(["name", "edit"]));
    let edit = &schema["definitions"]["Edit"];
    assert_eq!(edit["additionalProperties"], false);
    assert!(edit["properties"]["already-contains"]["description"].is_string());
}
