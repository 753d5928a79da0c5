"""public.txt has every name, signature, report field and flag that a release has promised.

A line there may gain an optional argument or a flag, and lines may be added. Nothing else may
change. `python test_public_names.py` prints the list as the code has it.
"""

import argparse
import dataclasses
import importlib
import inspect
import re
import typing
from pathlib import Path
from unittest import mock

import pytest

import chares
import chares.learners
from chares import cli
from chares.learners import estimators, read

MODULES = chares, chares.learners, read, estimators
PARTS = ["Classifier", "Clusters", "Embedding", "Language", "Vision"]
# Users do not construct these. Of the classes in neither list, only the constructor is public.
GIVEN = [*PARTS, "ImageModel", "LanguageModel", "LeabraModel", "SharedArray", "Sweep", "Chare"]
WITH_METHODS = [*GIVEN, "Channel", "Loads", "Vectors", "LinearClassifier", "LinearRegressor"]
# The package's own modules use these members of a part or a model. The manual promises none.
INTERNAL = {
    *(
        "endless_text",
        "score_lines",
        "directions",
        "indices_of",
        "score_tokens",
        "unit_vectors",
        "word_rows",
    ),
    *("multiplications", "reconstruct_pixels", "summary", "vote"),
    *("as_feature", "build_from", "fingerprint_parts", "identity", "own_features", "recipe"),
    *(
        "families",
        "is_loaded",
        "keeps_context",
        "use",
        "revive",
        "state_without_model",
        "title",
        "to_stored",
        "trained",
    ),
}


class Shown(str):
    __repr__ = str.__str__


def signature(function):
    def plain(each):
        default = each.default
        if inspect.isroutine(default) or default is float:
            default = Shown(default.__name__)
        return each.replace(annotation=each.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([plain(each) for each in parameters if each.name != "self"])


def of_class(name, kind):
    has_settings = name not in GIVEN and not issubclass(kind, BaseException)
    yield f"{name}{signature(kind) if has_settings else ''}"
    if issubclass(kind, BaseException):
        builtin = next(each for each in kind.__mro__ if each.__module__ == "builtins")
        yield f"{name} is a {builtin.__name__}"
    ours = [each for each in kind.__mro__ if each.__module__.startswith("chares")]
    members = {member for each in ours for member in vars(each)} if name in WITH_METHODS else ()
    for member in sorted(set(members) - INTERNAL):
        if re.fullmatch(r"(?!set_\w+_request)[a-z]\w*|__(call|contains|getitem|len)__", member):
            value = getattr(kind, member)
            yield f"{name}.{member}{signature(value) if callable(value) else ''}"


def of_module(module):
    for name in sorted(module.__all__):
        if inspect.isclass(value := getattr(module, name)):
            yield from of_class(name, value)
        else:
            yield f"{name}{signature(value) if callable(value) else ''}"


def fields_of(kind, path):
    """A line for each dataclass that a value of this type can hold."""
    for each in typing.get_args(kind):
        yield from fields_of(each, path)
    if dataclasses.is_dataclass(kind):
        yield f"{path}: {' '.join(sorted(field.name for field in dataclasses.fields(kind)))}"
        for name, inner in sorted(typing.get_type_hints(kind).items()):
            yield from fields_of(inner, f"{path}.{name}")


def report_of(part):
    return typing.get_args(part.__orig_bases__[0])[1]


def flags_of(parser):
    words = [
        "/".join(each.option_strings) or (each.metavar or each.dest).upper()
        for each in parser._actions
        if each.dest != "help" and not isinstance(each, argparse._SubParsersAction)
    ]
    yield f"{parser.prog}: {' '.join(words)}".strip()
    for each in parser._actions:
        if isinstance(each, argparse._SubParsersAction):
            yield from (line for inner in each.choices.values() for line in flags_of(inner))


def parser_of(module):
    """The first that its `main` uses."""

    def interrupt(parser, *arguments):
        raise InterruptedError(parser)

    ways = dict.fromkeys(["parse_known_args", "parse_known_intermixed_args"], interrupt)
    with (
        mock.patch.multiple(argparse.ArgumentParser, **ways),
        pytest.raises(InterruptedError) as raised,
    ):
        importlib.import_module(module).main([])
    return raised.value.args[0]


def public():
    for module in MODULES:
        yield from [f"# {module.__name__}", *of_module(module), ""]
    yield "# Reports"
    for name in PARTS:
        yield from fields_of(report_of(getattr(chares.learners, name)), name)
    yield from ["", "# Commands", *flags_of(cli._parser())]
    linear = [f"chares.learners.commands.linear_{name}" for name in ("train", "predict")]
    for module in [*(module for module, _ in cli._COMMANDS.values()), *linear]:
        yield from flags_of(parser_of(module))


def test_what_is_public_is_what_was_promised():
    assert list(public()) == Path(__file__).with_name("public.txt").read_text().splitlines()


def test_every_public_name_is_in_the_manual():
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    code = " ".join(re.findall(r"`[^`\n]+`", "".join(page.read_text() for page in pages)))
    names = [re.match(r"[\w.]+", line)[0] for each in MODULES for line in of_module(each)]
    words = {name.rpartition(".")[2] for name in names if not name.endswith("__")}
    assert words - set(re.findall(r"\w+", code)) == set()


if __name__ == "__main__":
    print(*public(), sep="\n")
