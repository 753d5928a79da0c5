"""The smallest program: chares -n 2 run docs/examples/hello.py"""

import chares


class Greeter(chares.Chare):
    def greet(self, name: str) -> str:
        return f"Hello, {name}, from element {self.index} on rank {chares.rank()}"


class Main(chares.Chare):
    async def main(self) -> None:
        greeters = chares.create_array(Greeter, 4)
        for line in await greeters.greet("world"):
            print(line)


if __name__ == "__main__":
    chares.run(Main)
