"""Converts between spans and the tagging schemes that encode them, such as IOB2 and BIOES.

Any scheme is read as conlleval reads it. Taggers learn BIOES, in which a span's end has tags of its
own, and write the scheme of their data.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.blocks import Label, Labels
from chares.native.arrays import Doubles, Ints, Longs

# Each scheme has letters for a span of one token, and for the first, a middle and the last token of
# a longer one. A lower-case letter is used where another span of the same type touches that end,
# and I is used elsewhere.
SCHEMES = {
    "IOB2": "BBII",
    "IOB1": "bbII",
    "BIOES": "SBIE",
    "BILOU": "UBIL",
    "BMES": "SBME",
    "IOE2": "EIIE",
    "IOE1": "eIIe",
}
_LEARNED, _OPENING, _CLOSING, _OUTSIDE = "BIOES", "BSU", "ELSU", "O"


def is_span_tag(label: Label) -> bool:
    tag = str(label)
    return tag == _OUTSIDE or (tag[:1] in set("BIESLUM") and tag[1:2] in ("", "-", "_"))


def is_learned(label: Label) -> bool:
    return isinstance(label, str) and is_span_tag(label) and label[0] in _LEARNED


def are_span_tags(labels: Iterable[Label]) -> bool:
    tags = list(map(str, labels))
    return not invalid_tags(tags) and (_OUTSIDE in tags or any(tag[1:] for tag in tags))


def invalid_tags(labels: Iterable[Label]) -> list[Label]:
    """Returns the tags that encode no span. Among typed tags such as `B-PER`, a bare `U` is one."""
    labels = list(labels)
    has_types = any(is_span_tag(each) and str(each)[1:] for each in labels)
    return [
        each
        for each in labels
        if not is_span_tag(each) or (has_types and len(str(each)) == 1 and each != _OUTSIDE)
    ]


def are_meant_as_spans(labels: Iterable[Label]) -> bool:
    """Returns whether the tags encode spans, apart from a few slips such as `0` for `O`."""
    tags = {str(each) for each in labels}
    odd = invalid_tags(tags)
    sound = tags - set(odd)
    has_starts = {"B", "I"} <= sound or any(tag[0] in "BI" and tag[1:] for tag in sound)
    return are_span_tags(tags) or (has_starts and len(odd) <= len(sound))


@dataclass(frozen=True)
class Spans:
    """Describes spans independently of any scheme, with an entry in each array for every token."""

    endings: list[str]  # An ending, such as `-NP`, is what follows a tag's letter.
    types: Ints  # Each is a position in `endings`, or -1 outside any span.
    opens: NDArray[np.bool_]
    closes: NDArray[np.bool_]
    touches: NDArray[np.bool_]  # The token before, in the same sentence, has the same type.

    @staticmethod
    def of(labels: Labels, starts: Longs) -> "Spans":
        tags, codes = list(map(str, labels.values)), labels.codes
        endings = sorted({tag[1:] for tag in tags if tag != _OUTSIDE})
        places = [-1 if tag == _OUTSIDE else endings.index(tag[1:]) for tag in tags]
        types = np.array(places, np.int32)[codes]
        opening = np.array([tag[0] in _OPENING for tag in tags], bool)[codes]
        closing = np.array([tag[0] in _CLOSING for tag in tags], bool)[codes]
        touches = types == np.roll(types, 1)
        touches[starts[starts < len(types)]] = False
        joins, inside = touches & ~opening & ~np.roll(closing, 1), types >= 0
        return Spans(endings, types, inside & ~joins, inside & ~np.roll(joins, -1), touches)

    def listed(self) -> set[tuple[int, int, str]]:
        """Returns each span's first token, last token and type."""
        [firsts], [lasts] = self.opens.nonzero(), self.closes.nonzero()
        names = [self.endings[each][1:] for each in self.types[firsts].tolist()]
        return set(zip(firsts.tolist(), lasts.tolist(), names, strict=True))

    def written(self, scheme: str) -> Labels:
        roles = np.where(self.opens, 1 - self.closes, 2 + self.closes)
        letters = np.frombuffer(SCHEMES[scheme].encode(), np.uint8)[roles]
        for small, is_needed in (("b", self.touches), ("e", np.roll(self.touches, -1))):
            if small in SCHEMES[scheme]:
                chosen = np.where(is_needed, ord(small.upper()), ord("I"))
                letters = np.where(letters == ord(small), chosen, letters)
        numbers = np.where(self.types < 0, ord(_OUTSIDE), (self.types + 1) << 7 | letters)
        [used], endings = np.bincount(numbers).nonzero(), ["", *self.endings]
        values: list[Label] = [chr(each & 127) + endings[each >> 7] for each in used.tolist()]
        return Labels(values, used.searchsorted(numbers).astype(np.int32))


