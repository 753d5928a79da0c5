"""Defines a trace's files. They are working files, which other releases need not read.

`trace/` has a numbered folder for each start of the ranks. There, `R.events` holds rank R's events,
and `R.names` is JSON Lines: a heading, and then each `MethodName`, in the order of their numbers.
`R.running` has the method that was last seen under way.
"""

import struct
from pathlib import Path
from typing import NamedTuple

from chares.runtime.run_directory import nfs, ownership

FOLDER, EXPORT = "trace", "trace.json"

LAYOUT = struct.Struct("<ddiiqq")

# These are the kinds of event. Each comment gives the meanings of `name`, `other` and `amount`.
RUN = 0  # a method; whether this is a step of its coroutine, and not its call; the chare's index
CALL = 1  # the method called; the caller's method; the index called, or -1 for all
SENT = 2  # whether the frame is only a signal; the other rank; bytes
RECEIVED = 3  # Its fields are those of SENT.
IDLE = 4
PAUSE = 5
MOVE = 6  # the class; the new rank; the chare's index


def starts_in(directory: Path) -> list[int]:
    folders = nfs.refresh(directory / FOLDER).glob("*")
    return sorted(int(each.name) for each in folders if each.name.isdecimal())


def remove_trace(directory: Path) -> None:
    for start in ownership.entries(directory / FOLDER, r"\d+"):
        ownership.remove_files(start, r"\d+\.(events|names|running)")
    ownership.remove_if_empty(directory / FOLDER)
    ownership.remove_own(directory, EXPORT)


def index_to_trace(index: object) -> int:
    """An event has room only for a count, so any other key of a sparse array is left out."""
    return index if type(index) is int and index >= 0 else -1


class MethodName(NamedTuple):
    """A method and its chare's class, as listed in a rank's `.names` file."""

    is_user_method: bool
    kind: int
    class_name: str
    shape: tuple[int, ...]
    method: str

    def chare(self, index: int | None = None) -> str:
        from chares.runtime.placement import ChareCollection

        return ChareCollection(0, self.kind, 0, self.class_name, tuple(self.shape)).label(index)

    def __str__(self) -> str:
        return f"{self.chare()}.{self.method.removeprefix('_chares_')}"
