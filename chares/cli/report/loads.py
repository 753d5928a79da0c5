"""Charts each rank's share of the work, before and after each balance."""

import math
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from chares.cli.report import formatting
from chares.cli.report.markup import COLOURS, legend, picture, remark, tag
from chares.cli.report.profile import INSTANTS, MOST_BANDS, Profile
from chares.cli.report.run_history import RunHistory
from chares.runtime.job.console import count

Doubles = NDArray[np.float64]

# A load counts as measured if the busiest rank worked for this many instants.
_FEWEST_INSTANTS = 100
_MOST_SHOWN = 12
_WIDTH, _HEIGHT, _TOP, _FLOOR, _GAP = 300, 150, 16, 116, 24
_BEFORE, _AFTER = COLOURS[5], COLOURS[2]


@dataclass(frozen=True)
class BalanceEvent:
    """One run of the load balancer that moved chares."""

    at: float  # This is the time since the run began, in seconds.
    moved: int
    before: Doubles  # Each rank's load is given as a multiple of the mean.
    after: Doubles
    is_measured: bool  # If it is false, `after` is what the balancer planned.


def balances(history: RunHistory, profile: Profile | None) -> list[BalanceEvent]:
    entries, found = history.all("balance"), []
    turns = [each["time"] for each in history.events if each["event"] in ("balance", "start")]
    for entry in entries:
        after = np.array(entry["planned"])
        is_measured = False
        at = profile.trace.place(entry["time"]) if profile else None
        if profile and at is not None:
            following = next((each for each in turns if each > entry["time"]), None)
            end = profile.trace.place(following, nearest=True) if following else None
            stop = profile.instant(end) if end else INSTANTS
            work = (profile.doing[: len(after), profile.instant(at) : stop] >= 0).sum(axis=1)
            is_measured = bool(work.max() >= _FEWEST_INSTANTS)
            if is_measured:
                after = work
        before = np.array(entry["before"])
        before = before / (before.mean() or 1)
        after = after / (after.mean() or 1)
        at = entry["time"] - history.events[0]["time"] if at is None else at
        found.append(BalanceEvent(at, entry["moved"], before, after, is_measured))
    return found


def charts(shown: list[BalanceEvent]) -> Element:
    said = "A bar is a rank's load, against the mean. The busiest rank sets the pace."
    if (more := len(shown) - _MOST_SHOWN) > 0:
        said += f" metrics.jsonl has {more:,} more."
    return tag("div", tag("div", *map(_chart, shown[:_MOST_SHOWN]), class_="row"), remark(said))


def _chart(balance: BalanceEvent) -> Element:
    side = (_WIDTH - _GAP) / 2
    tallest = max(balance.before.max(), balance.after.max(), 1)
    ranks = len(balance.before)
    band = math.ceil(ranks / MOST_BANDS)
    shapes = []
    halves = (0, balance.before, _BEFORE), (side + _GAP, balance.after, _AFTER)
    for left, loads, colour in halves:
        firsts = range(0, len(loads), band)
        for column, first in enumerate(firsts):
            load = loads[first : first + band].max()
            width = side / len(firsts)
            height = (_FLOOR - _TOP) * load / tallest
            name = formatting.ranks(first, band, ranks)
            hint = tag("title", f"rank {name}: {load:.2f}×")
            x = left + column * width
            shapes.append(
                tag(
                    "rect",
                    hint,
                    x=x + width / 10,
                    y=_FLOOR - height,
                    width=width * 0.8,
                    height=height,
                    fill=colour,
                )
            )
            if len(firsts) <= 8:
                shapes.append(tag("text", name, x=x + width / 2, y=_FLOOR + 13, class_="middle"))
        shapes.append(
            tag(
                "text",
                f"busiest {loads.max():.2f}×",
                x=left + side / 2,
                y=_HEIGHT - 4,
                class_="middle mark",
            )
        )
    mean = _FLOOR - (_FLOOR - _TOP) / tallest
    shapes.append(tag("line", x1=0, x2=_WIDTH, y1=mean, y2=mean, class_="checkpoint"))
    title = f"At {formatting.span(balance.at)}, {count(balance.moved, 'chare')} moved"
    after = "after, as measured" if balance.is_measured else "after, as planned"
    keys = legend([("before", _BEFORE), (after, _AFTER)])
    return tag("figure", tag("h3", title), keys, picture(_WIDTH, _HEIGHT, title, *shapes))
