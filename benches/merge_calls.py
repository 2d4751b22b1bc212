"""Runs the four versions of a merged program, and judges the merge by the calls that they make.

It reads no source, and knows nothing of how the changes were made or merged.
"""

from __future__ import annotations

import collections
import itertools
from types import SimpleNamespace
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence, TypeVar

T = TypeVar("T")
#: The index of the def that made a call, and the method. `synchronize` has its argument too.
Name = tuple[int, str]
BASE, OURS, THEIRS = range(3)
FLAGS = ("a", "b", "c", "ours", "theirs")
INPUTS = [dict(zip(FLAGS, row)) for row in itertools.product([True, False], repeat=len(FLAGS))]


class Call(NamedTuple):
    name: Name
    is_locked: bool
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


Trace = list[Call]


class Engine:
    """Records every call of a method."""

    def __init__(self) -> None:
        self.calls: Trace = []
        self.step = self.depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *error: object) -> None:
        self.depth -= 1

    def __getattr__(self, method: str) -> Callable[..., None]:
        def record(*arguments: Any, **keywords: Any) -> None:
            name = f"{method}{arguments}" if method == "synchronize" else method
            self.calls.append(Call((self.step, name), self.depth > 0, arguments, keywords))

        return record


def traces(files: dict[str, str]) -> list[Trace]:
    """The calls of a program, for each value of its flags."""
    names: dict[str, Any] = {"__builtins__": {"__import__": lambda *_: SimpleNamespace(**names)}}
    for path in sorted(files, reverse=True):
        exec(files[path], names)
    found = []
    for flags in INPUTS:
        request = SimpleNamespace(name="r", options={"x": 1, "y": 2}, **flags)
        engine = Engine()
        for engine.step, step in enumerate(names["STEPS"]):
            step(engine, request)
        found.append(engine.calls)
    return found


def is_one_sided(base: T, ours: T, theirs: T, result: T) -> bool:
    """Whether `result` has the one side's change, where the other has none or the same."""
    return result == theirs if ours in (base, theirs) else theirs == base and result == ours


def pairs(lists: Iterable[Sequence[T]]) -> set[tuple[T, T]]:
    """Each two items of a list, in their order."""
    return {pair for items in lists for pair in itertools.combinations(items, 2)}


def swapped(*sides: set[tuple[T, T]]) -> Iterator[tuple[T, T]]:
    """The result's pairs that lack the order which a side has given them, or else the base's."""
    base, ours, theirs, result = sides
    wanted = (ours | theirs) - base
    for pair in result:
        if pair[::-1] in wanted or (pair[::-1] in base and pair not in wanted):
            yield pair


def is_merged(base: Any, ours: Any, theirs: Any, result: Any) -> bool:
    sides = (base, ours, theirs, result)
    if ours in (base, theirs) or theirs == base:
        return is_one_sided(*sides)
    if len({type(side) for side in sides}) > 1 or not isinstance(base, (dict, list, tuple)):
        return False
    if isinstance(base, dict):
        return all(is_merged(*(side.get(key) for side in sides)) for key in set().union(*sides))
    if len({len(side) for side in sides}) == 1:
        return all(is_merged(*items) for items in zip(*sides))
    # Each side may have edited an item in place, so a nested value is known by its type alone.
    lists = [[item if isinstance(item, (int, str)) else type(item) for item in s] for s in sides]
    counts = [collections.Counter(side) for side in lists]
    has_each = all(
        is_one_sided(*(count[item] for count in counts)) for item in set().union(*counts)
    )
    length = len(ours) + len(theirs) - len(base)
    is_taken = result in (ours, theirs)
    single = [[item for item in side if not isinstance(item, type)] for side in lists]
    is_in_order = not any(swapped(*(pairs([side]) for side in single)))
    return has_each and is_in_order and (len(result) == length or is_taken)


