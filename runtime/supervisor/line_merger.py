"""Merges what several ranks print, so that no line holds the text of two. It does no I/O."""

import math

# An unfinished line is shown, since it may be a prompt. It keeps others' lines waiting this long.
_LONGEST_WAIT_SECONDS, _MOST_HELD_BYTES = 5, 1 << 24
_WIPE = b"\r\x1b[K"


class LineMerger:
    """Takes chunks of output from several sources, and releases them in whole lines."""

    def __init__(self, is_terminal: bool) -> None:
        self.due = math.inf  # `release` must be called again by this time.
        self._is_terminal = is_terminal
        self._held: dict[int, bytearray] = {}
        self._writer: int | None = None  # This source's line is unfinished.
        # That line is being redrawn, as a progress bar is, and so may be erased.
        self._is_bar = False

    def add(self, source: int, chunk: bytes) -> None:
        self._held.setdefault(source, bytearray()).extend(chunk)

    def release(self, now: float) -> bytes:
        """Returns the text that can be written now. If `now` is infinite, that is all of it."""
        ready = b""
        if self._writer is not None:
            own = self._held.get(self._writer, b"")
            ready = self._take(self._writer, own.rfind(b"\n") + 1 or len(own))
        while self._held:
            if self._writer is not None:
                if not self._must_give_way(now):
                    return ready
                ready += _WIPE if self._is_bar else b"\n"
            self._writer, self._is_bar, self.due = None, False, math.inf
            for source, text in list(self._held.items()):
                ready += self._take(source, text.rfind(b"\n") + 1)
            if self._held:
                source = next(iter(self._held))
                ready += self._take(source, len(self._held[source]))
        return ready

    def _must_give_way(self, now: float) -> bool:
        if any(b"\n" in text for text in self._held.values()):
            self.due = min(self.due, now if self._is_bar else now + _LONGEST_WAIT_SECONDS)
        return now >= self.due or sum(map(len, self._held.values())) > _MOST_HELD_BYTES

    def _take(self, source: int, count: int) -> bytes:
        if not count:
            return b""
        taken = bytes(self._held[source][:count])
        del self._held[source][:count]
        if not self._held[source]:
            del self._held[source]
        is_open = not taken.endswith(b"\n")
        self._writer = source if is_open else None
        is_redrawn = self._is_terminal and b"\r" in taken[:-1]
        self._is_bar = is_open and (self._is_bar or is_redrawn)
        return taken
