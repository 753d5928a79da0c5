"""Batches records into frames, relays broadcasts, and hands on what arrives in the order sent.

A signal is a record that bypasses the queue and is not counted as work. The waves that look for
quiescence use signals, and so do a pause and the job's end.
"""

from collections import defaultdict, deque
from collections.abc import Callable

import msgpack

from chares.runtime.buffers import Buffer
from chares.runtime.codec import TOO_LARGE, Parcel
from chares.runtime.errors import Failure
from chares.runtime.protocols.broadcast import Arrivals, Stamps
from chares.runtime.protocols.tree import Tree
from chares.runtime.records import Record
from chares.runtime.trace.events import RECEIVED, SENT
from chares.runtime.trace.recorder import Recorder
from chares.runtime.transport import Frame, Transport

# The longest that a record waits for others to share its frame.
BATCH_SECONDS = 200e-6

_BATCH, _BROADCAST, _SIGNAL = range(3)
_PARCEL, _FAILURE, _BIG_INTEGER = range(3)


class Post:
    def __init__(
        self,
        transport: Transport,
        queue: deque[Record],
        on_signal: Callable[[Record], None],
        trace: Recorder | None,
    ) -> None:
        self._on_signal, self._trace = on_signal, trace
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
        # The arrays of the frame that is being packed, and of the one being unpacked.
        self._outgoing: list[Buffer] = []
        self._incoming: deque[Buffer] = deque()
        self._packer = msgpack.Packer(default=self._pack_parcel, unicode_errors="surrogatepass")

    def send(self, destination: int, record: Record) -> None:
        if destination == self._rank:
            self._queue.append(record)
        elif destination in self.batches:
            batch = self.batches[destination]
            batch.append(record)
            if len(batch) >= self._batch_size or self._clock() > self._due[destination]:
                self._send_batch(destination, self.batches.pop(destination))
        elif self._clock() > self._due[destination]:
            # The first record on a link that has been quiet, or has just answered, leaves at
            # once, so that its receiver can start while the sender's method goes on.
            self._send_batch(destination, [record])
        else:
            self.batches[destination] = [record]

    def flush(self) -> None:
        while self.batches:
            self._send_batch(*self.batches.popitem())

    def push(self, waits: bool) -> None:
        """Sees everything off, before this rank goes away for a while."""
        self.flush()
        self.transport.push(waits)

    def broadcast(self, record: Record) -> None:
        self._queue.append(record)
        if self.tree.ranks > 1:
            self.flush()
            frame = self._pack((_BROADCAST, self._rank, self._stamps.for_broadcast(), [record]))
            self._relay(self._rank, frame)

    def signal(self, destination: int, record: Record) -> None:
        frame = self._pack((_SIGNAL, self._rank, None, record))
        if self._trace:
            self._trace.frame(SENT, True, destination, frame)
        self.transport.send(destination, frame)

    def collect(self) -> None:
        """Queues what has arrived."""
        for frame in self.transport.receive():
            if frame[1]:
                self._incoming += frame[1]
            kind, origin, stamp, records = msgpack.unpackb(
                frame[0],
                ext_hook=self._unpack_parcel,
                use_list=False,
                strict_map_key=False,
                unicode_errors="surrogatepass",
            )
            if self._trace:
                source = self.tree.parent(origin) if kind == _BROADCAST else origin
                self._trace.frame(RECEIVED, kind == _SIGNAL, source, frame)
            if kind == _BATCH:
                self._due[origin] = 0.0
                released = self._arrivals[origin].batch(stamp, records)
            elif kind == _BROADCAST:
                self._relay(origin, frame)
                released = self._arrivals[origin].broadcast(stamp.get(self._rank, 0), records)
            else:
                self._on_signal(records)
                continue
            self.received += 1
            for records in released:
                self._queue.extend(records)

    def _send_batch(self, destination: int, records: list[Record]) -> None:
        frame = self._pack((_BATCH, self._rank, self._stamps.for_batch(destination), records))
        if self._trace:
            self._trace.frame(SENT, False, destination, frame)
        self.transport.send(destination, frame)
        self.sent += 1
        self._due[destination] = self._clock() + BATCH_SECONDS

    def _relay(self, origin: int, frame: Frame) -> None:
        for child in self.tree.children(origin):
            self.sent += 1
            if self._trace:
                self._trace.frame(SENT, False, child, frame)
            self.transport.send(child, frame)

    def _pack(self, contents: Record) -> Frame:
        try:
            envelope = self._packer.pack(contents)
        except ValueError:  # a string or bytes, which the codec never saw
            self._outgoing = []
            raise TypeError(f"an argument or a result {TOO_LARGE}") from None
        if not self._outgoing:
            return envelope, ()
        buffers, self._outgoing = self._outgoing, []
        return envelope, buffers

    def _pack_parcel(self, item: Parcel | int) -> msgpack.ExtType:
        if isinstance(item, int):
            return msgpack.ExtType(_BIG_INTEGER, b"%x" % item)
        self._outgoing += item.buffers
        code = _FAILURE if type(item) is Failure else _PARCEL
        return msgpack.ExtType(code, len(item.buffers).to_bytes(4) + item.data)

    def _unpack_parcel(self, code: int, data: bytes) -> Parcel | int:
        if code == _BIG_INTEGER:
            return int(data, 16)
        buffers = [self._incoming.popleft() for _ in range(int.from_bytes(data[:4]))]
        return (Failure if code == _FAILURE else Parcel)(data[4:], buffers)