def faults(*versions: dict[str, str]) -> Iterator[str]:
    """What is wrong with the last of four programs, as the merge of the other three."""
    runs = [traces(files) for files in versions]
    ever = [{call.name: call for trace in side for call in trace} for side in runs]
    for name in filter(is_single, set().union(*ever)):
        calls = [side.get(name) for side in ever]
        if is_one_sided(*map(bool, calls)):
            yield from faults_of_call(*calls)
        else:
            yield f"{name} is lost, or has come back"
    names = [[[call.name for call in trace] for trace in side] for side in runs]
    orders = [pairs(list(filter(is_single, run)) for run in side) for side in names]
    yield from faults_of_order(orders, [set(side) for side in ever])
    kept = {side: ever[BASE].keys() & ever[side] for side in (OURS, THEIRS)}
    inputs = [Run(flags, list(run), kept) for flags, run in zip(INPUTS, zip(*names))]
    # A side's new condition may hold back the other's calls, or let them through.
    excused: dict[tuple[int, bool], set[Name]] = collections.defaultdict(set)
    for side, other in itertools.permutations(kept):
        moved = set().union(*(run.rerouted(other) for run in inputs))
        for run in inputs:
            excused[side, run.flag(side)] |= run.beside_rerouted(side, moved)
    for run in inputs:
        yield from run.faults(set().union(*(excused[side, run.flag(side)] for side in kept)))


def faults_of_order(orders: list[set[tuple[Name, Name]]], ever: list[set[Name]]) -> Iterator[str]:
    changed = (orders[OURS] | orders[THEIRS]) & {pair[::-1] for pair in orders[BASE]}
    moved = {name for pair in changed for name in pair}

    for first, second in swapped(*orders):
        # A version that has both calls, and never makes them in one run, does not show their order.
        both = [(first, second), (second, first)]
        if any(
            {first, second} <= own and order.isdisjoint(both) for own, order in zip(ever, orders)
        ):
            continue
        # A new `synchronize` may be an old one that was edited, which a move may pass.
        if "synchronize" not in first[1] + second[1] or moved.isdisjoint([first, second]):
            yield f"{first} has come before {second}"


def is_single(name: Name) -> bool:
    """Whether only one line of a program makes this call."""
    return name[1] != "synchronize(0,)"


def faults_of_call(*calls: Call | None) -> Iterator[str]:
    base, ours, theirs, result = calls
    if base and ours and theirs and result:
        if not all(is_merged(*parts) for parts in zip(base, ours, theirs, result)):
            yield f"{result} does not have both changes"
    elif result and not base and any(side and side[2:] != result[2:] for side in (ours, theirs)):
        yield f"{result} is not the call that was added"


class Run(NamedTuple):
    """The calls of the four versions for one input."""

    flags: dict[str, bool]
    names: list[list[Name]]
    #: For each side, the base's calls that it makes for some input.
    kept: dict[int, set[Name]]

    def flag(self, side: int) -> bool:
        """The value that this side's new conditions test."""
        return self.flags["ours" if side == OURS else "theirs"]

    def rerouted(self, side: int) -> set[Name]:
        """The calls of which this side decides otherwise than the base."""
        base, own = self.names[BASE], self.names[side]
        return {name for name in self.kept[side] if base.count(name) != own.count(name)}

    def beside_rerouted(self, side: int, moved: set[Name]) -> set[Name]:
        """Those calls, and the ones that the other side has added or `moved` beside them."""
        rerouted, other = self.rerouted(side), self.names[OURS + THEIRS - side]
        steps = {name[0] for name in rerouted}
        known = set(filter(is_single, self.kept[OURS] & self.kept[THEIRS])) - moved
        found = rerouted | {name for name in self.names[-1] if name[0] in steps} - set(other)
        for at, name in enumerate(other):
            ways = (reversed(other[:at]), other[at + 1 :])
            beside = {next((one for one in way if one in known), None) for way in ways}
            # With no call of the base's to go by, it may be anywhere in that def.
            if name[0] in steps and (rerouted & beside or not rerouted <= known):
                found |= {name} - known
        return found

    def faults(self, excused: set[Name]) -> Iterator[str]:
        for name in set().union(*self.names):
            base, ours, theirs, result = counts = [side.count(name) for side in self.names]
            if is_single(name):
                is_right = is_one_sided(*counts) or (name in excused and result < 2)
            else:
                is_taken = result == theirs and (ours - base) * (theirs - base) > 0
                is_right = result == ours + theirs - base or is_taken or name in excused
            if not is_right:
                yield f"{name} is called {result} times, after {base}, {ours} and {theirs}"
