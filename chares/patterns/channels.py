"""Ordered channels between two chares, and an allreduce over them."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import chares
from chares.chare import Chare


class Endpoint(Chare):
    """A chare that can use channels. Its state holds them as `_inboxes` and `_rounds`."""

    def channel_put(self, sender: Any, name: str, value: Any) -> None:
        key, receivers = (sender, name), _table(self, "_receivers")
        if key in receivers:
            _take_first(receivers, key).values.append(value)
        else:
            _table(self, "_inboxes").setdefault(key, []).append(value)


@dataclass(frozen=True)
class Channel:
    """One end of a channel, for use within a method. Each of the two chares makes its own.

    Values arrive in the order sent. Channels of different names between two chares are separate.
    """

    owner: Endpoint
    peer: Any
    name: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.owner, Endpoint) or not hasattr(self.peer, "channel_put"):
            raise TypeError(
                "Channel takes self and a proxy, and both chares must be subclasses of "
                f"chares.Endpoint; found {type(self.owner).__name__} and {self.peer!r}"
            )

    def send(self, value: Any) -> None:
        self.peer.channel_put.send(self.owner.proxy, self.name, value)

    async def receive(self) -> Any:
        """The next value. Coroutines that wait on one channel are served in their order."""
        key, inboxes = (self.peer, self.name), _table(self.owner, "_inboxes")
        if key in inboxes:
            return _take_first(inboxes, key)
        arrival = _Arrival(self, [])
        _table(self.owner, "_receivers").setdefault(key, []).append(arrival)
        await chares.until(arrival)
        return arrival.values[0]


async def allreduce(element: Endpoint, reducer: Any, value: Any, /, *, among: Any = None) -> Any:
    """Combines a value from each element of an array, group or slice, and gives all the result.

    Every element calls it, equally often. Calls may overlap: the n-th that each element starts
    among the same chares belong together. The tree is that of `reduce`, and so are the bits.
    """
    if not callable(reducer):
        raise TypeError(f"allreduce takes self, then a reducer such as chares.SUM: {reducer!r}")
    among = chares.array_of(element.proxy) if among is None else among
    among = among if isinstance(among, Hashable) else tuple(among)
    members, positions, team = _roll(among, len(among))
    if element.proxy not in positions:
        raise ValueError(f"{element.proxy!r} is not among the chares of this allreduce")
    rounds = _table(element, "_rounds")
    rounds[team] = rounds.get(team, 0) + 1
    name = f"allreduce {rounds[team]} among {team:x}"
    own, step, children = positions[element.proxy], 1, []
    if own % 2 == 0:  # the reducer may change its arguments, so it gets a copy, as in `reduce`
        loop = Channel(element, element.proxy, name=name)
        loop.send(value)
        value = await loop.receive()
    while step < len(members) and not own & step:
        if own + step < len(members):
            children.append(Channel(element, members[own + step], name=name))
            value = reducer(value, await children[-1].receive())
        step *= 2
    if own:
        parent = Channel(element, members[own - step], name=name)
        parent.send(value)
        value = await parent.receive()
    for child in reversed(children):
        child.send(value)
    return value


@functools.lru_cache(maxsize=4)
def _roll(among: Any, count: int) -> tuple[tuple[Any, ...], dict[Any, int], int]:
    """The members, their positions, and a number for them that is the same on every rank.

    Kept, since every element needs it. A group's `count` can differ from job to job.
    """
    members = tuple(among)
    return members, {member: at for at, member in enumerate(members)}, abs(hash(members))


def _table(chare: Endpoint, name: str) -> dict[Any, Any]:
    """Made on first use, since a subclass need not call `super().__init__`."""
    table: dict[Any, Any] = vars(chare).setdefault(name, {})
    return table


def _take_first(lines: dict[Any, list[Any]], key: object) -> Any:
    first = lines[key].pop(0)
    if not lines[key]:
        del lines[key]
    return first


@dataclass(frozen=True)
class _Arrival:
    """A condition that can say what it waits for, in the report of a deadlock."""

    channel: Channel
    values: list[Any]  # empty until its one value comes

    def __call__(self) -> bool:
        return bool(self.values)

    def __str__(self) -> str:
        peer, name = self.channel.peer, self.channel.name
        return f"a value from {peer!r} on {f'the channel {name!r}' if name else 'a channel'}"
