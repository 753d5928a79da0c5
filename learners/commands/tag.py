"""`chares tag train TRAIN MODEL` and `chares tag predict MODEL FILE`"""

import argparse
import dataclasses
import os
import re
import shutil
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import chares
from chares import temporary_directory
from chares.learners import console
from chares.learners.classifier.application import ClassifierPrediction
from chares.learners.classifier.signature import check_signature
from chares.learners.commands import tag_spec
from chares.learners.commands.flags import Parser, add_decoding
from chares.learners.commands.launching import apply, job_beside
from chares.learners.console import print_result
from chares.learners.data import model_file
from chares.learners.data.conll import CONLLU, Conll, ConllPiece, sample_columns
from chares.learners.data.outputs import check_outputs
from chares.learners.data.source import GlobMatches, open_binary
from chares.learners.data.store import is_stream, writing
from chares.learners.engine import applying, driver
from chares.learners.metrics.tag_schemes import are_meant_as_spans

_SETTINGS = "chares tag"  # the field of the model that says how to declare it again
_COPY = "CHARES_PIPE_COPY"  # tells the ranks, which run the command again, where a pipe went
# Tagging so few bytes takes about as long as starting MPI does.
_EFFORT_OF_TAGGING = 0.25


@dataclass(frozen=True)
class _Copy(Conll):
    """A file that messages call by the name of the pipe that filled it."""

    name: str = ""

    def __str__(self) -> str:
        return self.name

    def _matches(self) -> GlobMatches:
        return GlobMatches({self.name: Path(self.path)}, [])


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    try:
        if options.program == "train":
            _train(options, arguments)
        else:
            _predict(options)
    except chares.InputError as error:
        # The readers' advice is for specs.
        advice = re.sub(r' (encoding|errors)="', r' --\1 "', str(error))
        if "valid_bio needs" in advice:
            advice = advice.replace("valid_bio needs", "spans need") + ", or pass --no-spans"
        error.args = (advice,)
        raise


def _train(options: argparse.Namespace, arguments: list[str]) -> None:
    inputs = options.data, options.dev, options.test
    check_outputs([options.model], [Conll(each) for each in inputs if each])
    given = Conll(options.data, options.encoding, Path.cwd(), errors=options.errors)
    with _as_file(given, options.model) as data:
        columns, has_spans = _survey(data)
        has_spans = has_spans if options.spans is None else options.spans
        others = {
            role: dataclasses.replace(given, path=name, columns=columns)
            for role in ("dev", "test")
            if (name := getattr(options, role))
        }
        settings = {"epochs": options.epochs, "seed": options.seed, **others}
        tagger = tag_spec.declare(data.path, options.encoding, columns, has_spans, **settings)
        recipe = dataclasses.replace(tagger.recipe, data=dataclasses.replace(data, columns=columns))
        with job_beside(options.model, arguments, recipe) as directory:
            report = driver.build({tagger.name: recipe}, directory)[tagger.name]
            if chares.rank() != 0:
                return
            stored = model_file.read(Path(report.model))
            stored.fields[_SETTINGS] = {"columns": columns, "has_spans": has_spans}
            stored.save(Path(report.model))
            with writing(options.model, as_named=False) as file, open(report.model, "rb") as built:
                shutil.copyfileobj(built, file)
    report = dataclasses.replace(report, name=str(data), model=str(options.model))
    print_result(options.json, dataclasses.asdict(report), str(report))


def _predict(options: argparse.Namespace) -> None:
    stored = model_file.read(options.model)
    if _SETTINGS not in stored.fields:
        raise chares.InputError(
            f"{options.model} was not made by `chares tag train`; for a spec's model, use "
            "`chares predict SPEC.py --model`"
        )
    settings = dataclasses.replace(stored, fields=stored.field(_SETTINGS, dict))
    columns, has_spans = tuple(settings.items("columns", str)), settings.field("has_spans", bool)
    stored.check(columns in (CONLLU, tag_spec.columns_for(len(columns), False)), _SETTINGS)
    recipe = tag_spec.declare(options.data, options.encoding, columns, has_spans).recipe
    check_signature(recipe, stored)
    source = Conll(
        options.data, options.encoding, optional=recipe.label.name, errors=options.errors
    )
    if columns != CONLLU:
        source = dataclasses.replace(source, columns=columns, fewest=len(columns) - 1)

    class Tagging(ClassifierPrediction):
        effort = _EFFORT_OF_TAGGING

        def apply(self, piece: list[ConllPiece]) -> str | bytes | None:
            printed, span, names = super().apply(piece), piece[0].span, piece[0].layout.names
            lacks_tags = len(names) > 1 and names == columns[:-1]
            is_first = span.start <= len(BOM_UTF8)
            if lacks_tags and is_first and isinstance(printed, bytes) and _echoes(printed):
                console.warn(
                    f"the last column of {span.name} looks like tags, but is read as column "
                    f"{len(names)} of the {len(columns)} that the model learned from; is one "
                    "missing?"
                )
            return printed

    directory = chares.directory(Path("tag.py").absolute())
    apply(Tagging(recipe.revive(stored), source, as_json=False), directory, recipe=recipe)


