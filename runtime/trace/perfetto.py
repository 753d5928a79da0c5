"""Exports a trace in the JSON of Chrome's trace events, which Perfetto opens."""

import functools
import json
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xxhash

from chares.runtime.errors import InputError
from chares.runtime.job.console import tell
from chares.runtime.run_directory import event_log, ownership
from chares.runtime.trace.events import CALL, EXPORT, IDLE, MOVE, PAUSE, RECEIVED, RUN, SENT
from chares.runtime.trace.reading import Trace, Track, open_trace

# Perfetto holds a whole trace in the browser's memory.
MOST_EVENTS = 1_000_000

_THREADS = {1: "methods", 2: "messages", 3: "pauses", 4: "checkpoints", 5: "balances"}


def export_all(directory: Path) -> None:
    """Exports the whole trace at a job's end. If it cannot be written, that is only a warning."""
    try:
        if trace := open_trace(directory):
            export(directory, trace, 0, trace.seconds)
            tell(f"Traced. Open {directory / EXPORT} in Perfetto, or run")
            tell(f"  chares report {shlex.quote(str(directory))}")
    except OSError as error:
        tell(f"chares: warning: cannot write {directory / EXPORT} ({error.strerror})")
    except InputError as error:
        tell(f"chares: warning: {error}")


def export(directory: Path, trace: Trace, since: float, until: float) -> None:
    """Writes the events that end between those times, or as many as fit."""
    ownership.refuse_foreign(directory / EXPORT)
    wanted = until
    until = _fitted(trace, since, until)
    if until < wanted:
        tell(
            f"chares: {EXPORT} ends at {until:.3f} s of {trace.seconds:.3f} s, where it has "
            f"{MOST_EVENTS:,} events; choose another part with chares report --from SECONDS"
        )
    with open(directory / EXPORT, "w", encoding="ascii", opener=ownership.private_opener) as file:
        file.write('{"traceEvents":[\n')
        for track in trace.tracks:
            file.writelines(_of_track(track, since, until))
        file.writelines(_of_event_log(directory, trace, since, until))
        hosts = {track.rank: track.host for track in trace.tracks}
        file.write(",\n".join(map(json.dumps, _titles(hosts))) + "\n]}\n")


def _fitted(trace: Trace, since: float, until: float) -> float:
    if sum(track.count for track in trace.tracks) <= MOST_EVENTS:
        return until
    edges = np.linspace(since, until, 1 << 16)
    pieces = (piece for track in trace.tracks for piece in track.pieces())
    counts = np.cumsum(sum(np.histogram(piece["end"], edges)[0] for piece in pieces))
    return float(edges[np.searchsorted(counts, MOST_EVENTS, "right")])


def _titles(hosts: dict[int, str]) -> Iterator[dict[str, object]]:
    """Yields the names of the tracks. Perfetto reserves process 0, so rank r is process r + 1."""
    for rank, host in hosts.items():
        title = {"name": f"rank {rank} on {host}"}
        yield {"ph": "M", "pid": rank + 1, "name": "process_name", "args": title}
        for thread, name in _THREADS.items():
            place = {"pid": rank + 1, "tid": _thread(rank, thread)}
            yield {"ph": "M", **place, "name": "thread_name", "args": {"name": name}}


def _thread(rank: int, number: int) -> int:
    return 1_000_000 + 10 * rank + number


def _slice(rank: int, thread: int, start: float, end: float) -> str:
    """Returns the start of a slice's JSON.

    The slice begins a nanosecond late, since Perfetto drops one that rounding makes overlap
    another.
    """
    first = max(round(start * 1e9), 0) + 1
    times = f'"ts":{first / 1e3:.3f},"dur":{max(round(end * 1e9) - first, 0) / 1e3:.3f}'
    return f'{{"ph":"X","pid":{rank + 1},"tid":{_thread(rank, thread)},{times}'


def _flow(*key: int) -> str:
    """Returns the id that joins a message's two ends, as 64 bits in hexadecimal."""
    return f"0x{xxhash.xxh3_64_hexdigest(repr(key).encode())}"


def _of_track(track: Track, since: float, until: float) -> Iterator[str]:
    rank = track.rank
    describe = functools.lru_cache(4096)(functools.partial(_describe, track))
    # A link keeps its order, so the n-th frame sent is the n-th received.
    frames = Counter[tuple[int, int]]()
    for piece in track.pieces():
        if piece["end"].min() > until:
            return
        wanted = piece[np.isin(piece["kind"], (SENT, RECEIVED)) | (piece["end"] >= since)]
        for start, end, kind, name, other, amount in wanted.tolist():
            if is_frame := kind in (SENT, RECEIVED):
                frames[kind, other] += 1
            if not since <= end <= until:
                continue
            thread, fields = describe(kind, name, other, 0 if is_frame else amount)
            if is_frame:
                link = (rank, other) if kind == SENT else (other, rank)
                flow = _flow(track.start, *link, frames[kind, other])
                fields += f',"bind_id":"{flow}","args":{{"bytes":{amount}}}'
            yield f"{_slice(rank, thread, start, end)},{fields}}},\n"


def _describe(track: Track, kind: int, name: int, other: int, amount: int) -> tuple[int, str]:
    """Returns an event's thread, and its fields as JSON with no braces."""
    fields: dict[str, object]
    if kind in (RUN, CALL):
        method = track.names[name]
        if kind == CALL:
            category = "call"
        elif method.is_user_method:
            category = "method"
        else:
            category = "runtime"
        chare = method.chare(None if amount < 0 else amount)
        fields = {"name": str(method), "cat": category, "args": {"chare": chare}}
    elif kind in (SENT, RECEIVED):
        way, flow = ("to", "flow_out") if kind == SENT else ("from", "flow_in")
        fields = {"name": f"{way} rank {other}", "cat": "signal" if name else "message", flow: True}
    elif kind == MOVE:
        title = f"{track.names[name].chare(None if amount < 0 else amount)} moves to rank {other}"
        fields = {"name": title, "cat": "migration"}
    else:
        fields = dict.fromkeys(["name", "cat"], "idle" if kind == IDLE else "pause")
    return {RUN: 1, IDLE: 1, PAUSE: 3}.get(kind, 2), json.dumps(fields, separators=(",", ":"))[1:-1]


def _of_event_log(directory: Path, trace: Trace, since: float, until: float) -> Iterator[str]:
    for entry in event_log.read(directory):
        thread = {"checkpoint": 4, "balance": 5}.get(entry["event"])
        end = trace.place(entry["time"]) if thread else None
        if thread and end is not None and since <= end <= until:
            fields = json.dumps({"name": entry["event"], "cat": entry["event"], "args": entry})
            yield f"{_slice(0, thread, end - entry['seconds'], end)},{fields[1:]},\n"
