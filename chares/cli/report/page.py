"""Lays out `report.html`. It has no script, and loads nothing."""

from collections.abc import Iterator
from importlib import resources
from xml.etree.ElementTree import Element, tostring

from chares.cli.report import curves, loads
from chares.cli.report.findings import findings
from chares.cli.report.formatting import moment, ranks, size, span
from chares.cli.report.graph import graph
from chares.cli.report.markup import Content, gauge, remark, table, tag
from chares.cli.report.profile import Profile
from chares.cli.report.run_history import RunHistory
from chares.cli.report.timeline import timeline
from chares.runtime.job.console import count

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_MOST_METHODS, _MOST_OPEN, _MOST_RECOVERIES, _MOST_LABELLED = 15, 6, 100, 8


def render(name: str, history: RunHistory, profile: Profile | None) -> bytes:
    style = tag("style")
    style.text = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{name}: a chares run"),
        style,
    )
    sections = [
        tag("section", tag("h2", title), *contents, id=key)
        for key, title, contents in _sections(history, profile)
        if contents
    ]
    body = tag("body", tag("h1", name), *_heading(history, profile), *sections)
    text = tostring(tag("html", head, body, lang="en"), "unicode", "html")
    return f"<!doctype html>\n{text}".encode(errors="backslashreplace")


def _sections(
    history: RunHistory, profile: Profile | None
) -> Iterator[tuple[str, str, list[Element]]]:
    balances = loads.balances(history, profile)
    yield "curves", "Learning curves", list(_series(history, tables=False))
    yield "scores", "Scores", list(_series(history, tables=True))
    yield "stages", "Stages", _stages(history)
    if profile:
        yield "timeline", "Timeline", [timeline(profile, history)]
    yield "balances", "Balances", [loads.charts(balances)] if balances else []
    if profile:
        yield "methods", "Costliest methods", [] if history.is_seeded else [_methods(profile)]
        yield (
            "graph",
            "Chare graph",
            [graph(profile.calls, _main(history))] if profile.calls else [],
        )
        yield "traffic", "Traffic between ranks", _traffic(profile)
    yield "recoveries", "Recoveries", [_recoveries(history)]
    said = [tag("li", each) for each in findings(history, profile, balances)]
    yield "findings", "Findings", [tag("ul", *said) if said else remark("Nothing stands out.")]


def _heading(history: RunHistory, profile: Profile | None) -> Iterator[Content]:
    if starts := history.all("start"):
        first, last = starts[0], history.events[-1]
        lasted = f" after {span(last['time'] - first['time'])}"
        state = last["state"] + lasted if "state" in last else "still running, or killed"
        parts = count(starts[-1]["ranks"], "rank"), f"started {moment(first['time'])}"
        yield tag("p", f"{', '.join(parts)}; {state}.")
        if first["simulation"]:
            times = "Times are virtual"
            if history.is_seeded:
                times = "The order is real, but times are made up"
            yield tag("p", f"Simulated {first['simulation']}. {times}.", class_="notice")
    if profile is None:
        advice = "for the timeline, the costliest methods, the chare graph and the traffic."
        yield remark("Run the job with ", tag("code", "chares --trace"), f" {advice}")
    elif starts and not any(profile.trace.place(each["time"]) is not None for each in starts):
        began = moment(profile.trace.segments[0].began)
        yield tag("p", f"The trace is of an earlier run, from {began}.", class_="notice")


def _main(history: RunHistory) -> str:
    return next((each["main"] for each in history.all("start")), "Main")


def _series(history: RunHistory, tables: bool) -> Iterator[Element]:
    chosen = [(name, each) for name, each in history.series.items() if each.is_table == tables]
    for number, (name, series) in enumerate(sorted(chosen, key=lambda each: -each[1].run)):
        age = "" if series.run == history.run else f" (from an earlier run, {moment(series.time)})"
        drawn = curves.scores(series) if tables else curves.curves(series)
        is_open = {"open": ""} if number < _MOST_OPEN else {}
        yield tag("details", tag("summary", name, tag("small", age)), drawn, **is_open)


def _stages(history: RunHistory) -> list[Element]:
    stages = history.stages()
    longest = max(stages.values(), default=0) or 1
    rows = [(title, gauge(each / longest, span(each))) for title, each in stages.items()]
    said = [remark("A stage that was interrupted counts from its last start.")]
    if not rows:
        return []
    shown = [table(["stage", "time"], rows)]
    return shown + said if history.recoveries() else shown


def _methods(profile: Profile) -> Element:
    total = sum(cost.seconds for cost in profile.costs.values()) or 1
    rows: list[list[Content]] = [
        [
            name,
            gauge(cost.seconds / total, f"{cost.seconds / total:.1%}"),
            span(cost.seconds),
            f"{cost.calls:,}",
            span(cost.seconds / cost.calls) if cost.calls else "",
            span(cost.longest),
        ]
        for name, cost in profile.costliest()[:_MOST_METHODS]
    ]
    return table(["method", "share", "time", "calls", "mean", "longest without an await"], rows)


def _traffic(profile: Profile) -> list[Element]:
    messages, sizes = profile.traffic
    if not messages.any():
        return []
    names = [ranks(at * profile.band, profile.band, len(profile.doing)) for at in range(len(sizes))]
    is_roomy = len(names) <= _MOST_LABELLED

    def cell(source: int, target: int) -> Element:
        amount = size(sizes[source, target])
        number = int(messages[source, target])
        hint = f"from {names[source]}, to {names[target]}: {amount} in {count(number, 'message')}"
        text = f"{amount} in {number:,}" if is_roomy and number else None
        return tag(
            "div",
            text,
            title=hint,
            style=f"--heat:{(sizes[source, target] / sizes.max()) ** 0.5:.2f}",
        )

    heads = ["from \\ to", *(name if is_roomy else "" for name in names)]
    rows: list[list[Content]] = [
        [name, *(cell(x, y) for y in range(len(names)))] for x, name in enumerate(names)
    ]
    total = f"{size(sizes.sum())} in {count(int(messages.sum()), 'message')}."
    return [table(heads, rows, "heat"), remark(f"{total} A message can carry many calls.")]


def _recoveries(history: RunHistory) -> Element:
    rows = []
    for each in history.recoveries()[-_MOST_RECOVERIES:]:
        outcome = "did not start again"
        if start := each.start:
            place = f"checkpoint {start['checkpoint']}" if start["checkpoint"] else "the beginning"
            pause = span(max(start["time"] - each.time, 0))
            outcome = f"went on from {place} on {count(start['ranks'], 'rank')}, after {pause}"
        rows.append([moment(each.time), each.reason, outcome])
    return (
        table(["when", "what happened", "then the job"], rows, "words") if rows else remark("None.")
    )
