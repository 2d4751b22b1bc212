//! `--overlay`: the install is only read, and the patched package is somewhere else.

use std::fs;

use crate::site::*;

/// A site with `double.toml`, which doubles BLOCK_SIZE.
pub fn site_with(files: &[(&str, &str)]) -> Site {
    let site = Site::with(&[FILES, files].concat());
    site.manifest("double", &replace("config.py", "16", "32"));
    site
}

/// What Python prints for `code` with the overlay `over` in force.
#[track_caller]
fn python(site: &Site, code: &str) -> String {
    site.write("probe/probe.py", code);
    site.shell("PYTHONPATH=over:site python3 probe/probe.py").exits(0).stdout.trim().to_owned()
}

pub const BLOCK_SIZE: &str = "from vllm.config import BLOCK_SIZE; print(BLOCK_SIZE)";

fn names(site: &Site, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(site.path(folder)).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|one| one.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn every_command_works_on_an_overlay_and_only_reads_the_install() {
    let site = site_with(&[]);
    site.manifest("hook", &add("hooks/trace.py", "X = 1\n"));
    let over = |line: &str, code| site.untouched(&format!("{line} --overlay over"), code);
    over("diff double.toml", 0).says("+BLOCK_SIZE = 32");
    over("check double.toml", 0);
    over("verify", 1).says("holds no overlay of vllm");
    assert!(!site.path("over").exists());

    over("apply double.toml hook.toml", 0).says("over/vllm");
    assert_eq!(python(&site, &format!("import vllm.hooks.trace; {BLOCK_SIZE}")), "32");
    over("apply double.toml", 0).says("Nothing to do");
    over("verify --all --exact double.toml hook.toml", 0);
    over("blame config.py:1", 0).says("double");
    over("show hook", 0).says("+X = 1");
    over("lock double.toml hook.toml --output all.lock", 0);
    over("verify --locked all.lock", 0);
    let status = over("status --json", 0).json();
    assert_eq!(status["overlay"], site.path("over").to_str().unwrap());
    assert_eq!(status["packages"][0]["install"], site.path("site/vllm").to_str().unwrap());

    site.shell("sed -i s/32/64/ over/vllm/config.py").exits(0);
    over("verify", 1).says("edited");
    over("refresh double.toml", 0);
    assert!(site.read("double.toml").contains("64"));
    over("sync hook.toml", 0);
    assert_eq!(python(&site, BLOCK_SIZE), "16");
    over("rollback", 0);
    assert_eq!(names(&site, "over"), [""; 0]);
    site.untouched("verify", 1);
}

#[test]
fn a_patch_that_does_not_fit_leaves_no_overlay() {
    let site = site_with(&[]);
    site.manifest("bad", &replace("config.py", "nowhere", "32"));
    site.untouched("apply double.toml bad.toml --overlay over", 1).says("anchor");
    assert_eq!(names(&site, "over"), [""; 0]);
}

#[test]
fn only_large_compiled_files_are_linked_and_a_deleted_file_is_gone() {
    let (large, program) = ("x".repeat(1 << 20), format!("\x7fELF{}", "x".repeat(1 << 20)));
    let linked = [("_C.abi3.so", &*large), ("vllm-rs", &program)];
    let copied = [("small.so", "library"), ("static/docs.js", &large), ("old.py", "A = 1\n")];
    let site = site_with(&[&linked[..], &copied].concat());
    site.write("gone.patch", "--- a/vllm/old.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-A = 1\n");
    site.untouched("apply double.toml gone.patch --overlay over", 0);
    let links = site.shell("cd over/vllm/; find . -type l -o -type f -links +1 | sort").stdout;
    assert_eq!(links, "./_C.abi3.so\n./vllm-rs\n");
    let code = "import importlib.util as util; print(util.find_spec('vllm.old'))";
    assert_eq!(python(&site, code), "None");
    site.untouched("verify --overlay over", 0);
}

#[test]
fn the_installs_bytecode_is_valid_in_it() {
    let site = site_with(&[]);
    site.shell("touch -d 2020-01-01 site/vllm/core/*; python3 -m compileall -q site").exits(0);
    site.ok("apply double.toml --overlay over");
    site.shell(
        "PYTHONPATH=over python3 -vc 'import vllm.core.engine' 2>&1 | grep 'engine.*pyc matches'",
    )
    .exits(0);
}

#[test]
fn a_package_finds_the_folders_beside_it_and_none_of_them_hides_another() {
    let reader = "import os\ndef read(path): return open(os.path.abspath(f'{__file__}/../../{path}')).read()\n";
    let site = site_with(&[("beside.py", reader)]);
    site.install("site/kernels", "1.0", &[("__init__.py", "WHERE = 'site'")]);
    site.write("probe/kernels/__init__.py", "WHERE = 'checkout'");
    site.ok("sync double.toml --overlay over");
    site.write("site/later/data", "new");
    site.ok("sync double.toml --overlay over");
    let code = "import kernels; from vllm.beside import read
print(read('kernels/__init__.py'), read('later/data'), kernels.WHERE)";
    assert_eq!(python(&site, code), "WHERE = 'site' new checkout");
    let with_path = "PYTHONPATH=over:probe:site python3 -c 'import kernels; print(kernels.WHERE)'";
    assert_eq!(site.shell(with_path).stdout, "checkout\n");
}

#[test]
fn an_install_that_is_made_of_links_is_copied_whole() {
    for links in [
        "ln -s $PWD/store/* site/",
        "cp -rs $PWD/store/* site/",
        "mkdir site/vllm; ln -s $PWD/store/vllm/* site/vllm/; ln -s $PWD/store/*-info site/",
    ] {
        let site = site_with(&[]);
        site.manifest("deep", &replace("core/engine.py", "import time", "import time  # patched"));
        site.shell(&format!("mv site store; chmod -R a-w store; mkdir site; {links}")).exits(0);
        let store = snapshot(&site.path("store"));
        for command in ["check", "sync", "verify --all --exact"] {
            site.untouched(&format!("{command} double.toml deep.toml --overlay over"), 0);
        }
        assert_eq!(site.shell("find over/vllm/ -type l -o ! -perm -200").stdout, "");
        assert_eq!(python(&site, BLOCK_SIZE), "32");
        site.untouched("status", 0);
        assert_eq!(snapshot(&site.path("store")), store);
        site.shell("chmod -R u+w store").exits(0);
    }
}

#[test]
fn a_hand_edit_stays_in_it_and_is_told_of_until_a_patch_takes_it_over() {
    let site = site_with(&[("old.py", "A = 1\n"), ("table.py", "T = 1\n")]);
    site.shell(
        "cp -r site stock; python3 -m compileall -q --invalidation-mode unchecked-hash site",
    );
    site.ok("sync double.toml --overlay over");
    site.shell("cd over/vllm/; cp -p table.py ../../time; echo 'T = 2' >table.py; touch -r ../../time table.py; : >new.py").exits(0);
    assert_eq!(site.file("table.py"), "T = 1\n");
    for command in ["sync double.toml", "verify", "status"] {
        let run = site.untouched(&format!("{command} --overlay over"), 0);
        run.says("no patch makes, in vllm/table.py").says("no patch adds: vllm/new.py");
    }
    site.untouched("sync double.toml --overlay over --strict", 1).says("vllm/table.py");

    fs::remove_file(site.path("over/vllm/old.py")).unwrap();
    site.untouched("refresh double.toml --overlay over --against stock --strict", 0);
    assert!(site.read("double.toml").contains("delete-file"));
    assert_eq!(site.untouched("sync double.toml --overlay over --strict", 0).stderr, "");
    assert_eq!(python(&site, "from vllm.table import T; print(T)"), "2");
}

#[test]
fn a_source_that_changes_gets_a_new_time() {
    let site = site_with(&[("a.cu", "int tile = 64;\n")]);
    site.manifest("tile", &replace("a.cu", "64", "128"));
    site.shell("mv site/vllm/a.cu .; touch -d 2020-01-01 a.cu; ln -s $PWD/a.cu site/vllm/")
        .exits(0);
    let is_newer_after = |script: &str, file: &str| {
        // The file system's clock moves in ticks.
        site.shell(&format!("touch -r {file} built; sleep 0.02; {script}; [ {file} -nt built ]"))
            .exits(0);
    };
    site.ok("sync double.toml tile.toml --overlay over");
    is_newer_after(
        "sleep 1; rm -r over; $0 sync double.toml --overlay over --root site",
        "over/vllm/a.cu",
    );
    site.ok("apply tile.toml");
    is_newer_after("$0 rollback --root site", "site/vllm/a.cu");
}

#[test]
fn no_bytecode_is_written_to_the_install_and_stale_bytecode_is_not_run() {
    let site = site_with(&[]);
    site.shell("python3 -m compileall -q site/vllm/config.py site/vllm/__init__.py").exits(0);
    site.shell("mkdir site/vllm/core/__pycache__").exits(0);
    let stale = "site/vllm/core/__pycache__/engine.$(python3 -c 'import sys; print(sys.implementation.cache_tag)').pyc";
    site.shell(&format!("echo stale >{stale}")).exits(0);
    let before = site.snapshot();
    site.ok("apply double.toml --overlay over");
    assert_eq!(python(&site, &format!("import vllm.core.engine; {BLOCK_SIZE}")), "32");
    assert_eq!(site.snapshot(), before);
    site.untouched("verify --overlay over", 0);
}

#[test]
fn a_module_that_goes_by_its_real_path_sees_an_added_config() {
    let finder = "import os\nCONFIGS = os.path.join(os.path.dirname(os.path.realpath(__file__)), 'configs')\n";
    let by_pathlib =
        "from pathlib import Path\nCONFIGS = Path(__file__).resolve().parent / 'configs'\n";
    let site = site_with(&[
        ("moe/a.py", finder),
        ("moe/b.py", by_pathlib),
        ("moe/configs/old.json", "{}"),
    ]);
    site.manifest("tuned", &add("moe/configs/new.json", "{}\n"));
    site.untouched("apply tuned.toml --overlay over", 0);
    for module in ["a", "b"] {
        let code =
            format!("import os, vllm.moe.{module} as m; print(*sorted(os.listdir(m.CONFIGS)))");
        assert_eq!(python(&site, &code), "new.json old.json");
    }
}

#[test]
fn an_install_that_changes_beneath_it_fails_verify_and_is_followed_by_the_next_write() {
    type Change = fn(&Site);
    let changes: [(Change, &str); 7] = [
        (
            |site| {
                drop(site.shell("cd site/vllm/core; cp -p engine.py ../../../time; sed -i s/5/6/ engine.py; touch -r ../../../time engine.py").exits(0))
            },
            "engine.py has changed",
        ),
        (|site| site.install("site/vllm", "0.36.0", FILES), "from 0.35.0 to 0.36.0"),
        (|site| site.edit("core/engine.py", "5", "50"), "has changed"),
        (|site| site.write("site/vllm/new.py", ""), "has changed"),
        (|site| fs::remove_file(site.path("site/vllm/core/engine.py")).unwrap(), "has changed"),
        (
            |site| {
                drop(site.shell("cd site/vllm; cp -p config.py ../../time; sed -i s/256/512/ config.py; touch -r ../../time config.py").exits(0))
            },
            "config.py has changed",
        ),
        (
            |site| fs::remove_file(site.path("over/vllm/core/engine.py")).unwrap(),
            "has lost vllm/core/engine.py",
        ),
    ];
    for (change, cause) in changes {
        let site = site_with(&[]);
        site.manifest("hook", &add("hook.py", ""));
        site.ok("apply double.toml --overlay over");
        change(&site);
        site.untouched("verify --overlay over", 1).says("is out of date").says(cause);
        site.untouched("apply hook.toml --overlay over", 0).says("is built anew");
        site.untouched("verify --exact double.toml hook.toml --overlay over", 0);
        assert_eq!(site.read("over/vllm/config.py"), site.file("config.py").replace("16", "32"));
        assert_eq!(names(&site, "over/.vllm-patch-overlay"), ["2", "current"]);
    }
}

#[test]
fn a_rebuild_that_fails_keeps_the_old_overlay_and_one_that_works_saves_hand_edits() {
    let site = site_with(&[]);
    site.ok("apply double.toml --overlay over");
    site.write("over/vllm/notes.py", "MINE = 1\n");
    site.edit("config.py", "16", "8");
    let before = snapshot(&site.path("over"));
    site.untouched("sync double.toml --overlay over", 1).says("anchor");
    assert_eq!(snapshot(&site.path("over")), before);

    site.edit("config.py", "8", "16 ");
    site.untouched("sync double.toml --overlay over", 0).says("notes.py is saved as");
    assert_eq!(site.read("over/.vllm-patch-overlay/edited-1/vllm/notes.py"), "MINE = 1\n");
}

#[test]
fn it_starts_with_the_patches_of_the_install_and_sync_says_that_it_drops_them() {
    let site = site_with(&[]);
    site.manifest("hook", &add("hook.py", ""));
    site.ok("apply double.toml");
    site.untouched("apply hook.toml --overlay over", 0);
    site.untouched("verify --exact double.toml hook.toml --overlay over", 0);
    site.untouched("sync hook.toml --overlay over", 0)
        .says("`double` is applied to the install, and is not in force");
    assert_eq!(python(&site, BLOCK_SIZE), "16");
    site.untouched("rollback --overlay over", 0);
    assert_eq!(python(&site, BLOCK_SIZE), "16");
    site.untouched("verify double", 0);
}

#[test]
fn it_holds_several_packages() {
    let site = site_with(&[]);
    site.install("site/other", "1.0", FILES);
    site.manifest("theirs", &format!("package = 'other'\n{}", replace("config.py", "16", "64")));
    site.untouched("apply double.toml --overlay over", 0);
    site.untouched("apply theirs.toml --overlay over", 0);
    let code = "import vllm.config as a, other.config as b; print(a.BLOCK_SIZE, b.BLOCK_SIZE)";
    assert_eq!(python(&site, code), "32 64");
    site.edit("config.py", "256", "1024");
    site.untouched("apply double.toml --overlay over", 0);
    assert_eq!(python(&site, code), "32 64");
    site.untouched("sync double.toml --overlay over", 0);
    assert_eq!(python(&site, code), "32 16");
}

#[test]
fn a_folder_that_cannot_be_an_overlay_is_refused() {
    let site = site_with(&[]);
    site.write("home/notes.txt", "mine");
    site.write("checkout/vllm/__init__.py", "");
    for (folder, code, cause) in [
        ("home", 1, "holds `notes.txt`"),
        ("checkout", 1, "holds `vllm`"),
        ("site", 1, "no part of an overlay"),
        ("site/vllm/over", 2, "inside the install"),
        ("home/notes.txt", 2, "not a folder"),
        ("a:b", 2, "PYTHONPATH"),
    ] {
        site.untouched(&format!("apply double.toml --overlay {folder}"), code).says(cause);
    }
    assert_eq!(names(&site, "home"), ["notes.txt"]);
    site.shell("mkdir -p volume/lost+found").exits(0);
    site.ok("apply double.toml --overlay volume");
    site.bare("status --root volume").exits(2).says("name it with --overlay");
}

#[test]
fn the_overlay_on_the_interpreters_path_is_the_target() {
    let site = site_with(&[]);
    let before = site.snapshot();
    site.ok("apply double.toml --overlay over");
    site.shell("export PYTHONPATH=over:site; $0 verify double; $0 rollback").exits(0);
    assert_eq!((names(&site, "over").len(), site.snapshot()), (0, before));
}

#[test]
fn runs_that_race_build_it_once() {
    let site = site_with(&[]);
    let runs = std::thread::scope(|scope| {
        let run = || site.ok("sync double.toml --overlay over --json").json()["changed"] == true;
        [(); 8].map(|()| scope.spawn(run)).map(|thread| thread.join().unwrap())
    });
    assert_eq!(runs.iter().filter(|&&changed| changed).count(), 1);
    site.untouched("verify --overlay over", 0);
}
