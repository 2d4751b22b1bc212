"""Coverage on each version of Python, against lines whose comments say whether they run."""

import json
import re

import pytest
from install_rig import manifest, tool
from pythons import VERSIONS, interpreter

# A line ends in `# ran`, or in the reason that it does not run. The others have nothing to run.
MARKED = '''\
"""A docstring."""
import asyncio  # ran
import contextlib  # ran
import multiprocessing  # ran
import os  # ran
import threading  # ran
from typing import TYPE_CHECKING  # ran

if TYPE_CHECKING:
    import absent

TABLE = (  # ran
    1,  # ran
    2,  # ran
)


HOOKS = {  # ran
    "used": lambda: 1,  # ran
    "unused": lambda: 1 / 0,  # never-called
}


def unused(  # never-called
    first=len("evaluated on import"),  # never-called
):
    return first  # never-called


def one_line(): return 1  # never-called


def keep(function):  # ran
    return function  # ran


@keep  # never-called
@(lambda function: function)  # never-called
def decorated():  # never-called
    pass  # never-called


class Shape:  # ran
    side: int
    corners = 4  # ran

    @property  # ran
    def area(self):  # ran
        """Another docstring."""
        global TABLE
        local: int
        return self.corners  # ran


def branches(flag):  # ran
    if flag:  # ran
        text = "a"  # ran
    elif flag is None:  # not-reached
        text = "b"  # not-reached
    else:  # not-reached
        text = "c"  # not-reached
    text += (  # ran
        str(flag)  # ran, as far as 3.12 tells
        if flag  # ran
        else repr(  # not-reached
            "one "  # not-reached
            "two"  # not-reached
        )
    )
    try:  # ran
        int(text)  # ran
    except KeyError:  # ran
        pass  # not-reached
    except ValueError:  # ran
        pass  # ran
    except TypeError:  # not-reached
        pass  # not-reached
    else:  # not-reached
        text = ""  # not-reached
    finally:  # ran
        text = ""  # ran
    while True:  # ran
        break  # ran
    for _ in ():  # ran
        continue  # not-reached
    with contextlib.nullcontext(  # ran
        text  # ran
    ):
        ...  # ran
    match flag:  # ran
        case 0:  # ran
            return 0  # not-reached
        case _:  # ran
            text = [  # ran
                str(item)  # not-reached
                for item in ()  # ran
            ]

    def inner():  # never-called
        return text  # never-called

    return inner  # ran
    print("dead code")  # not-reached


def generator():  # ran
    yield 1  # ran
    yield 2  # not-reached


async def coroutine():  # ran
    await asyncio.sleep(0)  # ran
    return 1  # ran


def in_thread():  # ran
    return 1  # ran


def in_fork():  # ran
    os._exit(0)  # ran


def in_spawn():  # ran
    return 1  # ran


jit = keep  # ran


@jit  # kernel
def kernel():  # kernel
    return 1  # kernel


def main():  # ran
    HOOKS["used"]()  # ran
    Shape().area, branches(1), next(generator()), asyncio.run(coroutine())  # ran
    for worker in (  # ran
        multiprocessing.get_context("fork").Process(target=in_fork),  # ran
        multiprocessing.get_context("spawn").Process(target=in_spawn),  # ran
        threading.Thread(target=in_thread),  # ran
    ):
        worker.start()  # ran
        worker.join()  # ran
    os.kill(os.getpid(), 9)  # ran
    return 1  # not-reached
'''


def record(tmp_path, version, text, code, status):
    (tmp_path / "vllm").mkdir()
    (tmp_path / "vllm/__init__.py").touch()
    patch = manifest(tmp_path / "marked.toml", {"op": "add-file", "file": "m.py", "text": text})
    python, file = interpreter(version), tmp_path / "lines.jsonl"
    options = ["--root", tmp_path / "vllm", "--coverage", file, "--no-python-check"]
    overlay = tmp_path.with_name(tmp_path.name + "-overlay")
    done = tool("run", patch, *options, "--overlay", overlay, "--", python, "-c", code, code=status)
    assert "Traceback" not in done.said and "Exception" not in done.said
    return json.loads(tool("coverage", file, "--json").stdout)


@pytest.mark.parametrize("version", VERSIONS)
def test_each_line_in_every_process_of_a_program_that_is_killed(tmp_path, version):
    report = record(tmp_path, version, MARKED, "import vllm.m; vllm.m.main()", -9)
    (patch,) = report["patches"]
    found = {line["text"]: line for line in patch["files"][0]["lines"]}
    lines = {line["line"]: line.get("why", "ran") for line in patch["files"][0]["lines"]}
    old = "branch" if version in ("3.10", "3.11") else "ran"
    marked = MARKED.replace("ran, as far as 3.12 tells", old).splitlines()
    marks = [re.search(r"# ([a-z-]+)$", line) for line in marked]
    assert lines == {number: mark[1] for number, mark in enumerate(marks, 1) if mark}
    assert found["        return self.corners  # ran"]["function"] == "Shape.area"
    assert (patch["coverage"], len(patch["processes"]), report["warnings"]) == ("partly-ran", 3, [])


@pytest.mark.parametrize("version", VERSIONS)
def test_a_line_is_not_called_unused_when_another_tracer_takes_over(tmp_path, version):
    code = "import os, sys, vllm.m; sys.settrace(lambda *_: None); vllm.m.used(); os._exit(0)"
    report = record(tmp_path, version, "def used():\n    return 1\n", code, 0)
    is_displaced = version in ("3.10", "3.11")
    assert report["patches"][0]["coverage"] == ("not-observable" if is_displaced else "ran")
    assert len(report["warnings"]) == is_displaced


@pytest.mark.parametrize("version", VERSIONS)
def test_what_a_compiler_has_read_is_not_observable(tmp_path, version):
    """This stands in for Dynamo. `tests/live/test_coverage.py` has the real one."""
    compiler = tmp_path / "torch/_dynamo/symbolic_convert.py"
    compiler.parent.mkdir(parents=True)
    compiler.write_text("class Translator:\n    def __init__(self, f_code):\n        pass\n")
    code = (
        f"import runpy, vllm.m as m; read = runpy.run_path({str(compiler)!r})['Translator'];"
        "read(m.first.__code__); read(m.second.__code__)"
    )
    text = "".join(f"def {name}():\n    return 1\n" for name in ("first", "second", "third"))
    (patch,) = record(tmp_path, version, text, code, 0)["patches"]
    reasons = [line["why"] for line in patch["files"][0]["lines"]]
    assert (patch["coverage"], reasons) == (
        "not-observable",
        4 * ["compiled"] + 2 * ["never-called"],
    )
