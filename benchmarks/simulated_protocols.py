"""Times the real protocols on up to 1,024 simulated ranks: simulated_protocols.py [MODEL]"""

import sys
from statistics import median

from simulation.stage import RANKS, busiest, frames, plot, run, spend

import chares
from chares.runtime.job.rank import current
from chares.runtime.services.pause import while_paused
from chares.runtime.transport.network_model import NetworkModel

REPEATS = 15
heard_at: list[float] = []  # The simulated ranks share this process.


class Member(chares.Chare):
    def hear(self):
        heard_at.append(chares.clock())

    async def one_at(self, moment):
        await chares.sleep(moment - chares.clock())
        return 1

    def work(self):
        spend(0.03 if self.index < 2 * chares.rank_count() else 0.01)


async def nothing():
    pass


async def broadcast(group):
    began = chares.clock()
    heard_at.clear()
    group.hear.send()
    await chares.sleep(0.01)
    assert len(heard_at) == len(group)
    return max(heard_at) - began


async def reduction(group):
    """Times a reduction whose values are all given at one moment.

    Its count of messages includes the broadcast that asks for them.
    """
    moment = chares.clock() + 0.01
    assert await group.one_at.reduce(chares.SUM, moment) == len(group)
    return chares.clock() - moment


async def timed(awaitable):
    began = chares.clock()
    await awaitable
    return chares.clock() - began


async def pause(_):
    service = current().quiescence
    return await timed(service.spawn(while_paused(service, nothing), "a pause"))


async def migration(_):
    [chare] = chares.create_array(Member, 1)
    await chare.hear()
    await chares.sleep(0.01)
    return await timed(chares.migrate(chare, chares.rank_count() - 1))


async def skewed_balance(_):
    array = chares.create_array(Member, 4 * chares.rank_count())
    await array.work.reduce(chares.ANY)
    seconds = await timed(moved := chares.balance())
    assert await moved
    await chares.destroy(array)
    return seconds


OPERATIONS = {
    "Broadcast": broadcast,
    "Reduction": reduction,
    "Quiescence, which is two waves": lambda _: timed(chares.quiescence()),
    "Pause": pause,
    "Balance that finds no need": lambda _: timed(chares.balance()),
    "Migration of one chare": migration,
    "Balance that moves chares on every rank": skewed_balance,
}


async def measure():
    group, figures = chares.create_group(Member), []
    for operation in OPERATIONS.values():
        samples = []
        for _ in range(1 if operation is skewed_balance else REPEATS):
            await chares.quiescence()
            before = frames()
            await chares.sleep(0.01)
            # This clears the load of the benchmark's own bookkeeping.
            current().load_balancing.clear()
            samples.append((await operation(group), busiest(before)))
        figures.append([median(each) for each in zip(*samples, strict=True)])
    return figures


def main() -> None:
    model = NetworkModel.parse(sys.argv[1]) if sys.argv[1:] else NetworkModel()
    columns = [run(measure, ranks, model) for ranks in RANKS]
    print(f"| Ranks | {' | '.join(f'{each:,}' for each in RANKS)} |\n|---|{'---|' * len(RANKS)}")
    rows = dict(zip(OPERATIONS, zip(*columns, strict=True), strict=True))
    curves = {name: [seconds * 1e6 for seconds, _ in rows[name]] for name in [*rows][:4]}
    plot("simulated-protocols", "µs", curves, logarithmic=False)
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(f'{x * 1e6:,.0f} ({y})' for x, y in cells)} |")


if __name__ == "__main__":
    main()
