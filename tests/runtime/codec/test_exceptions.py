"""An exception arrives with its class and message, whatever its constructor takes."""

import dataclasses
import json
import subprocess
import threading
import urllib.error
from pathlib import Path
from types import SimpleNamespace

import pytest

from chares.runtime import class_names
from chares.runtime.errors import RemoteError
from chares.runtime.failures import capture_failure, rebuild_exception


class FussyError(KeyError):
    def __init__(self, code, *, handle):
        super().__init__(f"code {code}")
        self.code, self.handle = code, handle


class SlottedError(Exception):
    __slots__ = ("code", "unset")

    def __new__(cls, *, code):
        return super().__new__(cls)

    def __init__(self, *, code):
        self.code = code

    def __str__(self):
        return f"code {self.code}"


@dataclasses.dataclass(frozen=True)
class FrozenError(Exception):
    code: int
    path: Path

    def __str__(self):
        return f"{self.code} at {self.path}, or {self.path!r}"


class DiskError(OSError):
    def __init__(self, disk):
        super().__init__(28, "No space", f"/dev/{disk}")


class Mixin:
    pass


class MixedError(Mixin, ValueError, LookupError):
    pass


class ResponseError(Exception):
    def __init__(self, response):
        self.response = response

    def __str__(self):
        return f"status {self.response.status}"


class BrokenError(Exception):
    def __str__(self):
        raise RuntimeError


def travelled(error):
    return rebuild_exception(capture_failure(error, "a test"))


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(2, "No such file", Path("a.txt")),
        OSError("no number"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
        SyntaxError("bad", ("a.py", 1, 2, "x")),
        SystemExit(3),
        KeyError(Path("a")),
        ValueError(len, threading.Lock()),
        json.JSONDecodeError("Expecting value", "{", 1),
        subprocess.CalledProcessError(3, [Path("ls"), "-l"]),
        urllib.error.URLError(ConnectionRefusedError(111, "refused")),
        FussyError(7, handle=object()),
        SlottedError(code=7),
        FrozenError(7, Path("a")),
        DiskError("sda"),
        MixedError("both"),
        ExceptionGroup("two", [ValueError(1), ExceptionGroup("one", [SlottedError(code=2)])]),
    ],
    ids=lambda error: type(error).__name__,
)
def test_exceptions_keep_their_class_and_message_over_two_hops(error):
    copy = travelled(travelled(error))
    assert (type(copy), str(copy), repr(copy)) == (type(error), str(error), repr(error))
    for name in ("code", "errno", "lineno", "returncode"):
        assert getattr(copy, name, None) == getattr(error, name, None)
    assert isinstance(copy.__cause__, RemoteError)


def test_the_members_of_a_group_can_be_caught():
    caught = []
    try:
        raise travelled(ExceptionGroup("one", [SlottedError(code=2)]))
    except* SlottedError as group:
        caught += group.exceptions
    assert [each.code for each in caught] == [2]


def test_a_message_that_needs_what_cannot_travel_is_kept():
    for status in (404, 500):
        copy = travelled(travelled(ResponseError(SimpleNamespace(status=status))))
        assert isinstance(copy, ResponseError)
        assert (type(copy).__name__, str(copy)) == ("ResponseError", f"status {status}")


def test_a_class_that_the_receiver_lacks_keeps_its_name_and_its_base():
    @dataclasses.dataclass
    class Detail:
        code: int

    class LocalError(LookupError):
        pass

    failure = capture_failure(LocalError(Detail(3)), "a test")
    for cls in (Detail, LocalError):
        del class_names._named[class_names.name_of(cls)]
    copy = rebuild_exception(failure)
    assert isinstance(copy, LookupError)
    assert (type(copy).__name__, str(copy)) == ("LocalError", str(Detail(3)))


def test_an_exception_that_cannot_print_or_that_holds_itself_arrives():
    error = BrokenError()
    error.itself = error
    assert type(travelled(error)) is BrokenError
