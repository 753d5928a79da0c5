"""`chares predict SPEC.py [DATA]`"""

import argparse
import dataclasses
import json
import sys
from typing import Any

import chares
from chares.learners.classifier import applying
from chares.learners.classifier.answering import Answered
from chares.learners.classifier.declared import Classifier
from chares.learners.classifier.probes import is_named_as_id
from chares.learners.commands.specs import add_use, launch_for, load_spec, parser_for, prints_aside
from chares.learners.commands.vision import print_answers
from chares.learners.data.conll import Conll, ConllPiece, with_column
from chares.learners.data.folders import FolderPiece, Folders
from chares.learners.data.layout import column_names
from chares.learners.data.row import Row, plain_name
from chares.learners.data.source import Source, own_spool
from chares.learners.data.spellings import spelling
from chares.learners.data.table import Table
from chares.learners.data.text import Text
from chares.learners.data.unlabelled import UnlabelledTable
from chares.learners.features.feature import Column, Feature, FeatureError, Function
from chares.learners.features.label_sets import Multilabel, members
from chares.learners.fingerprints.digests import names_in
from chares.learners.language.declared import Language
from chares.learners.language.passage import PIECE_BYTES
from chares.learners.linear.scorer import Scorer
from chares.learners.metrics.labels import printable
from chares.learners.vision.declared import Vision


def main(arguments: list[str]) -> None:
    parser = parser_for(
        "predict",
        "Prints a label for each row, in order; with --json, an object a line, with scores. "
        "The data has the spec's format, with or without its labels. "
        "A language model prints the log10 probability of each line.",
    )
    parser.add_argument("data", nargs="?", default="-", metavar="DATA", help="default: stdin")
    add_use(parser)
    parser.add_argument("--columns", help="the data's columns, where they differ from the spec's")
    parser.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a table has one"
    )
    options = parser.parse_intermixed_args(arguments)
    spec = load_spec(options.spec, options.name)
    classifier, model = spec.only(options.model)
    if isinstance(classifier, Language):
        text = classifier.recipe.text_at(options.data).encoded(options.encoding, options.errors)
        _score_lines(classifier, text, options.json)
        return
    if isinstance(classifier, Vision) and classifier.model.labels:
        if chares.rank() == 0:
            like = classifier.recipe.test or classifier.recipe.data
            print_answers(classifier.model, like.at(options.data), options.json, with_names=True)
        return
    if not isinstance(classifier, Classifier):
        call = f"{classifier.name}({'image' if isinstance(classifier, Vision) else 'word'})"
        raise chares.InputError(
            f"{classifier.name} predicts nothing; use it from Python, as {call}"
        )
    recipe = classifier.recipe
    source = _unlabelled(classifier, options).encoded(options.encoding, options.errors)
    trained, results = classifier.trained().model, sys.stdout

    def emit(pieces: list[Any], found: Answered) -> None:
        if isinstance(pieces[0], ConllPiece) and not options.json:
            results.buffer.write(with_column(pieces[0], found.answers))
            return
        files = [name for each in pieces if isinstance(each, FolderPiece) for name in each.files]
        tables: dict[str, Any] = {}
        if isinstance(trained, Scorer) and trained.labels and found.scores is not None:
            tables["scores"] = found.scores
            if trained.logistic and options.json:
                tables["probabilities"] = trained.chances(found.scores)
        for row, answer in enumerate(found.answers):
            fields: dict[str, Any] = ({"name": files[row]} if files else {}) | {"label": answer}
            if options.json:
                for name, table in tables.items():
                    fields[name] = dict(zip(trained.labels, table[row].tolist(), strict=True))
                print(json.dumps(fields), file=results)
            else:
                cells = [*files[row : row + 1], *(answer if isinstance(answer, list) else [answer])]
                print("\t".join(map(printable, cells)), file=results)

    directory = applying.workplace(spec.directory)
    launch_for([source], directory, resumable=False)
    with prints_aside():
        applying.predict(recipe, model, source, directory, emit)


def _score_lines(language: Language, text: Text, as_json: bool) -> None:
    if chares.rank() != 0:
        return
    with own_spool() as spool:
        for span in text.spans(spool):
            for piece in span.cut(PIECE_BYTES):
                lines = map(bytes.decode, piece.checked().splitlines())
                for score in language.model.scores(lines).tolist():
                    print(json.dumps({"log10": score}) if as_json else f"{score:f}")


def _unlabelled(classifier: Classifier, options: argparse.Namespace) -> Source:
    recipe, path, columns = classifier.recipe, options.data, options.columns
    like = recipe.test or recipe.data
    source, read = like.at(path), set(map(plain_name, _fields_read(recipe.label)))
    if options.header is not None and not isinstance(source, Table):
        raise chares.InputError("--header and --no-header are for tables, not this spec's format")
    if isinstance(source, Conll):
        if columns:
            return dataclasses.replace(source, columns=column_names(columns))
        labels = [name for name in source.names() if plain_name(name) in read]
        return source.unlabelled(path, labels[0] if len(labels) == 1 else None)
    if columns and not isinstance(source, Table):
        raise chares.InputError("--columns is for tables and column files, not this spec's format")
    if isinstance(source, Folders) and path == "-":
        raise chares.InputError("this spec reads a file an example; name a file or a folder")
    if not isinstance(source, Table):
        return source.for_prediction()
    table = like if isinstance(like, Table) else source
    optional = tuple(name for name in table.given.columns or () if plain_name(name) in read)
    if columns:
        given = dataclasses.replace(table.given, columns=column_names(columns))
        table, optional = dataclasses.replace(table, given=given), ()
    return UnlabelledTable.like(table, path, optional, _Expectations(classifier), options.header)


@dataclasses.dataclass(frozen=True)
class _Expectations:
    classifier: Classifier

    def has_label(self, row: Row) -> bool:
        """Whether the row holds a label that the model knows or, for a regression, a number."""
        label, known = self.classifier.recipe.label, self.classifier.labels
        try:
            if not known:
                label.as_target(row)
                return True
            found = label.as_label(row)
        except FeatureError:
            return False
        given = members(found) if isinstance(label, Multilabel) else [found]
        return {*map(spelling, given)} <= {*map(spelling, known)}

    def only_field(self) -> str | None:
        """Runs the features on a row that has every field, and notes which they ask for."""
        asked: dict[str, str] = {}

        class AnyRow(Row):
            def __getattr__(self, name: str) -> str:
                if name.startswith("__"):
                    raise AttributeError(name)
                asked[plain_name(name)] = name
                # A feature may remember its result under this value, so no example must have it.
                return str(-(1 << 41)) if is_named_as_id(name) else "+1"

        try:
            self.classifier.trained().free_answers([AnyRow({})])
        except FeatureError:
            return None
        return next(iter(asked.values())) if len(asked) == 1 else None


def _fields_read(label: Feature) -> set[str]:
    if isinstance(label, Column):
        return {label.name}
    if isinstance(label, Multilabel):
        return _fields_read(label.of)
    if isinstance(label, Function) and (label.of or isinstance(label.function, Column)):
        return {label.of or label.name}
    return names_in(label.function) if isinstance(label, Function) else set()
