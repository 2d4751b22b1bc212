use super::*;

fn read(text: &str) -> Module {
    Module::read(text, "p/q/m.py", Some(PythonVersion::PY312))
}

/// The names, in order; or `*` if it may have any.
fn names(text: &str) -> String {
    let source = read(text);
    let mut names = Vec::from_iter(source.names.into_keys());
    names.retain(|name| name != "__getattr__");
    names.sort();
    if source.has_any_name { "*".into() } else { names.join(" ") }
}

#[test]
fn every_way_to_bind_a_name() {
    for (text, wanted) in [
        ("a = b = 1\nc: int = 2\nd: int\n(e, [f, *g]), h = x\n", "a b c e f g h"),
        ("a.b = 1\nc[d] = 2\nf(g=1)\nh == 1\n", ""),
        ("import a.b, c.d as e\nfrom x import (\n f, # g\n h as i,\n)\n", "a e f i"),
        ("@d\nasync def a(b=1):\n    c = 1\n    global d; d = 1\nclass E[T](F): g = 1\n", "E a d"),
        ("if x: a = 1; b = 2\nelse:\n\tc = 3\nfor d, e in y: pass\n", "a b c d e"),
        ("if (a := f()) or [b := 1]: pass\nmatch = 1\ncase: int = 2\n", "a b case match"),
        ("'''\na = 1\n'''\nb = f'{x[\"c = 1\"]}'\nc = 1\ndel c\n", "b"),
        (
            "if TYPE_CHECKING:\n    import a\nelse:\n    b = 1\nif not t.TYPE_CHECKING:\n    c = 1\nelse:\n    d = 1\n",
            "b c",
        ),
        ("\u{feff}a = 1\r\nif b:\r\n\r\n    c = 1\r\n", "a c"),
        ("for n in x:\n    globals()[n] = 1\n", "*"),
        ("a = Lazy('a', globals(), 'a')\n", "a"),
        ("a = lambda: sys.modules[__name__].b\n", "a"),
        ("sys.modules[__name__].b = 1\n", "*"),
        ("def __setattr__(n, v):\n    globals()[n] = v\n", "__setattr__"),
    ] {
        assert_eq!(names(text), wanted, "{text}");
    }
}

#[test]
fn a_getattr_gives_any_name_unless_it_shows_which() {
    for (body, wanted) in [
        ("if n in T:\n  return T[n]()\n raise E", "T a b"),
        (
            "if n == 'c':\n  return 1\n elif n in globals():\n  return globals()[n]\n else:\n  raise E",
            "T c",
        ),
        ("if n not in {'c'}:\n  raise E\n return getattr(m, n)", "T c"),
        ("m = T.get(n)\n if m is None:\n  raise E\n return getattr(m, n)", "T a b"),
        ("m = T.get(n)\n if m is not None:\n  return getattr(m, n)\n raise E", "T a b"),
        ("return getattr(m, n)", "*"),
        ("if n in T:\n  raise E\n return getattr(m, n)", "*"),
        ("if n in T:\n  return 1\n if hasattr(m, n):\n  return 2\n raise E", "*"),
        ("if n.startswith('a'):\n  return 1\n raise E", "*"),
        ("if n in OTHER:\n  return 1\n raise E", "*"),
        ("try:\n  return load(n)\n except E:\n  pass\n raise E", "*"),
        ("if n in T:\n  return 1\n raise E\nT.update(x)", "*"),
    ] {
        let text = format!(
            "T: dict = {{'a': lambda: 1, \"b\": f(1, 2)}}\ndef __getattr__(n: str):\n {body}\n"
        );
        assert_eq!(names(&text), wanted, "{body}");
    }
    assert_eq!(names("from x import __getattr__\n"), "*");
}

#[test]
fn when_an_import_runs() {
    use When::*;
    for (text, wanted) in [
        ("import a\nclass A:\n import b\n def f(): import c\n", &[AtLoad, AtLoad, Perhaps][..]),
        ("try: f()\nexcept ValueError: import b\nfinally: import c\n", &[Perhaps, AtLoad]),
        ("if TYPE_CHECKING: import a\nelif x: import b\n", &[Never, Perhaps]),
        ("if __version__ < '2': import a\nelse: import b\nimport c\n", &[Probed, Probed, AtLoad]),
        ("if needs_conversion or self.weight_version: import a\n", &[Perhaps]),
    ] {
        let whens = Vec::from_iter(read(text).imports.iter().map(|import| import.guard.when));
        assert_eq!(whens, wanted, "{text}");
    }
}

#[test]
fn a_handler_guards_against_the_errors_that_it_catches_and_does_not_raise_again() {
    for (handlers, module, member) in [
        ("except ImportError: pass", true, true),
        ("except (OSError, ModuleNotFoundError): pass", true, false),
        ("except KeyError: pass\nexcept: pass", true, true),
        ("except ValueError: pass", false, false),
        ("except ImportError: raise", false, false),
        ("except ModuleNotFoundError: raise\nexcept ImportError: pass", false, true),
    ] {
        let caught = read(&format!("try: from a import b\n{handlers}\n")).imports[0].guard.caught;
        assert_eq!((caught.missing_module, caught.missing_member), (module, member), "{handlers}");
    }
}

#[test]
fn what_only_cpython_would_refuse() {
    for (text, is_valid) in [
        ("if a:\n\tif b:\n\t\tc\n  # d\n\te = (\n  1)\n", true),
        ("if a:\n    if b:\n\t\t\t\t\tc\n    d\n", true),
        ("if a:\n    if b:\n\t    c\n        d\n", false),
        ("if a:\n\tif b:\n         c\n\t d\n", false),
        ("try: a\nexcept: b\nexcept E: c\n", false),
        ("a += *b\n", false),
        ("a.__debug__ = 1\n", false),
        ("a = 1\nglobal a\n", false),
        ("def f():\n import a\n global a\n", true),
    ] {
        let module = read(text);
        assert_eq!(
            module.parse_error.is_none() && module.compile_errors.is_empty(),
            is_valid,
            "{text}"
        );
    }
}

#[test]
fn relative_imports_get_their_full_names() {
    let imports =
        read("from . import a\nfrom .b import c\nfrom ..d.e import f\nfrom ... import g\n").imports;
    assert_eq!(
        Vec::from_iter(imports.iter().map(|one| &*one.module)),
        ["p.q", "p.q.b", "p.d.e", "..."]
    );
}

#[test]
fn no_text_makes_it_panic() {
    let parts = "import |from | as |def |__getattr__|try|except|else|async |if |raise|:|:=|=|\n|\n |\
                 (|)|[|'|\"\"\"|f'{|\\|#|,|.|é|n| in |;|*|(n):\n |del |\r";
    let parts = Vec::from_iter(parts.split('|'));
    let mut random = fastrand::Rng::with_seed(1);
    let offered = (0..50_000).filter(|_| {
        let text: String =
            (0..random.usize(..24)).map(|_| parts[random.usize(..parts.len())]).collect();
        !read(&text).names.is_empty()
    });
    assert!(offered.count() > 1000);
}
