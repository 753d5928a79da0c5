"""Splits raw text into sentences of tokens, and keeps each token's place in the text.

The built-in rules are those of the `tokens` feature, with the additions in docs/entities.md.
They are matched against a string that has a letter for the class of each character.
"""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from chares import InputError
from chares.native.arrays import Longs, offsets_of
from chares.native.features.characters import role_of

# A tokeniser gives sentences of tokens. A token is a substring, or its start and its end.
Tokeniser = Callable[[str], Iterable[Any]]

LONGEST_RUN = 1000  # Text that has no sentence's end for this many tokens is cut there.

# U, l and o are letters of upper, lower and no case, S and s are that letter, and d is a digit. c
# is a token alone, q closes a quotation, and f is a full stop that needs no space.
# m belongs to the character before, r is half of a flag, j joins emoji, and i is invisible.
_SPECIAL = {"s": "s", "S": "S", ".": ".", ",": ",", "\u200d": "j"} | {
    character: kind
    for kind, characters in {
        "!": "!?\u2026\u0964\u061f",
        "f": "\u3002\uff01\uff1f\uff61",
        "q": '"',
        "n": "\n\r\x0b\x0c\x85\u2028\u2029",
    }.items()
    for character in characters
}
_ROLES = {"space": " ", "apostrophe": "'", "mark": "m", "ignored": "i"}
_TOKEN = re.compile(
    r"""(
        (?:[US]\.)++ (?![losdm]|[US][UloSs]) | (?:[ls]\.){2,}+          # U.S., J. and e.g.
      | [UloSsd][UloSsdm]*+ (?:
          (?: [ij]++ | (?<=d)[.,](?=d)                                # 1,234.5
            | '(?![Ss](?![UloSsdm])) (?:(?<=[US]')|(?![US]))           # O'Brien and don't
          ) [UloSsd][UloSsdm]*+
        )*+
      | (?<=[UloSsdm]) '[Ss] (?![UloSsdm])
      | rr | [^ nij] m*+ (?:jcm*+)*+
    )""",
    re.VERBOSE,
)
_SENTENCE_END = re.compile(r"[.!][q']*+(?=[ n]++[^ls])|f[fq]*+|n *+n")
_ABBREVIATION = re.compile(
    r"\b(?:Mrs?|Ms|Dr|Prof|St|Sra?|Jr|Gen|Sen|Rep|Gov|Lt|Col|Capt|Mt|Inc|Corp|Co|Ltd|vs"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\.(?!\w)"
)


class Tokenised(NamedTuple):
    """A text's tokens. Sentence `s` has those from `starts[s]` to `starts[s + 1]`."""

    words: list[str]
    firsts: Longs  # Token `t` is `text[firsts[t] : ends[t]]`.
    ends: Longs
    starts: Longs


class _Classes(dict[int, str]):
    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        kind = _SPECIAL.get(character) or _ROLES.get(role := role_of(character))
        if 0x1F3FB <= code_point <= 0x1F3FF or 0xE0020 <= code_point <= 0xE007F:
            kind = "m"  # These are skin tones, and the tags within a region's flag.
        elif 0x1F1E6 <= code_point <= 0x1F1FF:
            kind = "r"
        elif kind is None and role == "letter":
            cased = "U" if character.isupper() else "l" if character.islower() else "o"
            kind = "d" if character.isdigit() else cased
        elif kind is None:
            kind = "q" if unicodedata.category(character) in ("Pe", "Pf") else "c"
        self[code_point] = kind
        return kind


_CLASSES = _Classes()


def tokenised(text: str, tokeniser: Tokeniser | None = None) -> Tokenised:
    firsts, ends, starts = _aligned(text, tokeniser(text)) if tokeniser else _built_in(text)
    words = list(map(text.__getitem__, map(slice, firsts.tolist(), ends.tolist())))
    return Tokenised(words, firsts, ends, starts)


def _built_in(text: str) -> tuple[Longs, Longs, Longs]:
    # An abbreviation's full stop counts as a letter, and CR LF as one line end.
    plain = _ABBREVIATION.sub(lambda found: f"{found[0][:-1]}x", text).replace("\r\n", " \n")
    classes = plain.translate(_CLASSES)
    edges = np.cumsum(list(map(len, _TOKEN.split(classes))), dtype=np.int64)
    firsts, ends = edges[:-1:2], edges[1::2]
    found = np.array([each.span() for each in _SENTENCE_END.finditer(classes)], np.int64).reshape(
        -1, 2
    )
    # A full stop within a token, as after an initial, ends no sentence.
    is_end = ends.searchsorted(found[:, 0], "right") == firsts.searchsorted(found[:, 0])
    starts = sorted({0, len(firsts), *firsts.searchsorted(found[is_end, 1]).tolist()})
    cuts = (range(*each, LONGEST_RUN) for each in itertools.pairwise(starts))
    return firsts, ends, np.array([*itertools.chain.from_iterable(cuts), len(firsts)], np.int64)


def _aligned(text: str, given: Iterable[Any]) -> tuple[Longs, Longs, Longs]:
    """Finds a user's tokens in the text. A flat list of tokens is one sentence."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(
            f"a tokeniser returns a list of sentences, each a list of tokens, not {given!r:.40}"
        )
    sentences = list(given)
    if sentences and _is_token(sentences[0]):
        sentences = [sentences]
    places, sizes, end = list[tuple[int, int]](), list[int](), 0
    for sentence in sentences:
        before = len(places)
        for token in sentence if isinstance(sentence, Iterable) else [sentence]:
            first, stop = _place_of(token, text, end)
            if text[first:stop].strip():
                places.append((first, end := stop))
        sizes += [len(places) - before] * (len(places) > before)
    firsts, ends = np.array(places, np.int64).reshape(-1, 2).T
    return firsts, ends, offsets_of(sizes)


def _is_token(item: Any) -> bool:
    is_pair = isinstance(item, tuple | list) and len(item) == 2
    return isinstance(item, str) or (is_pair and all(isinstance(x, int | np.integer) for x in item))


def _place_of(token: Any, text: str, earliest: int) -> tuple[int, int]:
    if _is_token(token):
        first = text.find(token, earliest) if isinstance(token, str) else int(token[0])
        end = first + len(token) if isinstance(token, str) else int(token[1])
        if earliest <= first <= end <= len(text):
            return first, end
    raise InputError(
        f"the tokeniser gave {token!r:.40}, which is not in the text after character {earliest}; "
        "give the tokens in order, each as it is written or as its (start, end)"
    )
