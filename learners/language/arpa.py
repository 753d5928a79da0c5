"""The tables of a back-off n-gram model, in ARPA's text format and in a model file."""

import itertools
import math
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from chares import InputError, temporary_directory
from chares.learners import console
from chares.learners.console import count
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.data.source import TextSource
from chares.learners.data.span import Span
from chares.learners.data.store import Array, writing
from chares.learners.language.corpus import END, END_WORD, START_WORD, UNKNOWN, UNKNOWN_WORD
from chares.native.arrays import Floats, Ints, Longs
from chares.native.lexicon import Keys

KIND = "n-gram language model"
MAX_ORDER = 16
_NEVER = -99.0  # The format writes this for the log of zero.
_WRITTEN_LINES = 1 << 16
_SIZE, _HEADING = re.compile(rb"ngram\s+(\d+)\s*=\s*(\d+)"), re.compile(rb"\\(\d+)-grams:")
_IRSTLM = re.compile(rb"([iq]ARPA)[\s\d]*")
_CLOSED = b"# Training never met <unk>.\n"  # Other programs ignore this first line.
_START = -1  # `<s>` is kept apart from END until the levels are built.


@dataclass(frozen=True)
class Level:
    """Holds the n-grams of one order. ngram.py says how their keys are made."""

    keys: Longs  # They are in ascending order.
    logs: Floats  # NaN marks an n-gram that is only the suffix of a longer one.
    backoffs: Floats  # The highest order has none.


def stored_form(keys: Keys, is_open: bool, levels: list[Level]) -> StoredModel:
    arrays: dict[str, Array] = {}
    for order, level in enumerate(levels, 1):
        arrays |= {f"{name}/{order}": values for name, values in vars(level).items()}
    return StoredModel(KIND, {"order": len(levels), "open": is_open}, arrays | key_arrays(keys))


@dataclass
class _Section:
    promised: int
    words: "array[int]" = field(default_factory=lambda: array("i"))
    logs: "array[float]" = field(default_factory=lambda: array("f"))
    backoffs: "array[float]" = field(default_factory=lambda: array("f"))


def read(source: TextSource) -> StoredModel:
    path = source.path
    with temporary_directory() as spool:
        span = source.whole(spool, "the model")
        is_closed = span.read(len(_CLOSED)).rstrip() == _CLOSED.rstrip()
        numbers = _marks_of(span)
        sections = _sections(span, numbers)
    for order, section in enumerate(sections, 1):
        if len(section.logs) != section.promised:
            sizes = f"{section.promised:,} {order}-grams, but holds {len(section.logs):,}"
            raise InputError(f"{path} promises {sizes}; correct its header, or copy it again")
    if END not in sections[0].words:
        raise InputError(f"{path} gives </s> no probability, so no sentence could end")
    levels = _levels(path, sections, len(numbers) - 1)
    is_open = bool(levels[0].logs[UNKNOWN] > _NEVER) and not is_closed
    return stored_form(Keys.of([END_WORD, UNKNOWN_WORD, *list(numbers)[3:]]), is_open, levels)


def write(path: Path, words: list[bytes], is_open: bool, levels: list[Level]) -> None:
    with writing(path) as file:
        file.write(b"" if is_open else _CLOSED)
        sizes = [int((~np.isnan(level.logs)).sum()) for level in levels]
        sizes[0] += 1  # `<s>` has a line of its own.
        file.write(b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % x for x in enumerate(sizes, 1)))
        for order in range(1, len(levels) + 1):
            file.write(b"\n\\%d-grams:\n" % order)
            file.writelines(_lines(words, levels[:order]))
        file.write(b"\n\\end\\\n")


def _marks_of(span: Span) -> dict[bytes, int]:
    """Numbers `<s>`, `</s>` and `<unk>` as the file spells them. Some files write `<UNK>`."""
    end = span.find(re.compile(rb"\\2-grams:"), span.start, span.stop) or span.stop

    def has(word: bytes) -> bool:
        return span.find(re.compile(rb"\s%s\s" % word), span.start, end) is not None

    marks = {START_WORD: _START, END_WORD: END, UNKNOWN_WORD: UNKNOWN}
    return {x.upper() if has(x.upper()) and not has(x) else x: at for x, at in marks.items()}


def _sections(span: Span, numbers: dict[bytes, int]) -> list[_Section]:
    sections, order = list[_Section](), -1  # The order is -1 before \data\, and 0 among the sizes.
    for at, text in (lines := span.lines()):
        line = text.strip()
        try:
            if order < 0:
                if variant := _IRSTLM.fullmatch(line):
                    raise ValueError(
                        f"this is IRSTLM's {variant[1].decode()} format, whose numbers are not "
                        "ARPA's; convert the model with its compile-lm"
                    )
                if line == b"\\data\\":
                    order = 0
            elif order and not line.startswith(b"\\"):
                _add(sections[order - 1], order, line.split(), numbers)
            elif line == b"\\end\\" and sections:
                after = [repr(each.decode()[:40]) for _, each in lines]
                console.note_skipped(span.name, after, "line after \\end\\", "lines after \\end\\")
                return sections
            else:
                order = _follow_heading(sections, order, line)
        except ValueError as error:
            raise InputError(f"{span.place(at)}: {error}") from None
    if order < 0:
        raise InputError(
            f"{span.name} is neither a chares model nor an ARPA file: it has no \\data\\"
        )
    raise InputError(f"{span.name} is cut short: it has no \\end\\; copy it again")


