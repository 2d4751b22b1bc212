//! A stack of diffs and manifests in `set/`, and its repository in `work/`.

use crate::site::*;

pub const TO_GIT: &str = "to-git set --release 0.35.0 --output work";
pub const FROM_GIT: &str = "from-git work --into set";

/// Defs `f0` to `f7`, with these changes.
pub fn module(changes: &[(&str, &str)]) -> String {
    let def = |n| {
        format!(
            "def f{n}(job):\n    first_{n} = job.tokens\n    second_{n} = job.blocks\n    return {n}\n\n\n"
        )
    };
    let text = String::from_iter((0..8).map(def)) + "END = 0\n";
    changes.iter().fold(text, |text, (old, new)| text.replace(old, new))
}

/// A release and an install with the modules `a.py` and `b.py`.
pub fn released() -> Site {
    let files = [("__init__.py", ""), ("a.py", &*module(&[])), ("b.py", &*module(&[]))];
    let site = Site::with(&files);
    site.release("0.35.0", &files);
    site
}

impl Site {
    /// Runs a script in `work/`, in which `commit MESSAGE` commits everything.
    pub fn git(&self, script: &str) -> Run {
        self.shell(&format!(
            "cd work; export GIT_EDITOR=true GIT_AUTHOR_NAME=n GIT_AUTHOR_EMAIL=n@localhost
             export GIT_COMMITTER_NAME=n GIT_COMMITTER_EMAIL=n@localhost
             commit() {{ git add -A; git commit -qm \"$1\"; }}; {script}"
        ))
    }

    /// Runs `git rebase -i base`, with a `sed` script for its list.
    pub fn rebase_with(&self, sed: &str) -> Run {
        self.git(&format!("GIT_SEQUENCE_EDITOR=\"sed -i '{sed}'\" git rebase -qi base"))
    }

    /// Asserts that `set/` gives the install the files of `work/`.
    #[track_caller]
    pub fn gives_last_commit(&self) {
        self.ok("sync set --no-python-check --allow import");
        self.shell("diff -r -x .vllm-patch site/vllm work/vllm").exits(0);
        self.ok("rollback");
    }
}
