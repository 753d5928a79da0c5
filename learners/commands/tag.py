"""`chares tag train TRAIN MODEL` and `chares tag predict MODEL FILE`"""

import argparse
import dataclasses
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import chares
from chares.learners import applying, driver, model_file
from chares.learners.answering import Answered
from chares.learners.commands import tag_spec
from chares.learners.commands.ready import job_beside
from chares.learners.commands.specs import launch_for, show
from chares.learners.data.conll import CONLLU, Conll, first_token, with_column
from chares.learners.data.source import TextSource
from chares.learners.data.store import check_writable, is_stream, writing
from chares.learners.sequence.schemes import are_span_tags

_SETTINGS = "chares tag"  # the field of the model that says how to declare it again
# Tagging so few bytes takes about as long as starting MPI does.
_EFFORT_OF_TAGGING = 0.25


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    if options.program == "train":
        _train(options, arguments)
    else:
        _predict(options)


def _train(options: argparse.Namespace, arguments: list[str]) -> None:
    check_writable(options.model, filter(None, [options.data, options.dev, options.test]))
    with _as_file(options.data) as path:
        columns, has_spans = _survey(path, options.encoding)
        others = {
            role: Conll(name, options.encoding, Path.cwd(), columns)
            for role in ("dev", "test")
            if (name := getattr(options, role))
        }
        settings = {"epochs": options.epochs, "seed": options.seed, **others}
        tagger = tag_spec.declare(path, options.encoding, columns, has_spans, **settings)
        ranks = None if path == options.data else 1  # others could not see the copy
        with job_beside(options.model, arguments, tagger._recipe, ranks) as directory:
            report = driver.build({tagger.name: tagger._recipe}, directory)[tagger.name]
            if chares.rank() != 0:
                return
            stored = model_file.read(Path(report.model))
            stored.fields[_SETTINGS] = {"columns": columns, "has_spans": has_spans}
            stored.save(Path(report.model))
            with writing(options.model) as file, open(report.model, "rb") as built:
                shutil.copyfileobj(built, file)
    report = dataclasses.replace(report, name=options.data, model=str(options.model))
    show(options.json, dataclasses.asdict(report), str(report))


def _predict(options: argparse.Namespace) -> None:
    settings = model_file.read(options.model, mapped=True).fields.get(_SETTINGS)
    if settings is None:
        raise chares.InputError(
            f"{options.model} was not made by `chares tag train`; for a spec's model, use "
            "`chares predict SPEC.py --model`"
        )
    columns, has_spans = tuple(settings["columns"]), settings["has_spans"]
    recipe = tag_spec.declare(options.data, options.encoding, columns, has_spans)._recipe
    source = Conll(options.data, options.encoding, None, None if columns == CONLLU else columns)
    source = source.unlabelled(options.data, recipe.label.name)

    def emit(pieces: list[Any], found: Answered) -> None:
        sys.stdout.buffer.write(with_column(pieces[0], found.answers))

    directory = chares.directory(Path("tag.py").absolute())
    launch_for([source], directory, resumable=False, effort=_EFFORT_OF_TAGGING)
    applying.predict(recipe, options.model, source, directory, emit)


@contextmanager
def _as_file(path: str) -> Iterator[str]:
    """The spec depends on the columns, so a pipe must be looked at before it is read."""
    if (path != "-" and not is_stream(Path(path))) or Path(path).is_dir():
        yield path
        return
    with tempfile.NamedTemporaryFile(prefix="chares-piped-") as copy:
        with open("/dev/stdin" if path == "-" else path, "rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield copy.name


def _survey(path: str, encoding: str | None) -> tuple[tuple[str, ...], bool]:
    """The file's columns, and whether its tags write spans, by how it starts."""
    with tempfile.TemporaryDirectory() as scratch:
        spool = Path(scratch)
        found = (first_token(span) for span in TextSource(path, encoding).spans(spool))
        _, cells, is_conllu = next((each for each in found if each[1]), (b"", [], False))
        if len(cells) < 2:
            raise chares.InputError(
                f"{path} has {'one column' if cells else 'no examples'}; expected a word and its "
                "tag on each line, and a blank line after each sentence"
            )
        source = Conll(path, encoding, None, tag_spec.columns_for(len(cells), is_conllu))
        if is_conllu:
            return source.names(), False
        tags = set[str]()
        for piece in source.split(spool):
            tags |= set(filter(None, source.sentences(piece).column("tag").values))
            if tags - {"O"}:
                break
    return source.names(), are_span_tags(tags)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="chares tag", description="A tagger for column files.")
    programs = parser.add_subparsers(dest="program", required=True)
    summary = "learn the last column of a file from the others, of which the first is the word"
    train = programs.add_parser("train", help=summary, description=summary.capitalize() + ".")
    train.add_argument("data", metavar="TRAIN")
    train.add_argument("model", type=Path, metavar="MODEL")
    train.add_argument("--dev", metavar="FILE", help="keeps the pass that does best on this")
    train.add_argument("--test", metavar="FILE", help="prints the model's scores on this")
    train.add_argument("--epochs", type=int, help="the most passes; default 10, or 50 with --dev")
    train.add_argument("--seed", type=int, default=0, help="for the order of the sentences")
    train.add_argument("--json", action="store_true", help="print JSON in place of text")
    summary = "print a file with one more column; its own tags may be there or not"
    predict = programs.add_parser("predict", help=summary, description=summary.capitalize() + ".")
    predict.add_argument("model", type=Path, metavar="MODEL")
    predict.add_argument("data", nargs="?", default="-", metavar="FILE", help="default: stdin")
    for each in (train, predict):
        each.add_argument("--encoding", help="of the files; default UTF-8")
    return parser
