"""Reads what a function does, and which variables it uses, from its bytecode."""

import bisect
import dis
import functools
import types
from collections.abc import Iterator
from dataclasses import dataclass

MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "setdefault", "update"}
_GLOBAL_LOADS, _ATTRIBUTE_LOADS = ("LOAD_GLOBAL", "LOAD_NAME"), ("LOAD_METHOD", "LOAD_ATTR")
_CLASS_NOTES = "__doc__", "__firstlineno__"


@dataclass(frozen=True)
class Usage:
    """Lists the names that some code uses, including the functions defined inside it."""

    names: list[str]  # These are of globals and attributes, and are sorted.
    globals_read: set[str]
    globals_assigned: set[str]
    cells_assigned: set[str]
    # These three hold each `x` that is changed by `x[key] = …`, `x.append(…)` or the like.
    globals_changed: set[str]
    locals_changed: set[str]
    attributes_changed: set[str]
    imports: list[tuple[str, tuple[str, ...], int]]  # Each has a module, names and a level.


@functools.lru_cache(4096)
def usage(code: types.CodeType) -> Usage:
    steps = [step for inner in codes_in(code) for step in _steps(inner)]
    changed = list(_loads_to_change(steps))

    def named(among: list[dis.Instruction], *operations: str) -> set[str]:
        return {step.argval for step in among if step.opname.startswith(operations)}

    return Usage(
        sorted({name for inner in codes_in(code) for name in inner.co_names}),
        named(steps, *_GLOBAL_LOADS),
        named(steps, "STORE_GLOBAL"),
        named(steps, "STORE_DEREF"),
        named(changed, *_GLOBAL_LOADS),
        named(changed, "LOAD_FAST", "LOAD_DEREF"),
        named(changed, *_ATTRIBUTE_LOADS),
        [
            (step.argval, wanted.argval or (), level.argval)
            for level, wanted, step in zip(steps, steps[1:], steps[2:], strict=False)
            if step.opname == "IMPORT_NAME"
        ],
    )


@functools.lru_cache(4096)
def normalised_code(code: types.CodeType) -> tuple[str, list[object]]:
    """Returns a function's instructions as text, and the constants that they load, in order.

    The raw bytes would not do: a docstring renumbers the constants, and a line break can add an
    instruction that does nothing, which moves every jump.
    """
    steps = _steps(code)
    notes = {
        at for at, x in enumerate(steps) if x.opname == "STORE_NAME" and x.argval in _CLASS_NOTES
    }
    steps = [step for at, step in enumerate(steps) if at not in notes and at + 1 not in notes]

    def place(offset: int) -> int:
        return bisect.bisect_left(steps, offset, key=lambda step: step.offset)

    def operand(step: dis.Instruction) -> object:
        if step.opcode in dis.hasjrel:
            return place(step.argval)
        if step.opcode in dis.hasconst:
            return None
        return step.argval if step.opcode in dis.hasname else step.arg

    handlers = getattr(dis.Bytecode(code), "exception_entries", ())
    tried = [[place(each.start), place(each.end), place(each.target)] for each in handlers]
    constants = [code.co_consts[step.arg or 0] for step in steps if step.opcode in dis.hasconst]
    return ascii([[(step.opname, operand(step)) for step in steps], tried]), constants


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def _steps(code: types.CodeType) -> list[dis.Instruction]:
    return [x for x in dis.get_instructions(code) if x.opname not in ("EXTENDED_ARG", "NOP")]


def _loads_to_change(steps: list[dis.Instruction]) -> Iterator[dis.Instruction]:
    def start(step: dis.Instruction) -> object:
        return (step.positions.lineno, step.positions.col_offset) if step.positions else None

    def changes(step: dis.Instruction) -> bool:
        is_mutator = step.opname in _ATTRIBUTE_LOADS and step.argval in MUTATORS
        return is_mutator or step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR")

    # In `a.b[c].append(d)`, all of `a`, `a.b` and the call start at the same place in the source.
    starts = set(map(start, filter(changes, steps)))
    return (step for step in steps if start(step) in starts and isinstance(step.argval, str))
