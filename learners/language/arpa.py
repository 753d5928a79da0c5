"""Reads a back-off n-gram model from ARPA's text format."""

import math
import re
from array import array
from dataclasses import dataclass, field

import numpy as np

from chares import InputError, temporary_directory
from chares.learners import console
from chares.learners.console import count
from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import TextSource
from chares.learners.data.span import Span
from chares.learners.language.corpus import END, END_WORD, START_WORD, UNKNOWN, UNKNOWN_WORD
from chares.learners.language.ngram_tables import Ngrams, RepeatedNgramError, stored_form, tables_of
from chares.native.arrays import Floats
from chares.native.lexicon import Keys
from chares.native.ngram import MAX_ORDER

NEVER = -99.0  # The format writes this for the log of zero.
_SIZE, _HEADING = re.compile(rb"ngram\s+(\d+)\s*=\s*(\d+)"), re.compile(rb"\\(\d+)-grams:")
_IRSTLM = re.compile(rb"([iq]ARPA)[\s\d]*")
CLOSED = b"# Training never met <unk>.\n"  # Other programs ignore this first line.
_START = -1  # `<s>` is kept apart from END until the levels are built.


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
        is_closed = span.read(len(CLOSED)).rstrip() == CLOSED.rstrip()
        numbers = _marks_of(span)
        sections = _sections(span, numbers)
    for order, section in enumerate(sections, 1):
        if len(section.logs) != section.promised:
            sizes = f"{section.promised:,} {order}-grams, but holds {len(section.logs):,}"
            raise InputError(f"{path} promises {sizes}; correct its header, or copy it again")
    if END not in sections[0].words:
        raise InputError(f"{path} gives </s> no probability, so no sentence could end")
    words = Keys.of([END_WORD, UNKNOWN_WORD, *list(numbers)[3:]])
    try:
        logs, backoffs = _unigrams(sections[0], len(words))
        is_open = bool(logs[UNKNOWN] > NEVER) and not is_closed
        return stored_form(tables_of(words, is_open, logs, backoffs, _lists(path, sections)))
    except RepeatedNgramError as error:
        raise InputError(f"{path} lists one of its {error}-grams twice") from None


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
    section.logs.append(max(log, NEVER))
    section.backoffs.append(max(backoff, NEVER))


def _unigrams(section: _Section, size: int) -> tuple[Floats, Floats]:
    """Returns the log and the back-off weight of each word."""
    logs, backoffs = np.full(size, NEVER, np.float32), np.zeros(size, np.float32)
    words = np.array(section.words)
    if np.bincount(words - _START).max() > 1:
        raise RepeatedNgramError(1)
    logs[words[words != _START]] = np.array(section.logs)[words != _START]
    backoffs[np.maximum(words[words != END], END)] = np.array(section.backoffs)[words != END]
    return logs, backoffs


def _lists(path: str, sections: list[_Section]) -> list[Ngrams]:
    """Returns the n-grams of each order from 2 up that fit in one sentence."""
    lists, crossing = [], 0
    for order, section in enumerate(sections[1:], 2):
        grams = np.array(section.words, np.int32).reshape(-1, order)
        fits = (grams[:, 1:] != _START).all(axis=1) & (grams[:, :-1] != END).all(axis=1)
        values = (np.array(each)[fits] for each in (section.logs, section.backoffs))
        lists.append(Ngrams(np.maximum(grams[fits], END), *values))
        crossing += int((~fits).sum())
    if crossing:
        console.note(f"{path}: skipped {count(crossing, 'n-gram')} across the end of a sentence")
    return lists