def types_and_joins(labels: list[Label]) -> tuple[Ints, NDArray[np.bool_]]:
    """Returns each tag's type, and whether it goes on with the span of each tag before it.

    If the tags mark no spans, each token is a span with its tag as the type.
    """
    codes = np.arange(len(labels), dtype=np.int32)
    if not are_span_tags(labels):
        return codes, np.zeros((len(codes), len(codes)), bool)
    pairs = np.stack(np.meshgrid(codes, codes, indexing="ij"), axis=2)
    spans = Spans.of(Labels(labels, pairs.ravel()), np.arange(0, pairs.size + 1, 2))
    joins = ((spans.types >= 0) & ~spans.opens).reshape(pairs.shape)[:, :, 1]
    return spans.types.reshape(pairs.shape)[0, :, 1].copy(), joins.copy()


class SchemeWriter:
    """Converts the BIOES tags that a tagger has learned into another scheme."""

    def __init__(self, learned: list[Label], scheme: str) -> None:
        ways = [spellings(str(tag), scheme) for tag in learned]
        self._tags: list[Label] = [each[at] for each in ways for at in (0, -1)]
        endings = [None if tag == _OUTSIDE else str(tag)[1:] for tag in learned]
        self.types = np.array(list(map(endings.index, endings)), np.int32)
        self._looks_ahead = "e" in SCHEMES[scheme]
        # If a tag's neighbour matters, this has the tag beside each other one, and then alone.
        self._pairs: list[list[Label]] | None = None
        if not SCHEMES[scheme].isupper():
            self._pairs = [
                [*(way[-(ending == other)] for other in endings), way[0]]
                for way, ending in zip(ways, endings, strict=True)
            ]

    def write(self, codes: Ints, starts: Longs) -> Labels:
        types, touches = self.types[codes], np.zeros(len(codes) + 1, bool)
        touches[1:-1] = types[1:] == types[:-1]
        touches[starts] = False
        return Labels(self._tags, 2 * codes + (touches[1:] if self._looks_ahead else touches[:-1]))

    def write_one(self, codes: list[int]) -> list[Label]:
        """Writes one sentence, without the cost of NumPy's calls."""
        if self._pairs is None:
            return list(map(self._tags[::2].__getitem__, codes))
        beside = [*codes[1:], -1] if self._looks_ahead else [-1, *codes]
        return list(map(operator.getitem, map(self._pairs.__getitem__, codes), beside))

    def shares(self, marginals: Doubles) -> Iterable[tuple[Label, Doubles]]:
        """Yields each way to write each tag, with its probability at every token.

        It takes a tag's probability at all, after a tag of the same type, and before one.
        """
        touching = marginals[:, 1 + self._looks_ahead]
        ways = np.stack([marginals[:, 0] - touching, touching], axis=2)
        return zip(self._tags, ways.reshape(len(ways), len(self._tags)).T, strict=True)


def standardised(
    labels: Labels, starts: Longs, place: Callable[[int], str]
) -> tuple[Labels, Longs]:
    """Returns the tags in BIOES and, for each scheme, how many of the given tags agree with it."""
    if odd := invalid_tags(labels.values):
        first = int((labels.codes == labels.values.index(odd[0])).argmax())
        raise InputError(
            f"{place(first)}: valid_bio needs tags such as B-NP, I-NP and O, and this one is "
            f"{odd[0]!r}; correct it, and write O for a token outside any span"
        )
    spans, numbers, votes = Spans.of(labels, starts), labels.numbers(), []
    for scheme in SCHEMES:
        written = spans.written(scheme)
        codes = np.array([numbers.get(each, -1) for each in written.values])[written.codes]
        votes.append((codes == labels.codes).sum())
    return spans.written(_LEARNED), np.array(votes, np.int64)


def majority_scheme(votes: list[int]) -> str:
    return list(SCHEMES)[votes.index(max(votes))]


def may_follow(before: str | None, tag: str | None) -> bool:
    """Returns whether one BIOES tag may follow another. None stands for a sentence's edge."""
    continues = tag is not None and tag[:1] in ("I", "E")
    if before and before[0] in "BI":
        return continues and before[1:] == (tag or "")[1:]
    return not continues


def spellings(tag: str, scheme: str) -> list[str]:
    """Lists the ways to write a BIOES tag in a scheme, with the usual way first."""
    if tag == _OUTSIDE:
        return [tag]
    letter = SCHEMES[scheme][SCHEMES[_LEARNED].index(tag[0])]
    return [each + tag[1:] for each in (letter if letter.isupper() else f"I{letter.upper()}")]
