//! Where `rebase` puts a diff's changes: as git does, and further by knowing Python.

use crate::site::*;

const BASE: &str = "\
import math
from vllm.config import CacheConfig, ModelConfig
from vllm.logger import init_logger

__all__ = ['Scheduler']


class Scheduler:
    def __init__(self, config, log_stats=False):
        self.manager = self.make_manager(config.block_size,
                                         enable_caching=True)
        self.waiting = []

    def schedule(self):
        budget = self.max_num_scheduled_tokens
        request = self.waiting.peek_request('first',
                                            budget)
        self.running.append(request)
        return budget
";

/// Each pair is an old text and a new one.
fn edited(text: &str, pairs: &[(&str, &str)]) -> String {
    pairs.iter().fold(text.into(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    })
}

/// The new release's files with the carried diff applied by git, or `None` for a conflict.
fn carried(base: &str, ours: &str, files: &[(&str, &str)]) -> Option<Vec<String>> {
    let site = Site::with(files);
    site.release("0.34.0", &[("s.py", base)]);
    site.git_diff("p.patch", "", "s.py", base, ours);
    let run = site.bare("rebase p.patch --from 0.34.0 --to site --output out --no-python-check");
    if run.code == Some(1) {
        run.says("in conflict");
        return None;
    }
    run.exits(0);
    site.shell("cd site; test ! -e ../out/p.patch || git apply --unidiff-zero ../out/p.patch")
        .exits(0);
    Some(files.iter().map(|(path, _)| site.file(path)).collect())
}

#[track_caller]
fn merges(ours: &[(&str, &str)], theirs: &[(&str, &str)], result: &[(&str, &str)]) {
    let theirs = edited(BASE, theirs);
    assert_eq!(
        carried(BASE, &edited(BASE, ours), &[("s.py", &theirs)]),
        Some(vec![edited(&theirs, result)])
    );
}

#[test]
fn additions_to_one_import_list_are_merged() {
    let ours = [("ModelConfig\n", "ModelConfig, MyConfig\n")];
    merges(&ours, &[("CacheConfig, ", "CacheConfig, LoadConfig, ")], &ours);
    let wrapped =
        [("CacheConfig, ModelConfig\n", "(\n    ModelConfig,\n    VllmConfig,  # all\n)\n")];
    merges(&ours, &wrapped, &[("# all\n", "# all\n    MyConfig,\n")]);
    let line = [("from vllm.logger", "from vllm.hooks import hook\nfrom vllm.logger")];
    merges(
        &line,
        &[("from vllm.logger", "from vllm.envs import X\nfrom vllm.logger")],
        &[("from vllm.envs", "from vllm.hooks import hook\nfrom vllm.envs")],
    );
    merges(
        &[("'Scheduler'", "'Scheduler', 'hook'")],
        &[("'Scheduler'", "\"Scheduler\", \"Queue\"")],
        &[("\"Queue\"", "\"Queue\", 'hook'")],
    );
}

#[test]
fn additions_to_one_argument_list_are_merged() {
    let (old, pad) = (
        "(config.block_size,\n                                         enable_caching=True)",
        " ".repeat(41),
    );
    let wrapped = "(\n            config.block_size,\n            enable_caching=True,\n            use_eagle=False,\n        )";
    merges(
        &[("=True)", &format!("=False,\n{pad}hook=None)"))],
        &[(old, wrapped)],
        &[
            ("=True", "=False"),
            ("use_eagle=False,\n", "use_eagle=False,\n            hook=None,\n"),
        ],
    );
}

#[test]
fn what_would_be_a_guess_is_a_conflict() {
    for (ours, theirs) in [
        (("   budget)", "   budget, 1)"), ("   budget)", "   budget, 2)")),
        (("stats=False", "stats=False, hook=None"), ("stats=False", "stats=False, eagle=False")),
        (("=True)", "=True, a=1)"), ("=True)", "=True, a=2)")),
        (("=True)", "=False)"), ("enable_caching=True", "other=True")),
        (("append(request)", "append(request, a=1)"), ("running.append", "queue.push")),
        (
            ("= []\n", "= []\n        self.a = 1\n"),
            ("= []\n", "= []\n        self.waiting = None\n"),
        ),
    ] {
        assert_eq!(
            carried(BASE, &edited(BASE, &[ours]), &[("s.py", &edited(BASE, &[theirs]))]),
            None,
            "{ours:?}"
        );
    }
}

