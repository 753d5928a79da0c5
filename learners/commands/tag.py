"""`chares tag` trains a ready-made tagger on a column file, or tags a file with one."""

import argparse
import dataclasses
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chares
from chares import learners
from chares.learners import (
    AveragedPerceptron,
    column,
    console,
    learn,
    loading,
    ngrams,
    valid_bio,
    window,
)
from chares.learners.classifier.application import ClassifierPrediction
from chares.learners.classifier.description import DECLARATION
from chares.learners.classifier.part import Classifier
from chares.learners.classifier.signature import check_signature
from chares.learners.classifier.spans import span_prediction
from chares.learners.commands.flags import Parser, add_decoding
from chares.learners.commands.launching import copy_of_pipe, job_beside, run_and_print
from chares.learners.data import model_file
from chares.learners.data.annotated import AnnotatedText, is_named_as_json
from chares.learners.data.conll import CONLLU, Conll, ConllPiece, sample_columns
from chares.learners.data.jsonl import JsonLines
from chares.learners.data.outputs import check_outputs
from chares.learners.data.source import GlobMatches, Source
from chares.learners.data.store import copy_file, is_stream
from chares.learners.engine import driver
from chares.learners.engine.applying import Request
from chares.learners.features.feature import Feature
from chares.learners.metrics.tag_schemes import are_meant_as_spans

_SETTINGS_FIELD = "chares tag"  # This field of the model says how to declare it again.
# Tagging is quick, so it takes four times the usual input to be worth starting MPI.
_EFFORT_OF_TAGGING = 0.25
_CASED_SAMPLE = 10_000  # Vectors are taken to be cased if any of so many words has a capital.


@dataclass(frozen=True)
class _SpooledPipe(Conll):
    """This file holds a copy of a pipe, and messages call it by the pipe's name."""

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
        # The readers' advice names the arguments of a spec, so this names the flags instead.
        advice = re.sub(r' (encoding|errors)="', r' --\1 "', str(error))
        if "valid_bio needs" in advice:
            advice = advice.replace("valid_bio needs", "spans need") + ", or pass --no-spans"
        error.args = (advice,)
        raise


def _train(options: argparse.Namespace, arguments: list[str]) -> None:
    inputs = options.data, options.dev, options.test, options.vectors, *options.gazetteer
    check_outputs([options.model], [Conll(each) for each in inputs if each])
    given = Conll(options.data, options.encoding, Path.cwd(), errors=options.errors)
    with _as_file(given, options.model) as data:
        is_raw = _is_annotated_text(data)
        columns, has_spans = (("form", "tag"), True) if is_raw else _detect_layout(data)
        has_spans = has_spans if options.spans is None or is_raw else options.spans

        def reader(file: Conll) -> Source:
            if not is_raw:
                return dataclasses.replace(file, columns=columns)
            return AnnotatedText(
                JsonLines(file.path, file.encoding, file.folder, errors=file.errors), columns
            )

        others = {
            x: reader(dataclasses.replace(given, path=y))
            for x in ("dev", "test")
            if (y := getattr(options, x))
        }
        settings = {"epochs": options.epochs, "seed": options.seed, **others}
        tagger = _declare(
            reader(data), columns, has_spans, _extra_features(options), options.crf, **settings
        )
        with job_beside(options.model, arguments, tagger.recipe) as directory:
            report = driver.build({tagger.name: tagger.recipe}, directory)[tagger.name]
            if chares.rank() != 0:
                return
            stored = model_file.read(Path(report.model))
            stored.fields[_SETTINGS_FIELD] = {"columns": columns, "has_spans": has_spans}
            stored.save(Path(report.model))
            copy_file(Path(report.model), options.model)
    report = dataclasses.replace(report, name=str(data), model=str(options.model))
    console.print_result(options.json, dataclasses.asdict(report), str(report))


def _predict(options: argparse.Namespace) -> None:
    stored = model_file.read(options.model)
    if _SETTINGS_FIELD not in stored.fields:
        raise chares.InputError(
            f"{options.model} was not made by `chares tag train`; for a spec's model, use "
            "`chares predict SPEC.py --model`"
        )
    settings = dataclasses.replace(stored, fields=stored.field(_SETTINGS_FIELD, dict))
    columns, has_spans = tuple(settings.items("columns", str)), settings.field("has_spans", bool)
    stored.check(columns in (CONLLU, _column_names(len(columns), False)), _SETTINGS_FIELD)
    if DECLARATION in stored.fields:
        predictor = loading.opened(stored).trained()
    else:
        recipe = _declare(Conll("-", columns=columns), columns, has_spans).recipe
        check_signature(recipe, stored)
        predictor = recipe.revive(stored)
    recipe, directory = predictor.recipe, chares.directory(Path("tag.py").absolute())
    if options.raw or is_named_as_json(options.data):
        if columns != CONLLU and len(columns) > 2:
            raise chares.InputError(
                f"{options.model} learned from {len(columns) - 1} columns, and raw text has only "
                "words; train on a file of words and tags alone"
            )
        request = Request("tag", options.data, options.encoding, options.errors)
        run_and_print(span_prediction(predictor, request), directory, recipe=recipe)
        return
    source = Conll(
        options.data, options.encoding, optional=recipe.label.name, errors=options.errors
    )
    if columns != CONLLU:
        source = dataclasses.replace(source, columns=columns, fewest=len(columns) - 1)

    class Tagging(ClassifierPrediction):
        effort = _EFFORT_OF_TAGGING

        def apply(self, piece: list[ConllPiece]) -> str | bytes | None:
            printed = super().apply(piece)
            span, names = piece[0].span, piece[0].layout.names
            lacks_tags = len(names) > 1 and names == columns[:-1]
            is_first = span.start <= len(BOM_UTF8)
            if (
                lacks_tags
                and is_first
                and isinstance(printed, bytes)
                and _repeats_last_column(printed)
            ):
                console.warn(
                    f"the last column of {span.name} looks like tags, but is read as column "
                    f"{len(names)} of the {len(columns)} that the model learned from; is one "
                    "missing?"
                )
            return printed

    run_and_print(Tagging(predictor, source, Request("tag")), directory, recipe=recipe)


