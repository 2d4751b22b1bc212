//! Coverage as an LCOV tracefile.

use super::{Coverage, Gap};

/// A record for each file of each patch. Lines that cannot be observed are left out.
pub fn lcov(coverage: &Coverage) -> String {
    let mut text = String::new();
    for patch in &coverage.patches {
        let name = patch.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        for file in &patch.files {
            let lines =
                file.lines.iter().filter(|line| !line.why.is_some_and(Gap::is_unobservable));
            let lines = Vec::from_iter(lines);
            let Some(path) = file.path.as_ref().filter(|_| !lines.is_empty()) else { continue };
            text += &format!("TN:{name}\nSF:{}\n", path.display());
            text.extend(lines.iter().map(|one| format!("DA:{},{}\n", one.line, u8::from(one.ran))));
            let ran = lines.iter().filter(|line| line.ran).count();
            text += &format!("LF:{}\nLH:{ran}\nend_of_record\n", lines.len());
        }
    }
    text
}
