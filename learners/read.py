"""The readers. Each only describes its data, and nothing is opened until a stage needs it.

Each also imports its own format, so that a program loads only those that it uses.
"""

from __future__ import annotations

import os
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from chares import InputError
from chares.learners.data.source import Source, TextSource
from chares.learners.settings import real_number, whole_number

if TYPE_CHECKING:
    from chares.learners.data.edges import Edges
    from chares.learners.data.images import Images
    from chares.learners.data.text import Text
    from chares.learners.embedding.evaluation_sets import AnyEvaluationSet
    from chares.learners.language.nbest import NBest

__all__ = [
    "analogies",
    "conll",
    "edges",
    "fasttext",
    "folders",
    "images",
    "iterable",
    "jsonl",
    "libsvm",
    "links",
    "nbest",
    "node_labels",
    "parquet",
    "sentences",
    "similarities",
    "table",
    "text",
]


def table(
    data: Any,
    columns: str | Sequence[str] | None = None,
    *,
    header: bool | None = None,
    delimiter: str | None = None,
    quoted: bool | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    errors: str | None = None,
) -> Source:
    """Reads one example from each row of a delimited text file, a workbook's `sheet`, a Parquet
    file or a glob of such files; or of a pandas or polars DataFrame, or an Arrow table.

    Without `columns`, the header names the columns. Options that are None are detected from the
    file, except `encoding`, which defaults to UTF-8, and `errors`, which is as for `bytes.decode`.
    """
    from chares.learners.data.file_types import is_named_as_parquet
    from chares.learners.data.frame import Frame, is_frame
    from chares.learners.data.layout import Options, column_names
    from chares.learners.data.table import Table

    names = None if columns is None else column_names(columns)
    if is_frame(data):
        return Frame(data, names)
    if not isinstance(data, str | os.PathLike):
        raise TypeError(f"read.table takes a path or a DataFrame, not a {type(data).__name__}")
    if header is False and not names:
        raise InputError(f"{data}: a table with no header needs columns= to name its columns")
    _check_layout(data, header, delimiter, decimal)
    given = Options(names, header, delimiter, quoted)
    if is_named_as_parquet(path := os.fspath(data)):
        from chares.learners.data.parquet import Parquet

        return Parquet(path, given=given)
    if isinstance(sheet, bool) or not isinstance(sheet, str | int | None):
        raise InputError(f"{path}: sheet= is a sheet's name or its position from 0, not {sheet!r}")
    return Table(path, encoding, given=given, decimal=decimal, sheet=sheet, errors=errors)


def parquet(path: str | os.PathLike[str], columns: str | Sequence[str] | None = None) -> Source:
    """Reads one example from each row of a Parquet file, or of a glob or a folder of them.

    The cells keep their types. If `columns` is given, no other columns are read.
    """
    from chares.learners.data.layout import Options, column_names
    from chares.learners.data.parquet import Parquet

    names = None if columns is None else column_names(columns)
    return Parquet(os.fspath(path), given=Options(names), selects=bool(names))


def fasttext(
    path: str | os.PathLike[str], *, encoding: str | None = None, errors: str | None = None
) -> Source:
    """Reads lines such as `__label__spam win a prize`. The fields are `label` and `text`.

    The `label` of a line that has several is a list, which needs `multilabel(column("label"))`.
    """
    from chares.learners.data.fasttext import FastText

    return FastText(os.fspath(path), encoding, errors=errors)


def folders(
    path: str | os.PathLike[str], *, encoding: str | None = None, errors: str | None = None
) -> Source:
    """Reads a folder with a subfolder for each class. The fields are `label`, `text` and `name`.

    Each file is an example. The path may lead into a tar or zip archive, as in `news.tar.gz/train`.
    """
    from chares.learners.data.folders import Folders

    return Folders(os.fspath(path), encoding, errors=errors)