def _repeats_last_column(printed: bytes) -> bool:
    """Says whether most of the first tags repeat the cell before them."""
    whole_lines = printed[:4096].splitlines()[:-1]
    rows = [cells for cells in map(bytes.split, whole_lines) if len(cells) > 1]
    return len(rows) >= 10 and 2 * sum(row[-1] == row[-2] for row in rows) > len(rows)


@contextmanager
def _as_file(data: Conll, model: Path) -> Iterator[Conll]:
    """Copies a pipe to a file, since each rank must see the columns to declare the tagger."""
    name = "standard input" if data.path == "-" else data.path
    with copy_of_pipe(data.path, model) as copy:
        yield _SpooledPipe(copy, data.encoding, name=name, errors=data.errors) if copy else data


def _is_annotated_text(data: Conll) -> bool:
    """Says whether the first line starts a JSON object or list that has a string in it."""
    with chares.temporary_directory() as spool:
        first = next((line for _, _, line in data.lines(spool)), b"")
    return bool(re.match(rb'\s*(\[\s*$|\[?\s*\{\s*"[^"]*"\s*:|\[\s*".*[\]}]\s*\]\s*$)', first))


def _detect_layout(data: Conll) -> tuple[tuple[str, ...], bool]:
    """Reads the start of a file, and returns its columns and whether its tags write spans."""
    with chares.temporary_directory() as spool:
        sample = next((each for each in map(sample_columns, data.spans(spool)) if each.cells), None)
        if sample is None or sample.filled < 2:
            raise chares.InputError(
                f"{data} has {'one column' if sample else 'no examples'}; expected a word and its "
                "tag on each line, and a blank line after each sentence"
            )
        columns = _column_names(sample.filled, sample.is_conllu)
        if sample.is_conllu:
            return columns, False
        source, tags = dataclasses.replace(data, columns=columns), set[str]()
        for piece in source.split(spool):
            tags |= set(filter(None, source.sentences(piece).column("tag").values))
            if tags - {"O"}:
                break
    return columns, are_meant_as_spans(tags)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="chares tag", description="A tagger for column files and raw text.")
    programs = parser.add_subparsers(dest="program", required=True)
    summary = "learn the last column of a file from the others, or the spans in JSON Lines"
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
    train.add_argument("--crf", action="store_true", help="trains a CRF, which gives probabilities")
    train.add_argument("--vectors", metavar="FILE", help="word vectors, which the model keeps")
    train.add_argument(
        "--gazetteer",
        metavar="FILE",
        action="append",
        default=[],
        help="a list of names, one on each line; it may be repeated",
    )
    train.add_json()
    summary = "print a file with one more column; its own tags may be there or not"
    predict = programs.add_parser("predict", help=summary, description=summary.capitalize() + ".")
    predict.add_argument("model", type=Path, metavar="MODEL")
    predict.add_argument("data", nargs="?", default="-", metavar="FILE", help="default: stdin")
    predict.add_argument(
        "--raw", action="store_true", help="reads a text on each line, and prints its spans as JSON"
    )
    for each in (train, predict):
        add_decoding(each, "of the files; default UTF-8")
    return parser


def _column_names(width: int, is_conllu: bool) -> tuple[str, ...]:
    if is_conllu:
        return CONLLU
    return ("form", *(f"column{at}" for at in range(2, width)), "tag")


def _declare(
    data: Source,
    columns: tuple[str, ...],
    has_spans: bool,
    extra: Sequence[Feature] = (),
    is_crf: bool = False,
    **options: Any,
) -> Classifier:
    """Declares a tagger of the last column from the others or, in CoNLL-U, of UPOS from words.

    A model that has no declaration of its own is read with this one, so it can never change.
    """
    using: list[object] = ["form"]
    for other in map(column, () if columns == CONLLU else columns[1:-1]):
        using += [window(other, -2, 2), ngrams(window(other, -2, 2), 2)]
        using += [ngrams(window(other, -1, 1), 3)]
    return learn(
        column("upos" if columns == CONLLU else "tag"),
        using=[using, extra],
        data=data,
        learner=learners.CRF() if is_crf else AveragedPerceptron(),
        subject_to=[valid_bio] if has_spans else [],
        name="tagger",
        **options,
    )


def _extra_features(options: argparse.Namespace) -> list[Feature]:
    features = []
    if options.gazetteer:
        paths = [Path(each).absolute() for each in options.gazetteer]
        for path in filter(is_stream, paths):  # Every rank reads the lists for itself.
            raise chares.InputError(f"--gazetteer needs a file, and {path} is a pipe or a folder")
        are_distinct = len({path.name for path in paths}) == len(paths)
        lists = {path.name if are_distinct else str(at): path for at, path in enumerate(paths)}
        listed = learners.gazetteer(
            lists, ignore_case=True, encoding=options.encoding, errors=options.errors
        )
        features += [window(listed, -1, 1), listed & learners.word_case()]
    if options.vectors:
        vectors = learners.Vectors.load(options.vectors)
        is_cased = any(map(str.istitle, vectors.words[:_CASED_SAMPLE]))
        features.append(
            learners.embed(column("form") if is_cased else learners.word_lower(), vectors)
        )
    return features
