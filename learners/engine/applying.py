"""Applies a trained model to data on all ranks, for `chares eval` and `chares predict`.

These jobs keep nothing and take no lock, so they can run while the spec is being trained again.
Every rank runs the same command, so each has loaded the model, and only pieces of the data travel.
"""

import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TextIO, TypeVar

import chares
from chares.learners.data.source import Input, Source
from chares.learners.engine.task_pool import Task, TaskPool, TaskWorker

_MOST_THREADS = 4

PieceT = TypeVar("PieceT")
ResultT = TypeVar("ResultT")
# It has a result both as JSON and as text.
Printout = tuple[dict[str, object], str]


@dataclass(frozen=True)
class Request:
    """What the command line asks. A family refuses a flag that it has no use for."""

    name: str  # This is the part's.
    data: str | None = None
    encoding: str | None = None
    errors: str | None = None
    as_json: bool = False
    sheet: str | None = None
    # These are the flags of `chares eval`.
    labels: str | None = None
    confusion: bool = False
    heaviest: int | None = None
    mistakes: int | None = None
    # These are the flags of `chares predict`.
    columns: str | None = None
    header: bool | None = None
    output: Path | None = None
    keep: tuple[str, ...] = ()
    top: int | None = None

    def refuse(self, *flags: str) -> None:
        """Raises an error if any of these flags was given."""
        for flag in flags:
            if getattr(self, flag) != getattr(Request, flag):
                raise chares.InputError(f"--{flag} does not apply to {self.name}")


class Application(ABC, Generic[PieceT, ResultT]):
    """A model, and the data that it is to be applied to."""

    inputs: Sequence[Input]
    effort: float = 1  # This is roughly the work on a byte, beside a linear classifier's.
    # If so, it spends its time in kernels, and a lone process applies it on several threads.
    uses_threads = False

    @abstractmethod
    def pieces(self, spool: Path) -> Sequence[PieceT]:
        """Cuts the data into pieces that can be sent. It runs on rank 0."""

    @abstractmethod
    def apply(self, piece: PieceT) -> ResultT:
        """Runs on any rank."""


class Evaluation(Application[PieceT, ResultT]):
    @abstractmethod
    def summarise(self, scores: list[ResultT]) -> Printout:
        """Adds up the pieces' partial scores. It runs on rank 0."""


class Prediction(Application[PieceT, str | bytes | None]):
    """Applying it gives the text to print for a piece, or None if that has no example."""

    may_be_empty = False

    def without_examples(self, piece: PieceT) -> bytes:
        """Returns what to print for a piece that has no example, such as its comments."""
        return b""


class RowPrediction(Prediction[list[Any]]):
    """A prediction with one answer for each row, which can therefore be written as a table. Each of
    its pieces is a list of the source's."""

    source: Source

    @abstractmethod
    def column_names(self) -> list[str]:
        """Returns the names of the answers' columns, or raises if the answers are not by row."""

    @abstractmethod
    def columns(self, piece: list[Any]) -> list[list[Any]]:
        """Returns those columns for a piece."""


class Export(Application[PieceT, ResultT]):
    """An application that saves its results itself."""

    @abstractmethod
    def saving(
        self, output: TextIO, spool: Path
    ) -> AbstractContextManager[Callable[[ResultT], None]]:
        """Yields a function that takes the results in order. It runs on rank 0."""


# This process's part in the job that is running. A task cannot carry the user's functions.
_current: list[Application[Any, Any]] = []


@dataclass(frozen=True)
class _Apply(Task[Any]):
    piece: object

    def run(self, worker: TaskWorker) -> object:
        return _current[0].apply(self.piece)


class _Applier(chares.Chare):
    output: TextIO
    workplace: Path

    async def main(self) -> Printout | None:
        [application] = _current
        shared = self.workplace if chares.rank_count() > 1 else None  # Other hosts must see it.
        with chares.temporary_directory(shared) as spool:
            self._pieces = application.pieces(spool)
            tasks = list(map(_Apply, self._pieces))
            if isinstance(application, Evaluation):
                return application.summarise(await TaskPool().map(tasks, "evaluate"))
            if isinstance(application, Export):
                with application.saving(self.output, spool) as save:
                    await TaskPool().map(tasks, consume=lambda _, result: save(result))
                return None
            self._has_printed = False
            if application.uses_threads and chares.rank_count() == 1 and tasks[1:]:
                for number, answers in enumerate(_on_threads(application, self._pieces)):
                    self._print(number, answers)
            else:
                await TaskPool().map(tasks, consume=self._print)
        assert isinstance(application, Prediction)
        if not (self._has_printed or application.may_be_empty):
            raise chares.InputError(f"{application.inputs[0]} has no examples")
        return None

    def _print(self, number: int, answers: str | bytes | None) -> None:
        self._has_printed |= answers is not None
        if answers is None and isinstance(prediction := _current[0], Prediction):
            answers = prediction.without_examples(self._pieces[number]) or None
        if isinstance(answers, bytes):
            self.output.buffer.write(answers)
        elif answers:
            self.output.write(answers)


def _on_threads(
    application: Application[PieceT, ResultT], pieces: Sequence[PieceT]
) -> Iterator[ResultT]:
    from concurrent.futures import ThreadPoolExecutor

    threads = ThreadPoolExecutor(min(chares.usable_cores(), _MOST_THREADS))
    try:
        yield from threads.map(application.apply, pieces)
    finally:
        threads.shutdown(cancel_futures=True)


def run(application: Application[Any, Any], directory: Path, output: TextIO) -> Printout | None:
    """Returns an evaluation's result, or writes a prediction's answers to `output` in order."""
    _Applier.output, _Applier.workplace = output, directory
    _current.append(application)
    try:
        printout: Printout | None = chares.run(_Applier, directory=directory, resumable=False)
    finally:
        _current.clear()
    return printout


def workplace(directory: Path) -> Path:
    """Returns where a job makes its temporary folders.

    That is the run's directory or the nearest above it that exists, since other hosts can see it.
    If it cannot be written, this host's temporary folder is used.
    """
    nearest = next(each for each in (directory, *directory.parents) if os.path.isdir(each))
    return nearest if os.access(nearest, os.W_OK) else Path(tempfile.gettempdir())
