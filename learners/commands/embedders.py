"""What `chares word2vec` and `chares node2vec` share."""

import argparse
import dataclasses
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import chares
from chares.learners.commands.specs import show
from chares.learners.data.store import is_stream
from chares.learners.embedding.report import EmbeddingReport
from chares.learners.embedding.vectors import Vectors

NAME = "model"


class Parser(argparse.ArgumentParser):
    """A flag's `dest` is the name of the setting that it gives."""

    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"chares {command}", description=description, allow_abbrev=False)
        self._flags: dict[str, str] = {}
        own = self.add_argument_group("flags that the original lacks")
        own.add_argument("--seed", type=int, default=0)
        own.add_argument(
            "--deterministic", action="store_true", help="the same bits on any number of ranks"
        )
        own.add_argument("--encoding", help="of the input; default UTF-8")
        own.add_argument("--json", action="store_true", help="print JSON in place of text")

    def number(self, flag: str, setting: str, kind: Callable[[str], float], summary: str) -> None:
        self._flags[setting] = flag
        self.add_argument(flag, dest=setting, type=kind, metavar="N", help=summary)

    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments: (-\S+)", message):
            message = (
                f"{unknown[1]} is not supported; global flags, such as -n, come before the command"
            )
        super().error(message)

    @contextmanager
    def naming_flags(self) -> Iterator[None]:
        """So that an error in a setting names the flag that gave it."""
        try:
            yield
        except chares.InputError as error:
            setting = re.compile(r"^(?:\w+'s )?(\w+)=?")
            self.error(setting.sub(lambda found: self._flags.get(found[1], found[0]), str(error)))


def given(flags: argparse.Namespace, learner: type) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(learner))
    return {name: value for name in names if (value := vars(flags).get(name)) is not None}


def write_out(report: EmbeddingReport, flags: argparse.Namespace, quiet: bool) -> None:
    if chares.rank() != 0:
        return
    output: Path = flags.output
    Vectors.load(report.model, mmap=True).save_word2vec(output, binary=bool(flags.binary))
    report = dataclasses.replace(report, name=flags.data, model=str(output))
    if flags.json or not (quiet or is_stream(output)):
        show(flags.json, dataclasses.asdict(report), str(report))
