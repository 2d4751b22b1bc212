"""Generates a small program, and the changes that a patch and upstream might make to it.

Each statement calls a method of `engine`, so a run can be recorded. See `merge_oracle.py`.
"""

from __future__ import annotations

import copy
import itertools
import random
from dataclasses import dataclass, field
from typing import Callable, Iterator

VERBS = ["update", "free", "allocate", "send", "record", "check", "build", "reset", "commit"]
VERBS += ["load", "split", "merge"]
NOUNS = ["blocks", "request", "tokens", "cache", "outputs", "stats", "queue", "budget", "metadata"]
NOUNS += ["hashes", "slots", "state"]


@dataclass(eq=False)
class Statement:
    """A call, a `return`, or a block with its first line. An `else` is a block of its own."""

    head: str
    #: `None` unless it is a call. A list is a list's items, and a tuple is a dict's.
    arguments: list[str | list[str] | tuple[str, ...]] | None = None
    keywords: dict[str, str] = field(default_factory=dict)
    body: list[Statement] = field(default_factory=list)
    is_wrapped: bool = False
    comment: str = ""

    def lines(self) -> list[str]:
        lines = [f"# {self.comment}"] if self.comment else []
        if self.arguments is None:
            inner = [f"    {line}" for one in self.body for line in one.lines()]
            return [*lines, self.head, *inner]
        items = [*map(literal, self.arguments), *map("=".join, self.keywords.items())]
        if self.is_wrapped:
            return [*lines, f"engine.{self.head}(", *(f"    {item}," for item in items), ")"]
        return [*lines, f"engine.{self.head}({', '.join(items)})"]


def literal(argument: str | list[str] | tuple[str, ...]) -> str:
    if isinstance(argument, str):
        return argument
    return ("[{}]" if isinstance(argument, list) else "{{{}}}").format(", ".join(argument))


@dataclass
class Program:
    defs: list[Statement]
    #: The def that is in a module of its own.
    moved: Statement | None = None

    def files(self) -> dict[str, str]:
        def text(defs: list[Statement]) -> str:
            return "".join("\n".join(one.lines()) + "\n\n\n" for one in defs)

        def name(one: Statement) -> str:
            return one.head[4 : one.head.index("(")]

        main = text([one for one in self.defs if one is not self.moved])
        main += f"STEPS = [{', '.join(map(name, self.defs))}]\n"
        if self.moved is None:
            return {"main.py": main}
        imports = f"from vllm.moved import {name(self.moved)}\n\n\n"
        return {"main.py": imports + main, "moved.py": text([self.moved]).rstrip() + "\n"}

    def blocks(self) -> Iterator[list[Statement]]:
        pending = list(self.defs)
        while pending:
            block = pending.pop().body
            yield block
            pending += [one for one in block if one.body]

    def calls(self) -> list[tuple[list[Statement], Statement]]:
        pairs = ((block, one) for block in self.blocks() for one in block)
        return [(block, one) for block, one in pairs if one.arguments is not None]


