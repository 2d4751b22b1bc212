//! Installs that others use too, and machines that lack something. Those that need `strace` or a
//! mount are in `tests/install/test_machines.py`.

use std::os::unix::fs::PermissionsExt;

use crate::site::*;

fn site() -> Site {
    let site = Site::new();
    site.manifest("p", &replace("config.py", "16", "32"));
    site
}

#[test]
fn a_save_during_apply_is_not_lost() {
    for (path, edit) in
        [("config.py", replace("config.py", "16", "32")), ("new.py", add("new.py", "N = 1\n"))]
    {
        let site = Site::new();
        site.manifest("p", &edit);
        // The Python check runs between the plan and the write.
        site.write(
            "python",
            format!("#!/bin/sh\necho 'MINE = 1' >>site/vllm/{path}\nexec python3 \"$@\"\n"),
        );
        site.shell("chmod +x python").exits(0);
        site.run("apply p.toml --python ./python").exits(1).says(path);
        assert!(site.file(path).ends_with("MINE = 1\n"));
        assert!(!site.file(path).contains("32") && !site.path("site/vllm/.vllm-patch").exists());
    }
}

#[test]
fn a_backup_or_a_link_beside_the_package_is_left_alone() {
    let site = site();
    site.ok("apply p.toml");
    site.shell("cd site; cp -a vllm vllm_backup; ln -s vllm vllm_src; ln -s vllm a_link").exits(0);
    let backup = snapshot(&site.path("site/vllm_backup"));
    site.untouched("verify", 0).says("vllm_backup is a copy of vllm");
    site.shell("timeout 60 $0 rollback --root site").exits(0);
    assert_eq!(site.file("config.py"), CONFIG);
    assert_eq!(snapshot(&site.path("site/vllm_backup")), backup);
}

#[test]
fn a_full_disk_under_the_log_does_not_deny_a_change() {
    let site = site();
    site.shell("$0 apply p.toml --root site >/dev/full").exits(0).says("No space left");
    assert_eq!(site.file("config.py"), CONFIG.replace("16", "32"));
    site.shell("$0 status --root site >/dev/full").exits(3);
}

#[test]
fn an_output_file_keeps_its_mode() {
    let site = site();
    site.shell("touch lock; chmod 640 lock").exits(0);
    site.ok("lock p.toml --output lock");
    assert_eq!(site.path("lock").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(site.read("lock").contains("config.py"));
}

#[test]
fn an_optional_edit_that_names_a_folder_is_skipped() {
    let site = Site::new();
    site.manifest("p", &format!("{}required = false", replace("core", "16", "32")));
    assert_eq!(site.ok("apply p.toml --json").outcomes(), "skipped");
}

#[test]
fn a_folder_that_a_patch_made_goes_though_its_file_went_first() {
    let site = Site::new();
    let original = site.snapshot();
    site.manifest("p", &add("plugin/deep/x.py", ""));
    site.ok("apply p.toml");
    site.shell("rm site/vllm/plugin/deep/x.py").exits(0);
    site.ok("rollback");
    assert_eq!(site.snapshot(), original);
}

#[test]
fn a_single_module_is_not_called_missing() {
    let site = Site::new();
    site.write("site/six.py", CONFIG);
    site.manifest("p", &format!("package = 'six'\n{}", replace("six.py", "16", "32")));
    site.run("apply p.toml").says("single module");
    assert_eq!(site.read("site/six.py"), CONFIG);
}
