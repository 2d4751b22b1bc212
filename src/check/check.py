"""Compiles edited sources and looks for names that are used and not defined. It runs none of them.

Its argument is the number of processes to share the files among.
Reads, for each file, a line `NEW_SIZE OLD_SIZE` and then both texts; the old size is -1 for a new
file. Prints `INDEX KIND LINE MESSAGE` for each fault that the old text lacks. KIND is `undefined`
for a name, `unchecked` where this interpreter cannot compile the old text either, or else `fault`.
"""

# `os` and `dis` are wrappers whose imports cost more than a small check.
import builtins
import opcode
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Callable

    Texts = tuple[bytes, bytes | None]  # A file as it would be, and as it was.

PREDEFINED = {*dir(builtins), "WindowsError"}
IS_FUNCTION = 1  # The flag `CO_OPTIMIZED`.


def compiled(source: bytes) -> "CodeType | tuple[int, str]":
    """The module's code, or the line and the message of its fault."""
    try:
        return compile(source, "<edited>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error.lineno or 1, f"{type(error).__name__}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return 1, f"{type(error).__name__}: {error}"


def first_uses(code: "CodeType", operation: str) -> "dict[int, int]":
    """Each argument that this instruction takes, and where it first does. Reading the bytecode
    saves a second parse."""
    opcodes, arguments = code.co_code[::2], code.co_code[1::2]
    found: dict[int, int] = {}
    at = -1
    while (at := opcodes.find(opcode.opmap[operation], at + 1)) >= 0:
        first = at
        while first and opcodes[first - 1] == opcode.EXTENDED_ARG:
            first -= 1
        found.setdefault(int.from_bytes(arguments[first : at + 1], "big"), at)
    return found


def operands(code: "CodeType", operation: str) -> "dict[str, int]":
    """The same, for an instruction that takes a name."""
    has_flag = operation == "LOAD_GLOBAL" and sys.version_info >= (3, 11)
    uses = reversed(list(first_uses(code, operation).items()))
    return {code.co_names[index >> has_flag]: at for index, at in uses}


def is_code(constant: object) -> bool:
    return isinstance(constant, type(is_code.__code__))


def codes_in(outer: "CodeType", is_wanted: "Callable[[Any], bool]" = is_code) -> "list[CodeType]":
    codes = [outer]
    for code in codes:
        codes.extend(filter(is_wanted, code.co_consts))
    return codes


def runs_at_once(code: "Any") -> bool:
    """Whether this is a class's body or a comprehension, and not a function to call later."""
    return is_code(code) and (not code.co_flags & IS_FUNCTION or code.co_name.endswith("comp>"))


def globals_read(code: "CodeType") -> "set[str]":
    names = set(operands(code, "LOAD_GLOBAL"))
    # A class's body looks among its own names first.
    if own := operands(code, "LOAD_NAME"):
        names |= own.keys() - operands(code, "STORE_NAME").keys()
    return names


def doubtful_names(module: "CodeType") -> "tuple[set[str], set[str]]":
    """Global names that the module reads and never binds; and those that, by the order of its
    bytecode, it reads before it binds them."""
    stores, loads = operands(module, "STORE_NAME"), operands(module, "LOAD_NAME")
    # With a `global` statement anywhere, a name is bound in this way everywhere.
    used, bound = set(), set(PREDEFINED)
    for code in codes_in(module):
        bound.update(operands(code, "STORE_GLOBAL"))
        used |= globals_read(code)
    early = {name for name, at in loads.items() if at < stores.get(name, 0)}
    for index, at in first_uses(module, "LOAD_CONST").items():
        if runs_at_once(body := module.co_consts[index]):
            for code in codes_in(body, runs_at_once):
                early.update(name for name in globals_read(code) if at < stores.get(name, 0))
    # The interpreter provides names like `__file__` and `__qualname__`.
    bound.update(name for name in used | early if name.startswith("__") and name.endswith("__"))
    return used - bound - stores.keys(), early - bound


def mentions(codes: "list[CodeType]") -> "list[tuple[int, str, str]]":
    """The line, the kind (`LOAD`, `STORE` or `STAR`) and the name of each use of a global."""
    import dis

    found = []
    for code in codes:
        starts, line = dict(dis.findlinestarts(code)), 1
        own = operands(code, "STORE_NAME") if code is not codes[0] else {}
        for step in dis.get_instructions(code):
            line = starts.get(step.offset) or line
            if step.opname == "IMPORT_STAR" or step.argrepr == "INTRINSIC_IMPORT_STAR":
                found.append((line, "STAR", ""))
            elif (
                step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_NAME") and step.argval not in own
            ):
                found.append((line, step.opname.partition("_")[0], step.argval))
    return sorted(found)


def used_too_soon(
    source: bytes, module: "CodeType", names: "set[str]"
) -> "dict[str, tuple[int, int]]":
    """For each of `names` that is sure to be unbound when it is used, the lines of the use and of
    the binding. Loops, `try` and tests for the name make the order of bytecode no proof."""
    import ast

    tree, uses = ast.parse(source), mentions(codes_in(module, runs_at_once))
    excused: set[int] = set()
    for node in ast.walk(tree):
        asks = isinstance(node, (ast.If, ast.IfExp)) and any(
            f"'{word}'" in ast.dump(node.test)
            for word in ("TYPE_CHECKING", "globals", "locals", "dir", "vars")
        )
        if isinstance(node, (ast.stmt, ast.expr)) and (asks or isinstance(node, ast.Try)):
            excused.update(range(node.lineno, (node.end_lineno or 0) + 1))
    blocks = (ast.For, ast.While, ast.If, ast.With, ast.Try)
    found: dict[str, tuple[int, int]] = {}
    for name in names:
        bound = min(line for line, kind, own in uses if (kind, own) == ("STORE", name))
        binder = next(node for node in tree.body if bound <= (node.end_lineno or 0))
        end = binder.lineno - 1 if isinstance(binder, blocks) else binder.end_lineno or 0
        for line, kind, own in uses:
            if (kind, own) == ("LOAD", name) and line <= end and line not in excused:
                found.setdefault(name, (line, bound))
    return found


def writes_globals(source: bytes) -> bool:
    import re

    return bool(re.search(rb"globals\(\)(\.update|\.setdefault|\[.*\] *=[^=])", source))


def name_faults(
    source: bytes, code: "CodeType", old: "bytes | None"
) -> "list[tuple[str, int, str]]":
    undefined, early = doubtful_names(code)
    if (undefined or early) and old and not isinstance(original := compiled(old), tuple):
        old_undefined, old_early = doubtful_names(original)
        undefined -= old_undefined
        if early and old_early:
            early -= used_too_soon(old, original, old_early).keys()
        early -= old_undefined
    if not undefined and not early:
        return []
    uses = mentions(codes_in(code))
    if any(kind == "STAR" for _, kind, _ in uses) or writes_globals(source):
        return []  # It may define anything.
    lines = {name: line for line, kind, name in reversed(uses) if kind == "LOAD"}
    faults = [("undefined", lines.get(n, 1), f"the name `{n}` is not defined") for n in undefined]
    for name, (line, bound) in used_too_soon(source, code, early).items() if early else ():
        faults.append(("fault", line, f"the name `{name}` is used before line {bound} defines it"))
    return faults


def faults_of(source: bytes, old: "bytes | None") -> "list[tuple[str, int, str]]":
    code = compiled(source)
    if not isinstance(code, tuple):
        return name_faults(source, code, old)
    return [("unchecked" if old and isinstance(compiled(old), tuple) else "fault", *code)]


def check(files: "list[tuple[Texts, list[int]]]") -> None:
    for (source, original), indices in files:
        for kind, line, message in faults_of(source, original):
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
    children = 0
    for share in shares[1:]:
        try:
            is_child = posix.fork() == 0
        except OSError:  # The container is at its limit of processes.
            shares[0] += share
            continue
        if is_child:
            check(share)
            posix._exit(0)
        children += 1
    check(shares[0])
    posix._exit(any(posix.wait()[1] for _ in range(children)))


main(int(sys.argv[1]))
