"""Draws a series of recorded figures: as curves, or as a table."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from chares.cli.report import formatting
from chares.cli.report.markup import COLOURS, gauge, legend, picture, remark, table, tag
from chares.cli.report.run_history import Series

Points = NDArray[np.float64]  # Each row has a point's x and y.

_WIDTH, _HEIGHT, _LEFT, _TOP, _RIGHT, _BOTTOM = 300, 180, 52, 8, 14, 34
_MOST_POINTS, _MOST_DOTS, _MOST_ROWS = 600, 40, 2000
_LOGARITHMIC_SPREAD = 100


def curves(series: Series) -> Element:
    """Draws a chart for each figure of a series. A figure named `dev_X` shares the chart of X."""
    charts: dict[str, dict[str, Points]] = {}
    for name in series.names():
        rows = [
            (x, row[name])
            for x, row in series.rows.items()
            if isinstance(row.get(name), int | float)
        ]
        if rows:
            charts.setdefault(name.removeprefix("dev_"), {})[name] = np.array(
                sorted(rows), np.float64
            )
    lone = [name for name, lines in charts.items() if max(map(len, lines.values())) == 1]
    said = [_title(*each) for name in lone for each in charts.pop(name).items()]
    said += [
        f"{name} is not finite from {series.axis} {at:g} on"
        for name, at in series.non_finite_from().items()
    ]
    drawn = tag("div", *(_chart(series.axis, lines) for lines in charts.values()), class_="row")
    return tag("div", drawn, remark("; ".join(said)))


def scores(series: Series) -> Element:
    names = series.names()
    rows = list(series.rows.items())[:_MOST_ROWS]

    def is_share(name: str) -> bool:
        values = (row[name] for _, row in rows if row.get(name) is not None)
        return all(isinstance(each, float) and 0 <= each <= 1 for each in values)

    shares = set(filter(is_share, names))

    def cell(name: str, value: float | str | None) -> Element | str:
        if name in shares and isinstance(value, float):
            return gauge(value, format(value, ".3g" if 0 < value < 0.01 else ".4f"))
        return formatting.figure(value)

    heads = [each.replace("_", " ") for each in (series.axis, *names)]
    shown = table(heads, ([place, *(cell(x, row.get(x)) for x in names)] for place, row in rows))
    more = len(series.rows) - len(rows)
    return tag("div", shown, remark(f"metrics.jsonl has {more:,} more.") if more else None)


def ticks(low: float, high: float, most: int = 5) -> list[float]:
    """Returns round numbers between `low` and `high`, which must differ, to label an axis."""
    unit = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(unit * each for each in (1, 2, 5, 10) if (high - low) / (unit * each) <= most)
    return [
        step * at for at in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    ]


def _chart(axis: str, lines: dict[str, Points]) -> Element:
    places, values = np.concatenate(list(lines.values())).clip(-1e300, 1e300).T
    is_log = 0 < values.min() * _LOGARITHMIC_SPREAD < values.max()
    scaled = np.log10(values) if is_log else values
    if next(iter(lines)).endswith("_per_second") and not is_log:
        scaled = np.append(scaled, 0)
    across, up = _range(places), _range(scaled)

    def x(place: float) -> float:
        return float(np.interp(place, across, (_LEFT, _WIDTH - _RIGHT)))

    def y(height: float) -> float:
        return float(np.interp(height, up, (_HEIGHT - _BOTTOM, _TOP)))

    def shapes() -> Iterator[Element]:
        for height in ticks(*up):
            if is_log and height % 1 != 0:
                continue
            yield tag(
                "line", x1=_LEFT, x2=_WIDTH - _RIGHT, y1=y(height), y2=y(height), class_="grid"
            )
            yield tag(
                "text",
                _tick(10**height if is_log else height),
                x=_LEFT - 5,
                y=y(height) + 4,
                class_="end",
            )
        for place in ticks(*across):
            if place % 1 == 0 or (places % 1).any():
                yield tag(
                    "text", _tick(place), x=x(place), y=_HEIGHT - _BOTTOM + 15, class_="middle"
                )
        yield tag("text", axis, x=(_LEFT + _WIDTH - _RIGHT) / 2, y=_HEIGHT - 4, class_="middle")
        for points, colour in zip(lines.values(), COLOURS, strict=False):
            spots = [(x(a), y(math.log10(b) if is_log else b), a, b) for a, b in _thinned(points)]
            path = " ".join(f"{left:.1f},{top:.1f}" for left, top, _, _ in spots)
            yield tag("polyline", points=path, stroke=colour, class_="curve")
            if len(spots) <= _MOST_DOTS:
                for left, top, place, value in spots:
                    hint = tag("title", f"{axis} {place:.6g}: {value:.6g}")
                    yield tag("circle", hint, cx=left, cy=top, r=2.5, fill=colour)

    titles = [_title(*each) for each in lines.items()]
    drawn = picture(_WIDTH, _HEIGHT, ", ".join(titles), *shapes())
    return tag("figure", legend(zip(titles, COLOURS, strict=False)), drawn)


def _title(name: str, points: Points) -> str:
    return f"{name.replace('_', ' ')}: {formatting.figure(float(points[-1, 1]))}"


def _range(values: NDArray[np.float64]) -> tuple[float, float]:
    low = float(values.min())
    high = float(values.max())
    if high - low > 1e-9 * abs(high) + 1e-300:
        return low, high
    # The values are all equal, so the axis is given a margin around them.
    margin = max(abs(high) / 10, 1e-300) if high else 1
    return low - margin, high + margin


def _thinned(points: Points) -> list[list[float]]:
    if len(points) > _MOST_POINTS:
        points = np.array([each.mean(axis=0) for each in np.array_split(points, _MOST_POINTS)])
    rows: list[list[float]] = points.tolist()
    return rows


def _tick(value: float) -> str:
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if unit <= abs(value) < 1e12 and abs(value) >= 1e4:
            return f"{value / unit:.6g}{suffix}"
    return f"{value:.6g}"
