"""These parsers and groups of flags are shared by several commands."""

import argparse
import dataclasses
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import chares
from chares.learners.data.source import ERROR_HANDLERS


class Parser(argparse.ArgumentParser):
    """This parser takes no abbreviations, which a flag added later could make ambiguous."""

    def __init__(self, prog: str, description: str | None = None, **options: Any) -> None:
        super().__init__(prog, description=description, allow_abbrev=False, **options)

    def add_subparsers(self, **options: Any) -> Any:
        return super().add_subparsers(parser_class=_ProgramParser, **options)

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print JSON in place of text")

    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments: (-\S+)", message):
            message = (
                f"{unknown[1]} is not supported; global flags, such as -n, come before the command"
            )
        super().error(message)


class _ProgramParser(Parser):
    """Parses one program of a command. A flag may come before an optional positional argument."""

    _is_parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._is_parsing:  # Intermixed parsing calls this method in its turn.
            return super().parse_known_args(args, namespace)
        self._is_parsing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._is_parsing = False


class CompatibleParser(Parser):
    """Takes another program's flags. A flag's `dest` is the name of the setting that it gives."""

    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"chares {command}", description)
        self._flags: dict[str, str] = {}
        self.extras = self.add_argument_group("flags that the original lacks")
        add_decoding(self.extras, "of the input; default UTF-8")
        self.extras.add_argument("--json", action="store_true", help="print JSON in place of text")

    def number(self, flag: str, setting: str, kind: Callable[[str], float], summary: str) -> None:
        self._flags[setting] = flag
        self.add_argument(flag, dest=setting, type=kind, metavar="N", help=summary)

    @contextmanager
    def naming_flags(self) -> Iterator[None]:
        """Makes an error in a setting name the flag that gave it."""
        try:
            yield
        except chares.InputError as error:
            setting = re.compile(r"^(?:\w+'s )?(\w+)=?")
            self.error(setting.sub(lambda found: self._flags.get(found[1], found[0]), str(error)))


def add_decoding(flags: argparse._ActionsContainer, encoding_help: str) -> None:
    flags.add_argument("--encoding", help=encoding_help)
    flags.add_argument(
        "--errors", choices=ERROR_HANDLERS, help="what to do with bytes that cannot be decoded"
    )


def settings_from(flags: argparse.Namespace, learner: type) -> dict[str, Any]:
    """Returns those of the learner's settings for which a flag was given."""
    names = (field.name for field in dataclasses.fields(learner))
    return {name: value for name in names if (value := vars(flags).get(name)) is not None}
