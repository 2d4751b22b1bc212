//! A manifest as it is written. The doc comments here are the text of the editor schema.

use std::borrow::Cow;
use std::num::NonZeroUsize;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

/// A vllm-patch manifest: named edits to one installed Python package.
#[serde_with::apply(Texts => #[serde(default)])]
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Manifest {
    /// The version of this format: 1.
    #[allow(dead_code, reason = "checked before the other keys are read")]
    schema: Option<u32>,
    /// The name that the patch is recorded and rolled back by.
    pub(super) name: String,
    /// What the patch is for.
    pub(super) description: Option<String>,
    /// The import name of the package to patch. The default is `vllm`.
    pub(super) package: Option<String>,
    /// The releases that it may be applied to, such as `>=0.11,<0.36`.
    pub(super) versions: Option<String>,
    /// The releases that it was tested on. Others are patched with a note.
    pub(super) tested: Option<String>,
    /// Patches that must be applied, and come before this one.
    pub(super) requires: Texts,
    /// Patches that must not be applied with this one.
    pub(super) conflicts: Texts,
    /// `NAME`, `NAME=value` or `!NAME`. Unless that holds when the command runs, the patch is skipped.
    pub(super) when_env: Option<String>,
    /// The same, for a patch that is on by default. If it holds, the patch is skipped.
    pub(super) unless_env: Option<String>,
    /// With `true`, a patch that does not fit is reported and skipped as a whole.
    pub(super) optional: Option<bool>,
    /// If upstream has this text in this file (of a list, any), the patch is retired.
    pub(super) obsolete_if: Option<Evidences>,
    /// The codes of the checks whose findings in this patch are let pass, such as `import`.
    pub(super) allow: Texts,
    /// A link to the pull request or the issue, for reports to show.
    pub(super) upstream: Option<String>,
    /// A program and its arguments, which `vllm-patch test` runs in this manifest's folder.
    pub(super) test: Option<Vec<String>>,
    /// Any keys of your own, for `list` to show.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub(super) metadata: Option<toml::Table>,
    /// The edits, in order. Each sees the text as the earlier ones left it.
    pub(super) edit: Vec<Edit>,
}

/// A text in a file of the package, before any patch.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Evidence {
    /// The file, relative to the package. Of a list, any.
    pub file: Texts,
    /// The text.
    pub contains: String,
}

/// One table, or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected { file = \"…\", contains = \"…\" }, or a list of those")]
pub(super) enum Evidences {
    One(Evidence),
    More(Vec<Evidence>),
}

/// One change to the package.
#[serde_with::apply(Texts => #[serde(default)])]
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Edit {
    /// What the edit does.
    pub op: Op,
    /// A name for this edit in reports.
    pub id: Option<String>,
    /// The file, relative to the package. Of a list, the first that exists. For a folder, `.` is the package's own.
    pub file: Texts,
    /// The class, def or `Class.def` to look in. Of a list, the first that exists.
    pub within: Texts,
    /// The releases that this edit is for. On others it is skipped.
    pub versions: Option<String>,
    /// Unless upstream has this text in this file (of a list, any), the edit is skipped.
    pub only_if: Option<Evidences>,
    /// With `false`, an edit that does not fit is reported and skipped.
    pub required: Option<bool>,
    /// If this text is there (of a list, any), the edit is already present.
    pub already_contains: Texts,
    /// Text that the file must hold (of a list, all).
    pub must_contain: Texts,
    /// The text to replace.
    pub old: Option<String>,
    /// A file that holds `old`, relative to the manifest.
    pub old_file: Option<String>,
    /// The replacement. For `replace-regex`, `${1}` and `${name}` are groups, and `$$` is `$`.
    pub new: Option<String>,
    /// A file that holds `new`, relative to the manifest.
    pub new_file: Option<String>,
    /// Alternatives. The first that occurs is used, and must occur once.
    pub one_of: Option<Vec<Alternative>>,
    /// Picks one of several matches, counted from 1.
    pub occurrence: Option<NonZeroUsize>,
    /// The exact number of matches.
    pub count: Option<NonZeroUsize>,
    /// A regular expression, in which `^` and `$` match at every line.
    pub pattern: Option<String>,
    /// The text to insert before or after.
    pub anchor: Option<String>,
    /// The text to insert, or the whole of the file or diff.
    pub text: Option<String>,
    /// A file that holds `text`, relative to the manifest.
    pub text_file: Option<String>,
    /// The file or folder to install, or the diff to apply, relative to the manifest.
    pub source: Option<String>,
    /// The def to decorate, such as `Scheduler.schedule`. Of a list, the first that exists.
    pub target: Texts,
    /// The decorator: one line, put directly above the def.
    pub decorator: Option<String>,
    /// The import that the decorator needs: one line, put once in the file, above its defs.
    pub import: Option<String>,
    /// The SHA-256 of the file that is expected (of a list, any).
    pub sha256: Texts,
    /// Leading components to drop from a diff's paths, as `-p`. The default is to work it out.
    pub strip: Option<usize>,
    /// Context lines at each end of a hunk that may differ. The default is 0.
    pub fuzz: Option<usize>,
    /// Globs for the paths of a diff to leave out, such as `csrc/**`.
    pub exclude: Texts,
}

