"""Ordered channels between two chares."""

from dataclasses import dataclass, field
from typing import Any

import chares
from chares.collectives import AllreduceMember


class Endpoint(AllreduceMember):
    """A chare that can use channels and `allreduce`. It keeps `_inboxes` and `_rounds` for them."""

    def channel_put(self, sender: Any, name: str, value: Any) -> None:
        key = (sender, name)
        receivers = _table(self, "_receivers")
        if key in receivers:
            arrival = _take_first(receivers, key)
            arrival.values.append(value)
            chares.notify(id(arrival))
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
        """Returns the next value. Coroutines that wait on one channel are served in order."""
        key = (self.peer, self.name)
        inboxes = _table(self.owner, "_inboxes")
        if key in inboxes:
            return _take_first(inboxes, key)
        arrival = _PendingReceive(self)
        _table(self.owner, "_receivers").setdefault(key, []).append(arrival)
        try:
            await chares.until(arrival, key=id(arrival))
        except GeneratorExit:  # It has been cancelled, so its value is left for the next receiver.
            self._give_up(arrival)
            raise
        return arrival.values[0]

    def _give_up(self, arrival: "_PendingReceive") -> None:
        key, receivers = (self.peer, self.name), _table(self.owner, "_receivers")
        if not arrival.values:
            receivers[key].remove(arrival)
            if not receivers[key]:
                del receivers[key]
        elif key in receivers:
            self.owner.channel_put(*key, arrival.values[0])
        else:
            _table(self.owner, "_inboxes").setdefault(key, []).insert(0, arrival.values[0])


def _table(chare: Endpoint, name: str) -> dict[Any, Any]:
    """Returns one of the chare's tables. It is made here, as a subclass may skip `__init__`."""
    table: dict[Any, Any] = vars(chare).setdefault(name, {})
    return table


def _take_first(lines: dict[Any, list[Any]], key: object) -> Any:
    first = lines[key].pop(0)
    if not lines[key]:
        del lines[key]
    return first


class _PendingReceive:
    """A condition that can say what it waits for, in the report of a deadlock."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.values: list[Any] = []  # It is empty until the one value comes.

    def __call__(self) -> bool:
        return bool(self.values)

    def __str__(self) -> str:
        peer, name = self.channel.peer, self.channel.name
        return f"a value from {peer!r} on {f'the channel {name!r}' if name else 'a channel'}"
