"""Decides which labels are different spellings of one class."""

import re
from collections.abc import Iterable

from chares.learners.data.blocks import Label

_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?(0|[1-9][0-9]*)(?:\.0+)?")


def spelling(label: Label) -> str:
    """Returns the text that all the spellings of a label share.

    A DataFrame's 1 is a file's "1", "+1" or "1.0". Other labels that are equal as numbers may be
    codes or versions, so "01" is not "1", and "1.10" is not "1.1".
    """
    whole = _WHOLE_NUMBER.fullmatch(text := str(label))
    if whole is None:
        return text
    sign, digits = whole.groups("")
    return digits if digits == "0" else sign + digits


def merged_spellings(labels: Iterable[Label]) -> dict[Label, Label]:
    """Maps each label to the shortest spelling of it among the labels."""
    labels = list(labels)
    shortest: dict[str, Label] = {}
    for label in sorted(
        labels, key=lambda each: (len(str(each)), isinstance(each, str), str(each))
    ):
        shortest.setdefault(spelling(label), label)
    return {label: shortest[spelling(label)] for label in labels}
