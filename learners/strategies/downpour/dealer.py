"""Hands out a step's chunks to whichever replica asks, so that a slow one simply gets fewer."""

import chares

# A replica asks one task ahead. A task outlasts the wait for the next, behind other ranks' batches.
_TASK_CHUNKS, _REPLICAS_A_CHUNK = 12, 4


@chares.saved_as("chares:ChunkDispatcher")
class ChunkDispatcher(chares.Chare):
    def open(self, first: int, stop: int, replicas: int) -> None:
        self.first, self.next, self.stop = first, first, stop
        self.round = replicas * max(_TASK_CHUNKS, replicas // _REPLICAS_A_CHUNK)
        self.taken = dict.fromkeys(range(replicas), 0)  # by those that still ask
        self.held = [0] * replicas

    def deal(self, replica: int) -> tuple[int, int] | None:
        """Tasks start at one chunk, and grow with a replica's share of the work so far. So all take
        about as long, and the step is not left waiting for a slow replica's last one."""
        taken, left = self.taken[replica], self.stop - self.next
        share = (taken + 1) / (self.next - self.first + len(self.held))
        is_behind = left * share < self.held[replica] and taken < max(self.taken.values())
        if not left or is_behind:
            del self.taken[replica]
            return None
        size = max(min(taken, round(share * min(self.round, left / 2))), 1)
        self.taken[replica], self.held[replica] = taken + size, size
        self.next += size
        return self.next - size, self.next
