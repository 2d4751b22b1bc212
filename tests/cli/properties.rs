//! Laws that hold for random files and manifests. Few distinct lines make repeats and clashes common.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use vllm_patch::{Environment, Patch, Report};

use crate::site::*;

const NAMES: [&str; 2] = ["a.py", "sub/b.py"];
const LINES: &[&str] =
    &["x = 1", "x = 12", "y = x", "", "def f():", "    return x", "é = 'ü'", "pass"];

fn file() -> impl Strategy<Value = String> {
    let line =
        prop_oneof![select(LINES).prop_map(String::from), (0..999).prop_map(|n| format!("v{n}()"))];
    let end = prop_oneof![6 => Just("\n"), 1 => Just("\r\n")];
    (prop::collection::vec((line, end), 1..14), any::<bool>()).prop_map(|(lines, cut)| {
        let text: String = lines.into_iter().map(|(line, end)| line + end).collect();
        if cut { text.trim_end().into() } else { text }
    })
}

/// An edit whose anchor is taken from the files, so that it often fits.
#[derive(Clone, Debug)]
struct Recipe {
    op: u8,
    file: usize,
    start: Index,
    lines: usize,
    new: Vec<&'static str>,
    optional: bool,
}

fn recipes() -> impl Strategy<Value = Vec<Recipe>> {
    let new = prop::collection::vec(select(LINES), 0..3);
    let recipe = (0..9_u8, 0..2_usize, any::<Index>(), 1..3_usize, new, prop::bool::weighted(0.7));
    let recipe = recipe.prop_map(|(op, file, start, lines, new, optional)| Recipe {
        op,
        file,
        start,
        lines,
        new,
        optional,
    });
    prop::collection::vec(recipe, 1..4)
}

impl Recipe {
    fn table(&self, files: &[String; 2]) -> String {
        let (name, text) = (NAMES[self.file], &files[self.file]);
        let unix = text.replace("\r\n", "\n") + " ";
        let lines: Vec<_> = unix.split_inclusive('\n').collect();
        let old: String =
            lines[self.start.index(lines.len())..].iter().take(self.lines).copied().collect();
        let new = self.new.iter().map(|line| format!("{line}\n")).collect::<String>() + "new\n";
        let hash = sha256(text);
        let keys = match self.op {
            0 => format!("op = 'replace-once'\nold = {old:?}\nnew = {new:?}"),
            1 => format!("op = 'replace-once'\nold = {old:?}\nnew = ''"),
            2 => format!(
                "op = 'replace-all'\nold = {:?}\nnew = 'z'",
                old.trim_end().to_owned() + " "
            ),
            3 => format!("op = 'insert-before'\nanchor = {old:?}\ntext = {new:?}"),
            4 => format!("op = 'insert-after'\nanchor = {old:?}\ntext = {new:?}"),
            5 => "op = 'decorate'\ntarget = 'f'\ndecorator = 'hook'".into(),
            6 => format!("op = 'replace-file'\nsha256 = '{hash}'\ntext = {new:?}"),
            7 => format!("op = 'delete-file'\nsha256 = '{hash}'"),
            _ => return add(&format!("new/{name}"), &self.new.join("\n")),
        };
        format!("[[edit]]\nfile = '{name}'\nrequired = {}\n{keys}\n", !self.optional)
    }
}

struct Case(Site);

impl Case {
    fn new(files: &[String; 2], a: &[Recipe], b: &[Recipe]) -> Self {
        let site = Site::with(&[("__init__.py", ""), (NAMES[0], &files[0]), (NAMES[1], &files[1])]);
        for (name, recipes) in [("a", a), ("b", b)] {
            site.manifest(
                name,
                &recipes.iter().map(|recipe| recipe.table(files)).collect::<String>(),
            );
        }
        Self(site)
    }

    fn environment(&self) -> Environment {
        Environment::new().root(self.0.path("site")).python_check(false)
    }

    fn patches(&self, names: &[&str]) -> Vec<Patch> {
        Patch::load(names.iter().map(|name| self.0.path(&format!("{name}.toml")))).unwrap()
    }

    fn apply(&self, names: &[&str]) -> Report {
        self.environment().apply(&self.patches(names)).unwrap()
    }

