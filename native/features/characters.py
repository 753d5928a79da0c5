"""Tells the tokeniser what part each character plays, from Python's Unicode database.

Stored models depend on these rules, so they never change. docs/text.md states them.
"""

import unicodedata

from chares.native._kernels import ffi, lib

CLASSES = ffi.new("uint8_t[]", 0x110000)

# These scripts put no spaces between words, so each of their characters is a token.
_UNSPACED = (
    range(0x0E00, 0x0F00),  # Thai and Lao
    range(0x1000, 0x10A0),  # Myanmar
    range(0x1780, 0x1800),  # Khmer
    range(0x1950, 0x1AB0),  # the Tai scripts, and Buginese
    range(0x1B00, 0x1B80),  # Balinese
    range(0x3000, 0x3130),  # Hiragana, Katakana and Bopomofo
    range(0x31A0, 0xA4D0),  # Han and Yi
    range(0xA980, 0xAA00),  # Javanese
    range(0xF900, 0xFB00),  # Han
    range(0x20000, 0x40000),  # Han
)
_ZERO_WIDTH_SPACE, _RIGHT_QUOTE = "\u200b", "\u2019"


def encoded(text: str) -> bytes:
    """Returns text as the kernels take it. They fold the case of ASCII themselves."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).casefold()
    return text.encode("utf-8", "surrogatepass")


def role_of(character: str) -> str:
    """Names a character's `CharClass` of api.h, without its CHAR_."""
    category = unicodedata.category(character)
    if category[0] == "Z" or category == "Cc" or character == _ZERO_WIDTH_SPACE:
        return "space"
    if character in ("'", _RIGHT_QUOTE):
        return "apostrophe"
    if category[0] in "LN" or category == "Pc":
        is_unspaced = any(ord(character) in each for each in _UNSPACED) and category != "Nd"
        return "single" if is_unspaced else "letter"
    if category[0] == "M":
        return "mark"
    return "ignored" if category == "Cf" else "single"


def _classify(code_point: int) -> None:
    CLASSES[code_point] = getattr(lib, f"CHAR_{role_of(chr(code_point)).upper()}")


ffi.def_extern("classify_character")(_classify)
for _code_point in range(128):
    _classify(_code_point)
