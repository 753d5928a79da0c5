"""Imports a spec's file without training anything, even if the file calls `train()`."""

import contextlib
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import chares


@dataclass
class SpecImport:
    """The state of an import that is under way. `learn` and `train()` both consult it."""

    # If this is true of a part that is already trained, its `train()` returns the stored report.
    # Otherwise that call ends the import.
    goes_past: Callable[[Any], bool] = lambda part: False
    declared: list[Any] = field(default_factory=list)
    halted_at: int | None = None  # This is the line of the `train()` that ended the import.


class Halt(BaseException):
    """Ends an import at a call of `train()`, since the lines after it expect a trained model."""


current: SpecImport | None = None


def import_spec(path: Path, state: SpecImport, package: str | None = None) -> types.ModuleType:
    """Runs the file's source. The bytecode cache would miss an edit within the same second."""
    if not path.is_file():
        raise chares.InputError(f"{path}: no such file")
    if path.suffix != ".py":
        raise chares.InputError(f"{path}: expected a spec, which is a Python file ending in .py")
    path = path.absolute()
    module = types.ModuleType(f"{path.stem}_spec" if path.stem in sys.modules else path.stem)
    module.__file__, module.__package__ = str(path), package
    sys.modules[module.__name__] = module
    if not package:
        sys.path.insert(0, str(path.parent))

    def line_of(error: BaseException) -> int:
        frames = traceback.walk_tb(error.__traceback__)
        return [line for frame, line in frames if frame.f_globals is vars(module)][-1]

    try:
        with _made_current(state):
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except Halt as halt:
        state.halted_at = line_of(halt)
    except (TypeError, chares.InputError) as error:
        # An error from `learn` or a reader is given the spec's line. The user's own is left alone.
        *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith("chares.learners."):
            raise
        raise chares.InputError(f"{path.name}, line {line_of(error)}: {error}") from None
    return module


@contextlib.contextmanager
def _made_current(state: SpecImport) -> Iterator[None]:
    global current
    current = state
    try:
        yield
    finally:
        current = None
