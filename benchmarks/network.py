"""Measures latency, bandwidth, all-to-all and parallel writes, and fits the simulator's model.

network.py [FLAGS], with the flags of chares that place a job, such as -n 8 --hosts a:4,b:4.
The files are written under the working directory, which every host must see.
"""

import json
import sys
import tempfile
from pathlib import Path

from harness import chares

LINKS = Path(__file__).parent / "simulation/links.py"
_LARGE, _LARGEST = 1 << 14, 1 << 24


def measure(*flags: str) -> dict:
    with tempfile.TemporaryDirectory(prefix=".chares-network-", dir=Path.cwd()) as folder:
        done = chares("-n", 2, *flags, "--dir", Path(folder, "run"), "run", LINKS, folder)
    return json.loads(done.stdout)


def model_of(figures: dict) -> str:
    """Fits the model to the figures. With one host, the network is taken to be like its memory."""
    model = {name: figures[name] for name in ("overhead", "host_ranks", "speed")}
    links = list(figures["one_way"].values())
    for prefix, times in (("local_", links[0]), ("", links[-1])):
        model[f"{prefix}latency"] = max(times["1"] - 2 * figures["overhead"], 0)
        bandwidth = (_LARGEST - _LARGE) / (times[str(_LARGEST)] - times[str(_LARGE)])
        model[f"{prefix}bandwidth"] = bandwidth
    fixed = times[str(_LARGE)] - _LARGE / bandwidth - model["latency"]
    model["large_overhead"] = max(fixed / 2, figures["overhead"])
    return ",".join(f"{name}={value:.3g}" for name, value in model.items())


def show(figures: dict) -> None:
    for name, times in figures["one_way"].items():
        print(f"| Bytes, to a {name} rank | One way, µs | GB/s |\n|---|---|---|")
        for size, seconds in times.items():
            print(f"| {int(size):,} | {seconds * 1e6:.1f} | {int(size) / seconds / 1e9:.3g} |")
        print()
    print(f"| kB, on {figures['ranks']} ranks | All to all, µs | Each writes a file, µs |")
    print("|---|---|---|")
    for size, seconds in figures["all_to_all"].items():
        print(f"| {int(size) // 1000} | {seconds * 1e6:.1f} | {figures['write'][size] * 1e6:.0f} |")
    print(f"\n--network {model_of(figures)}")


if __name__ == "__main__":
    show(measure(*sys.argv[1:]))
