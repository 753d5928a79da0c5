"""Counts the ways to place queens on a board, in a search that ends by quiescence.

chares -n 2 run docs/examples/queens.py [SIZE]

Nobody knows how many branches there will be, and none of them replies.
"""

import sys
from collections.abc import Iterator

import chares

SIZE = int(sys.argv[1]) if sys.argv[1:] else 10
SHARED_ROWS = 3  # deeper than this, a branch is too small to be worth a chare


def extensions(queens: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    row = len(queens)
    for column in range(SIZE):
        if all(abs(column - other) not in (0, row - at) for at, other in enumerate(queens)):
            yield (*queens, column)


def solutions(queens: tuple[int, ...]) -> int:
    return 1 if len(queens) == SIZE else sum(map(solutions, extensions(queens)))


class Branch(chares.Chare):
    def __init__(self, queens: tuple[int, ...], main) -> None:
        if len(queens) < min(SHARED_ROWS, SIZE):
            for longer in extensions(queens):
                chares.create(Branch, longer, main)
        else:
            main.add.send(solutions(queens))
        chares.destroy(self.proxy)


class Main(chares.Chare):
    total = 0

    def add(self, count: int) -> None:
        self.total += count

    async def main(self) -> None:
        chares.create(Branch, (), self.proxy)
        await chares.quiescence()
        print(f"{self.total} ways to place {SIZE} queens")


if __name__ == "__main__":
    chares.run(Main)
