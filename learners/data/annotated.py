"""Reads raw text with labelled spans of characters, as annotation tools export it."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from chares import InputError
from chares.learners.console import count, warn
from chares.learners.data.iterable import AsSentences
from chares.learners.data.jsonl import JsonLines
from chares.learners.data.row import FillerRow, Row
from chares.learners.data.sentences import Sentences
from chares.learners.data.source import PieceT, Source, TextSource
from chares.learners.data.span import Lines
from chares.learners.data.tokeniser import Tokenised, Tokeniser, tokenised
from chares.learners.fingerprints.definition import definition_for_caching
from chares.learners.fingerprints.digests import digest
from chares.native.arrays import offsets_of

# The tools keep a text's spans under these names, and a span's fields under the next.
_LISTS = "spans", "entities", "ents", "label", "labels", "annotations", "completions", "result"
_STARTS, _ENDS = ("start", "start_offset"), ("end", "end_offset")
_LABELS = "label", "labels", "type", "tag"
_EXAMPLE = '{"text": "Ada left", "spans": [{"start": 0, "end": 3, "label": "PER"}]}'


class Annotation(NamedTuple):
    start: int
    end: int
    label: str


@dataclass(frozen=True)
class TextLines(TextSource, Source[Lines]):
    """Reads each line as a text, for prediction."""

    def split(self, spool: Path) -> list[Lines]:
        return self.line_pieces(spool)

    def examples(self, piece: Lines) -> Iterator[tuple[int, Row]]:
        return ((number, Row({"text": line.decode()})) for number, line in piece.all_lines())

    def place(self, piece: Lines, position: int) -> str:
        return piece.place(position)


@dataclass(frozen=True)
class AnnotatedText(AsSentences[PieceT]):
    """Wraps a source of texts with their spans. Each text is a document, tagged in IOB2."""

    is_raw_text = True
    tokeniser: Tokeniser | None = field(default=None, kw_only=True)

    def definition(self) -> str:
        return f"{super().definition()} from spans {self._tokeniser_digest()}"

    def fingerprint(self, spool: Path) -> str:
        return digest([super().fingerprint(spool), "spans", self._tokeniser_digest()])

    def at(self, path: str) -> Self:
        return dataclasses.replace(self, source=self.source.at(path))

    def texts(self, piece: PieceT) -> Iterator[tuple[int, str]]:
        for position, record in self.source.values(piece):
            with _placed(self.source, piece, position):
                text = "" if isinstance(record, FillerRow) else _text_of(record)
            yield position, text

    def sentences(self, piece: PieceT) -> Sentences:
        texts, tags, positions, misfits = list[Tokenised](), list[str](), list[int](), _Misfits()
        for position, record in self.source.values(piece):
            if isinstance(record, FillerRow) or _is_unanswered(record):
                continue
            with _placed(self.source, piece, position):
                tokens = tokenised(text := _text_of(record), self.tokeniser)
                own = _tags_of(text, tokens, _annotations_of(record, text), misfits.noter(position))
            # A span holds its sentences together.
            is_start = [at == len(own) or own[at][0] != "I" for at in tokens.starts.tolist()]
            if own:
                texts.append(tokens._replace(starts=tokens.starts[is_start]))
                tags += own
                positions.append(position)
        misfits.report(lambda position: self.source.place(piece, position))
        return as_sentences(
            texts, self.columns, lambda at: self.source.place(piece, positions[at]), tags
        )

    def _tokeniser_digest(self) -> str | None:
        return self.tokeniser and definition_for_caching(self.tokeniser).digest


def is_named_as_json(path: str) -> bool:
    return bool(re.search(r"\.(jsonl?|ndjson)(\.\w+)?$", path.lower()))


def texts_to_tag(path: str, tokeniser: Tokeniser | None) -> AnnotatedText[Lines]:
    """Returns a reader of a text on each line or, if the name says so, of JSON Lines."""
    lines = JsonLines(path).for_prediction() if is_named_as_json(path) else TextLines(path)
    return AnnotatedText(lines, ("form",), tokeniser=tokeniser)


def as_sentences(
    texts: Sequence[Tokenised],
    names: Sequence[str],
    place: Callable[[int], str],
    tags: list[str] | None = None,
) -> Sentences:
    """Makes a document of each text. `place` describes a text by its number."""
    firsts = offsets_of([len(each.words) for each in texts])

    def place_token(token: int) -> str:
        number = min(int(firsts.searchsorted(token, "right")), len(texts)) - 1
        offsets = texts[number].firsts[token - firsts[number] :]
        return place(number) + "".join(f", character {each}" for each in offsets[:1])

    words = list(itertools.chain.from_iterable(each.words for each in texts))
    starts = offsets_of(
        np.concatenate([np.zeros(0, np.int64), *(np.diff(x.starts) for x in texts)])
    )
    documents = offsets_of([len(each.starts) - 1 for each in texts])
    tokens = words if tags is None else list(zip(words, tags, strict=True))
    return Sentences.of_tokens(list(tokens), names, starts, documents, place_token)


@contextlib.contextmanager
def _placed(source: Source[PieceT], piece: PieceT, position: int) -> Iterator[None]:
    """Puts a record's place before the message of any error in it."""
    try:
        yield
    except InputError as error:
        error.args = (f"{source.place(piece, position)}: {error}",)
        raise


