"""The features that only a token in a sentence has."""

from typing import Any

from chares import InputError
from chares.learners.features.feature import Feature, as_feature
from chares.learners.settings import whole_number
from chares.native.online.decoder import MAX_LAG

_FARTHEST = 100


class InSentence(Feature):
    needs_sentences = True

    def __call__(self, example: Any) -> Any:
        raise TypeError(f"{self.name} cannot be called; list it in using=, or read token.sentence")


class Window(InSentence):
    def __init__(self, of: Feature, first: int, last: int) -> None:
        self.of, self.first, self.last = of, first, last
        self.name = (
            f"offset({of.name}, {first})"
            if first == last
            else f"window({of.name}, {first}, {last})"
        )

    def definition(self) -> list[object]:
        return ["window", self.of, self.first, self.last]


class History(InSentence):
    def __init__(self, lag: int) -> None:
        self.lag, self.name = lag, f"history({lag})"

    def definition(self) -> list[object]:
        return ["history", self.lag]


def window(feature: Feature, first: int, last: int) -> Feature:
    """The feature at each offset from `first` to `last`, kept apart. 0 is the token itself."""
    feature = as_feature(feature, "what a window or an offset reads")
    first = whole_number("an offset", first, -_FARTHEST, _FARTHEST)
    last = whole_number("the end of a window", last, first, _FARTHEST)
    if any(isinstance(each, History) for each in feature.within()):
        raise InputError("history has no window or offset; history(2) is the tag two tokens back")
    return Window(feature, first, last)


def offset(feature: Feature, by: int) -> Feature:
    """The feature of the token so many places later, or earlier if negative."""
    return window(feature, by, by)


def history(lag: int = 1) -> Feature:
    """The tag that the tagger itself gives to the token so many places earlier."""
    return History(whole_number("history", lag, 1, MAX_LAG))
