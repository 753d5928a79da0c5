from distributed import Client
from stencil import CORES, neighbours, now, report, task, trials


def graph_of(name, width, seconds, steps):
    def inputs(step, column):
        columns = [column, *neighbours(column, width)] if step else []
        return [(name, step - 1, each) for each in columns]

    return {
        (name, step, column): (task, seconds, *inputs(step, column))
        for step in range(steps)
        for column in range(width)
    }


if __name__ == "__main__":
    elapsed = []
    with Client(n_workers=CORES, threads_per_worker=1, dashboard_address=None) as client:
        for number, (width, seconds, steps) in enumerate(trials()):
            name = f"graph-{number}"
            graph = graph_of(name, width, seconds, steps)
            began = now()
            client.get(graph, [(name, steps - 1, column) for column in range(width)])
            elapsed.append(now() - began)
    report(elapsed)
