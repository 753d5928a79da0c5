"""Computes the built-in features of words, with facts from Python's Unicode database."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import pointer

_SIGMA, _FINAL_SIGMA = "\u03a3", "\u03c2"
_FACTS = ffi.new("uint32_t[]", 0x110000)


class Spelling(NamedTuple):
    kind: str  # It names a `WordKind` of api.h, without its WORD_.
    size: int = 0

    def as_c(self) -> tuple[int, int]:
        return getattr(lib, f"WORD_{self.kind.upper()}"), self.size

    def of(self, words: Sequence[str]) -> list[str]:
        if not words:
            return []
        text = joined(words)
        out = np.empty(2 * len(text) + 6 * len(words), np.uint8)
        size = lib.spell_words(pointer(out), ALPHABET, self.as_c(), text, len(text))
        return str(out[:size].data, "utf-8", "surrogatepass").split("\0")


def joined(words: Sequence[str]) -> bytes:
    """Returns words as the kernels take them. A zero byte within one becomes a 5, as in an atom."""
    text = "\0".join(words)
    if text.count("\0") >= len(words):
        text = "\0".join([word.replace("\0", "\x05") for word in words])
    return text.encode("utf-8", "surrogatepass")


def _describe(code_point: int) -> None:
    character = chr(code_point)
    facts = lib.LETTER_KNOWN | ord(character.lower()[0])
    if character.isalpha():
        other = lib.LETTER_LOWER if character.islower() else lib.LETTER_CASELESS
        facts |= lib.LETTER_UPPER if character.isupper() else other
    elif character.isdigit():
        facts |= lib.LETTER_DIGIT
    # Python does not expose these two properties, but they show in what it does with a sigma.
    if (character + _SIGMA).lower().endswith(_FINAL_SIGMA):
        facts |= lib.LETTER_CASED
    elif ("a" + character + _SIGMA).lower().endswith(_FINAL_SIGMA):
        facts |= lib.LETTER_IGNORABLE
    _FACTS[code_point] = facts


ffi.def_extern("describe_letter")(_describe)
ALPHABET = ffi.new("Alphabet *", (_FACTS, lib.describe_letter))
for _code_point in range(128):
    _describe(_code_point)
