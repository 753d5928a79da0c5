"""Builds the page as a tree. Text goes in as text, so nothing from a user can become markup."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from chares.runtime.job.console import printable

Content = Element | str | None

# These are Okabe and Ito's colours, which most colour-blind people can tell apart.
COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
OTHER, FAINT, PALE = "#596273", "#aab1bc", "#eceef1"


def tag(name: str, /, *contents: Content, **attributes: str | float) -> Element:
    """Makes an element. In an attribute's name, `_` becomes `-`, and a final `_` is dropped."""
    element = Element(name)
    for key, value in attributes.items():
        text = value if isinstance(value, str) else f"{value:.2f}".rstrip("0").rstrip(".")
        element.set(key.rstrip("_").replace("_", "-"), text)
    for each in contents:
        if isinstance(each, Element):
            element.append(each)
        elif each and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(each)
        elif each:
            element.text = (element.text or "") + printable(each)
    return element


def picture(width: float, height: float, title: str, *shapes: Content) -> Element:
    box = f"0 0 {width:g} {height:g}"
    return tag("svg", *shapes, viewBox=box, width=width, role="img", aria_label=title)


def table(
    heads: Sequence[str], rows: Iterable[Iterable[Content]], kind: str = "figures"
) -> Element:
    head = tag("tr", *(tag("th", each) for each in heads))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag(
        "div", tag("table", tag("thead", head), tag("tbody", *body), class_=kind), class_="scroll"
    )


def gauge(share: float, text: str) -> Element:
    """Draws the text over a bar whose length is that share of the cell."""
    return tag("div", text, class_="gauge", style=f"--share:{min(max(share, 0), 1):.1%}")


def legend(entries: Iterable[tuple[str, str]]) -> Element:
    keys = (tag("span", tag("i", style=f"background:{colour}"), name) for name, colour in entries)
    return tag("p", *keys, class_="legend")


def remark(*contents: Content) -> Element:
    return tag("p", *contents, class_="remark")
