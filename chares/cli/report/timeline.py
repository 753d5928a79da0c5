"""Draws what each rank was doing, along the time of a trace."""

import itertools
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from chares.cli.report import formatting
from chares.cli.report.curves import ticks
from chares.cli.report.markup import COLOURS, FAINT, OTHER, PALE, legend, picture, remark, tag
from chares.cli.report.profile import ABSENT, INSTANTS, RUNTIME, WAITING, Profile
from chares.cli.report.run_history import RunHistory

_COLUMNS, _COLUMN, _LEFT, _TOP, _RIGHT = 400, 2, 104, 20, 44
_PLOT = _COLUMNS * _COLUMN
_MARKS = {"balance": "balance", "checkpoint": "saved", "loss": "lost"}
_MOST_MARKS, _WORD_WIDTH = 100, 52


def timeline(profile: Profile, history: RunHistory) -> Element:
    named = [name for name, cost in profile.costliest()[: len(COLOURS)]]
    total = sum(cost.seconds for cost in profile.costs.values())
    named = [name for name in named if profile.costs[name].seconds >= total / 200]
    keys = [
        *zip(named, COLOURS, strict=False),
        ("other methods", OTHER),
        ("the runtime", FAINT),
        ("waiting", PALE),
    ]
    # This maps each method and state to its position in the legend.
    layers = np.full(len(profile.methods) - ABSENT, len(named))
    layers[[profile.methods[name] for name in named]] = range(len(named))
    layers[ABSENT:] = len(keys)
    layers[[RUNTIME, WAITING]] = len(named) + 1, len(named) + 2

    ranks = len(profile.doing)
    band = profile.band
    shapes = list[Element]()
    firsts = range(0, ranks, band)
    is_working = profile.doing >= 0
    height = min(max(420 // len(firsts), 16), 52)
    for row, first in enumerate(firsts):
        top = _TOP + row * height
        doing = profile.doing[first : first + band]
        title = f"rank {formatting.ranks(first, band, ranks)}"
        busy = profile.share(is_working, slice(first, first + band))
        middle = top + height / 2 + 2
        shapes += [
            *_stack(layers[doing], [colour for _, colour in keys], top, height - 4),
            tag("text", title, x=_LEFT - 6, y=middle, class_="end"),
            tag("text", f"{busy:.0%}", x=_LEFT + _PLOT + 6, y=middle),
        ]
    bottom = _TOP + len(firsts) * height
    for seconds in ticks(profile.since, profile.until, 10):
        shapes.append(
            tag("text", f"{seconds:.6g} s", x=_x(profile, seconds), y=bottom + 12, class_="middle")
        )
    shapes += _marks(profile, history, bottom - 4)
    return tag(
        "figure",
        legend(keys),
        picture(_LEFT + _PLOT + _RIGHT, bottom + 18, "What each rank was doing", *shapes),
        remark("On the right is the share of the time in methods. A gap is a rank's absence."),
    )


def _x(profile: Profile, seconds: float) -> float:
    return _LEFT + _PLOT * (seconds - profile.since) / (profile.until - profile.since)


def _stack(
    layers: NDArray[np.int64], colours: list[str], top: float, height: float
) -> list[Element]:
    """Draws a stacked area chart. Each layer is drawn from the floor, and lower ones cover it."""
    columns = layers.reshape(len(layers), _COLUMNS, INSTANTS // _COLUMNS)
    outlines = []
    for layer, colour in enumerate(colours):
        if (columns == layer).any():
            levels = (top + height * (columns > layer).mean(axis=(0, 2))).round(1).tolist()
            steps = (f"V{y:g}h{_COLUMN * len([*run])}" for y, run in itertools.groupby(levels))
            path = f"M{_LEFT} {top + height}{''.join(steps)}V{top + height}z"
            outlines.append(tag("path", d=path, fill=colour))
    return outlines[::-1]


def _marks(profile: Profile, history: RunHistory, bottom: float) -> Iterator[Element]:
    taken: list[float] = []
    for event, word in _MARKS.items():
        times = (
            profile.trace.place(each["time"], nearest=event == "loss")
            for each in history.all(event)
        )
        places = [
            _x(profile, x) for x in times if x is not None and profile.since <= x <= profile.until
        ]
        if len(places) > _MOST_MARKS:
            continue
        for x in places:
            yield tag("line", tag("title", word), x1=x, x2=x, y1=_TOP - 6, y2=bottom, class_=event)
            if all(abs(x - other) >= _WORD_WIDTH for other in taken):
                taken.append(x)
                yield tag("text", word, x=x, y=_TOP - 9, class_="middle mark")
