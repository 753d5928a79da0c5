"""Finds the shortest tour of some cities by branch and bound, with bounds as priorities.

chares -n 2 run docs/examples/salesman.py [CITIES]

The most promising paths are extended first on every rank, so the search does little more work than
a serial best-first one. Kill it, and run it again on any number of ranks: it finds the same tour.
"""

import contextlib
import math
import random
import sys

import chares

SEARCHERS = 16
ROUND_SECONDS = 0.5  # Between rounds, the searchers can be moved and saved.


def distances_between(cities):
    dice = random.Random(1)
    places = [(dice.uniform(0, 1000), dice.uniform(0, 1000)) for _ in range(cities)]
    return [[round(math.dist(one, other)) for other in places] for one in places]


def branches(distances, path, length):
    """Yields each longer path with its length, and a bound that no tour through it can beat."""
    unvisited = [city for city in range(len(distances)) if city not in path]
    # The rest of a tour spans the unvisited cities, so it is no shorter than their minimum tree.
    tree, gaps = 0, {city: distances[unvisited[0]][city] for city in unvisited[1:]}
    while gaps:
        nearest = min(gaps, key=gaps.get)
        tree += gaps.pop(nearest)
        gaps = {city: min(gap, distances[nearest][city]) for city, gap in gaps.items()}
    for city in unvisited:
        longer = length + distances[path[-1]][city]
        home = min(distances[each][0] for each in unvisited if each != city or not unvisited[1:])
        yield longer + tree + home, (*path, city), longer


class Searcher(chares.Chare):
    def __init__(self, distances):
        self.distances, self.searchers = distances, chares.array_of(self.proxy)
        self.best = (math.inf, ())
        self.is_paused, self.expanded = True, 0
        self.put_aside = [(1, (0,), 0)] if self.index == 0 else []

    def hand_on(self, bound, path, length):
        searcher = self.searchers[hash(path) % SEARCHERS]
        searcher.expand.options(priority=bound).send(bound, path, length)

    def expand(self, bound, path, length):
        if bound > self.best[0]:
            return
        if self.is_paused:
            self.put_aside.append((bound, path, length))
            return
        self.expanded += 1
        for branch in branches(self.distances, path, length):
            if branch[0] > self.best[0]:
                continue
            if len(branch[1]) < len(self.distances):
                self.hand_on(*branch)
            else:  # A call with no priority has 0, and so overtakes all the paths.
                self.searchers.note_tour.send(branch[:2])

    def note_tour(self, tour):
        self.best = min(self.best, tour)

    def pause(self):
        self.is_paused = True

    def resume(self):
        paths, self.put_aside, self.is_paused = self.put_aside, [], False
        for each in sorted(paths):
            self.hand_on(*each)
        return len(paths)

    def report(self):
        return self.best, self.expanded


class Main(chares.Chare):
    def __init__(self):
        distances = distances_between(int(sys.argv[1]) if sys.argv[1:] else 22)
        self.searchers = chares.create_array(Searcher, SEARCHERS, distances)

    async def main(self):
        while await self.searchers.resume.reduce(chares.SUM):
            with contextlib.suppress(TimeoutError):
                await chares.quiescence(timeout=ROUND_SECONDS)
            await self.searchers.pause()
            await chares.quiescence()
            await chares.balance()
            await chares.checkpoint(every_seconds=1)
        tours, expanded = zip(*await self.searchers.report(), strict=True)
        print(f"{sum(expanded)} paths expanded")
        print(f"length {tours[0][0]}:", *tours[0][1])


if __name__ == "__main__":
    chares.run(Main)