def images(
    data: Any,
    labels: Any = None,
    *,
    size: int | tuple[int, int] | None = None,
    colour: bool | None = None,
    shift: float = 0,
    scale: float = 0,
    rotation: float = 0,
    votes: int = 1,
    encoding: str | None = None,
    errors: str | None = None,
) -> Images:
    """Reads images from an array, an IDX, .npy or NORB file, or image files.

    The fields are `image`, `label` and `name`. A subfolder for each class gives the labels, or else
    `labels` is a sequence, an array, an array's file, or a text file with a label on each line.

    `size` is one side or (height, width). Training may `shift` an image by that many pixels,
    `scale` it by that fraction and turn it by `rotation` degrees. Prediction takes so many `votes`.
    """
    from chares.learners.data.images import Images, Jitter
    from chares.learners.data.images.labels import Listed
    from chares.learners.data.images.shapes import checked_size
    from chares.learners.data.images.sources import InMemory, OnDisk

    if colour not in (None, True, False):
        raise InputError(f"colour= is True, False or None, not {colour!r}")
    jitter = Jitter(
        real_number("shift=", shift, 0, 4096),
        real_number("scale=", scale, 0, 0.9),
        real_number("rotation=", rotation, 0, 180),
    )
    if isinstance(labels, str | os.PathLike):
        labels = TextSource(os.fspath(labels), encoding, errors=errors)
    elif labels is not None:
        labels = Listed.of(labels)
    return Images(
        OnDisk(os.fspath(data)) if isinstance(data, str | os.PathLike) else InMemory.of(data),
        labels,
        None if size is None else checked_size(size),
        None if colour is None else bool(colour),
        jitter,
        whole_number("votes=", votes, 1, 1000),
        encoding,
        errors=errors,
    )


def libsvm(
    path: str | os.PathLike[str],
    *,
    multilabel: bool = False,
    encoding: str | None = None,
    errors: str | None = None,
) -> Source:
    """Reads a LIBSVM file. The fields are `label`, `features` (index to value) and `qid`.

    With `multilabel`, a line has any number of labels, joined by commas, and `label` is their list.
    """
    from chares.learners.data.libsvm import Libsvm

    return Libsvm(os.fspath(path), encoding, errors=errors, multilabel=multilabel)


def jsonl(
    path: str | os.PathLike[str], *, encoding: str | None = None, errors: str | None = None
) -> Source:
    """Reads JSON Lines. Each line is an object whose keys are the example's fields."""
    from chares.learners.data.jsonl import JsonLines

    return JsonLines(os.fspath(path), encoding, errors=errors)


def iterable(data: Iterable[object], columns: str | Sequence[str] | None = None) -> Source:
    """Reads dicts or objects from any iterable, or tuples whose values `columns` names."""
    from chares.learners.data.frame import is_frame
    from chares.learners.data.iterable import Items
    from chares.learners.data.layout import column_names

    if is_frame(data):
        return table(data, columns)
    if isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        raise TypeError(f"expected a list or other iterable of examples, not {data!r:.40}")
    return Items(data, None if columns is None else column_names(columns))


def conll(
    path: str | os.PathLike[str],
    columns: str | Sequence[str] | None = None,
    *,
    encoding: str | None = None,
    errors: str | None = None,
) -> Source:
    """Reads sentences from a file with a token on each line. CoNLL-U needs no `columns`."""
    from chares.learners.data.conll import Conll
    from chares.learners.data.layout import column_names

    names = None if columns is None else column_names(columns)
    if repeated := [x for at, x in enumerate(names or ()) if x != "_" and x in (names or ())[:at]]:
        raise InputError(f'{path}: two columns are named {repeated[0]}; only "_" may repeat')
    return Conll(os.fspath(path), encoding, columns=names or None, errors=errors)