    /// The package's own files, without saved state and RECORD.
    fn sources(&self) -> Snapshot {
        let mut files = self.0.snapshot();
        files.retain(|path, _| path.extension().is_some_and(|extension| extension == "py"));
        files
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 256,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn twice_is_once_and_rollback_restores(files in [file(), file()], a in recipes(), b in recipes()) {
        let case = Case::new(&files, &a, &b);
        let original = case.0.snapshot();
        prop_assume!(case.apply(&["a", "b"]).changed() || case.0.snapshot() != original);
        let once = case.0.snapshot();
        let again = case.apply(&["a", "b"]);
        prop_assert!(again.is_ok() && !again.changed());
        prop_assert_eq!(case.0.snapshot(), once.clone());
        // Another patch, added and taken away, makes both runs plan `a` and `b` again.
        case.0.manifest("c", &add("c.txt", ""));
        prop_assert!(case.apply(&["a", "b", "c"]).changed());
        prop_assert!(case.environment().rollback(&["c"]).unwrap().is_ok());
        prop_assert_eq!(case.0.snapshot(), once);
        prop_assert!(case.environment().verify(&case.patches(&["a", "b"])).unwrap().is_ok());
        prop_assert!(case.environment().rollback(&[]).unwrap().is_ok());
        prop_assert_eq!(case.0.snapshot(), original);
    }

    #[test]
    fn an_edit_is_not_made_again_in_its_own_result(files in [file(), file()], mut a in recipes()) {
        a.truncate(1);
        a[0].optional = false;
        let case = Case::new(&files, &a, &a);
        prop_assume!(case.apply(&["a"]).changed());
        // With no saved state, the patched text is all that there is to go by.
        case.0.shell("rm -r site/vllm/.vllm-patch").exits(0);
        let (once, again) = (case.sources(), case.apply(&["a"]));
        prop_assert_eq!(case.sources(), once);
        // An edit that takes its own anchor away leaves no proof, and may miss.
        let keeps_its_anchor = matches!(a[0].op, 3..=6 | 8);
        prop_assert!(again.is_ok() || !keeps_its_anchor, "{:?}", again.failures());
    }

    #[test]
    fn diff_predicts_apply(files in [file(), file()], a in recipes(), b in recipes()) {
        let [ours, gits] = [(); 2].map(|()| Case::new(&files, &a, &b));
        prop_assert_eq!(ours.apply(&["a"]).is_ok(), gits.apply(&["a"]).is_ok());
        let preview = gits.environment().preview(&gits.patches(&["b"])).unwrap();
        prop_assert_eq!(ours.apply(&["b"]).is_ok(), preview.is_ok());
        gits.0.write("b.diff", preview.diff());
        gits.0.shell("cd site; git apply --allow-empty --whitespace=nowarn ../b.diff").exits(0);
        prop_assert_eq!(ours.sources(), gits.sources());
    }

    #[test]
    fn rolling_back_one_leaves_the_other(files in [file(), file()], a in recipes(), b in recipes()) {
        let [both, alone] = [(); 2].map(|()| Case::new(&files, &a, &b));
        prop_assume!(both.apply(&["a", "b"]).changed());
        let before = both.0.snapshot();
        let rolled_back = both.environment().rollback(&["a"]).unwrap().is_ok();
        prop_assert_eq!(rolled_back, alone.apply(&["b"]).is_ok());
        prop_assert_eq!(both.0.snapshot(), if rolled_back { alone.0.snapshot() } else { before });
    }

    #[test]
    fn capture_reproduces_any_edits(
        parts in prop::collection::vec((file(), prop::option::of(file()), any::<bool>()), 1..6),
    ) {
        // Each part is deleted, is replaced, gains lines or loses its first.
        let [mut before, mut edited] = [String::new(), String::new()];
        for (old, new, stays) in &parts {
            before += old;
            edited += new.as_deref().unwrap_or_default();
            let lines = old.split_inclusive('\n').skip(usize::from(new.is_none()));
            edited.extend(lines.filter(|_| *stays));
        }
        let [before, edited] = [before, edited].map(|text| text.replace('\r', ""));
        prop_assume!(edited != before);
        let site = Site::with(&[("a.txt", &before)]);
        site.release("0.35.0", &[("a.txt", &before)]);
        site.write("site/vllm/a.txt", &edited);
        site.ok("capture --name p --output p.toml");
        site.write("site/vllm/a.txt", &before);
        site.ok("apply p.toml");
        prop_assert_eq!(site.file("a.txt"), edited);
    }
}
