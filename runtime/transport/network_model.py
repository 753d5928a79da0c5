"""The figures that describe a cluster to the simulator."""

import dataclasses
import math
from dataclasses import dataclass


@dataclass(frozen=True)
class NetworkModel:
    """A cluster's figures, in seconds and bytes a second.

    The defaults stand for 100 Gbit/s InfiniBand.
    """

    latency: float = 2e-6
    bandwidth: float = 12e9  # This is a host's, in each direction.
    local_latency: float = 5e-7  # This applies within a host.
    local_bandwidth: float = 8e9  # This is a rank's, within a host.
    overhead: float = 1e-6  # A core spends this long to send or to receive a message.
    large_overhead: float = 15e-6  # This replaces it past 8 kB, or with an array of 2 KiB.
    host_ranks: int = 32
    speed: float = 1.0  # This is a core's speed, as a multiple of this machine's.

    @staticmethod
    def parse(text: str) -> "NetworkModel":
        names = [field.name for field in dataclasses.fields(NetworkModel)]
        figures: dict[str, float] = {}
        if text == "default":
            return NetworkModel()
        for part in text.split(","):
            name, _, value = (each.strip() for each in part.partition("="))
            if name not in names:
                raise ValueError(
                    f"expected 'default', or NAME=NUMBER,… with names among {', '.join(names)}; "
                    f"found {part!r}"
                )
            figures[name] = _figure(name, value)
        return NetworkModel(**figures)  # type: ignore[arg-type]

    def __str__(self) -> str:
        return ",".join(f"{name}={value:g}" for name, value in vars(self).items())


def _figure(name: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if name == "host_ranks":
        is_sound = 1 <= number <= 65_536 and number % 1 == 0
        wanted = "a count of ranks"
    elif name.endswith(("latency", "overhead")):
        is_sound = 0 <= number <= 60
        wanted = "0 to 60 seconds, such as 2e-6"
    else:
        is_sound = number >= 1e-3
        wanted = "a positive number, such as 1.5e9"
    if not is_sound:
        raise ValueError(f"expected {wanted} for {name}, found {text!r}")
    return int(number) if name == "host_ranks" else number
