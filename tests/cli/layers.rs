//! The folders of `src/` form layers, in the order that the architecture page lists them.

use std::fs;
use std::path::Path;

#[test]
fn no_folder_uses_one_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.contains("In `src/`")).skip(2);
    let layers: Vec<_> = table.map_while(|row| row.split(['`', '/']).nth(1)).collect();
    let folders = fs::read_dir(root.join("src")).unwrap().flatten().filter(|e| e.path().is_dir());
    assert_eq!(folders.count(), layers.len());
    for (index, layer) in layers.iter().enumerate() {
        let files = walkdir::WalkDir::new(root.join("src").join(layer)).into_iter().flatten();
        for file in
            files.filter(|file| file.file_type().is_file() && file.file_name() != "tests.rs")
        {
            let text = fs::read_to_string(file.path()).unwrap();
            for later in &layers[index + 1..] {
                assert!(!text.contains(&format!("crate::{later}")), "{file:?} uses {later}");
            }
        }
    }
}
