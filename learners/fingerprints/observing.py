"""Records which files, folders and environment variables the user's code reads while it runs."""

import functools
import importlib.util
import os
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from chares import InputError, refresh
from chares.learners.fingerprints import packages
from chares.learners.fingerprints.digests import file_digest, file_stamp, hash_text

# It maps a title such as "the file stop.txt" to the state in which that was read. A file that the
# code also writes is its own log or cache, and has None.
Reads = dict[str, str | None]

FILE, FOLDER = "the file ", "the folder "
DATABASE = "the contents of "  # This is a file that the code may read or write, as a database is.
VARIABLE, PACKAGE = "the environment variable ", "the package "
_SYSTEM = "/dev/", "/proc/", "/sys/"
_WRAPPER_MODULES = __name__, "os", "collections.abc", "pathlib", "pathlib._local", "pathlib._abc"
_MOST_REMEMBERED = 100


@dataclass
class _Observer:
    thread: int = field(default_factory=threading.get_ident)
    reads: Reads = field(default_factory=dict)
    seen: set[object] = field(default_factory=set)  # It holds each read with its caller.


_observer: _Observer | None = None
# By the id of a function's code, this holds what it has read. A cached function reads only once.
_remembered: dict[int, tuple[types.CodeType, Reads]] = {}


@contextmanager
def observing(codes: Iterable[types.CodeType] = ()) -> Iterator[Reads]:
    """Yields what is read in this block, along with whatever the `codes` have read before."""
    global _observer
    _add_audit_hook()
    earlier = reads_by(codes)
    before, environment, kind = _observer, os.environ, type(os.environ)
    _observer = _Observer()
    # A program, or a test of one, may have put a plain dict in its place.
    if is_usual := issubclass(_ObservedEnvironment, kind):
        environment.__class__ = _ObservedEnvironment
    try:
        yield (reads := _observer.reads)
    finally:
        _observer = before
        if is_usual:
            environment.__class__ = kind
    reads.update(earlier | reads)


def reads_by(codes: Iterable[types.CodeType]) -> Reads:
    """Returns what these functions have been seen to read in this process."""
    return merged(_remembered[id(each)][1] for each in codes if id(each) in _remembered)


def merged(parts: Iterable[Reads]) -> Reads:
    whole: Reads = {}
    for reads in parts:
        for title, state in reads.items():
            whole[title] = _merge_states(whole.get(title, state), state)
    return whole


def named_files(names: Iterable[str], folder: Path) -> Reads:
    """Returns the state of the files that code names, which it may have read unobserved."""
    paths = (x for name in names for x in {name, os.path.join(folder, name)} if os.path.isfile(x))
    kept = (each for each in paths if not each.startswith(_SYSTEM) and not each.endswith(".py"))
    return {DATABASE + each: state_of(DATABASE + each) for each in kept}


def without_own(reads: Reads) -> Reads:
    """Stops tracking the databases that changed while the code ran, since they are its own."""
    own = set(changed({x: y for x, y in reads.items() if x.startswith(DATABASE)}))
    return {title: None if title in own else state for title, state in reads.items()}


def changed(reads: Reads) -> Iterator[str]:
    """Yields the titles of the things that are no longer as they were read."""
    return (title for title, state in reads.items() if state not in (None, state_of(title)))


def state_of(title: str) -> str:
    kind = next(each for each in _STATES if title.startswith(each))
    try:
        return _STATES[kind](title.removeprefix(kind))
    except (OSError, ValueError, InputError):
        return "unreadable"


def _merge_states(one: str | None, other: str | None) -> str | None:
    """Merges two states. A thing that was seen in two gets a third, which never matches."""
    if one is None or other is None:
        return None
    return one if one == other else "several"


def _digest(value: object) -> str:
    return hash_text(ascii(value))


def _file_state(name: str) -> str:
    path = Path(name).absolute()
    return _contents(path, *file_stamp(path)) if path.is_file() else "not a file"


