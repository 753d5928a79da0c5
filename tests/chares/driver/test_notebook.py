"""Cells that run in a real Jupyter kernel."""

import os
import re
import textwrap
from typing import NamedTuple

import pytest
from jupyter_client.manager import KernelManager


class Cell(NamedTuple):
    out: str
    err: str
    shown: dict
    error: str


@pytest.fixture
def cell(shell, tmp_path):
    """Runs a cell. With `interrupt_at`, it presses Stop once that text has been shown."""
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    # Under pytest's variable, the kernel would not behave as a user's does.
    hidden = "CHARES_DIR", "PYTEST_CURRENT_TEST"
    variables = {x: y for x, y in os.environ.items() if x not in hidden}
    variables |= {"TEST_TAG": shell.tag, "IPYTHONDIR": str(tmp_path / "ipython")}
    manager.start_kernel(cwd=tmp_path, env=variables)
    (client := manager.client()).start_channels()
    client.wait_for_ready(60)

    def run(source, interrupt_at=None):
        streams, shown, errors = {"stdout": "", "stderr": ""}, {}, []

        def note(message):
            nonlocal interrupt_at
            content = message["content"]
            if message["msg_type"] == "stream":
                streams[content["name"]] += content["text"]
            elif message["msg_type"] == "error":
                errors.append(re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"])))
            shown.update(content.get("data", {}))
            if interrupt_at and interrupt_at in streams["stderr"]:
                interrupt_at = manager.interrupt_kernel()

        client.execute_interactive(textwrap.dedent(source), output_hook=note, timeout=90)
        return Cell(streams["stdout"], streams["stderr"], shown, "".join(errors))

    yield run
    client.stop_channels()
    manager.shutdown_kernel()
    shell.expect_none_left()


def test_a_chare_in_a_cell_runs_on_two_ranks_and_an_interrupt_stops_it_at_a_checkpoint(
    cell, tmp_path
):
    program = """
        import chares, os
        WORD = "rank"
        class Cell(chares.Chare):
            def where(self):
                return f"{WORD} {chares.rank()}"
        class Main(chares.Chare):
            def __init__(self):
                self.cells, self.steps = chares.create_array(Cell, 2), 0
            async def main(self):
                print("resumed" if self.steps else "began")
                with chares.progress("relax", 1000) as update:
                    while not os.path.exists("end"):
                        self.steps += 1
                        await chares.checkpoint(1000)
                        update(self.steps)
                        await chares.sleep(0.01)
                return await self.cells.where()
    """
    cell(program)
    stopped = cell("chares.run(Main, ranks=2)", interrupt_at="\rrelax: ░")
    assert stopped.out == "began\n"
    assert "Stopped at checkpoint 1" in stopped.err
    assert "\rStopping at the next checkpoint" in stopped.err  # The bar is erased first.
    ended = cell("chares.run(Main, ranks=2, resumable=False)", interrupt_at="\rrelax: ░")
    assert "KeyboardInterrupt" in ended.error
    (tmp_path / "end").touch()
    for old, new, name in [("{WORD} ", "{WORD}: ", "Cell.where"), ('"rank"', '"host"', "WORD")]:
        cell(program.replace(old, new))
        refusal = cell("chares.run(Main, ranks=2)").error
        assert f"{name} changed since the checkpoint" in refusal
        assert "chares.remove_run" in refusal
    cell(program.replace("import", "# A comment changes nothing.\n        import"))
    resumed = cell("chares.run(Main, ranks=2)")
    assert (resumed.out, resumed.shown["text/plain"]) == ("resumed\n", "['rank 0', 'rank 1']")
    failed = cell("Cell.where = lambda self: 1 / 0\nchares.run(Main, ranks=2)")
    assert "Cell.where = lambda self: 1 / 0" in failed.error
    noted = cell("""
        import sys
        with chares.progress("count", 2) as update:
            update(1)
            print("a note", file=sys.stderr)
    """)
    assert re.fullmatch(r"\rcount: \S+ 50%\r +\ra note\ncount: done.*\n", noted.err)
    pool = cell("with chares.Executor(1) as pool: print(*pool.map(lambda x: WORD * x, [1, 2]))")
    assert pool.out == "rank rankrank\n"


def test_a_feature_in_a_cell_trains_on_two_ranks_and_again_after_an_edit(cell):
    feature = """
        import re
        from chares.learners import SVM, column, discrete, learn, read
        rows = [{"label": f"<b>{n % 2}", "text": f"same {'ab'[n % 2]}"} for n in range(60)]
        @discrete
        def word(row):
            return re.findall(r"\\w+", row.text)[0]
        model = learn(column("label"), using=word, data=rows, test=rows, learner=SVM())
    """
    assert not cell(feature).error
    first = cell("report = model.train(ranks=2); print(report.test.accuracy); report")
    assert first.out == "0.5\n", first
    assert "train: done" in first.err
    assert "<table>" in first.shown["text/html"]
    assert "<td>&lt;b&gt;1</td>" in first.shown["text/html"]
    cell(feature.replace("[0]", "[1]"))
    second = cell("print(model.train(ranks=2).test.accuracy, model({'text': 'same b'}))")
    assert second.out == "1.0 <b>1\n", second
    assert "extract starts afresh" in second.err
    assert "model is up to date" in cell("model.train()").err
