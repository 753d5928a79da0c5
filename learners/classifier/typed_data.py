"""Chooses the reader of the DATA that is typed after `chares eval` or `chares predict`."""

import dataclasses

import chares
from chares.learners.classifier.predictor import Predictor
from chares.learners.classifier.probes import is_named_as_id
from chares.learners.data.blocks import spelling
from chares.learners.data.folders import Folders
from chares.learners.data.formats import source_like
from chares.learners.data.label_sets import members
from chares.learners.data.layout import Options, column_names
from chares.learners.data.parquet import Parquet
from chares.learners.data.row import Row, plain_name
from chares.learners.data.sentences import SentenceSource
from chares.learners.data.source import Source
from chares.learners.data.table import Table
from chares.learners.data.unlabelled import UnlabelledTable
from chares.learners.engine.applying import Request
from chares.learners.features.feature import Column, Feature, FeatureError, Function
from chares.learners.features.label_sets import Multilabel
from chares.learners.fingerprints.digests import names_in


def unlabelled_source(predictor: Predictor, request: Request) -> Source:
    """Returns the data to answer for, which has the spec's format with or without its labels."""
    return _in_spec_format(predictor, request).encoded(request.encoding, request.errors)


def typed_source(predictor: Predictor, request: Request) -> Source:
    """Returns the reader of the command's DATA."""
    source = source_like(predictor.recipe.test or predictor.recipe.data, request.data or "-")
    if request.sheet is None:
        return source
    if not isinstance(source, Table):
        raise chares.InputError(f"--sheet is for workbooks, and {source} is not read as one")
    return dataclasses.replace(source, sheet=request.sheet)


def _in_spec_format(predictor: Predictor, request: Request) -> Source:
    recipe, path, columns = predictor.recipe, request.data or "-", request.columns
    like = recipe.test or recipe.data
    source = typed_source(predictor, request)
    unneeded = filter(None, [recipe.label, recipe.weight])
    read = {plain_name(name) for each in unneeded for name in _fields_read(each)}
    if isinstance(source, Parquet):
        given = Options(column_names(columns), header=True) if columns else source.given
        optional = tuple(name for name in given.columns or () if plain_name(name) in read)
        given = dataclasses.replace(given, optional=optional)
        return dataclasses.replace(source, given=given, selects=source.selects and not request.keep)
    if request.header is not None and not isinstance(source, Table):
        raise chares.InputError("--header and --no-header are for tables, not this spec's format")
    if isinstance(source, SentenceSource):
        from chares.learners.data.conll import Conll

        if isinstance(source, Conll) and columns:
            return dataclasses.replace(source, columns=column_names(columns))
        if isinstance(source, Conll):
            labels = [name for name in source.names() if plain_name(name) in read]
            return source.unlabelled(path, labels[0] if len(labels) == 1 else None)
    if columns and not isinstance(source, Table):
        raise chares.InputError("--columns is for tables and column files, not this spec's format")
    if isinstance(source, Folders) and path == "-":
        raise chares.InputError("this spec reads a file an example; name a file or a folder")
    if not isinstance(source, Table):
        return source.for_prediction()
    table = dataclasses.replace(source, path=like.path) if isinstance(like, Table) else source
    optional = tuple(name for name in table.given.columns or () if plain_name(name) in read)
    if columns:
        given = dataclasses.replace(table.given, columns=column_names(columns))
        table, optional = dataclasses.replace(table, given=given), ()
    return UnlabelledTable.like(table, path, optional, _Expectations(predictor), request.header)


@dataclasses.dataclass(frozen=True)
class _Expectations:
    """Tells the reader of an unlabelled table what the model expects of a row."""

    predictor: Predictor

    def has_label(self, row: Row) -> bool:
        """Says whether the row holds a label that the model knows or, in regression, a number."""
        label, known = self.predictor.recipe.label, self.predictor.labels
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
            self.predictor.unconstrained_answers([AnyRow({})])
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
