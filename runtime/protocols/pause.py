"""Divides the calls that wait in a pause between the chares that stay and those that leave."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from chares.runtime.keys import Index
from chares.runtime.records import BROADCAST, CALL, Record, narrowed


def split_held_calls(
    held: list[Record],
    leaving: Mapping[int, Mapping[Index, int]],
    members: Mapping[int, Iterable[Index]],
) -> tuple[list[Record], dict[int, list[Record]]]:
    """Returns the records that stay and those to send to each rank, all in their order.

    `leaving` has a key for each collection in which any chare is moving. Its value has the new rank
    of each element that leaves this rank. A waiting broadcast to such a collection is narrowed to
    the elements that are here now. Otherwise an element that arrives would run it twice, and one
    that leaves would never run it.
    """
    staying: list[Record] = []
    shipped: defaultdict[int, list[Record]] = defaultdict(list)
    for record in held:
        if record[0] not in (CALL, BROADCAST) or record[1] not in leaving:
            staying.append(record)
            continue
        ranks = leaving[record[1]]
        if record[0] == CALL:
            index = record[2]
            if index in ranks:
                shipped[ranks[index]].append(record)
            else:
                staying.append(record)
            continue
        parts: defaultdict[int | None, list[int]] = defaultdict(list)
        for index in record[2] or members[record[1]]:
            parts[ranks.get(index)].append(index)
        for rank, indices in parts.items():
            destination = staying if rank is None else shipped[rank]
            destination.append(narrowed(record, tuple(indices)))
    return staying, shipped