def sentences(
    data: Source | Iterable[object], columns: str | Sequence[str] | None = None
) -> Source:
    """Reads sentences from an iterable or from `read.jsonl`.

    A sentence is a list of tokens, or else it holds a list for each column. A token is a dict, an
    object, or a tuple whose fields `columns` names.
    """
    from chares.learners.data.iterable import AsSentences
    from chares.learners.data.layout import column_names
    from chares.learners.data.sentences import SentenceSource

    if isinstance(data, SentenceSource):
        raise TypeError(f"{data} is read as sentences already, so leave out read.sentences")
    if isinstance(data, str | os.PathLike):
        raise TypeError("read.sentences takes no path; give it read.jsonl(path), or use read.conll")
    names = () if columns is None else column_names(columns)
    return AsSentences(data if isinstance(data, Source) else iterable(data), names)


def spans(
    data: str | os.PathLike[str] | Iterable[object],
    *,
    tokeniser: Callable[[str], Iterable[Any]] | None = None,
    encoding: str | None = None,
    errors: str | None = None,
) -> Source:
    """Reads raw texts with labelled spans of characters, from JSON Lines or from an iterable.

    It gives sentences whose tokens have the columns `form` and `label`. A `tokeniser` takes a text,
    and returns its sentences as lists of tokens.
    """
    from chares.learners.data.annotated import AnnotatedText

    if tokeniser is not None and not callable(tokeniser):
        raise TypeError(f"tokeniser= takes a function of one text, not {tokeniser!r}")
    if isinstance(data, str | os.PathLike):
        return AnnotatedText(
            jsonl(data, encoding=encoding, errors=errors), ("form", "label"), tokeniser=tokeniser
        )
    return AnnotatedText(iterable(data), ("form", "label"), tokeniser=tokeniser)


def text(
    path: str | os.PathLike[str] | Iterable[Any] | Source,
    *,
    column: str | None = None,
    tokenise: bool = False,
    phrases: bool | float = False,
    encoding: str | None = None,
    errors: str | None = None,
) -> Text:
    """Reads words that are separated by ASCII white space. A line of any length is a sentence.

    In place of a file, it takes an iterable of strings or of lists of words, or with `column` a
    table. `tokenise` splits as the `tokens` feature does, and `phrases` joins frequent pairs.
    """
    from chares.learners.data.text import Text

    source: Source | Text
    if not isinstance(path, str | os.PathLike):
        source = (path if isinstance(path, Source) else iterable(path)).encoded(encoding, errors)
    elif column is not None:
        from chares.learners.data.formats import source_for

        source = source_for(os.fspath(path), encoding=encoding, errors=errors)
    else:
        source = Text(os.fspath(path), encoding, errors=errors)
        if not (tokenise or phrases):
            return source
    from chares.learners.data.phrases import USUAL_THRESHOLD
    from chares.learners.data.prepared_text import PreparedText

    threshold = USUAL_THRESHOLD if phrases is True else real_number("phrases=", phrases, 0, 1e18)
    settings = {"column": column, "tokenise": bool(tokenise), "phrases": threshold}
    return PreparedText(str(source), source=source, **settings)  # type: ignore[arg-type]


def nbest(
    path: str | os.PathLike[str],
    references: str | os.PathLike[str] | None = None,
    *,
    words: Callable[[str], str | Sequence[str]] | None = None,
    encoding: str | None = None,
    errors: str | None = None,
) -> NBest:
    """Reads a recogniser's hypotheses, from lines of `id rank score words` or in Moses's format.

    `references` has lines of `id words` for what was said. `words` turns a hypothesis into a
    language model's words, as `str.lower` may.
    """
    from chares.learners.language.nbest import NBest

    if words is not None and not callable(words):
        raise TypeError(f"words= takes a function, such as str.lower, not {words!r}")
    said = (
        None if references is None else TextSource(os.fspath(references), encoding, errors=errors)
    )
    return NBest(TextSource(os.fspath(path), encoding, errors=errors), said, words)


