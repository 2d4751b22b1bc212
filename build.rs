//! Lists `manifests/` and `patches/`, so that the built-in patches are compiled in as they are.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut paths = Vec::new();
    for (folder, extension) in [("manifests", "toml"), ("patches", "py")] {
        println!("cargo::rerun-if-changed={folder}");
        collect(Path::new(folder), extension, &mut paths)?;
    }
    paths.sort();
    let entry = |path| {
        format!("({path:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))),")
    };
    let entries: String = paths.iter().map(entry).collect();
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("builtin.rs"), format!("&[{entries}]"))
}

fn collect(folder: &Path, extension: &str, paths: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, extension, paths)?;
        } else if path.extension().is_some_and(|found| found == extension) {
            paths.push(path.display().to_string());
        }
    }
    Ok(())
}
