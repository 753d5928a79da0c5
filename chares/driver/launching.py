"""Starts a supervised job from a driver, and brings back its result or its exception."""

import os
from collections.abc import Callable
from typing import Any

from chares.driver import pickling, rank
from chares.driver.payload_files import read_payload, write_payload
from chares.job import chosen_directory, supervise
from chares.runtime.codec import Payload, decode
from chares.runtime.errors import InputError
from chares.runtime.failures import Failure, rebuild_exception
from chares.runtime.run_directory.directory import RunDirectory, create
from chares.runtime.run_directory.nfs import refresh
from chares.runtime.run_directory.temporary import temporary_directory


def run_on_ranks(
    function: Callable[[], Any],
    ranks: int,
    *,
    directory: str | os.PathLike[str] | None = None,
    resumable: bool = True,
) -> Any:
    """Calls the function on every rank of a new supervised job, and returns rank 0's result.

    The function, and all that it uses of a script or a notebook, are pickled. If they cannot be, it
    raises `pickle.PicklingError` before any rank starts.
    """
    program, directory = _pickled_program(function), chosen_directory(directory)
    with RunDirectory(directory).explained():
        create(directory)
    with temporary_directory(directory) as folder:
        with (folder / rank.PROGRAM).open("wb") as file:
            write_payload(file.write, Payload(*program))
        command = pickling.python_command(rank.__name__, str(folder))
        try:
            supervise(command, ranks, directory=directory, resumable=resumable, takes_input=False)
        except (InputError, RuntimeError):
            if not refresh(folder / rank.FAILURE).exists():
                raise
        else:
            if not refresh(folder / rank.RESULT).exists():  # The program has called `sys.exit(0)`.
                return None
            with (folder / rank.RESULT).open("rb") as file:
                return decode(read_payload(file))
        with (folder / rank.FAILURE).open("rb") as file:
            failure = read_payload(file)
    raise rebuild_exception(Failure(failure.data, failure.buffers))


def _pickled_program(function: Callable[[], Any]) -> pickling.Pickled:
    """Puts everything in one pickle, so that objects which are shared here are shared there."""
    parts = [pickling.Surroundings(), function]
    _, needed = pickling.pickled(parts, "the program")
    names = pickling.with_dependencies(needed, lambda name: pickling.pickled_variable(name)[1])
    variables = [pickling.Assignment(name, pickling.main_variables()[name]) for name in names]
    return pickling.pickled([*variables, *parts], "the program")[0]