def edges(
    path: str | os.PathLike[str],
    *,
    weighted: bool = False,
    directed: bool = False,
    adjacency: bool | None = None,
    bipartite: bool | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    comments: str | None = None,
    encoding: str | None = None,
    errors: str | None = None,
) -> Edges:
    """Reads a graph for node vectors, with two nodes on each line and, if `weighted`, a weight.

    In an `adjacency` list, a line holds a node and its neighbours. In a `bipartite` graph, the two
    columns are separate sets of nodes. `comments` are the characters that start a comment line.
    Options that are None are detected from the file.
    """
    from chares.learners.data.edges import Edges

    _check_layout(path, header, delimiter, decimal, comments)
    for name, choice in ("adjacency", adjacency), ("bipartite", bipartite):
        if not isinstance(choice, bool | None):
            raise InputError(f"{path}: {name}= is True, False or None, not {choice!r}")
    return Edges(
        os.fspath(path),
        encoding,
        None,
        header,
        delimiter,
        bool(weighted),
        bool(directed),
        errors=errors,
        decimal=decimal,
        comments=comments,
        adjacency=adjacency,
        bipartite=bipartite,
    )


def similarities(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    comments: str | None = None,
    encoding: str | None = None,
    errors: str | None = None,
) -> AnyEvaluationSet:
    """Reads a test of word vectors, with two words and their rated similarity on each line."""
    from chares.learners.embedding.evaluation_sets import Similarities

    _check_layout(path, header, delimiter, decimal, comments)
    return Similarities(
        os.fspath(path),
        encoding,
        None,
        header,
        delimiter,
        errors=errors,
        decimal=decimal,
        comments=comments,
    )


def analogies(
    path: str | os.PathLike[str],
    *,
    top: int = 30_000,
    encoding: str | None = None,
    errors: str | None = None,
) -> AnyEvaluationSet:
    """Reads word analogies, four words to a line. The last is sought among the `top` words."""
    from chares.learners.embedding.evaluation_sets import Analogies

    return Analogies(
        os.fspath(path), encoding, top=whole_number("top=", top, 1, 2**63 - 1), errors=errors
    )


def node_labels(
    path: str | os.PathLike[str],
    *,
    share: float = 0.5,
    splits: int = 3,
    header: bool | None = None,
    delimiter: str | None = None,
    comments: str | None = None,
    encoding: str | None = None,
    errors: str | None = None,
) -> AnyEvaluationSet:
    """Reads a node and its labels from each line. That `share` of the nodes trains a classifier."""
    from chares.learners.embedding.evaluation_sets import NodeLabels

    _check_layout(path, header, delimiter, comments=comments)
    share = real_number("share=", share, 0.001, 0.999)
    options = {"errors": errors, "comments": comments}
    splits = whole_number("splits=", splits, 1, 1000)
    return NodeLabels(
        os.fspath(path), encoding, None, header, delimiter, share, splits=splits, **options
    )


def links(
    path: str | os.PathLike[str],
    *,
    known: Edges | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    comments: str | None = None,
    encoding: str | None = None,
    errors: str | None = None,
) -> AnyEvaluationSet:
    """Reads edges that were held out of the `known` graph, which by default is the spec's."""
    from chares.learners.data.edges import Edges
    from chares.learners.embedding.evaluation_sets import Links

    if not isinstance(known, Edges | None):
        raise TypeError(f"known= takes read.edges(…), not {known!r}")
    _check_layout(path, header, delimiter, comments=comments)
    return Links(
        os.fspath(path), encoding, None, header, delimiter, known, errors=errors, comments=comments
    )


def _check_layout(
    path: object,
    header: bool | None,
    delimiter: str | None,
    decimal: str | None = None,
    comments: str | None = None,
) -> None:
    if comments is not None and not (
        isinstance(comments, str) and {*comments} <= {*string.punctuation} - {'"'}
    ):
        raise InputError(f'{path}: comments= is the marks that start one, such as "#%" or ""')
    if decimal not in (None, ".", ","):
        raise InputError(f'{path}: decimal= is "." or ",", not {decimal!r}')
    # To pandas, header=0 means that there is one.
    if not isinstance(header, bool | None):
        raise InputError(f"{path}: header= is True, False or None, not {header!r}")
    if delimiter is not None and (
        len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'
    ):
        raise InputError(f"{path}: the delimiter must be one ASCII character, not {delimiter!r}")
