//! A diff on a drifted file gives the bytes of a clean three-way merge, or is refused.
//!
//! Each seed makes a module whose defs read nearly alike, a change, and an upstream that has moved
//! on. Every def stays, since a diff cannot tell a def that is gone from one that was renamed.

use std::collections::BTreeMap;

use fastrand::Rng;
use vllm_patch::{Environment, Patch};

use crate::site::*;

const SEEDS: u64 = 400;
const CONTEXTS: [usize; 4] = [0, 1, 2, 3];
const BODY: [&str; 9] = [
    "item = queue.get()",
    "size = len(item)",
    "queue.check()",
    "timeout = 5",
    "queue.sync()",
    "queue.put(item)",
    "log(size)",
    "queue.flush()",
    "return timeout",
];

/// What some lines of the module become, or with `true` what follows them, by their index.
type Change = BTreeMap<(usize, bool), String>;

struct Module {
    lines: Vec<String>,
    /// The index of each def's first statement.
    bodies: Vec<usize>,
}

impl Module {
    fn new(rng: &mut Rng) -> Self {
        let (mut lines, mut bodies) = (vec!["import os\n".to_owned()], Vec::new());
        let indent = if rng.bool() { "    " } else { "" };
        for def in 0..rng.usize(2..6) {
            let class = !indent.is_empty() && (def == 0 || rng.bool());
            let class = if class { format!("\nclass C{def}:\n") } else { String::new() };
            lines.push(format!("\n{class}{indent}def f{def}(queue):\n"));
            bodies.push(lines.len());
            for line in BODY {
                let own = if rng.u8(..8) == 0 { format!("  # f{def}") } else { String::new() };
                lines.push(format!("{indent}    {line}{own}\n"));
            }
        }
        Self { lines, bodies }
    }

    /// One statement is reworded, dropped or followed by a new one.
    fn edit(&self, index: usize, kind: u8, word: &str) -> ((usize, bool), String) {
        let line = &self.lines[index];
        let indent = &line[..line.len() - line.trim_start().len()];
        let text = match kind {
            0 => format!("{} or {word}\n", line.split('#').next().unwrap().trim_end()),
            1 => format!("{indent}{word}()\n"),
            _ => String::new(),
        };
        ((index, kind == 1), text)
    }

    fn with(&self, change: &Change) -> String {
        let lines = self.lines.iter().enumerate().flat_map(|(index, line)| {
            [change.get(&(index, false)).or(Some(line)), change.get(&(index, true))]
        });
        lines.flatten().map(String::as_str).collect()
    }

    /// Our change, and upstream's.
    fn changes(&self, rng: &mut Rng) -> [Change; 2] {
        let place = |rng: &mut Rng| (*rng.choice(&self.bodies).unwrap(), rng.usize(..BODY.len()));
        let mut ours = Vec::from_iter((0..rng.usize(1..3)).map(|_| (place(rng), rng.u8(..3))));
        // Edits that touch are one change to git, and upstream must not make half of one.
        ours.dedup_by(|((body, line), _), ((other, other_line), _)| {
            body == other && line.abs_diff(*other_line) < 2
        });
        let mut theirs = Change::new();
        for _ in 0..rng.usize(0..4) {
            let (((body, line), kind), (other_body, other_line)) = (ours[0], place(rng));
            theirs.extend([match rng.u8(..6) {
                0 => ((0, true), "import sys\n".repeat(rng.usize(1..8))),
                1 => self.edit(other_body + line, kind, "ours"),
                2 | 3 => self.edit(body + other_line, rng.u8(..3), "theirs"),
                _ => self.edit(other_body + other_line, rng.u8(..3), "theirs"),
            }]);
        }
        let ours = ours.iter().map(|&((body, line), kind)| self.edit(body + line, kind, "ours"));
        [ours.collect(), theirs]
    }
}

/// The three-way merge of two changes, if no line is in conflict.
fn merged([ours, theirs]: &[Change; 2]) -> Option<Change> {
    let agree = ours.iter().all(|(index, text)| theirs.get(index).is_none_or(|t| t == text));
    agree.then(|| ours.clone().into_iter().chain(theirs.clone()).collect())
}

#[test]
fn a_hunk_goes_where_a_merge_would_put_it_or_nowhere() {
    let (mut made, mut mergeable, mut wrong) = ([0; CONTEXTS.len()], 0, Vec::new());
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let module = Module::new(&mut rng);
        let changes = module.changes(&mut rng);
        let upstream = module.with(&changes[1]);
        let site = Site::with(&[("m.py", &upstream)]);
        site.write("old/vllm/m.py", module.lines.concat());
        site.write("new/vllm/m.py", module.with(&changes[0]));
        site.write("attributes", if rng.bool() { "*.py diff=python" } else { "" });
        let by_git = site.shell(&format!(
            "for n in {}; do
                 git -c core.attributesFile=attributes diff --no-index -U$n old new >$n.diff || :
             done
             git merge-file -p site/vllm/m.py old/vllm/m.py new/vllm/m.py",
            CONTEXTS.map(|n| n.to_string()).join(" ")
        ));
        let by_git = Some(by_git.stdout).filter(|_| by_git.code == Some(0));
        let merges = [merged(&changes).map(|both| module.with(&both)), by_git];
        mergeable += usize::from(merges[1].is_some());

        let environment = Environment::new().root(site.path("site")).python_check(false);
        for (context, made) in CONTEXTS.iter().zip(&mut made) {
            let name = format!("{context}.diff");
            if environment.apply(&Patch::load([site.path(&name)]).unwrap()).unwrap().is_ok() {
                *made += 1;
                if !merges.contains(&Some(site.file("m.py"))) {
                    let result = site.shell("diff -U99 old/vllm/m.py site/vllm/m.py").stdout;
                    wrong.push(format!("seed {seed}, -U{context}:\n{}{result}", site.read(&name)));
                }
                assert!(environment.rollback(&[]).unwrap().is_ok());
            }
        }
    }
    assert!(
        wrong.is_empty(),
        "{} wrong {made:?} of {mergeable}:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
    // Refusing everything would pass too.
    assert!(made.iter().all(|made| 2 * made > mergeable), "{made:?} of {mergeable}");
}
