#!/usr/bin/env python3
"""The `syntax` check beside CPython's `compile`, on seeded mutations of the newest vLLM's files.

The judge is the interpreter that runs this script, so run it with each Python of interest.
"""

from __future__ import annotations

import argparse
import json
import random
import re
import subprocess
import sysconfig
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

from binary import NEWEST, vllm_patch, wheel

WORDS = """
    await yield return async not lambda: * ** := = , : ( ) [ ] ' " \\ # del in else for
    self None 0x 09 1_ f" b'é' '\\N{nothing}' '\\x' … ­ __debug__ @ -> ; .
""".split()  # noqa: SIM905
STATEMENTS = """
    return|break|continue|yield|await x|nonlocal x|global self|from x import *|del f()|None = 1
    from __future__ import annotations|*x = y|x, *y, *z = w|f(x=1, x=2)|f(x=1, 2)|f() += 1
    def f(x, x): pass|def f(x=1, y): pass|async with x: pass|async for x in y: pass|else: pass
    except: pass|type X = int|x: int: int|[(x := 1) for x in y]|print x|(x, y): int|yield from x
    f'{x["y"]}'|f"{x["y"]}"|t'x'|[x async for x in y]|global x; x = 1|x = 1; global x|return 1
"""
BATCH = 1000


def mutant(text: str, rng: random.Random) -> str:
    """The text with one slip of the kind that a patch can make."""
    lines = text.splitlines(keepends=True)
    at = rng.choice([number for number, line in enumerate(lines) if line.strip()])
    line = lines[at]
    code = line.lstrip(" ")
    indent = line[: len(line) - len(code)]
    start, end = rng.choice([token.span() for token in re.finditer(r"\w+|\S", line)])
    statement = rng.choice(re.split(r"\||\n +", STATEMENTS.strip()))
    lines[at] = rng.choice(
        [
            "",
            line + line,
            rng.choice(lines) + line,
            rng.choice([" ", "    ", "\t"]) + line,
            indent[rng.choice([1, 4]) :] + code,
            indent.replace("    ", "\t", rng.choice([1, 9])) + code,
            indent.replace(" " * 8, "\t") + code,
            line[:start] + line[end:],
            f"{line[:start]}{rng.choice(WORDS)} {line[start:]}",
            line[:start] + rng.choice(WORDS) + line[end:],
            f"{indent}{statement}\n{line}",
            f"{indent}{statement}\n{line}",
        ]
    )
    return "".join(lines)


def quoted(message: str, text: str, line: int) -> str:
    return f"{message}: {text.splitlines()[line - 1 : line]}"


def python_error(text: str) -> str | None:
    try:
        compile(text.encode(), "mutant", "exec", dont_inherit=True)
    except SyntaxError as error:
        return quoted(error.msg, text, error.lineno or 1)
    except UnicodeDecodeError as error:  # From 3.12 on, for a bad escape in an f-string.
        return str(error)
    return None


def our_errors(texts: list[str]) -> dict[int, str]:
    """The error of each text that has one, by its index."""
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch, f"lib/python{sysconfig.get_python_version()}/site-packages")
        (site / "vllm").mkdir(parents=True)
        (site / "vllm/__init__.py").touch()
        Path(scratch, "new").mkdir()
        for index, text in enumerate(texts):
            Path(scratch, f"new/{index}.py").write_text(text)
        patch = Path(scratch, "p.toml")
        patch.write_text('name = "p"\n[[edit]]\nop = "add-file"\nfile = "new"\nsource = "new"\n')
        command = [vllm_patch(), "check", str(patch), "--root", str(site), "--json"]
        report = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert "error" not in report, report["error"]
    found = (one for one in report["findings"] if one["code"] == "syntax")
    by_index = {int(Path(one["file"]).stem): one for one in found}
    return {at: quoted(one["message"], texts[at], one["line"]) for at, one in by_index.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mutants", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rng, counts = random.Random(options.seed), Counter[str]()
    with zipfile.ZipFile(wheel(NEWEST)) as release:
        files = (one for one in release.infolist() if 1000 < one.file_size < 12_000)
        sources = [release.read(one).decode() for one in files if one.filename.endswith(".py")]
    for done in range(0, options.mutants, BATCH):
        size = min(BATCH, options.mutants - done)
        texts = [mutant(rng.choice(sources), rng) for _ in range(size)]
        ours = our_errors(texts)
        for index, theirs in enumerate(map(python_error, texts)):
            if bool(theirs) == (index in ours):
                counts["both refuse" if theirs else "both accept"] += 1
            else:
                kind = "only CPython refuses" if theirs else "only we refuse"
                counts[kind] += 1
                print(f"{kind}: {theirs or ours[index]}")
    print(f"Python {sysconfig.get_python_version()}: {dict(sorted(counts.items()))}")


if __name__ == "__main__":
    main()
