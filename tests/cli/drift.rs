//! What happens to a package after it is patched. Real installers are in `tests/install`.

use crate::site::*;

const STATE: &str = ".vllm-patch/state.json";

fn patched() -> Site {
    let site = Site::new();
    site.manifest("p", &(replace("config.py", "= 16", "= 32") + &add("hook.py", "X = 1\n")));
    site.ok("apply p.toml");
    site
}

#[test]
fn a_reinstall_that_leaves_our_state() {
    let site = patched();
    let once = site.snapshot();
    site.install("site/vllm", "0.35.0", FILES);
    site.untouched("verify", 1).says("reinstalled");
    site.ok("apply p.toml");
    assert_eq!(site.snapshot(), once);
    site.install("site/vllm", "0.35.0", FILES);
    site.ok("rollback");
    assert_eq!(site.snapshot(), Site::new().snapshot());
}

#[test]
fn an_upgrade_that_leaves_our_state() {
    let newer = [("config.py", "BLOCK_SIZE = 16\nNEW = 1\n"), FILES[0], FILES[2]];
    for command in ["rollback", "apply p.toml"] {
        let (site, clean) = (patched(), patched());
        clean.ok("rollback");
        for site in [&site, &clean] {
            site.install("site/vllm", "0.36.0", &newer);
        }
        site.untouched("verify", 1).says("from 0.35.0 to 0.36.0");
        site.ok(command);
        clean.ok(command);
        assert_eq!(site.snapshot(), clean.snapshot());
    }
}

#[test]
fn another_build_of_the_same_version_is_no_hand_edit() {
    let site = patched();
    site.install("site/vllm", "0.35.0", &[("config.py", "BLOCK_SIZE = 16\nNEW = 1\n"), FILES[0]]);
    site.ok("apply p.toml");
    assert_eq!(site.file("config.py"), "BLOCK_SIZE = 32\nNEW = 1\n");
}

#[test]
fn a_hand_edit_is_not_lost() {
    let site = patched();
    site.edit("config.py", "256", "999");
    let edited = site.file("config.py");
    site.untouched("status", 0).says("edited          config.py");
    for command in ["verify", "apply p.toml", "rollback"] {
        site.untouched(command, 1).says("vllm/config.py was edited");
    }
    let run = site.ok("rollback --force");
    let copy = run.stderr.split("is saved as ").nth(1).unwrap().trim_end();
    assert_eq!(std::fs::read_to_string(copy).unwrap(), edited);
    assert_eq!(site.snapshot(), Site::new().snapshot());
}

#[test]
fn a_patched_file_that_was_deleted_is_made_again() {
    let site = patched();
    let once = site.snapshot();
    site.shell("rm site/vllm/config.py site/vllm/hook.py").exits(0);
    site.untouched("verify", 1).says("config.py was deleted");
    site.ok("apply p.toml");
    assert_eq!(site.snapshot(), once);
}

#[test]
fn a_revised_patch_gives_the_bytes_of_a_clean_tree() {
    let (site, clean) = (patched(), Site::new());
    for site in [&site, &clean] {
        site.manifest("p", &(replace("config.py", "= 16", "= 64") + &add("other/hook.py", "")));
    }
    site.untouched("verify p.toml", 1).says("is applied in revision");
    site.untouched("verify p", 0);
    site.ok("apply p.toml");
    clean.ok("apply p.toml");
    assert_eq!(site.snapshot(), clean.snapshot());
}

#[test]
fn verify_all_names_what_differs_from_record() {
    let site = patched();
    site.edit("core/engine.py", "5", "6");
    site.shell(
        "cd site/vllm; rm __init__.py; touch stray.py; mkdir __pycache__; touch __pycache__/a.pyc",
    )
    .exits(0);
    site.untouched("verify", 0);
    assert_eq!(
        site.untouched("verify --all --json", 1).json()["packages"][0]["problems"],
        serde_json::json!([
            "vllm/__init__.py is missing",
            "vllm/core/engine.py differs from RECORD",
            "vllm/stray.py is not in RECORD",
        ])
    );
}

#[test]
fn damaged_state_is_never_restored() {
    let damages: [fn(&Site); 5] = [
        |site| site.edit(".vllm-patch/originals", "16", "61"),
        |site| site.edit(STATE, "= 32", "= 23"),
        |site| site.write(&format!("site/vllm/{STATE}"), ""),
        |site| drop(site.shell("rm site/vllm/.vllm-patch/originals").exits(0)),
        |site| drop(site.shell("rm site/vllm/.vllm-patch/state.json").exits(0)),
    ];
    for damage in damages {
        let site = patched();
        damage(&site);
        for command in ["verify", "rollback", "rollback --force", "apply p.toml"] {
            site.untouched(command, 1).says("damaged");
        }
    }
}

#[test]
fn state_from_a_newer_release_is_refused() {
    let site = patched();
    site.write(&format!("site/vllm/{STATE}"), r#"{"format": 2, "anything": []}"#);
    for command in ["status", "verify", "rollback", "apply p.toml"] {
        site.untouched(command, 1).says("has format 2, from a newer vllm-patch");
    }
}
