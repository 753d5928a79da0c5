"""NumPy arrays that the ranks of one host share."""

import math
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import ArrayLike, DTypeLike, NDArray

from chares.runtime import run_scope
from chares.runtime.codec import Handle, Tag
from chares.runtime.job import rank


@dataclass(frozen=True)
class SharedArray(Handle, tag=Tag.SHARED_ARRAY):
    """A handle to an array of which each host has one copy. It can be sent, and kept in a state."""

    _id: int
    _shape: tuple[int, ...]
    _dtype: Any
    _run: run_scope.RunScope = field(repr=False)

    @property
    def array(self) -> NDArray[Any]:
        """Returns this host's array. Nothing guards it against two ranks that write at once."""
        self._run.check("this shared array")
        memory = rank.current().shared_memory.memory.get(self._id)
        if memory is None:
            raise ReferenceError("this shared array was destroyed; destroy it after its last use")
        return np.ndarray(self._shape, descr_to_dtype(self._dtype), memory)

    def __chares_parts__(self) -> list[Any]:
        return [self._run.id_to_send(self._id), list(self._shape), self._dtype]

    @classmethod
    def __chares_build__(cls, parts: list[Any]) -> Self:
        return cls(parts[0], tuple(parts[1]), parts[2], run_scope.of_received(parts[0]))


async def create_shared(
    shape: int | tuple[int, ...], dtype: DTypeLike = float, *, fill: ArrayLike = 0
) -> SharedArray:
    """Makes one array on each host, filled as `numpy.full` would fill it."""
    values = np.array(fill, dtype)
    if values.dtype.hasobject:
        raise TypeError("an array of Python objects cannot be shared; choose another dtype")
    shape = np.broadcast_to(values, shape).shape
    here = rank.current()
    number = here.scheduler.creation.new_id()
    shared_memory = here.shared_memory
    leaders = await shared_memory.create(number, math.prod(shape) * values.itemsize)
    if values.size > 1 or any(values.tobytes()):
        await shared_memory.call_all("fill", leaders, number, shape, values)
    return SharedArray(number, shape, dtype_to_descr(values.dtype), run_scope.latest)


def destroy_shared(shared: SharedArray) -> Awaitable[object]:
    """Frees a shared array on every host, once the caller's earlier calls have started."""
    here = rank.current()
    shared._run.check("this shared array")

    async def free() -> None:
        # A pause does not hold the runtime's own calls, so "free" could overtake the user's.
        await here.migration.drain_all()
        await here.shared_memory.call_all("free", shared._id)

    return here.shared_memory.spawn(free(), "chares.destroy()")
