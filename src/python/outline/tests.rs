use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::base::Lines;
use crate::tree::{ReleaseCache, Tree};

/// Each scope as `NAME FIRST HEADER LAST`, by line. Comments that trail a body are not counted,
/// since Python's own `ast` drops them.
fn listed(text: &str) -> Vec<String> {
    let (outline, lines) = (Outline::of(text), Lines::of(text));
    let row = |scope: &Scope| {
        let [first, header] = [scope.range.start, scope.header].map(|at| lines.index(at) + 1);
        let body = text[scope.range.clone()].lines().map(str::trim);
        let trailing = body.clone().rev().take_while(|l| l.is_empty() || is_comment(l)).count();
        let last = first + body.count() - trailing - 1;
        format!("{} {first} {header} {last}", scope.name)
    };
    outline.scopes.iter().map(row).collect()
}

fn is_comment(line: &str) -> bool {
    line.starts_with('#') && !line.ends_with("\"\"\"")
}

#[test]
fn strings_comments_and_brackets_end_no_body() {
    let text = r#"class A:
    @mark(
        1,
)
    async def f(self):
        x = """
def not_a_def():
"""
# a comment at the margin
        y = f"{x["("]:>{1}} {{" + '\'(' + \
"z"
    def g(self): return 1
def \
    h(): ...
"#;
    assert_eq!(listed(text), ["A 1 1 12", "A.f 2 5 11", "A.g 12 12 12", "h 13 13 14"]);
}

#[test]
fn a_full_name_goes_before_the_end_of_a_longer_one() {
    let text = "class A:\n    def f(): ...\n    def g(): ...\ndef f(): ...\n";
    let outline = Outline::of(text);
    let found = |name: &str| outline.find(&[name.into()])[0].name.clone();
    assert_eq!([found("f"), found("g"), found("A.f")], ["f", "A.g", "A.f"]);
}

const TOKENS: &[&str] = &[
    "def f", "class É", "async ", "\n", "\n", "\n    ", "\n\t", "\x0c", "\r", "@", "#", "\\", "(",
    ")", "{", "}", ":", "'", "\"", "'''", "f\"", "rf'''", "é", "\u{feff}", " ",
];

const LINES: &[&str] = &[
    "import a\n",
    "@a(\n",
    ")\n",
    "def f():\n",
    "    b\n",
    "  c",
    "\n",
    "# (\n",
    "'''\n",
    "d = \\\n",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn scopes_nest_in_any_text(tokens in prop::collection::vec(prop::sample::select(TOKENS), 0..40)) {
        let text = tokens.concat();
        let outline = Outline::of(&text);
        for scope in &outline.scopes {
            prop_assert!(text.get(scope.range.clone()).is_some() && scope.range.contains(&scope.header));
            if let Some(outer) = scope.parent.map(|parent| &outline.scopes[parent]) {
                prop_assert!(outer.range.start <= scope.range.start && scope.range.end <= outer.range.end);
            }
            prop_assert_eq!(outline.around(&(scope.header..scope.header)).next(), Some(scope));
        }
    }

    #[test]
    fn an_outline_that_is_updated_is_that_of_the_new_text(
        parts in prop::array::uniform4(prop::collection::vec(prop::sample::select(LINES), 0..5)),
    ) {
        let [above, old, new, below] = parts.map(|lines| lines.concat());
        let [before, after] = [&old, &new].map(|middle| format!("{above}{middle}{below}"));
        let replaced = above.len()..above.len() + old.len();
        prop_assert_eq!(Outline::of(&before).after(&after, &replaced, new.len()), Outline::of(&after));
    }
}

#[test]
#[ignore = "downloads a release; scripts/test runs it"]
fn agrees_with_pythons_ast_on_a_real_release() {
    let cache = ReleaseCache { python: "python3".as_ref(), offline: false };
    let wheel = cache.open("vllm", &"0.36.0".parse().unwrap()).unwrap();
    let mut python = Command::new("python3");
    let output = python.args(["-c", include_str!("by_ast.py")]).arg(wheel.location()).output();
    let stdout = String::from_utf8(output.unwrap().stdout).unwrap();
    let mut expected = stdout.lines();
    let mut count = 0;
    for path in wheel.files().unwrap().iter().filter(|path| path.is_python()) {
        let file = wheel.read(path).unwrap().unwrap();
        for row in listed(str::from_utf8(&file.bytes).unwrap()) {
            assert_eq!(Some(&*format!("vllm/{path} {row}")), expected.next());
            count += 1;
        }
    }
    assert_eq!(expected.next(), None);
    assert!(count > 10_000);
    println!("{count} classes and defs agree");
}
