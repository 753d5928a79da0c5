from collections import defaultdict

from stencil import OUTPUT, neighbours, now, report, task, trials

import chares


class Column(chares.Chare):
    def __init__(self, width, seconds, steps):
        columns = chares.array_of(self.proxy)
        self.others = [columns[other] for other in neighbours(self.index, width)]
        self.seconds, self.steps, self.step = seconds, steps, 0
        self.inputs = defaultdict(list)

    def start(self, main):
        self.main = main
        for _ in self.others:
            self.take(0, OUTPUT)

    def take(self, step, value):
        self.inputs[step].append(value)
        while len(self.inputs[self.step]) == len(self.others):
            output = task(self.seconds, *self.inputs.pop(self.step))
            self.step += 1
            if self.step == self.steps:
                self.main.finish.send()
            else:
                for other in self.others:
                    other.take.send(self.step, output)


class Main(chares.Chare):
    async def main(self):
        elapsed = []
        for width, seconds, steps in trials():
            columns, self.running = chares.create_array(Column, width, width, seconds, steps), width
            await chares.drain(columns)
            began = now()
            columns.start.send(self.proxy)
            await chares.until(lambda: not self.running)
            elapsed.append(now() - began)
        report(elapsed)

    def finish(self):
        self.running -= 1


chares.run(Main)
