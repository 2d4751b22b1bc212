//! The Rust API, as a program that depends on the crate calls it.

use vllm_patch::{Check, Environment, Patch, Severity};

use crate::site::*;

fn load(site: &Site, name: &str, edits: &str) -> Vec<Patch> {
    site.manifest(name, edits);
    Patch::load([site.path(&format!("{name}.toml"))]).unwrap()
}

#[test]
fn sync_leaves_only_the_patches_that_it_is_given() {
    let site = Site::new();
    let environment = Environment::new().root(site.path("site"));
    let [a, b] = ["a", "b"].map(|name| load(&site, name, &add(&format!("{name}.py"), "")));
    assert!(environment.apply(&a).unwrap().changed());
    assert!(environment.sync(&b).unwrap().changed());
    assert!(!site.path("site/vllm/a.py").exists());
    assert!(environment.verify(&b).unwrap().is_ok());
    assert!(!environment.sync(&b).unwrap().changed());
}

#[test]
fn the_check_options_decide_the_verdict() {
    let site = Site::new();
    let environment = || Environment::new().root(site.path("site"));
    let severity = |environment: Environment, patches| {
        environment.preview(patches).unwrap().findings()[0].severity
    };
    let broken = load(&site, "broken", &add("a.py", "import vllm.gone\n"));
    assert_eq!(severity(environment(), &broken), Severity::Error);
    assert_eq!(severity(environment().allow(Check::Import), &broken), Severity::Warning);
    let hiding = load(&site, "hiding", &add("core.py", ""));
    assert_eq!(severity(environment(), &hiding), Severity::Warning);
    assert_eq!(severity(environment().strict(true), &hiding), Severity::Error);
}
