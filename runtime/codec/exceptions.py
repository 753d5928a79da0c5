"""Takes an exception apart into values that can be sent, and makes it again on another rank.

None of the class's own constructors is called, since those may take anything.
"""

import contextlib
import reprlib
from collections.abc import Callable, Iterator
from types import MemberDescriptorType
from typing import Any

from chares.runtime.class_names import UnknownClassError, find_class, name_of
from chares.runtime.codec import Payload, UnsendableError, decode, encode
from chares.runtime.codec.instances import RestoreError, native_base

# These are the forms in which an argument or an attribute can travel.
# A checkpoint holds all but the first, so their numbers never change.
_ENCODED, _EXCEPTION, _EXCEPTIONS, _TEXT, _VALUE = range(5)
# An exception may hold others, and even itself. Past this depth they travel as text.
_MOST_LEVELS = 8
# A stand-in class keeps its name here, since `name_of` would give it the real class's place.
_STANDS_FOR = "_chares_stands_for"

_being_packed: list[int] = []


class UnsendableValue(str):
    """Replaces a value that cannot be sent, and prints as that value did."""

    shown: str

    def __repr__(self) -> str:
        return self.shown


def message_of(error: BaseException) -> str:
    return _safely(str, error)


def value_parts(error: BaseException) -> list[Any]:
    """Takes apart an exception that is an argument, a result or in a state, and was not raised."""
    return parts_of(error, is_value=True)


def parts_of(error: BaseException, level: int = 0, is_value: bool = False) -> list[Any]:
    if not level and id(error) in _being_packed:
        raise ValueError("it holds itself")
    classes = [
        vars(cls).get(_STANDS_FOR) or name_of(cls)
        for cls in type(error).__mro__
        if issubclass(cls, BaseException)
    ]
    _being_packed.append(id(error))
    try:
        arguments = [_pack(each, level, is_value) for each in error.args]
        attributes = {name: _pack(value, level, is_value) for name, value in _attributes(error)}
    finally:
        _being_packed.remove(id(error))
    return [classes, message_of(error), arguments, attributes]


def exception_from(parts: list[Any], is_trusted: bool = True) -> BaseException:
    """Rebuilds an exception, with its message and every base class that this rank knows."""
    names, message, packed_arguments, packed_attributes = parts
    arguments = tuple(_unpack(each, is_trusted) for each in packed_arguments)
    attributes = {name: _unpack(each, is_trusted) for name, each in packed_attributes.items()}
    for cls in _known(names):
        with contextlib.suppress(Exception):
            error = _make(cls, arguments, attributes)
            if name_of(cls) == names[0] and message_of(error) == message:
                return error
        # The class is missing here, or its message depends on something that could not travel.
        with contextlib.suppress(Exception):
            return _make(_stand_in(cls, names[0], message), arguments, attributes)
    return BaseException(message)


def _attributes(error: BaseException) -> Iterator[tuple[str, object]]:
    """Yields an exception's attributes, slots and built-in fields, such as an OSError's file."""
    for cls in type(error).__mro__:
        for name, member in vars(cls).items():
            # An AttributeError's `obj` is the whole object that lacked the attribute.
            is_wanted = not name.startswith("__") and (cls, name) != (AttributeError, "obj")
            if type(member) is MemberDescriptorType and is_wanted:
                with contextlib.suppress(AttributeError):
                    # A built-in field that was never set reads as None, but prints otherwise.
                    if (value := member.__get__(error)) is not None or cls.__module__ != "builtins":
                        yield name, value
    yield from vars(error).items()


def _pack(value: object, level: int, is_value: bool) -> list[Any]:
    if level < _MOST_LEVELS:
        if isinstance(value, BaseException):
            return [_EXCEPTION, parts_of(value, level + 1, is_value)]
        is_sequence = isinstance(value, list | tuple) and type(value) in (list, tuple)
        items: Any = value if is_sequence else ()
        if items and all(isinstance(each, BaseException) for each in items):
            return [_EXCEPTIONS, type(items)(parts_of(each, level + 1, is_value) for each in items)]
    try:
        payload = encode(value, copy=False)
    except UnsendableError:
        return [_TEXT, _safely(str, value), _safely(repr, value)]
    if is_value:
        return [_VALUE, value]
    # It is decoded on its own, since the receiver may lack a class that it holds.
    return [_ENCODED, payload.data, payload.buffers, _safely(reprlib.repr, value)]


def _unpack(packed: list[Any], is_trusted: bool) -> object:
    if packed[0] == _VALUE:
        return packed[1]
    if packed[0] == _EXCEPTION:
        return exception_from(packed[1], is_trusted)
    if packed[0] == _EXCEPTIONS:
        errors = [exception_from(each, is_trusted) for each in packed[1]]
        return tuple(errors) if type(packed[1]) is tuple else errors
    if packed[0] == _ENCODED and is_trusted:
        with contextlib.suppress(UnknownClassError, RestoreError):
            return decode(Payload(packed[1], packed[2]))
    text = UnsendableValue(packed[1] if packed[0] == _TEXT else packed[-1])
    text.shown = packed[-1]
    return text


def _known(names: list[str]) -> Iterator[type[BaseException]]:
    for name in names:
        with contextlib.suppress(UnknownClassError):
            cls = find_class(name)
            if issubclass(cls, BaseException):
                yield cls


def _make(cls: type[BaseException], arguments: Any, attributes: dict[str, Any]) -> BaseException:
    make: Any = native_base(cls).__new__
    if issubclass(cls, BaseExceptionGroup):
        error: BaseException = make(cls, attributes["message"], attributes["exceptions"])
    else:
        error = make(cls)
    object.__setattr__(error, "args", arguments)
    for name, value in attributes.items():
        member = getattr(cls, name, None)
        if type(member) is not MemberDescriptorType:
            vars(error)[name] = value
        else:
            with contextlib.suppress(AttributeError, TypeError):  # Some fields are read-only.
                member.__set__(error, value)
    return error


def _stand_in(base: type[BaseException], name: str, message: str) -> type[BaseException]:
    module, _, path = name.partition(":")
    body = {"__module__": module, "__qualname__": path, _STANDS_FOR: name}
    return type(path.rpartition(".")[2], (base,), body | {"__str__": lambda _: message})


def _safely(show: Callable[[Any], str], value: object) -> str:
    try:
        return show(value)
    except Exception:
        return f"<{type(value).__name__}>"
