"""Makes sure that a stage reads its input as it was when the stage was planned."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn, Self

from chares import InputError
from chares.learners.data.source import Input, is_pipe
from chares.learners.data.store import read_json, write_json
from chares.learners.engine.stages import Stage
from chares.learners.fingerprints.digests import digest, file_stamp


class InputChangedError(InputError):
    def __init__(self, source: Input) -> None:
        super().__init__(
            f"{source} changed while it was being read, so nothing from it was kept; run the same "
            "command again once it is complete"
        )


@contextmanager
def unchanged(stage: Stage, sources: Iterable[Input], spool: Path) -> Iterator[None]:
    """Fails unless the sources stay, throughout the block, as the stage's fingerprint has them."""
    before = [(source, _stamps(source)) for source in sources]
    yield
    for source, stamps in before:
        if _has_changed(stage, source, stamps, spool):
            raise InputChangedError(source)


class PiecewiseReading:
    """Makes the check of `unchanged` for a stage that keeps a file for each piece of its input.

    A run can be killed between a change and its discovery. So the pieces that an earlier run left
    are used only if the input has not been touched since.
    """

    def __init__(self, stage: Stage, source: Input, spool: Path) -> None:
        self._stage, self._source, self._spool = stage, source, spool
        self._record = stage.folder / "input.json"

    def __enter__(self) -> Self:
        self._stamps = _stamps(self._source)
        if read_json(self._record) not in (None, self._stamps):
            self._stage.clear()
        write_json(self._record, self._stamps)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Exception) and _stamps(self._source) != self._stamps:
            self._fail()  # The change is the likely cause of that error.
        if error is None:
            if _has_changed(self._stage, self._source, self._stamps, self._spool):
                self._fail()
            self._record.unlink()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Nothing is read in this block, so the input may be written again as it was."""
        if _stamps(self._source) != self._stamps:
            self._fail()
        yield
        self._stamps = _stamps(self._source)
        write_json(self._record, self._stamps)

    def _fail(self) -> NoReturn:
        self._stage.clear()
        raise InputChangedError(self._source)


def _has_changed(stage: Stage, source: Input, stamps: str, spool: Path) -> bool:
    if _stamps(source) != stamps:
        return True
    return bool(stamps) and not stage.depends_on(source.fingerprint(spool))


def _stamps(source: Input) -> str:
    """Returns an empty string for pipes and data in memory, which are read from a copy."""
    stamps = [str(file_stamp(path)) for path in source.files() if not is_pipe(path)]
    return digest(stamps) if stamps else ""
