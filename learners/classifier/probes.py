"""Probes: made-up inputs on which a model's features can be asked what they do.

A model holds the layout of an example, and pools of texts and numbers. They come from a fixed list
and from the model's own lexicon, and never from an example. Models rely on how `inputs` fills the
layout from the pools, so that must not change.
"""

import contextlib
import dataclasses
import datetime
import itertools
import math
import numbers
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from chares.learners.data.row import Example, Row, Value, as_example, plain_name
from chares.learners.data.store import Json

# A layout is the name of a scalar's kind, or a dict that describes a record, a map, a list or an
# array. It is None for a kind of value that cannot be made up.
Layout = str | dict[str, Json] | None

ID_KINDS = "int id", "numeral id", "text id"
_MOST_VALUES, _DEEPEST = 1 << 20, 4
_WORDS_A_TEXT, _SINGLE_WORDS, _MOST_CONSTANTS = 40, 40, 50
_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_ID = re.compile(r"(?i:(.*[\W_])?(id|uid|uuid|key|pk|idx|index))|.*[a-z]I[dD]")
_ALPHABET = "abcdefghijklmnopqrstuvwxyz"

_TEXTS: list[str | None] = [
    "The quick brown fox jumps over the lazy dog.",
    "I wasn't sure, but she'd said: \"It's not bad; it's GREAT!\" Really?",
    "Dr. McAllister and Ms. O'Neil flew from New York to São Paulo on Monday, 3 March 2014.",
    "running runs ran easily fairly cities wolves happiness unhappy national nationalisation",
    "a an and are as at be by for from has he in is it its no not of on or that the to was we you",
    "Call 0800 123 4567 or +44 (20) 7946-0000 now to claim £1,000, $25.50, €9 or 50% off!!!",
    "See https://example.invalid/a?b=1&c=2 and www.example.invalid, or ask me@example.invalid",
    "@someone #topic :) :-( <3 lol 😀 👍🏽 … — “quoted” «cité» ™ ° ½ ² ¥ §",
    "<p>Some <b>bold</b> text &amp; a break<br /></p> [link](target) {key: value}",
    "snake_case camelCase kebab-case UPPER_CASE x86 3rd U.S.A. e.g. and/or a|b a\\b ~^*`",
    "Straße naïve café cafe\u0301 İstanbul ǅ ﬁn Ａｂｃ ΟΔΟΣ Привет мир",  # noqa: RUF001
    "今日は晴れです。 我爱北京 안녕하세요 مرحبا שלום नमस्ते สวัสดี",
    "first line\nsecond line\r\n\nthird\tcolumn\u00a0joined  twice",
    "  padded at both ends  ",
    "very very very good good bad sooooo goooood Very VERY",
    "SHOUTING ALL THE TIME",
    "Title Case Words Here",
    "one,two;three:four",
    " ".join((_ALPHABET * 3)[size : 2 * size] for size in range(1, 36)),
    " ".join(("1234567890" * 2)[:size] for size in range(1, 18)),
    " ".join(f"w{at}" for at in range(600)),
    *(" ".join([f"Word{size}!?", "NO.", "ok,"] * size) for size in (1, 2, 3, 4, 6, 10, 20)),
    *("", " ", "a", "I", "?", "word", "Word", "WORD", "yes", "no", "true", "False", "NA"),
    *("0", "7", "42", "-3", "3.14", "1e3", "2021-06-15", "23:59", "B-PER", "NN"),
    None,
]
_NUMBERS = [
    *(0, 1, 2, 3, 4, 5, 7, 10, 12, 17, 18, 24, 30, 45, 60, 65, 99, 100, 250, 1000, 1999, 2020),
    *(25_000, -1, -2, -40, 0.001, 0.05, 0.25, 0.5, 0.75, 0.99, 1.5, 2.5, 37.2, -0.5, -1.75),
]


