"""How a tagger searches, and which tags it may put side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from chares import InputError
from chares.learners.data.blocks import Label
from chares.learners.data.row import Value
from chares.learners.metrics import tag_schemes
from chares.learners.settings import whole_number
from chares.native.online.decoder import Decoder

_WIDEST, _DEFAULT_WIDTH = 1000, 4
MOST_STATES = 1 << 16


class InfeasibleError(InputError):
    """No answers satisfy the constraints."""


@dataclass(frozen=True)
class Beam:
    width: int

    def __repr__(self) -> str:
        return f"beam({self.width})"


def beam(width: int) -> Beam:
    """Returns a beam search for `decode=`, which keeps the best `width` partial tag sequences."""
    return Beam(whole_number("a beam's width", width, 1, _WIDEST))


@dataclass(frozen=True)
class Neighbours:
    """A constraint on each tag and the one before it, of which either is None at an edge."""

    allows: Callable[[Value, Value], object]

    def __call__(self, before: Label | None, tag: Label | None) -> bool:
        return bool(self.allows(before, tag))

    @property
    def is_valid_bio(self) -> bool:
        return self.allows is tag_schemes.may_follow


# The tags spell whole spans, in the scheme of the training data.
valid_bio = Neighbours(tag_schemes.may_follow)


def check_decode(decode: object) -> None:
    if not (decode in (None, "greedy", "viterbi") or isinstance(decode, Beam)):
        raise InputError(f'decode= is "greedy", "viterbi" or beam(width), not {decode!r}')


def make_decoder(
    decode: str | Beam | None,
    ends: list[int],
    labels: list[Label],
    rules: Sequence[Neighbours],
    scheme: str | None,
) -> Decoder:
    """Builds the search over the `labels` as learned. The user's rules see them as written."""
    tags: list[Label | None] = [*labels, None]
    allowed = np.ones((len(tags), len(tags)), bool)
    written = [tag_schemes.spellings(str(x), scheme) if scheme else [x] for x in labels] + [[None]]
    for rule in rules:
        if rule.is_valid_bio:
            allowed &= [[rule(before, tag) for tag in tags] for before in tags]
            continue
        for first, second in np.argwhere(allowed).tolist():
            if first == second == len(labels):  # Both are edges, as in an empty sentence.
                continue
            # A tag is written in its last way if it follows a tag of its own type of span.
            is_same_type = bool(scheme) and str(tags[first])[1:] == str(tags[second])[1:]
            after = written[second][-1 if is_same_type else 0]
            allowed[first, second] = rule(written[first][0], after)
    order = Decoder(1, ends, allowed).order
    states = len(labels) ** order
    if decode == "viterbi" and states > MOST_STATES:
        raise InputError(
            f"Viterbi over {len(labels)} tags and history({order}) has {states:,} states, and the "
            f"limit is {MOST_STATES:,}; use decode=beam(width)"
        )
    if isinstance(decode, Beam):
        return Decoder(min(decode.width, states), ends, allowed)
    is_free = ends[0] == ends[-1] and allowed.all()
    if decode == "greedy" or is_free:
        return Decoder(1, ends, allowed)
    is_viterbi = decode == "viterbi" or order == 1
    return Decoder(states if is_viterbi else min(_DEFAULT_WIDTH, states), ends, allowed)