#[test]
fn a_change_is_carried_through_wrapping_and_indenting() {
    let old = &BASE[BASE.find("        budget =").unwrap()..];
    let new = "        with self.lock:\n            budget = (\n                self.max_num_scheduled_tokens\n            )\n            \
               request = self.waiting.peek_request(\"first\", budget)\n            self.running.append(request)\n            return budget\n";
    let ours = [
        (
            "        request =",
            "        if budget:\n            print('''a\n b''')\n        request =",
        ),
        ("_tokens\n", "_tokens\n"),
    ];
    merges(
        &ours,
        &[(old, new)],
        &[(
            "            request =",
            "            if budget:\n                print('''a\n b''')\n            request =",
        )],
    );
    merges(
        &[("_tokens\n", "_tokens // 2\n")],
        &[(old, new)],
        &[(
            "(\n                self.max_num_scheduled_tokens\n            )",
            "self.max_num_scheduled_tokens // 2",
        )],
    );
}

#[test]
fn a_new_def_stays_below_the_one_that_it_followed() {
    let (ours, theirs) =
        ("\n    def mine(self):\n        return 1\n", "\n    def other(self):\n        pass\n");
    merges(
        &[("return budget\n", &format!("return budget\n{ours}"))],
        &[("return budget\n", &format!("return budget - 1\n{theirs}"))],
        &[("- 1\n", &format!("- 1\n{ours}"))],
    );
}

#[test]
fn a_def_is_followed_to_another_file_with_the_imports_that_it_needs() {
    let def = "\n\ndef round_up(tokens, size):\n    blocks = count_blocks(tokens, size)\n    return blocks * size\n";
    let changes = [("return blocks * size", "return math.ceil(blocks) * size"), ("= []", "= [1]")];
    let (base, home) = (format!("{BASE}{def}"), format!("import os\n{def}"));
    let files = [("s.py", BASE), ("utils.py", &home)];
    let moved = edited(&home, &[changes[0], ("os\n", "os\nimport math\n")]);
    assert_eq!(
        carried(&base, &edited(&base, &changes), &files),
        Some(vec![edited(BASE, &changes[1..]), moved])
    );

    let ours = edited(BASE, &[("import math\n", "import math\nimport os\n"), changes[1]]);
    assert_eq!(carried(BASE, &ours, &[("v1/renamed.py", BASE)]), Some(vec![ours]));
}

#[test]
fn an_import_that_loses_its_last_name_goes() {
    let theirs =
        [("CacheConfig, ModelConfig\n", "CacheConfig\nfrom vllm.models import ModelConfig\n")];
    merges(&[("CacheConfig, ", "")], &theirs, &[("from vllm.config import CacheConfig\n", "")]);
}

#[test]
fn no_statement_is_left_in_a_def_that_it_was_never_meant_for() {
    let one_def = edited(BASE, &[("\n    def schedule(self):\n", "")]);
    let between = edited(
        BASE,
        &[
            ("    def schedule", "    def idle(self):\n        pass\n\n    def schedule"),
            ("= []", "= list()"),
        ],
    );
    assert_eq!(carried(BASE, &one_def, &[("s.py", &between)]), None);
    let unguarded =
        "def f(a):\n    first(a)\n    if a.is_causal:\n        second(a)\n    third(a)\n";
    let ours = edited(unguarded, &[("    if a.is_causal:\n        second", "    second")]);
    let theirs = edited(unguarded, &[("    third", "        fourth(a)\n    third")]);
    assert_eq!(carried(unguarded, &ours, &[("s.py", &theirs)]), None);
}

#[test]
fn a_keyword_that_upstream_dropped_does_not_come_back_under_its_new_name() {
    let base = "build(\n    lengths=lengths,\n    _on_cpu=on_cpu,\n    longest=longest,\n)\n";
    let ours = edited(base, &[("_on_cpu=", "on_cpu=")]);
    let theirs = edited(base, &[("    _on_cpu=on_cpu,\n", "")]);
    assert_eq!(carried(base, &ours, &[("s.py", &theirs)]), None);
}
