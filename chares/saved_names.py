"""Lets a class be renamed or moved without breaking the checkpoints that hold it."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from chares.runtime import class_names
from chares.runtime.placement import rules

ClassT = TypeVar("ClassT", bound=type)


def saved_as(name: str) -> Callable[[ClassT], ClassT]:
    """Decorates a chare, dataclass or named tuple, which is then saved under this name.

    Without it, a class is saved as `module:QualifiedName`. Subclasses do not inherit the name.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f'saved_as takes a name, as in @chares.saved_as("Cell.v1"); found {name!r}')

    def decorate(cls: ClassT) -> ClassT:
        rule = rules.get(class_names.name_of(cls))
        class_names.set_saved_name(cls, name)
        for each in (name, *class_names.aliases_of(name)):
            rules.pop(each, None)
            if rule is not None:
                rules[each] = rule
        return cls

    return decorate


def saved_alias(old_name: str, name: str, attributes: Mapping[str, str] = {}) -> None:
    """Reads what was saved as `old_name` into the class that is now saved as `name`.

    `attributes` maps the old names of its attributes to the new. The class need not exist yet.
    """
    if not (isinstance(old_name, str) and isinstance(name, str)):
        raise TypeError(f"saved_alias takes two names; found {old_name!r} and {name!r}")
    class_names.add_alias(old_name, name, attributes)
    if name in rules:
        rules[old_name] = rules[name]
