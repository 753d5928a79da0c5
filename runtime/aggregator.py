"""Batches outgoing records into frames, relays broadcasts, and queues arrivals in sending order.

A signal is a record that bypasses the queue and is not counted as work. Quiescence waves, pauses
and the end of the job all use signals. While the rank is listening, the progress thread handles an
urgent signal even in the middle of a method, and keeps any other frame for later.

A call leaves when it is made, so that its receiver can start while the sender's method goes on.
Only the later calls of a burst are batched. If the method then turns to long work, the progress
thread sends them. From the time that thread is woken until the rank is idle with nothing left to
send, a lock keeps the two threads apart. Appending a record to a batch needs no lock.
"""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from chares.runtime.buffers import Buffer
from chares.runtime.codec.wire import TOO_LARGE, Payload
from chares.runtime.failures import Failure, capture_failure
from chares.runtime.plain_values import SMALL_ARRAY, pack_array, unpack_array
from chares.runtime.priorities import PriorityQueue
from chares.runtime.progress_thread import ProgressThread
from chares.runtime.protocols.broadcast import OrderStamps, ReorderBuffer
from chares.runtime.protocols.tree import SpanningTree
from chares.runtime.records import Record
from chares.runtime.trace.events import RECEIVED, SENT
from chares.runtime.transport import SMALL_BYTES, Frame, Transport

if TYPE_CHECKING:
    from chares.runtime.trace.recorder import TraceRecorder

# A record waits at most this long for others to share its frame.
BATCH_SECONDS = 200e-6
# Sending a record by itself spends one credit. An idle rank is given a few credits, and a rank
# earns one for each 25 µs of a gap in its sending. That keeps their cost under a tenth of its time.
_SINGLES_WHEN_IDLE, _MOST_SINGLES = 8, 32
_PAUSE_SECONDS, _SECONDS_A_SINGLE = 1e-3, 25e-6

_BATCH, _BROADCAST, _SIGNAL, _URGENT = range(4)
_PAYLOAD, _FAILURE, _BIG_INTEGER = range(3)


