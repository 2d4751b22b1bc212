use super::*;

fn replace(old: &str, new: &str, pick: Pick) -> TextOp {
    let one = Alternative { old: old.into(), new: new.into(), within: Vec::new() };
    TextOp::Replace { one_of: vec![one], pick }
}

fn insert(side: Side, anchor: &str, text: &str) -> TextOp {
    TextOp::Insert { side, anchor: anchor.into(), text: text.into(), pick: Pick::Once }
}

fn edited(text: &str, op: &TextOp) -> Result<String, Miss> {
    let fit = op.fit(&Document::new(text), &[], &InsertedLines::of([op]))?;
    Ok(Splice::render(text, &fit.splices))
}

/// The edit gives `wanted`, and then nothing more.
#[track_caller]
fn gives_once(text: &str, op: &TextOp, wanted: &str) {
    assert_eq!(edited(text, op).unwrap(), wanted);
    assert_eq!(edited(wanted, op).unwrap(), wanted);
}

#[test]
fn a_replacement_that_holds_its_anchor_is_made_once() {
    gives_once("f(a)\n", &replace("a", "a, b", Pick::Once), "f(a, b)\n");
    gives_once("x\n", &replace("x\n", "x\nx\n", Pick::Once), "x\nx\n");
    gives_once("a a\n", &replace("a", "(a)", Pick::All), "(a) (a)\n");
}

#[test]
fn a_replacement_with_context_is_recognised() {
    gives_once("a\nb\nc\n", &replace("a\nb\nc\n", "a\nB\nc\n", Pick::Once), "a\nB\nc\n");
}

#[test]
fn new_text_that_stands_elsewhere_is_not_taken_for_the_edit() {
    let op = replace("x = 1\n", "x = 2\n", Pick::Once);
    assert_eq!(edited("x = 2\nx = 1\n", &op).unwrap(), "x = 2\nx = 2\n");
    assert_eq!(edited("x = 2\nx = 3\n", &op), Err(Miss::Unproved(0)));
}

#[test]
fn a_deletion_is_not_taken_for_done() {
    let op = replace("a()\nb()\n", "a()\n", Pick::Once);
    assert_eq!(edited("a()\nb()\n", &op).unwrap(), "a()\n");
    assert_eq!(edited("a()\nc()\n", &op), Err(Miss::Unproved(0)));
}

#[test]
fn matches_that_overlap_are_ambiguous() {
    let miss = edited("aaa\n", &replace("aa", "b", Pick::Once));
    assert_eq!(miss, Err(Miss::TooMany { found: vec![0, 1], wanted: 1 }));
}

#[test]
fn picks_and_counts() {
    assert_eq!(edited("a a a\n", &replace("a", "b", Pick::Occurrence(2))).unwrap(), "a b a\n");
    let miss = edited("a a\n", &replace("a", "b", Pick::Count(3)));
    assert_eq!(miss, Err(Miss::TooFew { found: 2, wanted: 3 }));
}

#[test]
fn whole_lines_go_beside_the_anchors_line() {
    gives_once("a = f()\nb\n", &insert(Side::After, "a =", "new\n"), "a = f()\nnew\nb\n");
    gives_once("a = f()\nb\n", &insert(Side::Before, "f()", "new\n"), "new\na = f()\nb\n");
    gives_once("a", &insert(Side::After, "a", "new\n"), "a\nnew\n");
}

#[test]
fn part_of_a_line_goes_beside_the_anchor() {
    gives_once("f(a)\n", &insert(Side::After, "f(a", ", b"), "f(a, b)\n");
    gives_once("a\nb\n", &insert(Side::After, "a", "\nnew"), "a\nnew\nb\n");
    gives_once("a\nb\n", &insert(Side::After, "a", "\nnew\n"), "a\nnew\n\nb\n");
}

#[test]
fn limits_are_inclusive() {
    let (op, most) = (replace("a", "b", Pick::All), limits::EDITS);
    assert_eq!(edited(&"a\n".repeat(most), &op).unwrap(), "b\n".repeat(most));
    assert!(matches!(edited(&"a\n".repeat(most + 1), &op), Err(Miss::Unsupported(_))));
    assert!(compile_regex(&"a".repeat(limits::REGEX)).is_ok());
}

#[test]
fn too_much_new_text_is_refused_before_it_is_made() {
    let op = replace("a", &"b".repeat(limits::FILE / 2), Pick::All);
    assert!(matches!(edited("a a a", &op), Err(Miss::Unsupported(_))));
}

#[test]
fn a_decorator_goes_below_the_others() {
    let op =
        TextOp::Decorate { target: vec!["A.f".into()], decorator: "@hook".into(), import: None };
    let text = "class A:\n    @staticmethod\n    def f(): ...\ndef f(): ...\n";
    gives_once(text, &op, &text.replace("method\n", "method\n    @hook\n"));
}

#[test]
fn an_import_goes_once_above_every_class_and_def() {
    let import = Some("import m".into());
    let op = TextOp::Decorate { target: vec!["g".into()], decorator: "@m.hook".into(), import };
    // `^` marks the place of the import.
    for head in [
        "# licence\n^",
        "'doc'\nfrom __future__ import annotations\n^\n# about f\n@a\ndef f(): ...\n",
        "a = 1\n^try:\n    import b\nexcept ImportError:\n    def f(): ...\n",
        "\"\"\"\nimport m\n\"\"\"\nif a:\n    import m\n^",
        "def f(): ...\nimport m\n",
    ] {
        let wanted = head.replace('^', "import m\n") + "@m.hook\ndef g(): ...\n";
        gives_once(&(head.replace('^', "") + "def g(): ...\n"), &op, &wanted);
    }
    gives_once("def g(): ...\nimport m\n", &op, "import m\n@m.hook\ndef g(): ...\nimport m\n");
}
