"""Gives classes names, so that messages and checkpoints can refer to code without holding any."""

import sys
from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

# This table also finds the classes defined inside functions, which no module's attributes lead to.
_named: WeakValueDictionary[str, type] = WeakValueDictionary()
_saved_names: dict[type, str] = {}
# Each name that checkpoints once used leads to the name that its class is saved under now.
_aliases: dict[str, str] = {}
# By a class's name, this maps the old names of its attributes to the present ones.
_new_attributes: dict[str, dict[str, str]] = {}
# These names did not lead to a class when they were first used, as during the class's own
# definition.
_maybe_unreachable: set[str] = set()


class UnknownClassError(LookupError):
    """A message or a checkpoint names code that this process has not defined, or registered."""

    def __init__(self, name: str, noun: str = "class", *, is_unregistered: bool = False) -> None:
        verb, remedy = ("defined", "define or import it")
        if is_unregistered:
            verb, remedy = "registered", "call chares.register for it"
        super().__init__(
            f"the {noun} {name} is not {verb} on this rank; {remedy} at the top level of the "
            "program, before chares.run"
        )
        self.name, self.noun, self.is_unregistered = name, noun, is_unregistered


def set_saved_name(cls: type, name: str) -> None:
    """Names a class apart from where it is defined, so that it is free to move."""
    other = _named.get(name)
    if other in _saved_names and _path_of(other) != _path_of(cls):
        raise ValueError(f"{_path_of(other)} is saved as {name!r}, so {_path_of(cls)} cannot be")
    _saved_names[cls], _named[name] = name, cls
    if "<locals>" in cls.__qualname__:
        _maybe_unreachable.add(name)


def has_saved_name(cls: type) -> bool:
    return cls in _saved_names


def add_alias(old_name: str, name: str, attributes: Mapping[str, str]) -> None:
    if old_name != name:
        _aliases[old_name] = name
    if attributes:
        _new_attributes.setdefault(name, {}).update(attributes)


def alias_arguments() -> list[tuple[str, str, dict[str, str]]]:
    """Returns the arguments of the calls of `add_alias` that would give another process ours."""
    renamed = [(name, name, attributes) for name, attributes in _new_attributes.items()]
    return [*((old, new, {}) for old, new in _aliases.items()), *renamed]


def aliases_of(name: str) -> list[str]:
    return [old for old, new in _aliases.items() if new == name]


def present_name(name: str) -> str:
    return _aliases.get(name, name)


def with_present_names(cls: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """Renames the saved attributes that the class has renamed since."""
    renamed = _new_attributes.get(name_of(cls)) if _new_attributes else None
    if renamed and not renamed.keys().isdisjoint(attributes):
        return {renamed.get(name, name): value for name, value in attributes.items()}
    return attributes


def name_of(cls: type) -> str:
    name = _saved_names.get(cls) or _path_of(cls)
    if _named.get(name) is not cls:
        _named[name] = cls
        if walk_to(name) is not cls:
            _maybe_unreachable.add(name)
    return name


def short_name(name: str) -> str:
    """Returns the name by which a message to the user calls the class."""
    if (cls := _named.get(present_name(name))) is not None:
        return cls.__name__
    return name.rpartition(":")[2].rpartition(".")[2] if ":" in name else name


def unreachable_names() -> set[str]:
    """Returns the names in use that only this process knows, such as those of local classes."""
    _maybe_unreachable.difference_update(
        [name for name in _maybe_unreachable if isinstance(walk_to(name), type)]
    )
    return set(_maybe_unreachable)


def find_class(name: str) -> type:
    """Returns the class of that name, if this process has defined it. Nothing is ever imported."""
    name = _aliases.get(name, name)
    found = _named.get(name) or walk_to(name)
    if not isinstance(found, type):
        raise UnknownClassError(name)
    return found


def _path_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def walk_to(name: str) -> object:
    """Returns whatever `module:qualified name` leads to, or None."""
    module, _, path = name.partition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        # `getattr` would run a module's `__getattr__`, which may import.
        found = getattr(found, "__dict__", {}).get(part)
    return found
