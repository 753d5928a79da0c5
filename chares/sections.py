"""Sections, which are any chares that are called as one. An array's slice is one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from chares.proxy_methods import checked_priority, name_of_reducer
from chares.runtime import run_scope, scheduler
from chares.runtime.chare_base import class_of
from chares.runtime.class_names import set_saved_name
from chares.runtime.collective_steps import CollectiveChare, in_step
from chares.runtime.futures import Future
from chares.runtime.marshalling import Arguments, PendingArguments, pack_arguments
from chares.runtime.multicast import Member
from chares.runtime.plain_values import plain_copies
from chares.runtime.reductions import COLLECT

# Up to this many members, it is quicker to copy a small array for each than to encode it once.
_MOST_COPIES = 256


@dataclass(frozen=True, repr=False)
class Section:
    """Some chares in an order. As on a proxy, the attributes are their methods."""

    _chares_elements: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self._chares_elements)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._chares_elements)

    def __getitem__(self, key: int | slice) -> Any:
        if not (isinstance(key, slice) or hasattr(key, "__index__")):
            raise TypeError(
                f"a section of chares is flat, so it takes one whole number or slice, not {key!r}; "
                "index the array itself for anything else"
            )
        found = self._chares_elements[key]
        return Section(found) if isinstance(key, slice) else found

    def __getattr__(self, name: str) -> "SectionMethod":
        if name.startswith("_"):
            raise AttributeError(f"{name} is private, so a section cannot call it")
        for element in _one_of_each_class(self._chares_elements).values():
            getattr(element, name)  # It raises if the class has no such method.
        return SectionMethod(self._chares_elements, name)

    def __repr__(self) -> str:
        return f"<section of {len(self)} chares>"


@dataclass(frozen=True, repr=False)
class SectionMethod:
    """One method of every member of a section."""

    _proxies: tuple[Any, ...]
    _name: str
    _priority: float = 0

    def __call__(self, /, *args: Any, **kwargs: Any) -> Future:
        """Gives a list of the results, in the members' order."""
        if not self._proxies:
            return scheduler.current().gather([])
        return self._call(args, kwargs, COLLECT)

    def send(self, /, *args: Any, **kwargs: Any) -> None:
        if members := self._members():
            may_copy = not (kwargs or self._priority or len(members) > _MOST_COPIES)
            plain = plain_copies(args, False) if may_copy else None
            self._send(members, plain or self._packed(members, args, kwargs), None, None)

    def reduce(self, reducer: Any, /, *args: Any, **kwargs: Any) -> Future:
        """Combines the results as an array of this many elements would."""
        name = name_of_reducer(reducer)
        if not self._proxies:
            raise ValueError("cannot reduce over an empty section")
        return self._call(args, kwargs, name)

    def options(self, *, priority: float = 0) -> "SectionMethod":
        return replace(self, _priority=checked_priority(priority))

    def __repr__(self) -> str:
        return f"<method {self._name} of {len(self._proxies)} chares>"

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], reducer: str) -> Future:
        members = self._members()
        here, target = scheduler.current(), (members[0][0], None, self._name)
        arguments = self._packed(members, args, kwargs)
        if any(has_steps for _, _, has_steps in members):
            step, _ = here.steps.begin_call(target, here.runner.task, here.runner.chare)
            arguments = in_step(step, arguments, target)
        token = next(here.replies.tokens)
        self._send(members, arguments, token, reducer)
        future = here.replies.expected[token] = Future(target)
        future.work = partial(here.cancellation.stop_section_call, members, token)
        return future

    def _members(self) -> list[Member]:
        if self._name.startswith("_"):
            raise AttributeError(f"{self._name} is private, so a section cannot call it")
        has_steps = {}
        for cls, proxy in _one_of_each_class(self._proxies).items():
            if cls._chares_run is not run_scope.latest or not run_scope.latest.scheduler:
                cls._chares_run.refuse_call(f"{proxy._chares_collection.label()}.{self._name}")
            has_steps[cls] = issubclass(class_of(proxy._chares_collection), CollectiveChare)
        return [(x._chares_collection, x._chares_index, has_steps[type(x)]) for x in self._proxies]

    def _packed(self, members: list[Member], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return pack_arguments((members[0][0], None, self._name), args, kwargs, may_wait=True)

    def _send(
        self, members: list[Member], arguments: Arguments, token: int | None, reducer: str | None
    ) -> None:
        here = scheduler.current()
        here.note_call((members[0][0], None, self._name))

        def leave(method: str, ready: Arguments) -> None:
            here.multicast.send_to_section(members, method, ready, token, reducer, self._priority)

        if type(arguments) is PendingArguments or here.deferred.latest:
            targets = [(collection, index, self._name) for collection, index, _ in members]
            if type(arguments) is PendingArguments or any(map(here.deferred.earlier_than, targets)):
                here.deferred.add(targets, arguments, token, leave)
                return
        leave(self._name, arguments)


def _one_of_each_class(proxies: tuple[Any, ...]) -> dict[Any, Any]:
    return dict(zip(map(type, proxies), proxies, strict=True))


set_saved_name(Section, "chares:Slice")
set_saved_name(SectionMethod, "chares:SliceMethod")