/// A text, and what to put in its place.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Alternative {
    /// The text to replace.
    pub old: String,
    /// The replacement.
    pub new: String,
    /// Where this alternative looks, in place of the edit's `within`.
    #[serde(default)]
    pub within: Texts,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Op {
    /// Replaces `old`, which must occur once, with `new`.
    ReplaceOnce,
    /// Makes the first replacement of `one-of` whose `old` occurs.
    ReplaceOneOf,
    /// Replaces every `old` with `new`.
    ReplaceAll,
    /// Replaces the match of `pattern` with `new`.
    ReplaceRegex,
    /// Puts `text` before `anchor`.
    InsertBefore,
    /// Puts `text` after `anchor`.
    InsertAfter,
    /// Puts `decorator` above the def `target`.
    Decorate,
    /// Adds a file with `text`, or a copy of `source`, which may be a folder.
    AddFile,
    /// Replaces a file whose hash is `sha256` with `source`.
    ReplaceFile,
    /// Deletes a file whose hash is `sha256`.
    DeleteFile,
    /// Applies the unified diff `source`.
    Diff,
}

impl Op {
    /// The keys that every edit may have.
    pub const COMMON_KEYS: &[&str] = &[
        "op",
        "id",
        "file",
        "versions",
        "only-if",
        "required",
        "already-contains",
        "must-contain",
    ];

    /// The other keys that this `op` may have. Reports point at the line of the first.
    pub fn keys(self) -> &'static [&'static str] {
        match self {
            Self::ReplaceOnce => &["old", "old-file", "new", "new-file", "within", "occurrence"],
            Self::ReplaceOneOf => &["one-of", "within", "occurrence"],
            Self::ReplaceAll => &["old", "old-file", "new", "new-file", "within", "count"],
            Self::ReplaceRegex => &["pattern", "new", "new-file", "within", "count", "occurrence"],
            Self::InsertBefore | Self::InsertAfter => {
                &["anchor", "text", "text-file", "within", "occurrence"]
            }
            Self::Decorate => &["target", "decorator", "import", "within"],
            Self::AddFile => &["file", "text", "text-file", "source"],
            Self::ReplaceFile => &["sha256", "text", "text-file", "source"],
            Self::DeleteFile => &["sha256"],
            Self::Diff => &["source", "text", "text-file", "strip", "fuzz", "exclude"],
        }
    }
}

/// A string, or a list of them.
#[derive(Default, Deserialize)]
#[serde(from = "OneOrMore")]
pub(super) struct Texts(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl From<OneOrMore> for Texts {
    fn from(texts: OneOrMore) -> Self {
        match texts {
            OneOrMore::One(text) => Self(vec![text]),
            OneOrMore::More(texts) => Self(texts),
        }
    }
}

impl JsonSchema for Texts {
    fn schema_name() -> Cow<'static, str> {
        "Texts".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
    }
}
