//! Tells the attributes that are missing from those that a type checker only cannot see.
//!
//! vLLM gives its layers parameters by name, and passes subclasses where a base class is declared.

use std::collections::HashSet;

use aho_corasick::AhoCorasick;
use regex::Regex;

use crate::base::{Error, RelPath, Result};
use crate::check::modules::Modules;
use crate::python::first_word;

/// What the text of a package shows about some attributes, and about its classes.
#[derive(Default)]
pub struct Evidence {
    /// Attributes that are set from outside their class, as by `register_parameter`.
    injected: HashSet<String>,
    /// Those that some class defines, and those that upstream's own code uses.
    defined: HashSet<String>,
    used: HashSet<String>,
    classes: HashSet<String>,
    bases: HashSet<String>,
}

impl Evidence {
    /// Reads the whole package, unless there are no `attributes`.
    pub fn gather(attributes: &[&str], [before, after]: &[Modules; 2]) -> Result<Self> {
        let mut evidence = Self::default();
        if attributes.is_empty() {
            return Ok(evidence);
        }
        let words = AhoCorasick::new(attributes).map_err(Error::refused)?;
        let [class, injection, definition, access] = [
            r"(?m)^ *class (\w+)(?:\(([^)]*))?",
            r#"(?-u:\b)(?:register_\w+|setattr|add_module|replace_parameter)\([^()"]*"(\w+)"|(?-u:\b)(?:layer|module|model|param)\.(\w+) = "#,
            r"(?-u:\b)def (\w+)\(|(?-u:\b)self\.(\w+)(?:: [^=\n]+)? = |(?m:^ +(\w+)(?::| = ))",
            r"\.(\w+)",
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"));
        let add =
            |found: &mut HashSet<String>, pattern: &Regex, text: &str| {
                let matches =
                    words.is_match(text).then(|| pattern.captures_iter(text)).into_iter().flatten();
                found.extend(matches.filter_map(|one| {
                    Some(one.iter().skip(1).flatten().next()?.as_str().to_owned())
                }));
            };
        for path in after.files("")?.iter().filter(|path| RelPath::is_python(path)) {
            before.with_text(path, |text| add(&mut evidence.used, &access, text))?;
            after.with_text(path, |text| {
                add(&mut evidence.injected, &injection, text);
                add(&mut evidence.defined, &definition, text);
                for header in class.captures_iter(text) {
                    evidence.classes.insert(header[1].to_owned());
                    let bases =
                        header.get(2).into_iter().flat_map(|list| list.as_str().split([',', '.']));
                    evidence.bases.extend(bases.map(|base| first_word(base.trim()).to_owned()));
                }
            })?;
        }
        Ok(evidence)
    }

    /// Whether a value of the declared `class` may have `attribute` all the same.
    pub fn may_have(&self, class: &str, attribute: &str) -> bool {
        let (is_foreign, is_base) = (!self.classes.contains(class), self.bases.contains(class));
        self.injected.contains(attribute)
            || (is_base && self.defined.contains(attribute))
            || ((is_base || is_foreign) && self.used.contains(attribute))
    }
}
