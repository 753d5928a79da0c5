"""The measured traffic is close to the real one, although most calls are not counted."""

import numpy as np
import pytest

import chares


class Talker(chares.Chare):
    async def talk(self, rounds):
        talkers = chares.array_of(self.proxy)
        for _ in range(rounds):
            talkers[1].hear.send(bytes(936))
            talkers[[2, 3]].hear.send(np.zeros(242))
            await talkers[4].answer()
            self.proxy.hear.send(bytes(5000))
            talkers.hear.send(None)

    def hear(self, value):
        pass

    def answer(self):
        return bytes(2872)


@pytest.mark.parametrize(("rounds", "tolerance"), [(10, 0.03), (3000, 0.25)])
def test_calls_sections_and_replies_count_for_the_chares_that_made_them(
    simulate, rounds, tolerance
):
    found = {}

    def look(loads):
        pairs = zip(loads.indices[loads.senders], loads.indices[loads.receivers], strict=True)
        found.update(zip(pairs, loads.bytes / rounds, strict=True))
        return loads.ranks

    class Main(chares.Chare):
        async def main(self):
            await chares.create_array(Talker, 6)[0].talk(rounds)
            await chares.balance(look, force=True)

    simulate(Main)
    expected = {(0, 1): 1000, (0, 2): 2000, (0, 3): 2000, (0, 4): 3000}
    assert found == pytest.approx(expected, rel=tolerance)
