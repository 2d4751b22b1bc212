"""Compiles edited sources and looks for undefined global names. It runs none of them.

Its argument is the number of processes to share the files among.
Reads, for each file, a line `NEW_SIZE OLD_SIZE` and then both texts; the old size is -1 for a new
file. Prints `INDEX KIND LINE MESSAGE` for each fault that the old text lacks. KIND is `fault`, or
`unchecked` where this interpreter cannot compile the old text either.
"""

# `symtable` and `os` are thin wrappers whose imports cost more than a small check.
import _symtable  # type: ignore[import-not-found]
import builtins
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    Texts = tuple[bytes, bytes | None]  # A file as it would be, and as it was.

PREDEFINED = {*dir(builtins), "WindowsError"}
BINDS = _symtable.DEF_LOCAL | _symtable.DEF_IMPORT
GLOBAL_SCOPES = (_symtable.GLOBAL_IMPLICIT, _symtable.GLOBAL_EXPLICIT)


def syntax_fault(source: bytes) -> "tuple[int, str] | None":
    try:
        compile(source, "<edited>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error.lineno or 1, f"{type(error).__name__}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return 1, f"{type(error).__name__}: {error}"
    return None


def undefined_names(source: bytes) -> "set[str]":
    """Global names that the module reads and never binds."""
    module = _symtable.symtable(source, "<edited>", "exec")
    used, bound, tables = set(), set(), [module]
    while tables:
        table = tables.pop()
        tables.extend(table.children)
        for name, flags in table.symbols.items():
            scope = (flags >> _symtable.SCOPE_OFF) & _symtable.SCOPE_MASK
            if table is module or scope in GLOBAL_SCOPES:
                if flags & BINDS:
                    bound.add(name)
                if flags & _symtable.USE:
                    used.add(name)
    # The interpreter provides names like `__file__` and `__qualname__`.
    return {n for n in used - bound - PREDEFINED if not (n.startswith("__") and n.endswith("__"))}


def name_faults(new: bytes, old: "bytes | None") -> "list[tuple[int, str]]":
    names = undefined_names(new)
    if names and old is not None and not syntax_fault(old):
        names -= undefined_names(old)
    if not names:
        return []
    import ast

    lines: dict[str, int] = {}
    for node in ast.walk(ast.parse(new)):
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            return []  # It may define anything.
        if isinstance(node, ast.Name) and node.id in names:
            lines[node.id] = min(node.lineno, lines.get(node.id, node.lineno))
    return sorted((lines.get(name, 1), f"the name `{name}` is not defined") for name in names)


def check(files: "list[tuple[Texts, list[int]]]") -> None:
    for (source, original), indices in files:
        fault = syntax_fault(source)
        kind = "unchecked" if fault and original is not None and syntax_fault(original) else "fault"
        for line, message in [fault] if fault else name_faults(source, original):
            for index in indices:
                # One short write, which a pipe keeps whole beside those of other processes.
                text = " ".join(message.split())[:500]
                posix.write(1, f"{index} {kind} {line} {text}\n".encode(errors="replace"))


def main(processes: int) -> None:
    # Across releases, most files come more than once.
    indices: dict[Texts, list[int]] = {}
    for index, header in enumerate(sys.stdin.buffer):
        new, old = map(int, header.split())
        texts = sys.stdin.buffer.read(new), sys.stdin.buffer.read(old) if old >= 0 else None
        indices.setdefault(texts, []).append(index)
    shares: list[list[tuple[Texts, list[int]]]] = [[] for _ in range(min(processes, len(indices)))]
    loads = [0] * len(shares)
    for file in sorted(indices.items(), key=lambda file: -len(file[0][0])):
        lightest = loads.index(min(loads))
        shares[lightest].append(file)
        loads[lightest] += len(file[0][0])
    for share in shares[1:]:
        if posix.fork() == 0:
            check(share)
            posix._exit(0)
    check(shares[0])
    posix._exit(any(posix.wait()[1] for _ in shares[1:]))


main(int(sys.argv[1]))
