"""What a driver and a worker say to each other.

A batch of tasks is pickled, with the global variables that its code uses and that have changed
since the worker was last sent them. So what an initializer or a task has put in a variable stays
there until the driver changes it. Results come back by the codec, and nothing from a worker is
unpickled.
"""

import pickle  # noqa: TID251
import threading
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import xxhash

from chares.driver import pickling
from chares.driver.pickling import Pickled
from chares.executor.task_queue import Task, TaskQueue
from chares.runtime.codec import ATOMS, Payload, UnsendableError, decode, encode
from chares.runtime.failures import Failure, capture_failure, rebuild_exception
from chares.runtime.marshalling import name_of_function

_SURROUNDINGS = ""  # They are sent as a variable of this name is.


class _Variable(NamedTuple):
    pickled: Pickled
    needed: dict[str, bool]
    digest: int


class BatchPacker:
    """Runs in the driver. A variable is pickled again only once a task has been submitted since."""

    def __init__(self, queue: TaskQueue) -> None:
        self._queue, self._submissions = queue, -1
        self._variables: dict[str, _Variable] = {}
        self._set_by_tasks: set[str] = set()
        self._lock = threading.Lock()

    def pack(self, batch: list[Task], known: dict[str, int]) -> Payload | None:
        """Fails and removes the tasks that cannot be sent. `known` has the worker's variables."""
        try:
            return self._packed(batch, known)
        except BaseException as error:
            errors = [self._error_of(task) for task in batch] if batch[1:] else [error]
            errors = errors if any(x is not None for x in errors) else [error] * len(batch)
        pairs, batch[:] = list(zip(batch, errors, strict=True)), []
        for task, fault in pairs:
            if fault is None:
                batch.append(task)
            else:
                task.future.set_exception(fault)
        return self.pack(batch, known) if batch else None

    def _error_of(self, task: Task) -> BaseException | None:
        try:
            self._packed([task], {})
        except BaseException as error:
            return error
        return None

    def _packed(self, batch: list[Task], known: dict[str, int]) -> Payload:
        needed: list[dict[str, bool]] = []
        calls, apart, plain = [], [], None
        for task in batch:
            if task.error is not None:
                raise task.error
            call = task.function, task.args, task.kwargs
            if task.function is not plain and _is_stateless(task.function):
                plain = task.function
            # Any other task gets a pickle of its own, or one could change what the next is given.
            if (
                task.function is plain
                and not task.kwargs
                and ATOMS.issuperset(map(type, task.args))
            ):
                calls.append(call)
            else:
                title = f"the task {name_of_function(task.function)}"
                own, names = pickling.pickled(call, title, refers_to_main=True)
                calls.append(None)  # type: ignore[arg-type]
                apart.append(list(own))
                needed.append(names)
        title = f"the task {name_of_function(batch[0].function)}"
        together, names = pickling.pickled(calls, title, refers_to_main=True)
        variables = self._with_dependencies([names, *needed])
        changed = [
            [x, *each.pickled] for x, each in variables.items() if known.get(x) != each.digest
        ]
        deleted = [x for x in known if x != _SURROUNDINGS and x not in pickling.main_variables()]
        header = [len(batch), list(variables), changed, deleted]
        message = encode([*header, list(together), apart], copy=False)
        for name in deleted:
            del known[name]
        known |= {name: each.digest for name, each in variables.items()}
        return message

    def _with_dependencies(self, needed: list[dict[str, bool]]) -> dict[str, _Variable]:
        errors: dict[str, Exception] = {}

        def names_in(used: dict[str, bool]) -> list[str]:
            self._set_by_tasks.update(name for name, is_set in used.items() if is_set)
            return list(used)

        def needs(name: str) -> list[str]:
            try:
                return names_in(self._variable(name).needed)
            except pickle.PicklingError as error:
                errors[name] = error
                return []

        with self._lock:
            if self._submissions != self._queue.submissions:
                self._submissions, self._variables = self._queue.submissions, {}
            first = [*needs(_SURROUNDINGS), *(name for each in needed for name in names_in(each))]
            names = [*pickling.with_dependencies(first, needs), _SURROUNDINGS]
            # A worker makes its own of a variable such as a connection, if its code sets that.
            for name in errors.keys() - self._set_by_tasks:
                raise errors[name]
            return {name: self._variables[name] for name in names if name not in errors}

    def _variable(self, name: str) -> _Variable:
        if name not in self._variables:
            if name == _SURROUNDINGS:
                pickled, needed = pickling.pickled(pickling.Surroundings(), "a registered class")
            else:
                pickled, needed = pickling.pickled_variable(name)
            digest = xxhash.xxh3_64(pickled.data)
            for buffer in pickled.buffers:
                digest.update(buffer.data)
            self._variables[name] = _Variable(pickled, needed, digest.intdigest())
        return self._variables[name]


def _is_stateless(function: object) -> bool:
    if type(function) is FunctionType:
        return not function.__closure__
    owner = getattr(function, "__self__", None)
    is_of_module = type(function) is BuiltinFunctionType and type(owner) is type(pickle)
    return is_of_module or isinstance(function, type)


# By name, this has the variables that a worker has been sent and has not been able to load.
_unloaded: dict[str, Pickled] = {}


def unpack_batch(message: list[Any]) -> list[Any]:
    """Runs in a worker. Each task is its function and arguments, or else a `Pickled` of those."""
    count, names, variables, deleted, together, apart = message
    for name in deleted:
        pickling.main_variables().pop(name, None)
        _unloaded.pop(name, None)
    _unloaded.update({name: Pickled(data, buffers) for name, data, buffers in variables})
    try:
        for name in filter(_unloaded.__contains__, names):
            value = _unloaded[name].load()
            if name != _SURROUNDINGS:
                pickling.assign(name, value)
            del _unloaded[name]
        own = (Pickled(*each) for each in apart)
        return [call or next(own) for call in Pickled(*together).load()]
    except Exception as error:
        return [(_raise, (error,), {})] * count


def _raise(error: Exception) -> None:
    raise error


def outcome_of_result(result: object, function: Callable[..., object], copy: bool) -> object:
    try:
        payload = encode(result, copy=copy)
    except UnsendableError as error:
        raise error.named("the result", f"of {name_of_function(function)}") from None
    return [False, payload.data, payload.buffers]


def outcome_of_error(error: BaseException, where: str) -> object:
    failure = capture_failure(error, where)
    return [True, failure.data, failure.buffers]


def settle(tasks: list[Task], outcomes: list[Any]) -> None:
    """Finishes the tasks' futures in the driver. An outcome that is an atom is a result."""
    for task, outcome in zip(tasks, outcomes, strict=True):
        if type(outcome) is not list:
            task.future.set_result(outcome)
        elif outcome[0]:
            task.future.set_exception(rebuild_exception(Failure(*outcome[1:])))
        else:
            try:
                result = decode(Payload(*outcome[1:]))
            except Exception as error:
                task.future.set_exception(error)
            else:
                task.future.set_result(result)
