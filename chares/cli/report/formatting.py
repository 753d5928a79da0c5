"""Formats numbers, times and sizes for the report."""

from datetime import datetime


def figure(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)


def span(seconds: float) -> str:
    return _scaled(seconds, {"h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6})


def size(number: float) -> str:
    return _scaled(number, {"TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1})


def moment(unix_time: float) -> str:
    return f"{datetime.fromtimestamp(unix_time).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def ranks(first: int, band: int, total: int) -> str:
    last = min(first + band, total) - 1
    return str(first) if last == first else f"{first} to {last}"


def _scaled(number: float, units: dict[str, float]) -> str:
    name = next((name for name, unit in units.items() if number >= unit), [*units][-1])
    return f"{float(f'{number / units[name]:.3g}'):g} {name}"