class Generator:
    """Makes the three versions of one program. Names and numbers are never used twice."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.names = [f"{verb}_{noun}" for verb in VERBS for noun in NOUNS]
        self.random.shuffle(self.names)
        self.numbers = map(str, itertools.count(10))
        self.flag = ""

    def versions(self) -> tuple[Program, Program, Program]:
        base = Program([self.function() for _ in range(self.random.randint(1, 3))])
        ours, self.flag = copy.deepcopy(base), "ours"
        self.change(ours, self.random.randint(1, 2), [])
        # Upstream may have taken the patch, or one like it, before it went on.
        theirs, self.flag = copy.deepcopy(self.random.choice([base] * 5 + [ours])), "theirs"
        known = {one.head for _, one in base.calls()}
        added = [one for _, one in ours.calls() if one.head not in known]
        if added and self.random.random() < 0.2:
            self.borrow(theirs, self.random.choice(added))
        upstreams: list[Callable[[Program], None]] = [self.rename, self.move_def, self.reformat]
        self.change(theirs, self.random.randint(1, 4), upstreams)
        return base, ours, theirs

    def function(self) -> Statement:
        return Statement(f"def {self.names.pop()}(engine, request):", body=self.block(0))

    def block(self, depth: int) -> list[Statement]:
        block: list[Statement] = []
        for _ in range(self.random.randint(1, 3) if depth else self.random.randint(3, 6)):
            kind, flag = self.random.random(), self.random.choice("c" if depth else "ab")
            if depth > 1 or kind < 0.65 or (depth and not block):
                block.append(self.call())
            elif kind < 0.72:
                block.append(Statement("with engine:", body=self.block(depth + 1)))
            else:
                block.append(Statement(f"if request.{flag}:", body=self.block(depth + 1)))
                if kind > 0.87:
                    block.append(Statement("else:", body=self.block(depth + 1)))
        return block

    def call(self) -> Statement:
        if self.random.random() < 0.15:
            return Statement("synchronize", ["0"])  # A line that may stand anywhere, many times.
        arguments: list[str | list[str] | tuple[str, ...]] = []
        for _ in range(self.random.randint(1, 3)):
            kind, numbers = self.random.random(), [next(self.numbers) for _ in range(3)]
            if kind < 0.15:
                arguments.append([f'"-{number}"' for number in numbers])
            elif kind < 0.25:
                arguments.append((f'"k{numbers[0]}": {numbers[1]}', "**request.options"))
            else:
                forms = ["{}", "{}", "{}", '"run {} now"', "({})", '"{{request.name}} {}"']
                arguments.append(self.random.choice(forms).format(numbers[0]))
        keywords = {noun: next(self.numbers) for noun in self.random.sample(NOUNS[:4], 2)}
        keywords = keywords if self.random.random() < 0.4 else {}
        return Statement(self.names.pop(), arguments, keywords, [], self.random.random() < 0.3)

    def change(self, program: Program, count: int, more: list[Callable[[Program], None]]) -> None:
        plain = [self.insert] * 4 + [self.edit] * 5 + [self.delete, self.move, self.note, *more]
        # One change of the control flow at most, or a run could not tell their effects apart.
        flow = [self.wrap, self.wrap, self.unwrap, self.guard, self.narrow, self.branch]
        for index in range(count):
            is_flow = index == 0 and self.random.random() < 0.35
            self.random.choice(flow if is_flow else plain)(program)

    def place(self, program: Program) -> tuple[list[Statement], int]:
        """A place between two statements, which does not part an `else` from its `if`."""
        places = [(block, at) for block in program.blocks() for at in range(len(block) + 1)]
        return self.random.choice(
            [
                (block, at)
                for block, at in places
                if (at == len(block) or block[at].head != "else:") and block[0].head != "return"
            ]
        )

    def insert(self, program: Program, statement: Statement | None = None) -> None:
        block, at = self.place(program)
        block.insert(at, statement or self.call())

    def delete(self, program: Program) -> Statement | None:
        block, statement = self.random.choice(program.calls())
        if len(block) == 1 or len(program.calls()) == 1:
            return None
        block.remove(statement)
        return statement

    def move(self, program: Program) -> None:
        if statement := self.delete(program):
            self.insert(program, statement)

    def edit(self, program: Program) -> None:
        _, call = self.random.choice(program.calls())
        assert call.arguments
        kind, number = self.random.random(), next(self.numbers)
        at = self.random.randrange(len(call.arguments))
        old = call.arguments[at]
        if call.head == "synchronize":
            call.arguments = [number]
        elif kind < 0.25:
            call.keywords[self.random.choice(NOUNS[:6])] = number
        elif kind < 0.3 and call.keywords:
            call.keywords.popitem()
        elif kind < 0.4:
            call.arguments.insert(self.random.randint(0, len(call.arguments)), number)
        elif isinstance(old, list):
            start = self.random.randrange(len(old))
            old[start : start + self.random.randint(0, 1)] = [f'"-{number}"']
        elif isinstance(old, tuple):
            new = f'"{self.random.choice(["x", "y"])}": {number}'
            start = self.random.randint(0, len(old))
            if not any(item[:3] == new[:3] for item in old):
                call.arguments[at] = (*old[:start], new, *old[start:])
        else:
            # A tuple's comma, quotes in a string and a string's prefix are easily taken for layout.
            subtle = old.replace(")", ",)").replace(" now", " 'now'").replace('"{', 'f"{')
            is_fresh = not any(mark in old for mark in (",", "'", 'f"'))
            call.arguments[at] = subtle if is_fresh and subtle != old else number

    def note(self, program: Program) -> None:
        self.random.choice(program.calls())[1].comment = f"See the {self.names.pop()} note."

    def reformat(self, program: Program) -> None:
        for _, call in program.calls():
            call.is_wrapped ^= self.random.random() < 0.5

    def wrap(self, program: Program) -> None:
        block, start = self.place(program)
        end = start + self.random.randint(1, 3)
        end += end < len(block) and block[end].head == "else:"
        if block[start:end]:
            block[start:end] = [Statement(f"if request.{self.flag}:", body=block[start:end])]

    def unwrap(self, program: Program) -> None:
        for block in program.blocks():
            for at, one in enumerate(block):
                heads = [other.head for other in block[at : at + 2]]
                if one.body and "else:" not in heads and one.body[0].head != "return":
                    block[at : at + 1] = one.body
                    return

    def guard(self, program: Program) -> None:
        self.insert(program, Statement(f"if request.{self.flag}:", body=[Statement("return")]))

    def narrow(self, program: Program) -> None:
        heads = [one for block in program.blocks() for one in block if one.head.startswith("if")]
        for one in self.random.sample(heads, min(1, len(heads))):
            one.head = f"{one.head[:-1]} and request.{self.flag}:"

    def branch(self, program: Program) -> None:
        self.insert(program, Statement(f"if request.{self.flag}:", body=[self.call()]))

    def borrow(self, program: Program, call: Statement) -> None:
        """Adds a call of the patch's somewhere, and perhaps in other words."""
        if all(one.head != call.head for _, one in program.calls()):
            call = copy.deepcopy(call)
            if call.head != "synchronize" and self.random.random() < 0.4:
                call.keywords["checked"] = "1"
            self.insert(program, call)

    def rename(self, program: Program) -> None:
        self.random.choice(program.defs).head = f"def {self.names.pop()}(engine, request):"

    def move_def(self, program: Program) -> None:
        program.moved = self.random.choice(program.defs)