def _echoes(printed: bytes) -> bool:
    """Whether most of the first tags repeat the cell before them."""
    rows = [cells for line in printed[:4096].splitlines()[:-1] if len(cells := line.split()) > 1]
    return len(rows) >= 10 and 2 * sum(row[-1] == row[-2] for row in rows) > len(rows)


@contextmanager
def _as_file(data: Conll, model: Path) -> Iterator[Conll]:
    """The spec depends on the columns, so every rank must look at a pipe before it is read."""
    name = "standard input" if data.path == "-" else data.path
    if _COPY in os.environ:
        yield _Copy(os.environ[_COPY], data.encoding, name=name, errors=data.errors)
    elif not is_stream(path := next(iter(data.paths().values()))):
        yield data
    elif chares.rank_count() > 1:
        raise chares.InputError(
            f"under a launcher, only one rank could read {name}; name a file, or use `chares -n`"
        )
    else:
        home = applying.workplace(Path.cwd() if is_stream(model) else model.absolute().parent)
        with chares.temporary_directory(home) as folder, (folder / "pipe").open("wb") as copy:
            with open_binary(path) as pipe:
                shutil.copyfileobj(pipe, copy)
            copy.flush()
            os.environ[_COPY] = copy.name
            try:
                yield _Copy(copy.name, data.encoding, name=name, errors=data.errors)
            finally:
                del os.environ[_COPY]


def _survey(data: Conll) -> tuple[tuple[str, ...], bool]:
    """The file's columns, and whether its tags write spans, by how it starts."""
    with temporary_directory() as spool:
        shape = next((each for each in map(sample_columns, data.spans(spool)) if each.cells), None)
        if shape is None or shape.filled < 2:
            raise chares.InputError(
                f"{data} has {'one column' if shape else 'no examples'}; expected a word and its "
                "tag on each line, and a blank line after each sentence"
            )
        columns = tag_spec.columns_for(shape.filled, shape.is_conllu)
        if shape.is_conllu:
            return columns, False
        source, tags = dataclasses.replace(data, columns=columns), set[str]()
        for piece in source.split(spool):
            tags |= set(filter(None, source.sentences(piece).column("tag").values))
            if tags - {"O"}:
                break
    return columns, are_meant_as_spans(tags)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="chares tag", description="A tagger for column files.")
    programs = parser.add_subparsers(dest="program", required=True)
    summary = "learn the last column of a file from the others, of which the first is the word"
    train = programs.add_parser("train", help=summary, description=summary.capitalize() + ".")
    train.add_argument("data", metavar="TRAIN")
    train.add_argument("model", type=Path, metavar="MODEL")
    train.add_argument("--dev", metavar="FILE", help="keeps the pass that does best on this")
    train.add_argument("--test", metavar="FILE", help="prints the model's scores on this")
    train.add_argument("--epochs", type=int, help="the most passes; default 10, or 50 with --dev")
    train.add_argument("--seed", type=int, default=0, help="for the order of the sentences")
    train.add_argument(
        "--spans",
        action=argparse.BooleanOptionalAction,
        help="whether the tags write spans; default: if they are like B-LOC and O",
    )
    train.add_json()
    summary = "print a file with one more column; its own tags may be there or not"
    predict = programs.add_parser("predict", help=summary, description=summary.capitalize() + ".")
    predict.add_argument("model", type=Path, metavar="MODEL")
    predict.add_argument("data", nargs="?", default="-", metavar="FILE", help="default: stdin")
    for each in (train, predict):
        add_decoding(each, "of the files; default UTF-8")
    return parser
