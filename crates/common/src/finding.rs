//! What a command has to say about its work, in one form for every command.

use std::fmt;

use serde::Serialize;

use crate::Location;

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// It needs no action.
    #[default]
    Note,
    /// Something may go wrong.
    Warning,
    /// The command fails.
    Error,
}

/// An error, a warning or a note. It serialises to an item of `findings` in JSON.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// What kind of thing was found, such as `import` or `anchor-missing`.
    pub code: String,
    pub message: String,
    /// The package and version that it is about, such as `vllm 0.36.0`.
    pub release: Option<String>,
    /// The patch that is to blame, and its edit.
    pub patch: Option<String>,
    #[serde(flatten)]
    pub edit: Option<EditName>,
    /// A file of the package, and a line of it.
    pub file: Option<String>,
    pub line: Option<usize>,
    /// The line of the user's own file.
    pub at: Option<Location>,
    pub advice: Option<String>,
    /// The type checker's rule.
    pub rule: Option<String>,
    /// The name that is missing, the module that lacks it, and the modules that have it.
    pub name: Option<String>,
    pub module: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found_in: Vec<String>,
    /// Whether the module cannot even be imported. Only the checks say.
    pub breaks_at_load: Option<bool>,
    /// The user has let it pass, so it is a warning at most.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allowed: bool,
}

impl Finding {
    pub fn new(severity: Severity, code: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { severity, code: code.to_string(), message: message.to_string(), ..Self::default() }
    }

    pub fn error(code: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self::new(Severity::Error, code, message)
    }

    pub fn warning(code: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    pub fn note(code: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self::new(Severity::Note, code, message)
    }

    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// What it is about. Unlike its text, this stays the same when other patches move its line.
    pub fn identity(&self) -> String {
        let subject = self
            .name
            .as_ref()
            .map(|name| format!("{}.{name}", self.module.as_deref().unwrap_or_default()));
        let subject = subject.unwrap_or_else(|| self.message.replace(char::is_numeric, ""));
        format!("{} {} {subject}", self.code, self.file.as_deref().unwrap_or_default())
    }

    /// Each of `findings` that has this severity, as a line of text.
    pub fn lines<'a>(
        findings: impl IntoIterator<Item = &'a Self>,
        severity: Severity,
    ) -> Vec<String> {
        findings.into_iter().filter(|one| one.severity == severity).map(Self::to_string).collect()
    }

    /// The message, behind the line of the package that it is about.
    pub fn statement(&self) -> String {
        let place =
            self.file.as_ref().zip(self.line).map(|(file, line)| format!("{file}:{line}: "));
        let mut text = place.unwrap_or_default() + &self.message;
        if let (Some(name), [_, ..]) = (&self.name, &self.found_in[..]) {
            text += &format!("; `{name}` is in `{}`", self.found_in.join("` and in `"));
        }
        text + if self.allowed { " (allowed)" } else { "" }
    }

    /// That, behind the edit that is to blame.
    pub fn within_patch(&self) -> String {
        String::from_iter(self.edit.iter().map(|edit| format!("{edit}: "))) + &self.statement()
    }

    /// That, behind the patch.
    pub fn headline(&self) -> String {
        let comma = if self.edit.is_some() { ',' } else { ':' };
        String::from_iter(self.patch.iter().map(|name| format!("{name}{comma} ")))
            + &self.within_patch()
    }
}

/// All of it in one line.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        self.advice.iter().try_for_each(|advice| write!(f, "; {advice}"))?;
        self.at.iter().try_for_each(|at| write!(f, " ({at})"))
    }
}

/// Which edit of a patch is meant. It is shown as `edit 3 (timeout)` or `hunk 2`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct EditName {
    /// Its place in the manifest, from 1.
    pub edit: usize,
    pub id: Option<String>,
    /// Its place among its file's hunks, from 1.
    pub hunk: Option<usize>,
}

impl fmt::Display for EditName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.hunk {
            Some(hunk) => write!(f, "hunk {hunk}"),
            None => write!(f, "edit {}", self.edit),
        }?;
        self.id.iter().try_for_each(|id| write!(f, " ({id})"))
    }
}
