"""For the tests: every class and def in a wheel, as `PATH NAME FIRST HEADER LAST`."""

import ast
import sys
import zipfile


def walk(node: ast.AST, prefix: str) -> None:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)):
            first = min(part.lineno for part in [child, *child.decorator_list])
            print(prefix + child.name, first, child.lineno, child.end_lineno)
            walk(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            walk(child, prefix)


with zipfile.ZipFile(sys.argv[1]) as wheel:
    for path in sorted(wheel.namelist()):
        if path.startswith("vllm/") and path.endswith(".py"):
            walk(ast.parse(wheel.read(path)), f"{path} ")
