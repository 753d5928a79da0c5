"""`chares.exit`."""

import pytest

import chares

from .callees import Log


class Searcher(chares.Chare):
    def search(self, step):
        if (self.index, step) == (3, 20):
            chares.exit({"found": self.index})
        self.proxy.search.send(step + 1)


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_exit_ends_a_job_that_would_never_end(ranks, run_on, run_directory):
    async def body():
        await chares.checkpoint()
        chares.create_array(Searcher, 4).search.send(0)
        await chares.create(Log).forever()

    assert run_on(ranks, body) == {"found": 3}
    assert not list(run_directory.glob("checkpoints/*"))


def test_exit_threads_and_time_limits_on_real_ranks(shell, write):
    write(
        """
        import chares, time

        class Far(chares.Chare):
            async def nap(self):
                return await chares.to_thread(time.sleep, 0.01)

            def end(self):
                chares.exit("early")

        class Main(chares.Chare):
            async def main(self):
                far = chares.create_group(Far)
                chares.to_thread(time.sleep, 1000)
                await far.nap()
                await chares.balance(force=True)
                try:
                    await chares.wait_for(chares.submit(chares.sleep, 1000), 0.05)
                except TimeoutError as error:
                    print(error)
                far[1].end.send()
                await chares.sleep(1000)

        print(chares.run(Main))
        """,
        "app.py",
    )
    lines = sorted(shell("chares -n 2 run app.py").stdout.splitlines())
    assert lines == ["early", "early", "the task sleep did not finish within 0.05 s"]
