//! `rebase`. How often it succeeds on real releases is measured by `benches/rebase.py`.

use crate::site::*;

const OLD: &str = "\
class Scheduler:
    def schedule(self):
        budget = self.max_tokens
        request = self.waiting.peek_request()
        self.running.append(request)
        return budget

    def abort(self, request):
        self.finished.add(request.request_id)
";
const REBASE: &str = "rebase p.toml --from 0.34.0 --to 0.35.0";

/// An edit whose context has the first line of `schedule`.
fn edit() -> String {
    let old = "        budget = self.max_tokens\n        request = self.waiting.peek_request()\n";
    replace("sched.py", old, &old.replace("peek", "pop"))
}

fn renamed() -> String {
    OLD.replace("max_tokens", "token_budget")
}

fn site(manifest: &str, new: &[(&str, &str)]) -> Site {
    let site = Site::empty();
    site.release("0.34.0", &[("sched.py", OLD)]);
    site.release("0.35.0", new);
    site.manifest("p", manifest);
    site
}

/// Rebases, checks that the old release gets what it got, and returns the new one's diff.
#[track_caller]
fn rebased(site: &Site) -> String {
    let diff = |release: &str| site.bare(&format!("diff p.toml --release {release}"));
    let before = diff("0.34.0").stdout;
    site.bare(&format!("{REBASE} --write")).exits(0).says("Wrote 1 file");
    assert_eq!(diff("0.34.0").exits(0).stdout, before);
    site.bare(REBASE).exits(0).says("Nothing to change");
    diff("0.35.0").exits(0).stdout
}

#[test]
fn a_broken_edit_gets_one_more_alternative_and_keeps_its_comments() {
    let body = format!(
        "versions = \"==0.34.0\"  # pinned\n\n# Why.\n{}id = 'pop'   # short\n\n# Next.\n{}",
        edit().replace("new =", "# Take it.\nnew ="),
        add("x.py", "")
    );
    let site = site(&body, &[("sched.py", &renamed())]);
    let before = site.read("p.toml");
    site.bare(REBASE).exits(0).says("+op = \"replace-one-of\"").says("--write");
    assert_eq!(site.read("p.toml"), before);
    assert!(rebased(&site).contains("+        request = self.waiting.pop_request()\n"));
    let wanted = r#"name = "p"
versions = ">=0.34.0,<=0.35.0"  # pinned

# Why.
[[edit]]
op = "replace-one-of"
file = "sched.py"
id = 'pop'   # short

[[edit.one-of]]
old = "        budget = self.max_tokens\n        request = self.waiting.peek_request()\n"
# Take it.
new = "        budget = self.max_tokens\n        request = self.waiting.pop_request()\n"

[[edit.one-of]]
within = "Scheduler.schedule"
old = """
        request = self.waiting.peek_request()
"""
new = """
        request = self.waiting.pop_request()
"""

# Next.
"#;
    assert_eq!(site.read("p.toml"), format!("{wanted}{}", add("x.py", "")));
}

#[test]
fn a_list_of_alternatives_keeps_its_layout_and_line_ends() {
    let list = "[[edit]]\nop = 'replace-one-of'\nfile = 'sched.py'\none-of = [\n  \
                { old = \"max_tokens\\n        request =\", new = \"max_tokens\\n        request = first =\" },  # 0.34\n]\n";
    let site = site(list, &[("sched.py", &renamed())]);
    site.write("p.toml", site.read("p.toml").replace('\n', "\r\n"));
    rebased(&site);
    let text = site.read("p.toml");
    assert!(
        text.contains("},  # 0.34\r\n  { within = ") && text.ends_with("},\r\n]\r\n"),
        "{text}"
    );
}

#[test]
fn moved_code_is_followed() {
    let moved = renamed();
    let twin = OLD.replace("Scheduler", "Other");
    for stays in [None, Some(("sched.py", "from vllm.v1.scheduler import *\n"))] {
        let files = [("v1/scheduler.py", moved.as_str()), ("v0/twin.py", &twin)];
        let site = site(&edit(), &Vec::from_iter(files.into_iter().chain(stays)));
        assert!(rebased(&site).starts_with("--- a/vllm/v1/scheduler.py\n"));
    }
}

#[test]
fn code_that_was_indented_is_followed() {
    let locked = OLD
        .replace("\n        ", "\n            ")
        .replace("schedule(self):\n", "schedule(self):\n        with self.lock:\n");
    let site = site(&edit(), &[("sched.py", &locked)]);
    assert!(rebased(&site).contains("+            request = self.waiting.pop_request()\n"));
}

