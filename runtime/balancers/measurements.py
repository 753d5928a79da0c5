"""Turns what the ranks have measured into the input of a balancer, or of a group's leader."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chares.runtime.balancers.graph import summed
from chares.runtime.balancers.loads import Doubles, Loads, Longs
from chares.runtime.balancers.shares import find
from chares.runtime.keys import hash_of, sorted_keys
from chares.runtime.placement import Address

# Ranks with this share of the fastest's speed count as equal to it.
_SAME_SPEED = 0.7


class Measurement(NamedTuple):
    """One rank's figures. The first two have an entry for each of its chares that can move."""

    addresses: Sequence[Address]
    seconds: Doubles
    fixed: float
    rate: float  # This is how fast its core is,
    share: float  # and this is how much of that core it gets.
    names: Longs  # These are the chares' names. This and the rest are empty if traffic is ignored.
    edges: Longs  # Its rows are the senders' names, the receivers' names and the receivers' ranks.
    sent: Doubles


def chare_name(address: Address) -> int:
    """Returns a number for a chare, on which all ranks agree. A clash could only blur a plan."""
    return hash_of(address) >> 1


def raw_speeds(measurements: Sequence[Measurement], hosts: Longs) -> Doubles:
    """Returns each rank's speed, in the units of its rate.

    Each host is given its best rate. Its cores differ only for moments, as when a virtual machine's
    neighbour wakes.
    """
    best = np.zeros(hosts.max() + 1)
    np.maximum.at(best, hosts, [each.rate for each in measurements])
    speeds: Doubles = best[hosts] * [each.share for each in measurements]
    return speeds


def relative_speeds(speeds: Doubles, fastest: float) -> Doubles:
    speeds = speeds / fastest
    return np.where(speeds >= _SAME_SPEED, 1, np.maximum(speeds.round(1), 0.1))


def combined(measurements: Sequence[Measurement], hosts: Longs) -> tuple[list[Address], Loads]:
    """Returns the loads of the whole job, and the address of each chare in them."""
    speeds = raw_speeds(measurements, hosts)
    speeds = relative_speeds(speeds, speeds.max())
    ranks = np.repeat(np.arange(len(speeds)), [len(each.seconds) for each in measurements])
    everyone = itertools.chain.from_iterable(each.addresses for each in measurements)
    unsorted = {address: at for at, address in enumerate(everyone)}
    addresses = sorted_keys(unsorted)
    order = np.array([unsorted[address] for address in addresses], np.int64)
    arrays = np.array([number for number, _ in addresses], np.int64)
    indices = np.arange(len(arrays)) - np.searchsorted(arrays, arrays)
    is_integer = np.array([type(index) is int for _, index in addresses], bool)
    indices[is_integer] = [index for _, index in addresses if type(index) is int]
    work = np.concatenate([each.seconds for each in measurements]) * speeds[ranks]
    fixed = speeds * [each.fixed for each in measurements]

    names, senders, receivers, _, sent = traffic_of(measurements)
    names = names[order] if len(names) else names
    senders, receivers = find(names, senders), find(names, receivers)
    known = (senders >= 0) & (receivers >= 0)
    traffic = summed(senders[known], receivers[known], sent[known])
    fields = work[order], ranks[order], arrays, indices, speeds, fixed, *traffic, hosts
    for field in fields:
        field.flags.writeable = False
    return addresses, Loads(*fields)


def traffic_of(measurements: Sequence[Measurement]) -> tuple[Longs, Longs, Longs, Longs, Doubles]:
    """Joins the ranks' names, the three rows of their edges, and their bytes."""
    names = np.concatenate([each.names for each in measurements])
    senders, receivers, ranks = np.concatenate([each.edges for each in measurements], axis=1)
    return names, senders, receivers, ranks, np.concatenate([each.sent for each in measurements])
