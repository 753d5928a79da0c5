"""A small sample of the real examples, on which features are run to see whether they changed."""

import contextlib
import itertools
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgpack

from chares import InputError
from chares.learners.data.row import Row, as_example
from chares.learners.data.sentences import NoColumnError, SentenceSource
from chares.learners.data.source import Source
from chares.learners.data.store import replacing

_PIECES, _EXAMPLES, _SENTENCES = 4, 200, 40
_SPREAD = 10  # examples are taken from the first of a piece, this far apart at most
_MOST_CHARACTERS = 1 << 20


def draw(source: Source, pieces: list[Any], names: Collection[str]) -> list[Any]:
    """A sentence is a list of dicts, with the columns that are among the `names`."""
    chosen = pieces[:: -(-len(pieces) // _PIECES) or 1]
    sample: list[Any] = []
    for piece in chosen:
        # Extraction reports a fault, and it reports the first one in the data.
        with contextlib.suppress(InputError):
            if isinstance(source, SentenceSource):
                sample += _sentences(source, piece, _SENTENCES // len(chosen), names)
            else:
                sample += _examples(source, piece, _EXAMPLES // len(chosen))
    sizes = itertools.accumulate(map(_characters, sample))
    return sample[: 2 + sum(size <= _MOST_CHARACTERS for size in sizes)]


def save(path: Path, sample: list[Any]) -> None:
    """Writes plain data, so that checking the cache need not open and unpack the input."""
    plain = [{name: x[name] for name in x} if type(x) is Row else x for x in sample]
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        packed = msgpack.packb(plain, strict_types=True)
        with replacing(path) as draft:
            draft.write_bytes(packed)


def load(path: Path) -> list[Any] | None:
    """Returns None if the examples were not plain data, and so must be drawn again."""
    if not path.exists():
        return None
    return list(map(as_example, msgpack.unpackb(path.read_bytes(), strict_map_key=False)))


def _examples(source: Source, piece: Any, count: int) -> list[Any]:
    first = [example for _, example in itertools.islice(source.examples(piece), count * _SPREAD)]
    return first[:: -(-len(first) // count) or 1]


def _sentences(source: SentenceSource, piece: Any, count: int, names: Collection[str]) -> list[Any]:
    sentences, columns = source.sentences(piece), {}
    for name in sorted(names):
        with contextlib.suppress(NoColumnError):
            codes, values = sentences.column(name)
            if not any(map(callable, values[:1])):  # a method of the tokens' class is no column
                columns[name] = codes, values
    edges = list(itertools.pairwise(sentences.starts.tolist()))
    return [
        [{x: values[codes[at]] for x, (codes, values) in columns.items()} for at in range(*span)]
        for span in edges[:: -(-len(edges) // count) or 1]
    ]


def _characters(example: Any) -> int:
    cells = [example[name] for name in example] if isinstance(example, Row) else [example]
    return sum(len(each) for each in cells if isinstance(each, str))