@dataclass(frozen=True)
class Probes:
    layout: Layout  # It describes an example, or a tagger's token.
    texts: list[str | None]  # None stands for a missing value, in a field of any kind.
    numbers: list[float]

    @staticmethod
    def fixed(layout: Layout) -> "Probes":
        return Probes(layout, list(_TEXTS), list(_NUMBERS))

    def with_words(self, words: Sequence[str]) -> "Probes":
        """Adds texts of words from a lexicon: the commonest by themselves, and then all in runs."""
        if not _holds_text(self.layout):
            return self
        count = math.ceil(len(words) / _WORDS_A_TEXT)
        runs = [" ".join(words[first::count]) for first in range(count)]
        return dataclasses.replace(self, texts=[*self.texts, *words[:_SINGLE_WORDS], *runs])

    def around(self, constants: Collection[object]) -> "Probes":
        """Returns probes with each string of a feature's code, and on both sides of each number.

        A model does not hold these, since a constant may be a secret.
        """
        words = sorted(each for each in constants if isinstance(each, str))[:_MOST_CONSTANTS]
        limits = sorted(each for each in constants if isinstance(each, int | float))
        near = [x + step for x in limits if abs(x) < 10_000 for step in (-1, 0, 1)]
        near = near[:_MOST_CONSTANTS]
        sized = [(_ALPHABET * 400)[: max(int(each), 0)] for each in near]
        texts: list[str | None] = [*sized, *words]
        if words:
            texts.append(" ".join(words))
        return Probes(self.layout, texts, near or self.numbers)

    def inputs(self, as_sentences: bool) -> list[Example]:
        if not as_sentences:
            return [as_example(self._value(self.layout, at)) for at in range(len(self.texts))]
        sentences = []
        for text in self.texts:
            words = dataclasses.replace(self, texts=[*((text or "").split() or ["_"])])
            sentences.append([words._value(self.layout, at, 1) for at in range(len(words.texts))])
        return sentences

    def _value(self, layout: Json, at: int, stride: int = 7) -> Value:
        """Fills a layout from place `at` in the pools. Each field starts `stride` places later."""
        text, number = self.texts[at % len(self.texts)], self.numbers[at % len(self.numbers)]
        match layout:
            case {"record": fields}:
                return {
                    name: self._value(kind, at + stride * place)
                    for place, (name, kind) in enumerate(fields)
                }
            case _ if text is None or layout is None:
                return None
            case {"list": "text", "size": None}:
                return text.split()
            case {"list": kind, "size": size}:
                count = at % 6 if size is None else min(size, _MOST_VALUES)
                return [self._value(kind, at + place) for place in range(count)]
            case {"map": [key, kind]}:
                keys = text.split() if key == "text" else range(at, at + at % 6)
                return {each: self._value(kind, at + place) for place, each in enumerate(keys)}
            case {"array": shape, "type": kind} if math.prod(shape) <= _MOST_VALUES:
                ramp = (np.arange(math.prod(shape)) * (2 * at + 37) + at) % 256
                return (ramp / 255 if "f" in kind else ramp).astype(kind).reshape(shape)
        date = datetime.date(1990, 1, 1) + datetime.timedelta(at * 211 % 14_000)
        # No real example has such an id, and no two probes that differ share one.
        key = -(1 << 40) - zlib.crc32(ascii([self.texts[:3], self.numbers[:3], at, text]).encode())
        scalars = {
            "int id": key,
            "numeral id": str(key),
            "text id": f"{text[: len(text) // 2]}{key}{text[len(text) // 2 :]}",
            "text": text,
            "numeral": f"{number:g}",
            "date": date.isoformat(),
            "bool": bool(at % 2),
            "int": int(number),
            "float": float(number),
        }
        return scalars[str(layout)]


@dataclass(frozen=True)
class FieldUsage:
    """What the features' code says about the fields of an example."""

    names: Sequence[Collection[str]] = ()  # These are the names that each feature mentions.
    keys: Collection[str] = ()  # The features store things under these fields.
    keeps_state: bool = False  # They keep it in a container or a file.

    def is_id(self, name: str, values: list[Value], fields: Iterable[object]) -> bool:
        """Says whether a field identifies an example, so that no probe may take its real values.

        A feature that caches its results by that id would give the example those of the probe.
        """
        is_named = is_named_as_id(name) or plain_name(name) in set(map(plain_name, self.keys))
        known = {plain_name(each) for each in fields if isinstance(each, str)}
        read = (known & set(map(plain_name, each)) for each in self.names)
        # A result that depends on this field alone is the same for a probe as for an example.
        is_beside_others = any(plain_name(name) in each and len(each) > 1 for each in read)
        if not (is_beside_others and (is_named or self.keeps_state)):
            return False
        present = [each for each in values if each is not None]
        are_tokens = all(
            isinstance(x, str | numbers.Integral) and " " not in str(x) for x in present
        )
        is_unique = are_tokens and len(set(present)) == len(present) > 1
        return is_unique or (are_tokens and bool(is_named))


