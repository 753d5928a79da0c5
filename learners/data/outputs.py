"""Checks that writing an output will destroy no input, however either of them is spelled."""

import itertools
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from chares import InputError, refresh
from chares.learners.data.source import Input
from chares.learners.data.store import is_stream

T = TypeVar("T")
Inputs = Iterable[Input | Path | None]

# It maps each model that a learned part has handed out to a function that lists the part's inputs.
_origins = weakref.WeakKeyDictionary[object, Callable[[], Inputs]]()


def check_outputs(outputs: Iterable[Path | None], inputs: Inputs) -> None:
    """Refuses outputs that cannot be written, or that are an input or each other. A command calls
    this before its work, so that none is lost, and passes None for a flag that was not given."""
    paths = [each for each in outputs if each]
    inputs = [*inputs, Path(hosts) if (hosts := os.environ.get("CHARES_HOSTFILE")) else None]
    for path in paths:
        check_not_input(refresh(path), inputs)
        _check_writable(path)
    for first, second in itertools.combinations(paths, 2):
        is_new = not first.exists() and os.path.realpath(first) == os.path.realpath(second)
        if is_new or _is_same_file(first, second):
            raise InputError(
                f"the outputs {first} and {second} are one file, and need a file of their own each"
            )


def check_not_input(path: Path, inputs: Inputs) -> None:
    if not os.path.isfile(path):
        return
    for name, file in _files_of(inputs):
        if _is_same_file(path, file):
            spelled = "" if name == str(path) else f" ({name})"
            raise InputError(
                f"{path} is also an input{spelled}, and writing it would destroy that; "
                "name another file to write"
            )


def remember_inputs(model: T, inputs: Callable[[], Inputs]) -> T:
    """Returns the model, which `checked_path` will from then on keep from replacing the inputs."""
    _origins[model] = inputs
    return model


def checked_path(model: object, path: str | os.PathLike[str], *others: Input | Path) -> Path:
    """Returns the path to save a model at, unless it is an input of its part or one of `others`."""
    inputs = _origins[model]() if model in _origins else ()
    check_not_input(Path(path), itertools.chain(inputs, others))
    return Path(path)


def _files_of(inputs: Inputs) -> Iterator[tuple[str, Path]]:
    """Yields each file with the name that the user gave for it."""
    for each in inputs:
        if isinstance(each, Path):
            yield str(each), each
        elif each is not None:
            try:
                yield from ((str(each), file) for file in each.files())
            except InputError:  # The data may be missing, as on a server. Reading it will say so.
                continue


def _is_same_file(first: Path, second: Path) -> bool:
    """Returns whether two paths are one regular file. Writing to a pipe destroys nothing."""
    return os.path.isfile(first) and os.path.isfile(second) and first.samefile(second)


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the file to write")
    if is_stream(path):
        return
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not all(os.access(each, os.W_OK) for each in (path, folder) if each.exists()):
        raise InputError(f"cannot write {path} (Permission denied)")