class MessageAggregator:
    """The layer between one rank's scheduler and its transport."""

    def __init__(
        self,
        transport: Transport,
        queue: deque[Record],
        priorities: PriorityQueue,
        on_signal: Callable[[Record], None],
        on_fatal: Callable[[Failure], None],
        trace: "TraceRecorder | None",
    ) -> None:
        self._on_signal, self._on_fatal, self._trace = on_signal, on_fatal, trace
        self.transport = transport
        self.tree = SpanningTree(transport.rank, transport.hosts, transport.tuning.tree_width)
        self.sent = self.received = self._lingered_after = 0
        self.batches: dict[int, list[Record]] = {}
        # These methods have been called since the last method that might be long began.
        self.methods_called: set[str] = set()
        self._rank = transport.rank
        self._queue = queue
        # Arrivals are searched for priorities only once this rank, or one that it hears from, has
        # used any.
        self._has_priorities = False
        self._enqueue: Callable[[Sequence[Record]], None] = queue.extend
        self._priorities = priorities
        self._clock = transport.clock
        self._batch_size = transport.tuning.batch_size
        self._due = [0.0] * transport.ranks
        self._singles = float(_MOST_SINGLES)
        self._sent_at = 0.0
        self._lock = threading.RLock()
        # It is true while the progress thread may use the transport. That thread never changes it.
        self._is_shared = False
        self._progress: ProgressThread | None = None
        if transport.allows_threads:
            self._progress = ProgressThread(self._send_more, lambda: self.sent)
        self.on_urgent = on_signal
        self.is_listening = False
        self._kept: list[Frame] = []
        self._stamps = OrderStamps()
        self._arrivals: defaultdict[int, ReorderBuffer[list[Record]]] = defaultdict(ReorderBuffer)
        # These hold the arrays of the frame that is being packed, and of the one being unpacked.
        self._outgoing: list[Buffer] = []
        self._incoming: deque[Buffer] = deque()
        self._packer = msgpack.Packer(default=self._pack_payload, unicode_errors="surrogatepass")
        self._reading: dict[str, Any] = {
            "ext_hook": self._unpack_payload,
            "use_list": False,
            "strict_map_key": False,
            "unicode_errors": "surrogatepass",
        }
        self._unpacker = msgpack.Unpacker(read_size=2 * SMALL_BYTES, **self._reading)

    def send(self, destination: int, record: Record) -> None:
        if destination == self._rank:
            self._queue.append(record)
        elif destination in self.batches:
            batch = self.batches[destination]
            batch.append(record)
            size = len(batch)
            if size >= self._batch_size or (size & 3 == 0 and self._is_overdue(destination)):
                with self._lock:
                    self._send_batch(destination, self.batches.pop(destination))
            elif size == 1:  # The progress thread has emptied it, and may have gone to sleep.
                self._wake_progress_thread()
        elif not (due := self._due[destination]) or self._clock() > due or self._take_single():
            if self._is_shared:
                with self._lock:
                    self._send_batch(destination, [record])
            else:
                self._send_batch(destination, [record])
        else:
            self.batches[destination] = [record]
            self._wake_progress_thread()

    def expect_priorities(self) -> None:
        self._has_priorities, self._enqueue = True, self._priorities.extend

    def send_now(self, destination: int, record: Record) -> None:
        """Sends a record ahead of any batch. The progress thread may call this too."""
        with self._lock:
            self._send_batch(destination, [record])

    def listen(self) -> None:
        self.is_listening = True
        self._wake_progress_thread()

    def flush(self) -> None:
        with self._lock:
            while self.batches:
                self._send_batch(*self.batches.popitem())

    def flush_for(self, method: str) -> None:
        """Sends the first call of another method at once, even at the end of a burst.

        The sender may be about to wait for its effect in C code that holds the GIL, as mpi4py's
        first `allreduce` does, and the progress thread could then not run.
        """
        self.methods_called.add(method)
        if self.batches:
            self.flush()

    def push(self, waits: bool) -> None:
        """Sends every batch, before this rank starts a method that may be long."""
        self.methods_called.clear()
        with self._lock:
            if self.batches:
                self.flush()
            self.transport.push(waits)

    def wait(self, until: float) -> None:
        """Sleeps until a frame arrives or the clock reads `until`. It may return sooner."""
        if self._singles < _SINGLES_WHEN_IDLE:
            self._singles = _SINGLES_WHEN_IDLE
        if self._is_shared:
            with self._lock:
                if not self._kept:
                    self.transport.wait(until)
                has_work = self.transport.pending or self.batches or self._kept
                self._is_shared = bool(has_work or self.is_listening)
        else:
            self.transport.wait(until)

    def stop(self) -> None:
        """Stops the progress thread, so that only the calling thread uses the transport."""
        if self._progress:
            self._progress.stop()

    def broadcast(self, record: Record) -> None:
        self._enqueue([record])
        if self.tree.ranks > 1:
            with self._lock:
                self.flush()
                stamp = self._stamps.for_broadcast()
                self._relay(self._rank, self._pack(_BROADCAST, stamp, [record]))

    def signal(self, destination: int, record: Record, is_urgent: bool = False) -> None:
        with self._lock:
            frame = self._pack(_URGENT if is_urgent else _SIGNAL, None, record)
            if self._trace:
                self._trace.frame(SENT, True, destination, frame)
            self.transport.send(destination, frame)

    def collect(self) -> None:
        """Queues the records that have arrived, and handles any signals."""
        if self._is_shared:
            with self._lock:
                frames: Sequence[Frame] = [*self._kept, *self.transport.receive()]
                self._kept.clear()
        else:
            frames = self.transport.receive()
        for frame in frames:
            self._accept(frame)

    def linger(self) -> bool:
        """Waits a moment for an answer to what was just sent, and returns whether any came.

        Going idle and waking again would take longer than a short call's round trip.
        """
        if self._is_shared or self.batches or self._lingered_after == self.sent:
            return False
        self._lingered_after, received = self.sent, self.received
        for frame in self.transport.linger():
            self._accept(frame)
        return self.received != received

    def _accept(self, frame: Frame) -> None:
        envelope, buffers = frame
        if buffers:
            self._incoming += buffers
        if len(envelope) <= SMALL_BYTES:  # An unpacker is quicker to start, but copies its input.
            self._unpacker.feed(envelope)
            kind, origin, stamp, has_priorities, records = self._unpacker.unpack()
        else:
            kind, origin, stamp, has_priorities, records = msgpack.unpackb(
                envelope, **self._reading
            )
        if self._trace:
            source = self.tree.parent(origin) if kind == _BROADCAST else origin
            self._trace.frame(RECEIVED, kind >= _SIGNAL, source, frame)
        if has_priorities:
            self.expect_priorities()
        if kind == _BATCH:
            self.received += 1
            if not self._queue:  # This rank has no other work, so its answer will leave at once.
                self._due[origin] = 0.0
            if (arrivals := self._arrivals[origin]).admits(stamp):
                return self._enqueue(records)
            released = arrivals.batch(stamp, records)
        elif kind == _BROADCAST:
            self.received += 1
            with self._lock:
                self._relay(origin, frame)
            released = self._arrivals[origin].broadcast(stamp.get(self._rank, 0), records)
        else:
            return (self._on_signal if kind == _SIGNAL else self.on_urgent)(records)
        for records in released:
            self._enqueue(records)

    def _is_overdue(self, destination: int) -> bool:
        """Returns whether a batch is due. Reading the clock is slow, so every fourth call asks."""
        return self._clock() > self._due[destination]

    def _take_single(self) -> bool:
        # Pending sends mean that the receiver is behind already.
        if self._singles < 1 or self.transport.pending:
            return False
        self._singles -= 1
        return True

    def _send_batch(self, destination: int, records: list[Record]) -> None:
        if not records:  # The progress thread has taken them.
            return
        frame = self._pack(_BATCH, self._stamps.broadcasts, records)
        if self._trace:
            self._trace.frame(SENT, False, destination, frame)
        self.transport.send(destination, frame)
        self._stamps.note_batch(destination)
        self.sent += 1
        now = self._clock()
        if (pause := now - self._sent_at) > _PAUSE_SECONDS:
            self._singles = min(self._singles + pause / _SECONDS_A_SINGLE, _MOST_SINGLES)
        self._sent_at = now
        self._due[destination] = now + BATCH_SECONDS
        if self.transport.pending:
            self._wake_progress_thread()

    def _relay(self, origin: int, frame: Frame) -> None:
        for child in self.tree.children(origin):
            self.sent += 1
            if self._trace:
                self._trace.frame(SENT, False, child, frame)
            self.transport.send(child, frame)
        if self.transport.pending:
            self._wake_progress_thread()

    def _wake_progress_thread(self) -> None:
        if self._progress:
            self._is_shared = True
            self._progress.wake()

    def _send_more(self) -> bool:
        """Takes one turn of the progress thread, and returns whether anything is left to send."""
        if self._lock.acquire(blocking=False):  # Otherwise the rank's own thread is sending.
            try:
                if not self._is_shared:
                    return False
                for destination, batch in list(self.batches.items()):
                    # The list stays where it is, since a method may be about to add to it.
                    records = batch[:]
                    del batch[: len(records)]
                    self._send_batch(destination, records)
                if self.is_listening:
                    self._answer_urgent_signals()
                left = math.inf
                # MPICH advances only one send at each try.
                while 0 < len(self.transport.pending) < left:
                    left = len(self.transport.pending)
                    self.transport.push(False)
            except Exception as error:
                self._on_fatal(capture_failure(error, f"a call from rank {self._rank}"))
                return False
            finally:
                self._lock.release()
        return self.is_listening or bool(self.transport.pending) or any(list(self.batches.values()))

    def _answer_urgent_signals(self) -> None:
        for frame in self.transport.receive():
            if frame[0][1] != _URGENT:  # A frame's kind is its second byte.
                self._kept.append(frame)
                continue
            _, origin, _, _, signal = msgpack.unpackb(frame[0], use_list=False)
            if self._trace:
                self._trace.frame(RECEIVED, True, origin, frame)
            self.on_urgent(signal)

    def _pack(self, kind: int, stamp: object, records: object) -> Frame:
        try:
            envelope = self._packer.pack((kind, self._rank, stamp, self._has_priorities, records))
        except ValueError:  # A string or bytes is too large, and did not pass through the codec.
            self._outgoing = []
            raise TypeError(f"an argument or a result {TOO_LARGE}") from None
        if not self._outgoing:
            return envelope, ()
        buffers, self._outgoing = self._outgoing, []
        return envelope, buffers

    def _pack_payload(self, item: Payload | int | NDArray[Any]) -> object:
        if isinstance(item, np.ndarray):
            return pack_array(item)
        if isinstance(item, int):
            return msgpack.ExtType(_BIG_INTEGER, b"%x" % item)
        self._outgoing += item.buffers
        code = _FAILURE if type(item) is Failure else _PAYLOAD
        return msgpack.ExtType(code, len(item.buffers).to_bytes(4) + item.data)

    def _unpack_payload(self, code: int, data: bytes) -> object:
        if code == SMALL_ARRAY:
            return unpack_array(data)
        if code == _BIG_INTEGER:
            return int(data, 16)
        buffers = [self._incoming.popleft() for _ in range(int.from_bytes(data[:4]))]
        kind = Failure if code == _FAILURE else Payload
        return kind(data[4:], buffers)
