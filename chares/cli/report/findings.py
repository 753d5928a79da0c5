"""Says in plain words where a run's time went."""

from collections.abc import Iterator

import numpy as np

from chares.cli.report.formatting import span
from chares.cli.report.loads import BalanceEvent
from chares.cli.report.profile import ABSENT, NOBODY, RUNTIME, WAITING, Profile
from chares.cli.report.run_history import RunHistory
from chares.runtime.job.console import count

_NOTABLE = 0.05  # A finding must account for at least this share of the time.
_MOST_WAITS, _MOST_BALANCES = 3, 3
_UNEVEN = 1.25  # The load is called uneven if the busiest rank has this many times the mean.
_SHORT_SECONDS, _LONG_SECONDS = 50e-6, 1.0


def findings(
    history: RunHistory, profile: Profile | None, balances: list[BalanceEvent]
) -> Iterator[str]:
    for title, series in history.series.items():
        for name, place in series.non_finite_from().items():
            yield f"In “{title}”, {name} was not finite from {series.axis} {place:g} on."
    if history.is_seeded:
        yield from _of_ending(history)
        return
    if profile is not None and (profile.doing == ABSENT).all():
        yield "No rank was running in this part of the trace."
    elif profile is not None:
        yield from _of_shares(profile)
        yield from _of_waits(profile)
        yield from _of_methods(profile)
        if not balances:
            yield from _of_evenness(profile)
    for each in balances[:_MOST_BALANCES]:
        yield (
            f"The balance at {span(each.at)} moved {count(each.moved, 'chare')}. The busiest rank "
            f"had {each.before.max():.2f} times the mean load, and afterwards "
            f"{'had' if each.is_measured else 'was to have'} {each.after.max():.2f}."
        )
    yield from _of_history(history)
    yield from _of_ending(history)


def _of_shares(profile: Profile) -> Iterator[str]:
    doing, pauses = profile.doing, profile.pauses
    work, runtime, idle = map(profile.share, (doing >= 0, doing == RUNTIME, doing == WAITING))
    yield (
        f"The ranks spent {work:.0%} of their time in methods, {runtime:.0%} in the runtime and "
        f"{idle:.0%} waiting."
    )
    unexplained = profile.share((doing == WAITING) & (profile.waiting_on == NOBODY))
    if unexplained >= 2 * _NOTABLE:
        yield (
            f"For {unexplained:.0%} of their time they waited on no busy rank, but on the network "
            "or a sleep."
        )
    if pauses.seconds >= _NOTABLE * (profile.until - profile.since):
        yield (
            f"{count(pauses.calls, 'pause')} took {span(pauses.seconds)}, to move "
            f"{count(profile.moves, 'chare')}. Balancing less often would save some of that."
        )


def _of_evenness(profile: Profile) -> Iterator[str]:
    """Reports an uneven load. Each rank is judged over the time for which it was running."""
    work = (profile.doing >= 0).sum(axis=1)
    present = (profile.doing > ABSENT).sum(axis=1)
    shares = np.where(present >= present.max() / 2, work / np.maximum(present, 1), np.nan)
    if (most := np.nanmax(shares)) > max(_UNEVEN * np.nanmean(shares), 0.25):
        advice = " If its chares can move, chares.balance() or --balance-every would spread them."
        yield (
            f"The load was uneven: rank {np.nanargmax(shares)} worked "
            f"{most / np.nanmean(shares):.2f} times the mean."
            + ("" if profile.pauses.calls else advice)
        )


def _of_waits(profile: Profile) -> Iterator[str]:
    waiting_on = profile.waiting_on
    names = list(profile.methods)
    unit = profile.seconds_an_instant
    instants_waited = np.bincount(waiting_on[waiting_on != NOBODY], minlength=1)
    for blocker in np.argsort(-instants_waited, kind="stable")[:_MOST_WAITS].tolist():
        waits = waiting_on == blocker
        each = waits.sum(axis=1)
        if (share := each.max() / waits.shape[1]) < _NOTABLE:
            continue
        others = int((each >= each.max() / 2).sum()) - 1
        also = f", as {count(others, 'other rank')} did for nearly as long" if others else ""
        doing = (
            np.bincount(profile.doing[blocker][waits[each.argmax()]] - RUNTIME).argmax() + RUNTIME
        )
        yield (
            f"Rank {each.argmax()} waited on rank {blocker} for {span(each.max() * unit)}, or "
            f"{share:.0%} of the time{also}. Rank {blocker} was then mostly in "
            f"{'the runtime' if doing == RUNTIME else names[doing]}."
        )


def _of_methods(profile: Profile) -> Iterator[str]:
    costs = profile.costliest()
    if not (total := sum(cost.seconds for _, cost in costs)):
        return
    name, cost = costs[0]
    yield f"{name} took {cost.seconds / total:.0%} of the time in methods."
    name, cost = max(costs, key=lambda each: each[1].longest)
    if cost.longest >= _LONG_SECONDS and len(profile.doing) > 1:
        yield (
            f"{name} once ran for {span(cost.longest)} without an await, and its rank answered "
            "nobody meanwhile."
        )
    calls = sum(cost.calls for _, cost in costs)
    doing = profile.doing
    if total < _SHORT_SECONDS * calls and (doing == RUNTIME).sum() > (doing >= 0).sum() / 2:
        yield f"The mean call takes {span(total / calls)}. Fewer and larger calls would cost less."


def _of_history(history: RunHistory) -> Iterator[str]:
    stages = history.stages()
    if len(stages) > 1 and not history.recoveries():
        title = max(stages, key=stages.__getitem__)
        share = stages[title] / (sum(stages.values()) or 1)
        yield f"The stage “{title}” took {span(stages[title])}, or {share:.0%} of them all."
    if saves := history.all("checkpoint"):
        seconds = sum(each["seconds"] for each in saves)
        yield f"{count(len(saves), 'checkpoint')} took {span(seconds)}."
    if losses := [each for each in history.recoveries() if each.is_loss and each.start]:
        seconds = sum(each.start["time"] - each.saved_at for each in losses if each.start)
        times = "once" if len(losses) == 1 else f"{len(losses)} times"
        yield f"The job recovered {times}, which cost {span(seconds)} in restarts and lost work."


def _of_ending(history: RunHistory) -> Iterator[str]:
    if history.events and (error := history.events[-1].get("error")):
        yield f"The job ended with this: {error}"