#[test]
fn other_kinds_of_edit_get_a_twin_for_the_new_release() {
    let insert = "[[edit]]\nop = 'insert-after'\nfile = 'sched.py'\ntext = \"        print(request)\\n\"\n\
                  anchor = \"max_tokens\\n        request = self.waiting.peek_request()\\n\"\n";
    let diff = "[[edit]]\nop = 'diff'\ntext = '''\n--- a/vllm/sched.py\n+++ b/vllm/sched.py\n@@ -3,3 +3,4 @@\n\
                \x20        budget = self.max_tokens\n         request = self.waiting.peek_request()\n\
                +        print(request)\n         self.running.append(request)\n'''\n";
    for manifest in [insert, diff] {
        let site = site(manifest, &[("sched.py", &renamed())]);
        assert!(rebased(&site).contains("peek_request()\n+        print(request)\n"));
        assert!(site.read("p.toml").contains("versions = \">=0.35.0\""));
    }
}

#[test]
fn a_def_to_decorate_is_followed_to_another_class_and_file() {
    let manifest = "edit = [{ op = 'decorate', file = 'sched.py', target = 'Scheduler.schedule', \
                    decorator = 'staticmethod' }]\n";
    let site = site(manifest, &[("core/base.py", &OLD.replace("Scheduler", "Base"))]);
    assert!(rebased(&site).contains("+    @staticmethod\n     def schedule"));
    assert!(site.read("p.toml").contains(r#"['Scheduler.schedule', "Base.schedule"]"#));
}

#[test]
fn a_decorators_import_goes_with_it() {
    let manifest = "edit = [{ op = 'decorate', file = 'sched.py', target = 'Scheduler.schedule', \
                    decorator = 'functools.cache', import = 'import functools' }]\n";
    let moved = format!("import os\n{}", OLD.replace("Scheduler", "Base"));
    let diff = rebased(&site(manifest, &[("core/base.py", &moved)]));
    assert!(diff.contains(" import os\n+import functools\n class Base:\n+    @functools.cache\n"));
}

#[test]
fn an_insertion_stays_beside_a_reworded_line_but_not_beside_a_new_one() {
    let old = "peek_request()\n        self.running.append(request)\n";
    let manifest = replace("sched.py", old, &old.replacen('\n', "\n        print(request)\n", 1));
    let reworded = site(&manifest, &[("sched.py", &OLD.replace("append(", "add("))]);
    assert!(rebased(&reworded).contains("+        print(request)\n         self.running.add("));
    let added = OLD.replace("self.running", "self.seen.append(request)\n        self.running");
    site(&manifest, &[("sched.py", &added)]).bare(REBASE).exits(1).says("<<<<<<<");
}

#[test]
fn an_occurrence_that_now_counts_another_match_is_corrected() {
    let manifest = replace("sched.py", "peek_request", "pop_request") + "occurrence = 1\n";
    let only_match = site(&manifest, &[("sched.py", &OLD.replace("request()", "request(1)"))]);
    only_match.bare(REBASE).exits(0).says("Nothing to change");
    let site = site(&manifest, &[("sched.py", &format!("# See peek_request.\n{OLD}"))]);
    assert!(rebased(&site).contains("+        request = self.waiting.pop_request()\n"));
}

#[test]
fn an_edit_that_upstream_has_is_marked_so() {
    let site = site(&edit(), &[("sched.py", &renamed().replace("peek", "pop"))]);
    assert_eq!(rebased(&site), "");
    site.bare("check p.toml --release 0.35.0").says("can be dropped");
}

#[test]
fn a_real_conflict_is_shown_and_nothing_is_written() {
    let rewritten = OLD.replace("peek_request()", "peek_request(policy)");
    // The very line stands in another def, where it does not belong.
    let elsewhere = format!("{rewritten}        request = self.waiting.peek_request()\n");
    for new in [rewritten, elsewhere] {
        let site = site(&edit(), &[("sched.py", &new)]);
        let before = site.read("p.toml");
        site.bare(&format!("{REBASE} --write"))
            .exits(1)
            .says("upstream has changed the same lines of sched.py")
            .says("<<<<<<< this edit\n        budget = self.max_tokens\n        request = self.waiting.pop_request()")
            .says("peek_request(policy)\n        self.running.append(request)\n>>>>>>> 0.35.0 at line 3");
        assert_eq!(site.read("p.toml"), before);
        assert_eq!(
            site.bare(&format!("{REBASE} --json")).json()["patches"][0]["edits"][0]["outcome"],
            "conflict"
        );
    }
}

#[test]
fn the_result_must_pass_the_python_check() {
    let site =
        site(&edit().replace("pop_request()", "pop_request(LIMIT)"), &[("sched.py", &renamed())]);
    site.release("0.34.0", &[("sched.py", &format!("LIMIT = 1\n{OLD}"))]);
    site.bare(&format!("{REBASE} --write")).exits(1).says("the name `LIMIT` is not defined");
}

#[test]
fn the_manifest_must_fit_the_old_release_with_what_it_requires() {
    let site = site(&format!("requires = ['base']\n{}", edit()), &[("sched.py", &renamed())]);
    site.manifest("base", &add("base.py", ""));
    site.bare(REBASE).exits(1).says("it does not fit 0.34.0").says("--with");
    site.bare(&format!("{REBASE} --with base.toml")).exits(0).says("carried over");
}
