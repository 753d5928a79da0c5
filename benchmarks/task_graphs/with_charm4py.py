from collections import defaultdict

from charm4py import Array, Chare, Future, charm
from stencil import OUTPUT, neighbours, now, report, task, trials


class Column(Chare):
    def __init__(self, width, seconds, steps):
        self.others = [self.thisProxy[other] for other in neighbours(self.thisIndex[0], width)]
        self.seconds, self.steps, self.step = seconds, steps, 0
        self.inputs = defaultdict(list)

    def start(self, finished):
        self.finished = finished
        for _ in self.others:
            self.take(0, OUTPUT)

    def take(self, step, value):
        self.inputs[step].append(value)
        while len(self.inputs[self.step]) == len(self.others):
            output = task(self.seconds, *self.inputs.pop(self.step))
            self.step += 1
            if self.step == self.steps:
                self.reduce(self.finished)
            else:
                for other in self.others:
                    other.take(self.step, output)


def main(_):
    elapsed = []
    for width, seconds, steps in trials():
        columns, finished = Array(Column, width, args=[width, seconds, steps]), Future()
        charm.awaitCreation(columns)
        began = now()
        columns.start(finished)
        finished.get()
        elapsed.append(now() - began)
    report(elapsed)
    charm.exit()


charm.start(main)
