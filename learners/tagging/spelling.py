"""The built-in features of a word, which the kernels compute."""

import re
from collections.abc import Sequence

from chares.learners.data.row import Value
from chares.learners.features.feature import Feature, Function, column, ngrams
from chares.learners.settings import whole_number
from chares.learners.tagging.features import history, window
from chares.native.tagging.spelling import Spelling


class WordFeature(Function):
    """A function of one column's cell. Models know it by its `code`, such as `suffix3`."""

    def __init__(self, code: str, of: str) -> None:
        if not isinstance(of, str):
            raise TypeError(f"of= takes a column's name, not {of!r}")
        if not (found := re.fullmatch(r"(lower|shape|case)|(prefix|suffix)([1-9]\d{0,2})", code)):
            raise LookupError(code)
        super().__init__(self.apply, is_real=False, of=of, built_in=True)
        self.spelling, self._code = Spelling(found[1] or found[2], int(found[3] or 0)), code
        self.name = code if of == "form" else f"{code}({of})"

    def definition(self) -> list[object]:
        return ["function", False, self._code, self.of, None]

    def apply(self, cell: Value) -> Value:
        return self.apply_to_all([cell])[0]

    def apply_to_all(self, cells: Sequence[Value]) -> list[Value]:
        if set(map(type, cells)) <= {str}:
            return self.spelling.of(cells)
        values = self.spelling.of(list(map(str, cells)))
        return [None if x is None else y for x, y in zip(cells, values, strict=True)]


def word_lower(of: str = "form") -> Feature:
    """Gives the word in lower case."""
    return WordFeature("lower", of)


def word_shape(of: str = "form") -> Feature:
    """Gives `XxXx'x` for `McDonald's`, in any script. A digit is `0`, and a caseless letter `c`."""
    return WordFeature("shape", of)


def word_case(of: str = "form") -> Feature:
    """Gives `lower`, `upper`, `title` or `mixed`, or else `digit` or `other`."""
    return WordFeature("case", of)


def word_prefix(size: int, of: str = "form") -> Feature:
    """Gives the word's first `size` characters, in lower case."""
    return WordFeature(f"prefix{whole_number('the size of a prefix', size, 1, 999)}", of)


def word_suffix(size: int, of: str = "form") -> Feature:
    """Gives the word's last `size` characters, in lower case."""
    return WordFeature(f"suffix{whole_number('the size of a suffix', size, 1, 999)}", of)


def usual_features(of: str) -> list[Feature]:
    """Returns what `using="form"` stands for in a tagger. Stored models depend on this list."""
    words, shapes = word_lower(of), word_shape(of)
    suffixes = [word_suffix(size, of) for size in (1, 2, 3, 4)]
    return [
        column(of),
        window(words, -2, 2),
        ngrams(window(words, -1, 1), 2),
        window(shapes, -1, 1),
        ngrams(window(shapes, -1, 1), 3),
        *(word_prefix(size, of) for size in (1, 2, 3, 4)),
        *suffixes,
        window(suffixes[2], -1, 1),
        history(1),
    ]
