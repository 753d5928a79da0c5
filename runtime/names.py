"""Names for classes, so that messages and checkpoints can refer to code without holding any."""

import sys
from weakref import WeakValueDictionary

# Reaches classes defined inside functions, which no walk from a module can.
_named: WeakValueDictionary[str, type] = WeakValueDictionary()
_lasting: dict[type, str] = {}
# The names that did not lead to a class when they were first used, as in a class's own definition.
_doubtful: set[str] = set()


class UnknownClassError(LookupError):
    name: str


def name_for_good(cls: type, name: str) -> None:
    """For a class of ours that a checkpoint can hold, so that its module is still free to move."""
    _lasting[cls], _named[name] = name, cls


def name_of(cls: type) -> str:
    name = _lasting.get(cls) or f"{cls.__module__}:{cls.__qualname__}"
    if _named.get(name) is not cls:
        _named[name] = cls
        if _walk_to(name) is not cls:
            _doubtful.add(name)
    return name


def unreachable_names() -> set[str]:
    """Returns the names in use that only this process knows, such as those of local classes."""
    _doubtful.difference_update([name for name in _doubtful if isinstance(_walk_to(name), type)])
    return set(_doubtful)


def find_class(name: str) -> type:
    """The class of that name, if this process has defined it. Nothing is ever imported."""
    found = _named.get(name) or _walk_to(name)
    if not isinstance(found, type):
        error = UnknownClassError(
            f"the class {name} is not defined on this rank; "
            "define or import it at the top level of the program, before chares.run"
        )
        error.name = name
        raise error
    return found


def _walk_to(name: str) -> object:
    module, _, path = name.partition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        # Not getattr: a module's __getattr__ may import.
        found = getattr(found, "__dict__", {}).get(part)
    return found
