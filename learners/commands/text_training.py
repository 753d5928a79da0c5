"""`chares text train` trains a ready-made text classifier. docs/text.md states its defaults."""

import argparse
import dataclasses
import statistics
from pathlib import Path
from typing import Literal

import chares
from chares.learners import (
    SVM,
    Chain,
    char_ngrams,
    column,
    console,
    learn,
    multilabel,
    nb_weighted,
    tfidf,
    tokens,
)
from chares.learners.classifier import Classifier
from chares.learners.commands.flags import Parser, add_decoding
from chares.learners.commands.launching import copy_of_pipe, job_beside
from chares.learners.commands.text_columns import TextColumns, detect_columns
from chares.learners.data import model_file
from chares.learners.data.formats import source_for
from chares.learners.data.outputs import check_outputs
from chares.learners.data.source import Source
from chares.learners.data.store import copy_file, is_stream
from chares.learners.engine import driver
from chares.learners.linear.learner import Learner

_SHORT_TEXT = 200  # Below this median length, words are few, and n-grams of characters help.
_MANY_LABELS, _MANY_CLASSES = 100, 300  # These are for several labels an example, and for one.
# From each of these sizes of input on, a feature must be in one more example.
_PRUNING_BYTES = 4 << 20, 128 << 20, 256 << 20, 512 << 20


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    if options.tree and options.balanced:
        raise chares.InputError("a label tree has no class weights, so --tree takes no --balanced")
    if _holds_a_model(Path(options.data)):
        raise chares.InputError(f"{options.data} is a model; name the training data first")
    with copy_of_pipe(options.data, options.model) as copy:
        path, decoding = copy or options.data, (options.encoding, options.errors)
        named = options.columns, options.label, options.text
        found = detect_columns(path, *named, *decoding, options.multilabel)
        paths = {"data": path, "dev": options.dev, "test": options.test}
        sources = {
            role: source_for(each, columns=found.names).encoded(*decoding).beside(Path.cwd())
            for role, each in paths.items()
            if each
        }
        check_outputs([options.model], sources.values())
        _refuse_to_replace_data(options.model)
        classifier = _declare(found, sources, options)
        recipe = dataclasses.replace(classifier.recipe, may_set_aside=True)
        with job_beside(options.model, arguments, recipe) as directory:
            report = driver.build({classifier.name: recipe}, directory)[classifier.name]
            if chares.rank() != 0:
                return
            size = None
            if options.max_bytes is None:
                copy_file(Path(report.model), options.model)
            else:
                size = classifier.load(report.model).save(
                    options.model, max_bytes=options.max_bytes
                )
    report = dataclasses.replace(report, name=options.data, model=str(options.model))
    figures = dataclasses.asdict(report) | ({"size": dataclasses.asdict(size)} if size else {})
    console.print_result(options.json, figures, str(report))


def _holds_a_model(path: Path) -> bool:
    return not is_stream(path) and path.is_file() and model_file.is_model(path)


def _refuse_to_replace_data(path: Path) -> None:
    """`chares text train train.tsv test.tsv` is an easy slip."""
    if not is_stream(path) and path.is_file() and path.stat().st_size and not _holds_a_model(path):
        raise chares.InputError(
            f"{path} is not a model, and writing the model there would destroy it; name another "
            "file as MODEL, and test data with --test"
        )


def _declare(
    found: TextColumns, sources: dict[str, Source], options: argparse.Namespace
) -> Classifier:
    is_multilabel = options.multilabel or any(isinstance(each, list) for each in found.labels)
    separator = "," if options.multilabel else None  # A list's item may have a comma of its own.
    label = multilabel(column(found.label), separator) if is_multilabel else column(found.label)
    is_tree = _chooses_tree(found, is_multilabel, options)
    using: list[object] = [tfidf(tokens(each)) if is_tree else each for each in found.texts]
    prune = 1 + sum(sources["data"].size() >= each for each in _PRUNING_BYTES)
    if statistics.median(found.lengths) < _SHORT_TEXT and (is_tree or is_multilabel):
        using += [tfidf(char_ngrams(each, 4)) for each in found.texts]
    elif statistics.median(found.lengths) < _SHORT_TEXT:
        using += [nb_weighted(char_ngrams(each, 3)) for each in found.texts]
        prune = max(prune, 5) if prune > 1 else 1  # The characters stand in for the rare words.
    weights: Literal["balanced"] | None = "balanced" if options.balanced else None
    cost = options.cost
    if is_tree:
        from chares.learners import LabelTree

        learner: Learner = LabelTree() if cost is None else LabelTree(cost)
    else:
        learner = SVM(
            1 / len(using) if cost is None else cost, class_weights=weights, tolerance=0.01
        )
    return learn(
        label,
        using=using,
        learner=learner,
        prune=prune,
        # The shards of both go by size alone, so the ranks cannot change the model.
        parallel=None if is_tree else Chain(),
        cv=options.cv,
        tune_thresholds=options.tune_thresholds,
        name="text",
        **sources,
    )


def _chooses_tree(found: TextColumns, is_multilabel: bool, options: argparse.Namespace) -> bool:
    """Goes by the labels of the first examples. Only the SVM can be balanced or pruned."""
    if options.tree is not None or options.balanced or options.max_bytes is not None:
        return bool(options.tree)
    cells = [x for each in found.labels for x in (each if isinstance(each, list) else [each])]
    names = {
        x.strip()
        for each in map(str, cells)
        for x in (each.split(",") if options.multilabel else [each])
    }
    return len(names) >= (_MANY_LABELS if is_multilabel else _MANY_CLASSES)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="chares text",
        description="A text classifier. `chares predict MODEL` and `chares eval MODEL` apply it.",
    )
    summary = "learn from `label TAB text` or `__label__` lines, a table, or a folder of classes"
    programs = parser.add_subparsers(dest="program", required=True)
    train = programs.add_parser("train", help=summary, description=summary.capitalize() + ".")
    train.add_argument("data", metavar="TRAIN")
    train.add_argument("model", type=Path, metavar="MODEL")
    train.add_argument("--test", metavar="FILE", help="prints the model's scores on this")
    train.add_argument("--dev", metavar="FILE", help="calibrates the probabilities on this")
    train.add_argument("--cv", type=int, metavar="K", help="prints the score over K folds")
    train.add_argument("--label", metavar="COLUMN", help="default: label")
    train.add_argument("--text", metavar="COL,COL", help="default: text")
    train.add_argument("--columns", help="names the columns of a table that has no header")
    train.add_argument(
        "--multilabel", action="store_true", help="an example may have several, between commas"
    )
    train.add_argument("--balanced", action="store_true", help="gives rare labels more weight")
    train.add_argument(
        "--tune-thresholds", action="store_true", help="for the best score on --dev, or on folds"
    )
    train.add_argument(
        "--tree",
        action=argparse.BooleanOptionalAction,
        help="a label tree; default: if there are many labels",
    )
    train.add_argument("-c", dest="cost", type=float, metavar="C", help="higher fits more closely")
    train.add_argument("--max-bytes", type=int, metavar="N", help="prunes and quantises the model")
    add_decoding(train, "of the files; default UTF-8")
    train.add_json()
    return parser
