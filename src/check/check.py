"""Compiles edited sources and looks for undefined global names. It runs none of them.

Its argument is the number of processes to share the files among.
Reads, for each file, a line `NEW_SIZE OLD_SIZE` and then both texts; the old size is -1 for a new
file. Prints `INDEX KIND LINE MESSAGE` for each fault that the old text lacks. KIND is `fault`, or
`unchecked` where this interpreter cannot compile the old text either.
"""

# `os` and `dis` are wrappers whose imports cost more than a small check.
import builtins
import opcode
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

    Texts = tuple[bytes, bytes | None]  # A file as it would be, and as it was.

PREDEFINED = {*dir(builtins), "WindowsError"}


def compiled(source: bytes) -> "CodeType | tuple[int, str]":
    """The module's code, or the line and the message of its fault."""
    try:
        return compile(source, "<edited>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error.lineno or 1, f"{type(error).__name__}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return 1, f"{type(error).__name__}: {error}"


def operands(code: "CodeType", *operations: str) -> "set[str]":
    """The names that these instructions take. Reading them here saves a second parse."""
    opcodes, arguments, names = code.co_code[::2], code.co_code[1::2], set()
    for operation in filter(opcode.opmap.__contains__, operations):
        has_flag = operation == "LOAD_GLOBAL" and sys.version_info >= (3, 11)
        at = -1
        while (at := opcodes.find(opcode.opmap[operation], at + 1)) >= 0:
            first = at
            while first and opcodes[first - 1] == opcode.EXTENDED_ARG:
                first -= 1
            names.add(code.co_names[int.from_bytes(arguments[first : at + 1], "big") >> has_flag])
    return names


def codes_in(module: "CodeType") -> "list[CodeType]":
    codes = [module]
    for code in codes:
        codes.extend(constant for constant in code.co_consts if isinstance(constant, type(code)))
    return codes


def undefined_names(module: "CodeType") -> "set[str]":
    """Global names that the module reads and never binds."""
    used, bound = set(), operands(module, "STORE_NAME")
    for code in codes_in(module):
        bound |= operands(code, "STORE_GLOBAL")
        used |= operands(code, "LOAD_GLOBAL")
        # A class's body looks among its own names first.
        if own := operands(code, "LOAD_NAME"):
            used |= own - operands(code, "STORE_NAME")
    # The interpreter provides names like `__file__` and `__qualname__`.
    return {n for n in used - bound - PREDEFINED if not (n.startswith("__") and n.endswith("__"))}


def name_faults(code: "CodeType", old: "bytes | None") -> "list[tuple[int, str]]":
    names = undefined_names(code)
    if names and old is not None and not isinstance(original := compiled(old), tuple):
        names -= undefined_names(original)
    if not names:
        return []
    import dis

    lines: dict[str, int] = {}
    for inner in codes_in(code):
        starts, line = dict(dis.findlinestarts(inner)), 1
        own = operands(inner, "STORE_NAME")
        for step in dis.get_instructions(inner):
            line = starts.get(step.offset) or line
            if step.opname == "IMPORT_STAR" or step.argrepr == "INTRINSIC_IMPORT_STAR":
                return []  # It may define anything.
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in names - own:
                lines[step.argval] = min(line, lines.get(step.argval, line))
    return sorted((lines.get(name, 1), f"the name `{name}` is not defined") for name in names)


def check(files: "list[tuple[Texts, list[int]]]") -> None:
    for (source, original), indices in files:
        code, kind = compiled(source), "fault"
        if isinstance(code, tuple) and original and isinstance(compiled(original), tuple):
            kind = "unchecked"
        for line, message in [code] if isinstance(code, tuple) else name_faults(code, original):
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