@functools.lru_cache(1024)
def _contents(path: Path, *stamp: int) -> str:
    return file_digest(path)


_STATES: dict[str, Callable[[str], str]] = {
    FILE: _file_state,
    DATABASE: lambda name: _file_state(name) + _file_state(f"{name}-wal"),
    FOLDER: lambda name: _digest(sorted(each for each in os.listdir(name) if each[0] not in "._")),
    VARIABLE: lambda name: _digest(os.environ.get(name)),
    PACKAGE: packages.version,
}


class _ObservedEnvironment(os._Environ[str]):
    def __getitem__(self, name: str) -> str:
        if _is_new(name):
            _record(f"{VARIABLE}{name}", by_libraries=False)
        return super().__getitem__(name)


@functools.cache
def _add_audit_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[object, ...]) -> None:
    if _observer is None or event not in ("open", "sqlite3.connect", "os.listdir", "os.scandir"):
        return
    if not isinstance(arguments[0], str | bytes | os.PathLike):  # It is a descriptor.
        return
    if sys._getframe(1).f_globals.get("__name__") == refresh.__module__:  # It reads nothing.
        return
    name, kind = os.fsdecode(arguments[0]), FOLDER if event.startswith("os.") else FILE
    if name.endswith(".pyc"):
        with suppress(ValueError):
            name = importlib.util.source_from_cache(name)
    flags = arguments[2] if event == "open" and isinstance(arguments[2], int) else 0
    is_written = bool(flags & (os.O_WRONLY | os.O_APPEND | os.O_TRUNC | os.O_EXCL))
    if event == "sqlite3.connect" or (flags & os.O_RDWR and not is_written):
        kind = DATABASE
    if not name.startswith(_SYSTEM) and _is_new(kind, name, is_written):
        _record(kind + name, is_written=is_written, path=name)


def _record(
    title: str, by_libraries: bool = True, is_written: bool = False, path: str | None = None
) -> None:
    """Notes a read by the user's code or, if `by_libraries`, by whatever that code has called."""
    global _observer
    observer = _observer
    assert observer is not None
    _observer = None  # Finding the state reads files too.
    try:
        callers = _callers()
        files = [code.co_filename for code in callers]
        # An import lists folders, and a warning reads the line of source that it points to.
        is_import = title.startswith(FOLDER) and any("importlib" in each for each in files)
        is_pythons = is_import or any(each.endswith("/linecache.py") for each in files)
        own = [code for code in callers if packages.is_users(code.co_filename)]
        if is_pythons or not own or not (by_libraries or own[0] is callers[0]):
            return
        if path is not None and not packages.is_users(os.path.abspath(path)):
            return
        is_written |= observer.reads.get(title, "") is None
        state = None if is_written else state_of(title)
        observer.reads[title] = _merge_states(observer.reads.get(title, state), state)
        for code in own:
            reads = _remembered.setdefault(id(code), (code, {}))[1]
            if len(reads) < _MOST_REMEMBERED or title in reads:
                reads[title] = state
    finally:
        _observer = observer


def _is_new(*read: object) -> bool:
    """Returns whether a read is new. Recording is slow, and a read may recur for every word."""
    if (observer := _observer) is None or observer.thread != threading.get_ident():
        return False
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in _WRAPPER_MODULES:
        frame = frame.f_back
    before = len(observer.seen)
    observer.seen.add((*read, id(frame.f_code)))
    return len(observer.seen) > before


def _callers() -> list[types.CodeType]:
    """Returns the running functions, from the innermost as far as the first call into chares."""
    codes, outermost = list[types.CodeType](), 0
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        if (module := frame.f_globals.get("__name__", "")) not in _WRAPPER_MODULES:
            codes.append(frame.f_code)
            outermost = len(codes) if module.startswith("chares.") else outermost
        frame = frame.f_back
    return codes[:outermost]
