"""Reads a trace a piece at a time, with every start of the ranks on one axis of time."""

import contextlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.runtime.run_directory.nfs import refresh
from chares.runtime.trace.events import FOLDER, RUN, MethodName, starts_in

Events = NDArray[Any]
# This is the dtype of the bytes that `events.LAYOUT` packs.
EVENT = np.dtype(
    {
        "names": ["start", "end", "kind", "name", "other", "amount"],
        "formats": ["<f8", "<f8", "<i4", "<i4", "<i8", "<i8"],
    }
)

_PIECE_EVENTS = 1 << 17
# A job may be resumed days later, so the axis leaves at most this between two starts.
_LONGEST_GAP = 2.0


@dataclass
class Track:
    """The events of one rank, from one start of the job."""

    start: int
    rank: int
    host: str
    names: list[MethodName]
    path: Path
    count: int  # It had this many events when it was opened. The job may still be adding more.
    shift: float  # Adding this to the rank's clock gives the time on the trace's axis.
    unfinished: Events  # This is the method that the rank was in when last seen, if any.

    def pieces(self) -> Iterator[Events]:
        """Yields the events in pieces of bounded size, in the order in which they ended."""
        for first in range(0, self.count, _PIECE_EVENTS):
            yield self.events(first, min(_PIECE_EVENTS, self.count - first))
        if len(self.unfinished):
            yield self._shifted(self.unfinished.copy())

    def events(self, first: int, count: int) -> Events:
        return self._shifted(np.fromfile(self.path, EVENT, count, offset=first * EVENT.itemsize))

    def end(self) -> float:
        last = self.events(self.count - 1, 1)["end"]
        return float(np.append(last, self.unfinished["end"] + self.shift).max())

    def _shifted(self, events: Events) -> Events:
        events["start"] += self.shift
        events["end"] += self.shift
        return events


@dataclass(frozen=True)
class Segment:
    """The part of the axis that one start of the ranks takes."""

    start: int
    began: float  # This is a Unix time.
    first: float
    last: float


@dataclass(frozen=True)
class Trace:
    """The tracks of all ranks, from every start of the job."""

    tracks: list[Track]
    segments: list[Segment]

    @property
    def ranks(self) -> int:
        return 1 + max(track.rank for track in self.tracks)

    @property
    def seconds(self) -> float:
        return self.segments[-1].last

    def place(self, unix_time: float, nearest: bool = False) -> float | None:
        """Converts a Unix time to the trace's axis.

        If nothing was being traced then, it returns None, or with `nearest` the end of the segment
        before.
        """
        for each in reversed(self.segments):
            if unix_time >= each.began:
                seconds = each.first + unix_time - each.began
                return min(seconds, each.last) if nearest or seconds <= each.last else None
        return None


def open_trace(directory: Path) -> Trace | None:
    tracks = list[Track]()
    segments = list[Segment]()
    ended = math.nan
    for start in starts_in(directory):
        files = map(refresh, (directory / FOLDER / str(start)).glob("*.events"))
        own = [_track(start, each) for each in files if each.stat().st_size >= EVENT.itemsize]
        if not own:
            continue
        began = min(float(each.events(0, 1)["start"][0]) for each in own)
        first = segments[-1].last + min(max(began - ended, 0), _LONGEST_GAP) if segments else 0.0
        for each in own:
            each.shift += first - began
        last = max(each.end() for each in own)
        segments.append(Segment(start, began, first, last))
        tracks += sorted(own, key=lambda each: each.rank)
        ended = began + last - first
    return Trace(tracks, segments) if tracks else None


def _track(start: int, path: Path) -> Track:
    running = np.zeros(0, EVENT)
    with contextlib.suppress(FileNotFoundError):
        running = np.fromfile(path.with_suffix(".running"), EVENT)
    # The events are counted before the names are read, since the names are written first.
    count = path.stat().st_size // EVENT.itemsize
    last = np.fromfile(
        path,
        EVENT,
        min(count, _PIECE_EVENTS),
        offset=max(count - _PIECE_EVENTS, 0) * EVENT.itemsize,
    )
    ended = last["end"][last["kind"] == RUN].max(initial=-math.inf)
    *lines, _ = path.with_suffix(".names").read_bytes().split(b"\n")
    heading, *rest = map(json.loads, lines)
    names = [MethodName(*each) for each in rest]
    whereabouts = (start, int(path.stem), heading["host"])
    unfinished = running[running["start"] >= ended]
    return Track(*whereabouts, names, path, count, heading["origin"], unfinished)
