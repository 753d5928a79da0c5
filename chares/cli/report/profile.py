"""Summarises a trace as totals, and as what each rank was doing at evenly spaced instants."""

import functools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from chares.runtime.trace.events import CALL, IDLE, MOVE, PAUSE, RECEIVED, RUN, SENT
from chares.runtime.trace.reading import Events, Trace, Track

INSTANTS = 7200
MOST_BANDS = 32  # With more ranks than this, neighbouring ranks are shown together as a band.

# These are the states of a rank that is not in a method. Methods are numbered from 0.
ABSENT, WAITING, RUNTIME = -3, -2, -1
NOBODY = -1

_UNSEEN = -4
_LONGEST_CHAIN = 64


@dataclass
class MethodCost:
    """The number of calls to one method, and the time that they took."""

    calls: int = 0
    seconds: float = 0.0
    longest: float = 0.0  # This is the longest time that it ran without an await.


@dataclass
class Profile:
    """A summary of the part of a trace between two times."""

    trace: Trace
    since: float
    until: float
    doing: NDArray[np.int32]  # It has a method's number or a state, by rank and instant.
    awaiting: NDArray[np.int32]  # It has the rank that sent the next work, by rank and instant.
    traffic: NDArray[np.int64]  # It has messages and bytes, by sending band and receiving band.
    methods: dict[str, int] = field(default_factory=dict)  # It gives each method's number.
    costs: defaultdict[str, MethodCost] = field(default_factory=lambda: defaultdict(MethodCost))
    # The key is the calling class, the called class and the method.
    calls: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    moves: int = 0
    pauses: MethodCost = field(default_factory=MethodCost)  # Pauses are timed on rank 0.

    @property
    def seconds_an_instant(self) -> float:
        return (self.until - self.since) / INSTANTS

    @property
    def band(self) -> int:
        """Returns how many ranks are shown together as one band."""
        return math.ceil(len(self.doing) / MOST_BANDS)

    def instant(self, seconds: NDArray[np.float64] | float) -> NDArray[np.int64]:
        """Returns the first instant at or after each of the times."""
        places = np.ceil((np.asarray(seconds) - self.since) / self.seconds_an_instant - 0.5)
        instants: NDArray[np.int64] = places.clip(0, INSTANTS).astype(np.int64)
        return instants

    def share(self, chosen: NDArray[np.bool_], ranks: slice = slice(None)) -> float:
        """Returns the share of chosen instants, among those at which the ranks were running."""
        return int(chosen[ranks].sum()) / max(int((self.doing[ranks] > ABSENT).sum()), 1)

    def costliest(self) -> list[tuple[str, MethodCost]]:
        return sorted(self.costs.items(), key=lambda each: -each[1].seconds)

    @functools.cached_property
    def waiting_on(self) -> NDArray[np.int32]:
        """Returns, by rank and instant, the busy rank at the end of the chain that it waits on."""
        instants = np.arange(INSTANTS)
        is_idle = self.doing == WAITING
        found = np.where(is_idle, self.awaiting, NOBODY)
        for _ in range(min(len(found), _LONGEST_CHAIN)):
            passes_on = (found != NOBODY) & is_idle[found, instants]
            if not passes_on.any():
                break
            found = np.where(passes_on, self.awaiting[found, instants], found)
        return np.where(self.doing[found, instants] >= RUNTIME, found, NOBODY).astype(np.int32)


def profile_of(trace: Trace, since: float, until: float) -> Profile:
    shape = (trace.ranks, INSTANTS)
    ranks_per_band = math.ceil(trace.ranks / MOST_BANDS)
    bands = math.ceil(trace.ranks / ranks_per_band)
    states = np.full(shape, ABSENT, np.int32), np.full(shape, NOBODY, np.int32)
    profile = Profile(trace, since, until, *states, np.zeros((2, bands, bands), np.int64))
    for track in trace.tracks:
        _add_track(profile, track)
    return profile


def _add_track(profile: Profile, track: Track) -> None:
    numbers = []
    for name in track.names:
        if name.is_user_method:
            numbers.append(profile.methods.setdefault(str(name), len(profile.methods)))
        else:
            numbers.append(RUNTIME)
    doing = np.full(INSTANTS, _UNSEEN, np.int32)
    first = INSTANTS
    last = 0
    heard = int(profile.instant(track.events(0, 1)["start"][0]))
    for events in track.pieces():
        starts = profile.instant(events["start"])
        ends = profile.instant(events["end"])
        first = min(first, starts.min())
        last = max(last, ends.max())
        for at in np.flatnonzero((starts < ends) & np.isin(events["kind"], (RUN, IDLE))):
            span = doing[starts[at] : ends[at]]
            event = events[at]
            # A method that runs within another ends first.
            span[span == _UNSEEN] = numbers[event["name"]] if event["kind"] == RUN else WAITING
        # A waiting rank may also serve others, so the sender of its next work is only a guess.
        is_work = (events["kind"] == RECEIVED) & (events["name"] == 0)
        if is_work.any():
            last_arrival = max(heard, int(ends[is_work][-1]))
            instants = np.arange(heard, last_arrival)
            heard = last_arrival
            following = np.searchsorted(ends[is_work], instants, "right")
            senders = events["other"][is_work][following]
            profile.awaiting[track.rank, instants] = np.where(
                senders < len(profile.doing), senders, NOBODY
            )
        _add_totals(
            profile,
            track,
            events[(events["end"] >= profile.since) & (events["start"] <= profile.until)],
        )
    profile.doing[track.rank, first:last] = np.where(doing == _UNSEEN, RUNTIME, doing)[first:last]


def _add_totals(profile: Profile, track: Track, events: Events) -> None:
    kinds, names = events["kind"], track.names
    seconds = np.minimum(events["end"], profile.until) - np.maximum(events["start"], profile.since)
    for number in np.unique(events["name"][kinds == RUN]).tolist():
        if names[number].is_user_method:
            own = (kinds == RUN) & (events["name"] == number)
            cost = profile.costs[str(names[number])]
            cost.calls += int(np.count_nonzero(events["other"][own] == 0))
            cost.seconds += float(seconds[own].sum())
            cost.longest = max(cost.longest, float(seconds[own].max()))
    calls = events[kinds == CALL]
    pairs, counts = np.unique(calls["other"] * len(names) + calls["name"], return_counts=True)
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        caller, called = (names[each] for each in divmod(pair, len(names)))
        if caller.is_user_method and not called.method.startswith("_chares"):
            profile.calls[caller.chare(), called.chare(), called.method] += count
    sent = events[(kinds == SENT) & (events["other"] < len(profile.doing))]
    for table, amounts in zip(profile.traffic, (1, sent["amount"]), strict=True):
        np.add.at(table[track.rank // profile.band], sent["other"] // profile.band, amounts)
    profile.moves += int(np.count_nonzero(kinds == MOVE))
    if track.rank == 0:
        profile.pauses.calls += int(np.count_nonzero(kinds == PAUSE))
        profile.pauses.seconds += float(seconds[kinds == PAUSE].sum())
