"""The command's global flags. They travel in the environment, which every rank inherits."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from chares.runtime.errors import InputError
from chares.runtime.job.isolation import is_isolated

if TYPE_CHECKING:
    from chares.runtime.transport.network_model import NetworkModel

T = TypeVar("T")

MOST_RANKS = 65_536


def parse_ranks(text: str) -> int:
    if not text.isdecimal() or len(text) > 9 or not 1 <= int(text) <= MOST_RANKS:
        raise ValueError(
            f"expected a whole number of at least 1 and at most {MOST_RANKS:,}, found {text!r}"
        )
    return int(text)


def parse_seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise ValueError(f"expected a number of seconds, such as 0 or 2.5, found {text!r}")
    return float(text)


def parse_timeout(text: str) -> float:
    if parse_seconds(text) < 1:
        raise ValueError(f"expected at least 1 second, found {text!r}")
    return float(text)


def parse_seed(text: str) -> int:
    if not text.isdecimal() or len(text) > 20:
        raise ValueError(f"expected a seed, such as 0 or 7, found {text!r}")
    return int(text)


def parse_network(text: str) -> "NetworkModel":
    from chares.runtime.transport.network_model import NetworkModel

    return NetworkModel.parse(text)


def _parse_switch(text: str) -> bool:
    if text.lower() not in ("0", "1", "false", "true"):
        raise ValueError(f"expected 1 or 0, found {text!r}")
    return text.lower() in ("1", "true")


def _parse_start(text: str) -> str:
    if text not in ("fresh", "resume"):
        raise ValueError(f"expected 'fresh' or 'resume', found {text!r}")
    return text


class JobSettings(NamedTuple):
    """The global flags, each of which is None unless it was given."""

    ranks: int | None = None
    dir: Path | None = None
    checkpoint_every: float | None = None
    start: str | None = None
    balance_every: float | None = None
    time_limit: float | None = None
    timeout: float | None = None
    hosts: str | None = None
    hostfile: Path | None = None
    mpi: str | None = None
    trace: bool | None = None
    simulate: int | None = None  # This is the seed.
    network: "NetworkModel | None" = None
    dir_link: Path | None = None

    @property
    def is_simulated(self) -> bool:
        return self.simulate is not None or self.network is not None

    @property
    def asks_for_ranks(self) -> bool:
        return bool(self.ranks or self.hosts or self.hostfile)

    @staticmethod
    def read() -> "JobSettings":
        if is_isolated():  # Which MPI to use is a fact about the machine, and changes no result.
            return JobSettings(time_limit=0, mpi=_variable("CHARES_MPI", str))
        return JobSettings(
            _variable("CHARES_RANKS", parse_ranks),
            _variable("CHARES_DIR", lambda text: Path(text).absolute()),
            _variable("CHARES_CHECKPOINT_EVERY", parse_seconds),
            _variable("CHARES_START", _parse_start),
            _variable("CHARES_BALANCE_EVERY", parse_seconds),
            _variable("CHARES_TIME_LIMIT", parse_seconds),
            _variable("CHARES_TIMEOUT", parse_timeout),
            _variable("CHARES_HOSTS", str),
            _variable("CHARES_HOSTFILE", Path),
            _variable("CHARES_MPI", str),
            _variable("CHARES_TRACE", _parse_switch),
            _variable("CHARES_SIMULATE", parse_seed),
            _variable("CHARES_NETWORK", parse_network),
            _variable("CHARES_DIR_LINK", lambda text: Path(text).absolute()),
        )

    def export(self) -> None:
        for name, value in self._asdict().items():
            if value is not None:
                text = f"{value:f}" if isinstance(value, float) else str(value)
                os.environ[f"CHARES_{name.upper()}"] = text


def is_setting(variable: str) -> bool:
    return variable in (f"CHARES_{name.upper()}" for name in JobSettings._fields)


def _variable(name: str, parse: Callable[[str], T]) -> T | None:
    text = os.environ.get(name)
    try:
        return parse(text) if text else None
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