def _follow_heading(sections: list[_Section], order: int, line: bytes) -> int:
    if (size := _SIZE.fullmatch(line)) and int(size[1]) == len(sections) + 1:
        if len(sections) == MAX_ORDER:
            raise ValueError(f"the order is past the limit of {MAX_ORDER}")
        sections.append(_Section(int(size[2])))
        return order
    if (heading := _HEADING.fullmatch(line)) and order < int(heading[1]) <= len(sections):
        return int(heading[1])
    raise ValueError(f"did not expect {line.decode()[:40]!r} in an ARPA file here")


def _add(section: _Section, order: int, cells: list[bytes], numbers: dict[bytes, int]) -> None:
    try:
        log, *rest = map(float, [cells[0], *cells[order + 1 :]])
    except ValueError:
        log, rest = math.nan, []
    backoff = rest[0] if rest else 0.0
    if not (order < len(cells) <= order + 2 and log < 1e-3 and backoff < 1e30):
        raise ValueError(f"expected a log probability, a {order}-gram, and maybe a back-off weight")
    if order == 1:
        numbers.setdefault(cells[1], len(numbers) - 1)
    try:
        section.words.extend([numbers[word] for word in cells[1 : order + 1]])
    except KeyError as error:
        raise ValueError(f"{error.args[0].decode()!r} is not among the 1-grams") from None
    section.logs.append(max(log, _NEVER))
    section.backoffs.append(max(backoff, _NEVER))


def _levels(path: str, sections: list[_Section], size: int) -> list[Level]:
    """Builds the trie, with blanks for the suffixes of n-grams that a pruned model lacks."""
    logs, backoffs = np.full(size, _NEVER, np.float32), np.zeros(size, np.float32)
    words = np.array(sections[0].words)
    _check_distinct(path, 1, words)
    logs[words[words != _START]] = np.array(sections[0].logs)[words != _START]
    backoffs[np.maximum(words[words != END], END)] = np.array(sections[0].backoffs)[words != END]
    levels = [Level(np.arange(size), logs, backoffs)]

    usable = [_usable(section, order) for order, section in enumerate(sections[1:], 2)]
    crossing = sum(len(x.logs) for x in sections[1:]) - sum(len(rows) for _, rows in usable)
    if crossing:
        console.note(f"{path}: skipped {count(crossing, 'n-gram')} across the end of a sentence")
    places = [grams[:, -1].astype(np.int64) for grams, _ in usable]
    for at, section in enumerate(sections[1:]):
        wanted = [x * size + y[:, -at - 2] for x, (y, _) in zip(places, usable[at:], strict=True)]
        keys = np.unique(np.concatenate(wanted))
        own, *places = map(keys.searchsorted, wanted)
        _check_distinct(path, at + 2, own)
        logs, backoffs = np.full(len(keys), np.nan, np.float32), np.zeros(len(keys), np.float32)
        rows = usable[at][1]
        logs[own], backoffs[own] = np.array(section.logs)[rows], np.array(section.backoffs)[rows]
        levels.append(Level(keys, logs, backoffs))
    return [*levels[:-1], Level(levels[-1].keys, levels[-1].logs, np.zeros(0, np.float32))]


def _usable(section: _Section, order: int) -> tuple[Ints, Longs]:
    """Returns the n-grams that fit in one sentence, and their positions in the section."""
    grams = np.array(section.words, np.int32).reshape(-1, order)
    rows = np.flatnonzero((grams[:, 1:] != _START).all(axis=1) & (grams[:, :-1] != END).all(axis=1))
    return np.maximum(grams[rows], END), rows


def _check_distinct(path: str, order: int, places: Longs) -> None:
    if len(places) and np.bincount(places + 1).max() > 1:
        raise InputError(f"{path} lists one of its {order}-grams twice")


def _lines(words: list[bytes], levels: list[Level]) -> Iterator[bytes]:
    level, last = levels[-1], np.array(words, object)
    first = np.array([START_WORD, *words[1:]], object)
    backoffs = level.backoffs
    if len(levels) == 1:
        yield _line(_NEVER, [START_WORD], float(backoffs[:1].sum()))
        backoffs = np.where(np.arange(len(backoffs)) == END, 0, backoffs)
    real = np.flatnonzero(~np.isnan(level.logs))
    for some in np.array_split(real, len(real) // _WRITTEN_LINES + 1):
        places, columns = some, []
        for each in levels[:0:-1]:
            places, firsts = np.divmod(each.keys[places], len(words))
            columns.append(first[firsts])
        weights = backoffs[some].tolist() if len(backoffs) else itertools.repeat(0.0)
        grams = zip(*columns, last[places], strict=True)
        yield from map(_line, level.logs[some].tolist(), grams, weights)


def _line(log: float, gram: list[bytes] | tuple[bytes, ...], backoff: float) -> bytes:
    weight = b"\t%.7g" % backoff if backoff else b""
    return b"%.7g\t%s%s\n" % (log, b" ".join(gram), weight)
