//! Modules that are needed without an import statement: by an attribute, in a string, or by a plugin.

use crate::imports::{adding, delete};
use crate::site::*;
use crate::verdict::verdict;

const LLAMA: &str = "class Llama: ...\n";
const FILES: &[(&str, &str)] = &[
    ("configs.py", "TABLE = {'Format': 'vllm.format'}\ndef __getattr__(name): ...\n"),
    ("format.py", "class Format: ...\n"),
    ("models/__init__.py", ""),
    ("models/llama.py", LLAMA),
    (
        "models/registry.py",
        "MODELS = {\n    'Llama': ('llama', 'Llama'),\n}\nLABELS = {\n    'a': ('first', 'First'),\n}\n",
    ),
    ("worker.py", "class Worker: ...\ndef start(): ...\n"),
    (
        "platform.py",
        "from vllm import worker\nCLASS = 'vllm.worker.Worker'\ndef go():\n    worker.start()\n",
    ),
];

fn site() -> Site {
    Site::with(&[crate::imports::PACKAGE, FILES].concat())
}

fn verdict_of(edits: &str) -> String {
    let site = site();
    site.manifest("p", edits);
    verdict(site.run("check p.toml --json")).join(", ")
}

#[test]
fn a_module_must_have_the_attributes_that_a_patch_reads() {
    for (code, wanted) in [
        ("from vllm import envs\nY = envs.VLLM_GONE", "error attribute"),
        ("import vllm.envs as e\ndef g():\n    return e.VLLM_GONE.upper()", "error attribute"),
        ("import vllm.utils.text\nvllm.utils.text.whisper()", "error attribute"),
        ("from vllm import envs\nY = envs.VLLM_A, envs.__name__", ""),
        ("from vllm import proxy, fast\nY = proxy.anything, fast.anything", ""),
        ("from vllm.worker import Worker\nWorker.anything", ""),
        ("from vllm import envs\ndef g(envs):\n    return envs.other", ""),
        ("from vllm import envs\nY = hasattr(envs, 'NEW') and envs.NEW", ""),
        ("from vllm import envs\nif getattr(envs, 'NEW', 0):\n    envs.NEW", ""),
        ("from vllm import envs\ntry:\n    envs.NEW\nexcept AttributeError:\n    pass", ""),
        ("from vllm import worker\nworker.hook = 1\nworker.hook", ""),
        ("from vllm import worker\nsetattr(worker, 'hook', 1)\nworker.hook", ""),
        (
            "import vllm.worker\nvllm.worker.HOOK = 1\nfrom vllm.worker import HOOK",
            "warning import",
        ),
        ("import sys\nsys.modules['vllm.old'] = sys\nfrom vllm.old import path", "warning import"),
    ] {
        assert_eq!(verdict_of(&adding(code)), wanted, "{code}");
    }
    let variable = replace("envs.py", "{'VLLM_A'", "{'VLLM_B': 2, 'VLLM_A'");
    assert_eq!(verdict_of(&(adding("from vllm import envs\nenvs.VLLM_B") + &variable)), "");
    assert_eq!(verdict_of(&replace("worker.py", "start", "begin")), "error attribute");
}

#[test]
fn a_string_must_name_a_class_that_is_there() {
    let (error, warning) = ("error name-in-string", "warning name-in-string");
    for (table, entry, wanted) in [
        ("MODELS", "'Nova': ('nova', 'Nova')", error),
        ("MODELS", "'Nova': ('llama', 'Nova')", error),
        ("MODELS", "'Nova': ('vllm.nova', 'Nova')", error),
        ("MODELS", "'Nova': '.nova:Nova'", error),
        ("LABELS", "'Worker': 'vllm.worker', 'Engine': 'vllm.core.main'", ""),
        ("LABELS", "'new': 'vllm.worker.Worker', 'old': 'vllm.nova.Worker'", warning),
        ("MODELS", "'Alias': ('llama', 'Llama')", ""),
        ("MODELS", "'vllm.old.Name': 'vllm.worker.Worker'", ""),
        ("LABELS", "'b': ('second', 'Second')", ""),
    ] {
        let edit = replace(
            "models/registry.py",
            &format!("{table} = {{"),
            &format!("{table} = {{{entry},"),
        );
        assert_eq!(verdict_of(&edit), wanted, "{entry}");
    }
    for (code, wanted) in [
        ("f.register_connector('N', 'vllm.nova', 'Nova')", error),
        ("f.register_model('N', 'vllm.worker:Nova')", error),
        ("f.import_module('vllm.nova')", error),
        ("f.resolve_obj_by_qualname('vllm.worker.stop')", error),
        ("f.worker_cls = 'vllm.nova.Worker'", warning),
        ("f.register_span('vllm.nova.Step')", warning),
        ("f.getLogger('vllm.nova.Audit')", ""),
        ("f.worker_cls = 'vllm.worker.Worker'", ""),
        ("f.get_logger('vllm.nova'), 'vllm.NOVA', 'torch.nn.Gone', 'http://vllm.ai:80'", ""),
        ("f.find_spec('vllm.nova'), f == 'vllm.nova.Worker', f in ('vllm.nova.Worker',)", ""),
        ("try:\n        f.import_module('vllm.nova')\n    except ImportError:\n        pass", ""),
    ] {
        assert_eq!(
            verdict_of(&adding(&format!("def g(f, h: 'vllm.nova.T'):\n    {code}"))),
            wanted,
            "{code}"
        );
    }
    assert_eq!(
        verdict_of(&replace("configs.py", "= {", "= {'Nova': 'vllm.models.llama', ")),
        error
    );
    assert_eq!(verdict_of(&delete("models/llama.py", LLAMA)), error);
    assert_eq!(verdict_of(&replace("models/llama.py", "Llama", "Alpaca")), error);
    assert_eq!(verdict_of(&replace("worker.py", "Worker", "Runner")), warning);
}

#[test]
fn a_plugin_must_keep_what_it_imports() {
    let site = site();
    site.manifest("p", &replace("core/main.py", "def f", "def g"));
    for (plugin, file, group, code, is_broken) in [
        ("npu", "site/npu/ops.py", "vllm.platform_plugins", "from vllm.core.main import f", true),
        ("npu", "site/npu/ops.py", "console_scripts", "from vllm.core.main import f", false),
        (
            "npu",
            "site/npu/ops.py",
            "vllm.general_plugins",
            "try: from vllm.core.main import f\nexcept ImportError: pass",
            false,
        ),
        (
            "single",
            "site/single.py",
            "vllm.general_plugins",
            "from vllm.core import main\nmain.f()",
            true,
        ),
        (
            "dev",
            "checkout/src/dev/__init__.py",
            "vllm.general_plugins",
            "from vllm.core.main import f",
            true,
        ),
    ] {
        site.write(file, code);
        site.write(
            "site/p-1.dist-info/entry_points.txt",
            format!("[{group}]\nx = {plugin}.sub:register\n"),
        );
        site.write(
            "site/p-1.dist-info/direct_url.json",
            format!(r#"{{"url": "file://{}"}}"#, site.path("checkout").display()),
        );
        let run = site.run("check p.toml").exits(is_broken.into());
        assert_eq!(run.stderr.contains(&format!("loses `f`, and {plugin}")), is_broken, "{code}");
    }
    site.write("site/p-1.dist-info/entry_points.txt", "[vllm.general_plugins]\nx = elsewhere:go\n");
    site.ok("check p.toml").says("the plugin `elsewhere` was not checked");
}
