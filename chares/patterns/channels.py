"""Ordered channels between two chares, and an allreduce over them."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import chares
from chares.chare import Chare


class Endpoint(Chare):
    """A chare that can use channels. What has arrived is part of its state, as `_inboxes`."""

    def channel_put(self, sender: Any, name: str, value: Any) -> None:
        _inboxes(self).setdefault((sender, name), []).append(value)


@dataclass(frozen=True)
class Channel:
    """One end of a channel, for use within a method. Each of the two chares makes its own.

    Values arrive in the order sent. Channels of different names between two chares are separate.
    """

    owner: Endpoint
    peer: Any
    name: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.owner, Endpoint) or not hasattr(self.peer, "channel_put"):
            raise TypeError(
                "Channel takes self and a proxy, and both chares must be subclasses of "
                f"chares.Endpoint; found {type(self.owner).__name__} and {self.peer!r}"
            )

    def send(self, value: Any) -> None:
        self.peer.channel_put.send(self.owner.proxy, self.name, value)

    async def receive(self) -> Any:
        inboxes, key = _inboxes(self.owner), (self.peer, self.name)
        await chares.until(_Arrival(inboxes, key))
        value = inboxes[key].pop(0)
        if not inboxes[key]:
            del inboxes[key]
        return value


async def allreduce(element: Endpoint, reducer: Any, value: Any, among: Any = None) -> Any:
    """Combines a value from each element of an array, group or slice, and gives all the result.

    Every element calls it, equally often. The tree is that of `reduce`, and so are the bits.
    """
    if not callable(reducer):
        raise TypeError(f"allreduce takes self, then a reducer such as chares.SUM: {reducer!r}")
    among = chares.array_of(element.proxy) if among is None else among
    members, positions = _roll(among if isinstance(among, Hashable) else tuple(among), len(among))
    if element.proxy not in positions:
        raise ValueError(f"{element.proxy!r} is not among the chares of this allreduce")
    own, step, children = positions[element.proxy], 1, []
    while step < len(members) and not own & step:
        if own + step < len(members):
            children.append(Channel(element, members[own + step], "allreduce"))
            value = reducer(value, await children[-1].receive())
        step *= 2
    if own:
        parent = Channel(element, members[own - step], "allreduce")
        parent.send(value)
        value = await parent.receive()
    for child in reversed(children):
        child.send(value)
    return value


@functools.lru_cache(maxsize=4)
def _roll(among: Any, count: int) -> tuple[list[Any], dict[Any, int]]:
    """Kept, since every element needs it. A group's `count` can differ from job to job."""
    return list(among), {member: position for position, member in enumerate(among)}


def _inboxes(chare: Endpoint) -> dict[tuple[Any, str], list[Any]]:
    inboxes: dict[tuple[Any, str], list[Any]] = vars(chare).setdefault("_inboxes", {})
    return inboxes


@dataclass(frozen=True)
class _Arrival:
    """A condition that can say what it waits for, in the report of a deadlock."""

    inboxes: dict[tuple[Any, str], list[Any]]
    key: tuple[Any, str]

    def __call__(self) -> bool:
        return self.key in self.inboxes

    def __str__(self) -> str:
        peer, name = self.key
        return f"a value from {peer!r} on {f'the channel {name!r}' if name else 'a channel'}"