class _Misfits:
    """Counts the spans that cannot be learned as they are, and keeps the first of each kind."""

    def __init__(self) -> None:
        self._kinds: dict[str, tuple[int, int, str]] = {}

    def noter(self, position: int) -> Callable[[str, str], None]:
        def note(fate: str, example: str) -> None:
            number, *first = self._kinds.get(fate, (0, position, example))
            self._kinds[fate] = number + 1, *first  # type: ignore[assignment]

        return note

    def report(self, place: Callable[[int], str]) -> None:
        for fate, (number, position, example) in self._kinds.items():
            more = f", and so for {count(number - 1, 'more span')} after it" if number > 1 else ""
            warn(f"{place(position)}: the span {example} {fate}{more}")


def _tags_of(
    text: str, tokens: Tokenised, annotations: list[Annotation], note: Callable[[str, str], None]
) -> list[str]:
    tags = ["O"] * len(tokens.words)
    for start, end, label in sorted(set(annotations), key=lambda x: (x.start - x.end, x)):
        first, stop = (
            int(tokens.ends.searchsorted(start, "right")),
            int(tokens.firsts.searchsorted(end)),
        )
        shown = f"{text[start:end]!r:.60}"
        if first >= stop or start == end:
            note("has no token, and is left out", shown)
        elif any(tag != "O" for tag in tags[first:stop]):
            note("overlaps one that is at least as long, and is left out", shown)
        else:
            tags[first:stop] = [f"B-{label}", *[f"I-{label}"] * (stop - first - 1)]
            if tokens.firsts[first] < start or tokens.ends[stop - 1] > end:
                whole = text[tokens.firsts[first] : tokens.ends[stop - 1]]
                note("cuts a token, and is widened to whole ones", f"{shown} of {whole!r:.60}")
    return tags


def _field(record: Any, names: tuple[str, ...]) -> Any:
    if not isinstance(record, Mapping | Row):
        return None
    return next(
        (record[name] for name in names if name in record and record[name] is not None), None
    )


def _is_unanswered(record: Any) -> bool:
    """Prodigy and Label Studio also export the texts that were skipped, or that nobody has seen."""
    annotations = _field(record, ("annotations", "completions"))
    if _field(_field(record, ("data",)), ("text",)) and isinstance(annotations, list):
        return all(_field(each, ("was_cancelled",)) for each in annotations)
    return _field(record, ("answer",)) in ("reject", "ignore")


def _text_of(record: Any) -> str:
    """spaCy's examples are pairs of a text and its spans, and Label Studio's have it in `data`."""
    is_list = isinstance(record, list | tuple)
    if is_list and record and all(isinstance(each, Mapping) for each in record):
        raise InputError("found a JSON array of records; write one on each line")
    text = record[0] if is_list and len(record) == 2 else _field(record, ("text",))
    text = _field(_field(record, ("data",)), ("text",)) if text is None else text
    if not isinstance(text, str):
        raise InputError(f"found no text; expected an object such as {_EXAMPLE}")
    return text


def _annotations_of(record: Any, text: str) -> list[Annotation]:
    holder = record[1] if isinstance(record, list | tuple) else record
    spans = _listed(holder) if isinstance(holder, list | tuple) else _spans_in(holder)
    return [_checked(each, text) for each in spans]


def _spans_in(record: Any) -> list[Any]:
    """Returns the first field of a known name that has spans. No other field may look like it."""
    for name in _LISTS:
        given = _field(record, (name,))
        # A string, a number or a list of strings is the class of the whole text.
        is_class = all(isinstance(x, str | int | float) for x in _listed(given))
        if not (is_class and name in ("label", "labels")) and (spans := _listed(given)):
            return spans
    for name in record if isinstance(record, Mapping) else ():
        first = record[name][0] if isinstance(record[name], list) and record[name] else None
        is_triple = isinstance(first, list | tuple) and [*map(type, first)] == [int, int, str]
        if name not in _LISTS and (is_triple or (_field(first, _ENDS) and _field(first, _LABELS))):
            raise InputError(f'the field {name!r} seems to have the spans; rename it to "spans"')
    return []


def _listed(given: Any) -> list[Any]:
    """Of Label Studio's several annotations of a text, it takes the last that was not skipped."""
    if isinstance(given, Mapping) and all(isinstance(x, list) for x in given.values()):
        return [span for group in given.values() for span in group]  # These are spaCy's groups.
    if not isinstance(given, list | tuple):
        return [] if given is None else [given]
    kept = [each for each in given if not _field(each, ("was_cancelled",))]
    if kept and isinstance(results := _field(kept[-1], ("result",)), list):
        values = (_field(each, ("value",)) for each in results)
        return [each for each in values if _field(each, _STARTS) is not None]
    return kept


def _checked(span: Any, text: str) -> Annotation:
    given = [_field(span, each) for each in (_STARTS, _ENDS, _LABELS)]
    start, end, label = span[:3] if isinstance(span, list | tuple) and len(span) > 2 else given
    label = label[0] if isinstance(label, list) and len(label) == 1 else label
    are_whole = all(
        isinstance(x, int | np.integer) and not isinstance(x, bool) for x in (start, end)
    )
    if not (are_whole and isinstance(label, str | int) and str(label).strip()):
        raise InputError(
            f"a span has a start, an end and one label, as in {_EXAMPLE}; found {span!r:.80}"
        )
    fault, said = None, _field(span, ("text",))
    if not 0 <= start <= end <= len(text):
        fault = f"is not within the text's {len(text)} characters"
    elif isinstance(said, str) and said.split() != text[start:end].split():
        fault = f"is {text[start:end]!r:.40}, but says that it is {said!r:.40}"
    if fault:
        raise InputError(
            f"the span from {start} to {end} {fault}; offsets count characters from 0, and not "
            "bytes or UTF-16 units, and the end is exclusive"
        )
    return Annotation(int(start), int(end), str(label).strip())
