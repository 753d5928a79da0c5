"""Batches records into frames, relays broadcasts, and hands on what arrives in the order sent.

A signal is a record that bypasses the queue and is not counted as work. The waves that look for
quiescence use signals, and so do a pause and the job's end.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import msgpack

from chares.runtime.codec import Buffer, Parcel
from chares.runtime.errors import Failure
from chares.runtime.protocols.broadcast import Arrivals, Stamps
from chares.runtime.protocols.tree import Tree
from chares.runtime.records import Record
from chares.runtime.transport import Frame, Transport

# The longest that a record waits for others to share its frame.
BATCH_SECONDS = 200e-6

_BATCH, _BROADCAST, _SIGNAL = range(3)
_PARCEL, _FAILURE, _BIG_INTEGER = range(3)


class Post:
    def __init__(
        self, transport: Transport, queue: deque[Record], on_signal: Callable[[Record], None]
    ) -> None:
        self._on_signal = on_signal
        self.transport = transport
        self.tree = Tree(transport.rank, transport.ranks, transport.tuning.tree_width)
        self.sent = self.received = 0
        self.batches: dict[int, list[Record]] = {}
        self._rank = transport.rank
        self._queue = queue
        self._clock = transport.clock
        self._batch_size = transport.tuning.batch_size
        self._due = [0.0] * transport.ranks
        self._stamps = Stamps()
        self._arrivals: defaultdict[int, Arrivals[list[Record]]] = defaultdict(Arrivals)
        self._buffers: list[Buffer] = []
        self._packer = msgpack.Packer(default=self._pack_parcel, unicode_errors="surrogatepass")

    def send(self, destination: int, record: Record) -> None:
        if destination == self._rank:
            self._queue.append(record)
            return
        batch = self.batches.setdefault(destination, [])
        batch.append(record)
        # The first record on a link that has been quiet leaves at once, so that its receiver
        # can start while the sender's method goes on.
        if len(batch) >= self._batch_size or self._clock() > self._due[destination]:
            self._send_batch(destination)

    def flush(self) -> None:
        while self.batches:
            self._send_batch(next(iter(self.batches)))

    def push(self) -> None:
        """Sees everything off, before this rank goes away for a while."""
        self.flush()
        self.transport.push()

    def broadcast(self, record: Record) -> None:
        self._queue.append(record)
        if self.tree.ranks > 1:
            self.flush()
            frame = self._pack((_BROADCAST, self._rank, self._stamps.for_broadcast(), [record]))
            self._relay(self._rank, frame)

    def signal(self, destination: int, record: Record) -> None:
        self.transport.send(destination, self._pack((_SIGNAL, self._rank, None, record)))

    def collect(self) -> None:
        """Queues what has arrived. Stops early, so that a flood cannot starve the methods."""
        for _ in range(64):
            frame = self.transport.receive()
            if frame is None:
                return
            kind, origin, stamp, records = _unpack(frame)
            if kind == _SIGNAL:
                self._on_signal(records)
                continue
            self.received += 1
            if kind == _BATCH:
                released = self._arrivals[origin].batch(stamp, records)
            else:
                self._relay(origin, frame)
                released = self._arrivals[origin].broadcast(stamp.get(self._rank, 0), records)
            for records in released:
                self._queue.extend(records)

    def _send_batch(self, destination: int) -> None:
        records = self.batches.pop(destination)
        frame = self._pack((_BATCH, self._rank, self._stamps.for_batch(destination), records))
        self.sent += 1
        self.transport.send(destination, frame)
        self._due[destination] = self._clock() + BATCH_SECONDS

    def _relay(self, origin: int, frame: Frame) -> None:
        for child in self.tree.children(origin):
            self.sent += 1
            self.transport.send(child, frame)

    def _pack(self, contents: Record) -> Frame:
        envelope = self._packer.pack(contents)
        buffers, self._buffers = self._buffers, []
        return Frame(envelope, buffers)

    def _pack_parcel(self, item: Parcel | int) -> msgpack.ExtType:
        if isinstance(item, int):
            return msgpack.ExtType(_BIG_INTEGER, b"%x" % item)
        self._buffers += item.buffers
        code = _FAILURE if type(item) is Failure else _PARCEL
        return msgpack.ExtType(code, len(item.buffers).to_bytes(4) + item.data)


def _unpack(frame: Frame) -> Any:
    taken = 0

    def unpack_parcel(code: int, data: bytes) -> Parcel | int:
        nonlocal taken
        if code == _BIG_INTEGER:
            return int(data, 16)
        start, taken = taken, taken + int.from_bytes(data[:4])
        return (Failure if code == _FAILURE else Parcel)(data[4:], frame.buffers[start:taken])

    return msgpack.unpackb(
        frame.envelope,
        ext_hook=unpack_parcel,
        use_list=False,
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )
