"""Nothing from one `chares.run` reaches a chare or a shared array of the next."""

import copy

import pytest

import chares


class Account(chares.Chare):
    def __init__(self, name):
        self.name = name

    def who(self):
        return self.name

    async def relay(self, other):
        return await other.who()


async def make(name):
    shared = await chares.create_shared(2)
    return chares.create(Account, name), chares.create_array(Account, 3, name), shared


@pytest.mark.parametrize(
    "use",
    [
        lambda one, array, shared, new: one.who(),
        lambda one, array, shared, new: one.who.send(),
        lambda one, array, shared, new: array.who.reduce(chares.SUM),
        lambda one, array, shared, new: array[1].who(),
        lambda one, array, shared, new: array[:2].who(),
        lambda one, array, shared, new: copy.deepcopy(one).who(),
        lambda one, array, shared, new: new.relay(one),
        lambda one, array, shared, new: chares.destroy(one),
        lambda one, array, shared, new: chares.drain(array),
        lambda one, array, shared, new: chares.migrate(one, 0),
        lambda one, array, shared, new: shared.array,
        lambda one, array, shared, new: chares.destroy(shared),
    ],
)
def test_an_earlier_runs_handle_raises(run, use):
    old = run(lambda: make("first"))

    async def body():
        new = await make("second")
        assert all(each != other for each, other in zip(old, new, strict=True))
        with pytest.raises(ReferenceError, match=r"belongs to an earlier chares\.run"):
            await use(*old, new[0])
        return await new[0].who()

    assert run(body) == "second"


def test_a_proxy_raises_once_its_run_is_over(run):
    one, _, _ = run(lambda: make("first"))
    with pytest.raises(ReferenceError, match="no job is running"):
        one.who()


def test_an_earlier_runs_proxy_is_saved_and_stays_dead(simulate):
    class First(chares.Chare):
        async def main(self):
            return self.proxy, chares.create(Account, "first")

    class Second(chares.Chare):
        def __init__(self, old):
            self.old, self.new, self.has_saved = old, chares.create(Account, "second"), False

        async def main(self):
            if not self.has_saved:
                self.has_saved = True
                await chares.checkpoint()
                raise SystemExit
            with pytest.raises(ReferenceError, match="earlier"):
                self.old[0].main()
            await self.old[1].who()

    old = simulate(First)
    with pytest.raises(SystemExit):
        simulate(Second, old)
    with pytest.raises(ReferenceError, match="earlier"):
        simulate(Second, old)
