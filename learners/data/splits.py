"""Tells the folders of a data set's splits, such as `train` and `val`, from those of classes."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable

from chares import InputError

_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)"
    r"|(?P<dev>val|valid|validation|dev|eval|holdout))(?:set)?(?![a-z])"
)


def refuse_splits(path: str, names: Iterable[str]) -> None:
    """Raises if the folders at the top of `path` are splits. `names` are its files' paths in it.

    A class may be called `train`, so two names must differ in the split alone. Those folders must
    also be at least half of all, or hold a subfolder of the same name.
    """
    subfolders = defaultdict[str, set[str]](set)
    for name in names:
        top, *rest = name.split("/")
        if rest:
            subfolders[top].update(rest[:-1][:1])
    splits = {
        top: (found.lastgroup, found.string[: found.start()], found.string[found.end() :])
        for top in sorted(subfolders)
        if (found := _SPLIT.search(top.lower()))
    }
    for one, other in itertools.permutations(splits, 2):
        (kind, *stem), (other_kind, *other_stem) = splits[one], splits[other]
        if kind == other_kind or stem != other_stem:
            continue
        if subfolders[one] & subfolders[other]:
            is_split = kind == "train" or all(each[0] != "train" for each in splits.values())
        else:
            is_split = kind == "train" and 2 * len(splits) >= len(subfolders)
        if is_split:
            raise InputError(
                f"{path} holds the splits {one}/ and {other}/, which are not classes; name one, "
                f"such as {path.rstrip('/')}/{one}, or rename them if they really are classes"
            )