def is_named_as_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def layout_of(values: Iterable[Value], usage: FieldUsage, depth: int = 0) -> Layout:
    """Describes the kind of some values."""
    present = [each for each in values if each is not None and not _is_blank(each)]
    if depth > _DEEPEST:
        return None
    if not present:
        return "text"
    [(kind, _)] = Counter(map(_kind_of, present)).most_common(1)
    alike = [each for each in present if _kind_of(each) == kind]
    if kind == "text":
        if _all_parse(float, alike):
            return "numeral"
        return "date" if _all_parse(datetime.date.fromisoformat, alike) else "text"
    if kind == "record":
        return _record_layout(list(map(_fields_of, alike)), usage, depth)
    if kind == "list":
        sizes = set(map(len, alike))
        inner = layout_of([item for each in alike for item in each[:100]], usage, depth + 1)
        return {"list": inner, "size": sizes.pop() if len(sizes) == 1 and inner != "text" else None}
    if kind == "array":
        return {"array": list(alike[0].shape), "type": alike[0].dtype.str}
    return kind


def field_names(layout: Layout, kinds: Collection[str | None] | None = None) -> set[str]:
    """Returns the plain names of the fields at any depth, or of those of some `kinds`."""
    if not isinstance(layout, dict):
        return set()
    names = field_names(layout.get("list"), kinds)
    for name, kind in layout.get("record", ()):
        names |= field_names(kind, kinds)
        if kinds is None or (not isinstance(kind, dict) and kind in kinds):
            names.add(plain_name(name))
    return names


def words_in(keys: Iterable[bytes], most: int) -> list[str]:
    """Returns the distinct words in the values of a lexicon's keys."""
    values = b" ".join(key.partition(b"\0")[2] for key in keys)
    words = dict.fromkeys(values.translate(_CONTROLS_TO_SPACES).split())
    # Positions in a vector are not words, and a long value may be a whole example.
    kept = (each for each in words if len(each) <= 40 and not each.isdigit())
    return [each.decode(errors="replace") for each in itertools.islice(kept, most)]


def _holds_text(layout: Layout) -> bool:
    if not isinstance(layout, dict):
        return bool(layout == "text")
    fields = (kind for _, kind in layout.get("record", ()))
    return any(map(_holds_text, [*fields, layout.get("list"), *layout.get("map", ())]))


def _record_layout(records: list[dict[Value, Value]], usage: FieldUsage, depth: int) -> Layout:
    """Lists the fields that the code names, and those that every example has.

    Any other key may be the user's data, which a model must not hold.
    """
    counts = Counter(key for each in records for key in each)
    mentioned = {plain_name(name) for each in usage.names for name in each}
    columns = {key for key, count in counts.items() if count == len(records) > 1 and not depth}
    fields = []
    for key in counts:
        if isinstance(key, str) and (key in columns or plain_name(key) in mentioned):
            cells = [each.get(key) for each in records]
            kind = layout_of(cells, usage, depth + 1)
            if f"{kind} id" in ID_KINDS and usage.is_id(key, cells, counts):
                kind = f"{kind} id"
            fields.append([key, kind])
    if fields or not counts:
        return {"record": fields}
    values = [value for each in records for value in each.values()]
    key = "text" if isinstance(next(iter(counts)), str) else "int"
    return {"map": [key, layout_of(values, usage, depth + 1)]}


def _kind_of(value: Value) -> str | None:
    if isinstance(value, np.ndarray):
        return "array" if value.dtype.kind in "biuf" and value.size <= _MOST_VALUES else None
    if isinstance(value, Mapping | Row) or hasattr(value, "_asdict"):
        return "record"
    kinds = {"text": str, "bool": bool | np.bool_, "int": numbers.Integral, "float": numbers.Real}
    for name, kind in (kinds | {"list": list | tuple}).items():
        if isinstance(value, kind):
            return name
    return "record" if dataclasses.is_dataclass(value) or hasattr(value, "__dict__") else None


def _fields_of(value: Value) -> dict[Value, Value]:
    if isinstance(value, Mapping | Row):
        return {name: value[name] for name in value}
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return dict(value._asdict() if hasattr(value, "_asdict") else vars(value))


def _is_blank(value: Value) -> bool:
    return isinstance(value, str) and not value.strip()


def _all_parse(parse: Callable[[str], object], texts: list[str]) -> bool:
    with contextlib.suppress(ValueError):
        return bool(list(map(parse, texts)))
    return False
