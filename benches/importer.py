"""Imports the module that each line names in a fresh process, and prints the error or nothing.

It runs under vLLM's interpreter. The slow libraries are imported once, before the forks.
"""

import importlib
import os
import sys

LIBRARIES = [
    "torch",
    "torch._inductor.compile_fx",
    "transformers.modeling_utils",
    "fastapi",
    "openai.types.responses",
]


def first_error(modules: "list[str]") -> str:
    try:
        for name in modules:
            importlib.import_module(name)
    except BaseException as error:
        return " ".join(f"{type(error).__name__}: {error}".split())
    return ""


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    first_error(LIBRARIES)
    for line in sys.stdin:
        if os.fork() == 0:
            print(first_error(line.split()), file=answers, flush=True)
            os._exit(0)
        if os.wait()[1]:
            print("Crash: the process died", file=answers, flush=True)


if __name__ == "__main__":
    main()
