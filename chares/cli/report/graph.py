"""Draws which classes of chare call which, in columns by their distance from the first."""

from collections import Counter
from xml.etree.ElementTree import Element

import numpy as np

from chares.cli.report.markup import picture, remark, table, tag

Calls = Counter[tuple[str, str, str]]  # It counts calls by calling class, called class and method.

_BOX_WIDTH, _BOX_HEIGHT, _ACROSS, _DOWN, _MARGIN = 124, 32, 240, 72, 44
_LONGEST_NAME, _MOST_ROWS = 16, 40


def graph(calls: Calls, main: str) -> Element:
    edges = Counter[tuple[str, str]]()
    used = {called for caller, called, method in calls if method != "__init__" and caller != called}
    for (caller, called, method), count in calls.items():
        if method != "__init__" or called not in used:
            edges[caller, called] += count
    columns = _columns(edges, main)
    tallest = max(map(len, columns))
    places = {
        name: (2 + across * _ACROSS, _MARGIN + (down + (tallest - len(column)) / 2) * _DOWN)
        for across, column in enumerate(columns)
        for down, name in enumerate(column)
    }
    head = tag("path", d="M0 0L8 4L0 8z", class_="head")
    box = {"viewBox": "0 0 8 8", "markerWidth": "7", "markerHeight": "7", "orient": "auto"}
    shapes = [tag("marker", head, id="arrow", refX=8, refY=4, **box)]
    for (caller, called), count in edges.items():
        shapes += _arrow(places[caller], places[called], f"{count:,}")
    for name, (x, y) in places.items():
        short = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
        frame = tag("rect", x=x, y=y, width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=6, class_="node")
        text = tag("text", short, x=x + _BOX_WIDTH / 2, y=y + 20, class_="middle mark")
        shapes.append(tag("g", tag("title", name), frame, text))
    size = len(columns) * _ACROSS, (tallest - 1) * _DOWN + _BOX_HEIGHT + 2 * _MARGIN
    rows = [
        [caller, f"{called}.{method}", f"{count:,}"]
        for (caller, called, method), count in calls.most_common(_MOST_ROWS)
    ]
    listing = tag("details", tag("summary", "By method"), table(["from", "to", "calls"], rows))
    said = remark("An arrow counts calls, or else creations. A broadcast counts once.")
    return tag("figure", picture(*size, "The chare graph", *shapes), said, listing)


def _columns(edges: Counter[tuple[str, str]], main: str) -> list[list[str]]:
    left = sorted({name for edge in edges for name in edge} - {main})
    columns = [[main]]
    while left:
        called = [name for name in left if any((each, name) in edges for each in columns[-1])]
        columns.append(called or left[:1])
        left = [name for name in left if name not in columns[-1]]
    return columns


def _arrow(start: tuple[float, float], end: tuple[float, float], label: str) -> list[Element]:
    """Draws a labelled arrow. One that goes back or skips a column curves round the boxes."""
    (x, y), (to_x, to_y), middle = start, end, _BOX_HEIGHT / 2
    if start == end:
        a = (x + _BOX_WIDTH - 40, y)
        d = (x + _BOX_WIDTH - 14, y)
        b = (a[0] - 6, y - 28)
        c = (d[0] + 6, y - 28)
    elif to_x == x:
        bow, shift = (44, -5) if to_y > y else (80, 5)
        a = (x + _BOX_WIDTH, y + middle + shift)
        d = (x + _BOX_WIDTH, to_y + middle + shift)
        b = (a[0] + bow, a[1])
        c = (d[0] + bow, d[1])
    elif to_x == x + _ACROSS:
        a = (x + _BOX_WIDTH, y + middle)
        d = (to_x, to_y + middle)
        b = ((a[0] + d[0]) / 2, a[1])
        c = ((a[0] + d[0]) / 2, d[1])
    else:
        edge, bow = (0, -40) if to_x > x else (_BOX_HEIGHT, 40)
        a = (x + 30, y + edge)
        d = (to_x + 60, to_y + edge)
        b = (a[0], a[1] + bow)
        c = (d[0], d[1] + bow)
    path = "M{:g} {:g}C{:g} {:g} {:g} {:g} {:g} {:g}".format(*a, *b, *c, *d)
    # Where arrows fan out, their labels go near the heads.
    weights = (1, 9, 27, 27) if to_x == x + _ACROSS else (8, 24, 24, 8)
    centre = np.dot(weights, [a, b, c, d]) / 64
    text = tag("text", label, x=centre[0], y=centre[1] - 4, class_="middle haloed")
    return [tag("path", d=path, class_="edge", marker_end="url(#arrow)"), text]
