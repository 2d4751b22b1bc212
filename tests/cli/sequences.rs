//! After any sequence of commands, the install equals a clean one given the recorded patches.

use fastrand::Rng;

use crate::diffs::section;
use crate::site::*;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// The file of a patch, in one of its revisions.
fn patch(name: &str, revision: u8) -> (String, String) {
    let insert = |line: &str| {
        format!(
            "[[edit]]\nop = 'insert-before'\nfile = 'config.py'\nanchor = 'MAX_SEQS'\ntext = \"{line}\\n\"\n"
        )
    };
    let body = match name {
        "a" => insert(&format!("A = {revision}")) + &add("shared/x.py", ""),
        "b" => insert(&format!("B = {revision}")) + &add(&format!("shared/b{revision}.py"), ""),
        "c" => format!(
            "requires = ['a']\n{}",
            replace("config.py", "A = ", &format!("A = {revision} * "))
        ),
        "d" => replace("core/engine.py", "import time\n", &format!("import time  # {revision}\n")),
        _ => {
            let hunk = format!(
                "@@ -1,2 +1,2 @@\n-import time\n+import time, os{}\n \n",
                ", os".repeat(revision.into())
            );
            return ("set/e.diff".into(), section("vllm/core/engine.py", &hunk));
        }
    };
    (format!("set/{name}.toml"), format!("name = '{name}'\n{body}"))
}

fn sources(site: &Site) -> Snapshot {
    let mut files = snapshot(&site.path("site/vllm"));
    files.retain(|path, _| !path.starts_with(".vllm-patch"));
    files
}

fn recorded(site: &Site) -> Vec<String> {
    let status = site.run("status --json").json();
    let patches = status["packages"][0]["patches"].as_array().unwrap().iter();
    patches.map(|patch| patch["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_install_is_a_clean_one_with_the_recorded_patches() {
    let mut counts = [0; 2];
    for seed in 0..24 {
        let (mut rng, site, mut log) = (Rng::with_seed(seed), Site::new(), Vec::new());
        // The revision of each patch that is on disk, and that which was last applied.
        let (mut written, mut applied, mut files) =
            ([0; NAMES.len()], [0; NAMES.len()], FILES.to_vec());
        for _ in 0..14 {
            let chosen = rng.usize(..NAMES.len());
            let mut named =
                Vec::from_iter((0..NAMES.len()).filter(|&i| i == chosen || rng.u8(..4) == 0));
            rng.shuffle(&mut named);
            written[chosen] += u8::from(rng.u8(..3) == 0);
            let paths = named.iter().map(|&index| {
                let (path, text) = patch(NAMES[index], written[index]);
                site.write(&path, text);
                path
            });
            let paths = paths.collect::<Vec<_>>().join(" ");
            let action = rng.u8(..10);
            if action == 0 {
                files[0].1 = if files[0].1.is_empty() { "# upgraded\n" } else { "" };
                site.shell("rm -r site/vllm").exits(0);
                site.install("site/vllm", &format!("0.35.{}", log.len()), &files);
                log.push("upgrade".to_owned());
            } else {
                let verb = ["rollback", "rollback", "diff"]
                    .get(usize::from(action) - 1)
                    .unwrap_or(&"apply");
                log.push(format!(
                    "{verb} {paths}{}",
                    if *verb == "rollback" { "" } else { " --no-python-check" }
                ));
                let (before, run) = (site.snapshot(), site.run(log.last().unwrap()));
                assert!(matches!(run.code, Some(0 | 1)), "{log:?}: {}", run.stderr);
                let (is_ok, now) = (run.code == Some(0), recorded(&site));
                counts[usize::from(is_ok)] += 1;
                if !is_ok || *verb == "diff" {
                    assert_eq!(site.snapshot(), before, "{log:?}");
                }
                for &index in named.iter().filter(|_| is_ok && *verb != "diff") {
                    assert_eq!(now.contains(&NAMES[index].to_owned()), *verb == "apply", "{log:?}");
                    applied[index] = written[index];
                }
            }

            let (clean, names) = (Site::with(&files), recorded(&site));
            let paths = Vec::from_iter(names.iter().map(|name| {
                let index = NAMES.iter().position(|known| known == name).unwrap();
                let (path, text) = patch(name, applied[index]);
                clean.write(&path, text);
                path
            }));
            if !paths.is_empty() {
                clean.ok(&format!("apply {} --no-python-check", paths.join(" ")));
                site.ok("verify --all");
            }
            assert_eq!(sources(&site), sources(&clean), "{log:?}");
        }
    }
    assert!(counts[0] > 30 && counts[1] > 150, "{counts:?}");
}
