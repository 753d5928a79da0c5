"""An allreduce never mixes two steps, whoever fails or is destroyed, and however it is called."""

import functools
import random
from functools import partial

import pytest

import chares
from chares.runtime import scheduler


@chares.reducer
def bracket(left, right):
    return f"({left} {right})"


def tree(low, high, leaf):
    """Returns a reduction over these indices. `leaf` gives None for a destroyed element."""
    if high - low == 1:
        return leaf(low)
    middle = low + (1 << (high - low - 1).bit_length() - 1)
    parts = [each for each in (tree(low, middle, leaf), tree(middle, high, leaf)) if each]
    return functools.reduce(bracket, parts) if parts else None


class Worker(chares.Endpoint):
    def __init__(self):
        self.seen = {}

    async def step(self, number, failures, rounds=1, pause=0):
        """Runs some rounds. `failures` has, by index, the round before which one raises."""
        if pause:
            await chares.sleep(pause)
        for at in range(rounds + 1):
            if failures.get(self.index) == at:
                raise ValueError(f"step {number}")
            if at < rounds:
                try:
                    found = await chares.allreduce(self, bracket, f"{number}.{at}.{self.index}")
                except ValueError as error:
                    found = f"error in {error}"
                self.seen[number, at] = found

    async def step_within(self, number, failures, rounds):
        if failures.get(self.index) == 0 and number % 2:
            raise ValueError(f"step {number}")
        await self.proxy.step(number, failures, rounds)

    def send_step(self, number, culprit):
        if self.index == culprit:
            raise ValueError(f"step {number}")
        self.proxy.step.send(number, {})

    async def lead(self, number, fails):
        await self.step(number, {self.index: 0} if fails else {})

    async def command(self, follower, number, fails):
        call = follower and follower.step(number, {})
        await self.lead(number, fails)
        await call

    async def look_up(self, key):
        await chares.sleep(0.001)
        return {}[key]

    async def combine(self, reducer, value, among=None):
        reducer = {"sum": chares.SUM, "bad": lambda left, right: object()}[reducer]
        return await chares.allreduce(
            self, reducer, object() if value == self.index else 1, among=among
        )

    def halt(self):
        self.seen["halt"] = True

    async def spin(self):
        while not self.seen:
            await chares.allreduce(self, chares.SUM, 1)

    def report(self):
        return self.seen


class Manager(chares.Chare):
    async def relay_each(self, workers, plans):
        for number, plan in enumerate(plans):
            await outcome(workers[self.index].step(number, plan))

    async def relay(self, workers, *arguments):
        await workers[self.index].step(*arguments)


async def outcome(call):
    try:
        return await call
    except Exception as error:
        return error


STYLES = ["broadcast", "overlapping", "nested", "one by one", "with replies between", "wrapped"]


@pytest.mark.parametrize("seed", range(60))
def test_each_round_gives_its_own_steps_value_or_its_error(run_on, seed):
    dice = random.Random(seed)
    size, ranks, rounds = dice.choice([2, 3, 5, 8]), dice.choice([1, 2, 5]), dice.choice([1, 2])
    gone = dice.sample(range(size), dice.choice([0, 0, 1, size // 2]))
    living = [index for index in range(size) if index not in gone]
    style = STYLES[seed % len(STYLES)]
    rounds = 1 if style == "overlapping" else rounds
    plans = [
        {index: dice.randint(0, rounds) for index in living if dice.random() < odds}
        for odds in dice.choices([0, 0.3, 1], [2, 3, 1], k=6)
    ]

    async def body():
        workers, calls = chares.create_array(Worker, size), []
        for index in gone:
            chares.destroy(workers[index])  # The first round may overtake it.

        async def call_one(index, *arguments):
            await workers[index].report()
            await workers[index].step(*arguments)

        for number, plan in enumerate(plans):
            arguments = number, plan, rounds
            if style == "broadcast":
                await outcome(workers.step(*arguments))
            elif style == "overlapping":
                calls.append(chares.gather(outcome(workers.step(*arguments))))
            elif style == "nested":
                await outcome(workers.step_within(*arguments))
            else:
                parts = []
                for index in living:
                    if style == "with replies between":
                        await workers[living[0]].report()
                    call = partial(call_one, index) if style == "wrapped" else workers[index].step
                    parts.append(call(*arguments))
                await outcome(chares.gather(*parts))
                if rounds > 1:  # Two steps' rounds would interleave, which is the program's fault.
                    await chares.quiescence()
            chares.migrate(workers[dice.choice(living)], dice.randrange(ranks))
        await chares.gather(*calls)
        await chares.quiescence()
        return await workers.report()

    reports = run_on(ranks, body, seed)
    for index in living:
        expected = {}
        for number, plan in enumerate(plans):
            for at in range(plan.get(index, rounds)):
                value = tree(0, size, lambda x: x in living and f"{number}.{at}.{x}")  # noqa: B023
                has_failed = any(each <= at for each in plan.values())
                expected[number, at] = f"error in step {number}" if has_failed else value
        assert reports[index] == expected


@pytest.mark.parametrize("seed", range(3))
def test_a_failure_in_another_method_spoils_no_round(run_on, seed):
    async def body():
        workers = chares.create_array(Worker, 3)
        await outcome(workers[1].look_up("early"))
        calls = workers[1].look_up("meanwhile"), workers[:].step(0, {}, 1, 0.01)
        await chares.gather(*map(outcome, calls))
        return await workers.report()

    assert run_on(3, body, seed) == [{(0, 0): "((0.0.0 0.0.1) 0.0.2)"}] * 3


@pytest.mark.parametrize("last_fails", [False, True])
def test_a_leader_that_fails_in_a_method_of_its_own_tells_its_followers(run_on, last_fails):
    last = "error in step 1" if last_fails else "(1.0.0 1.0.1)"

    async def body():
        leader, follower = chares.create_array(Worker, 2)
        await outcome(chares.gather(leader.lead(0, True), follower.step(0, {})))
        await chares.gather(outcome(leader.lead(1, last_fails)), follower.step(1, {}))
        return await follower.report()

    assert run_on(2, body) == {(0, 0): "error in step 0", (1, 0): last}


def test_members_that_have_different_callers_get_the_error_too(run_on):
    async def body():
        workers, managers = chares.create_array(Worker, 3), chares.create_array(Manager, 3)
        for number, plan in enumerate([{1: 0}, {}]):
            await outcome(managers.relay(workers, number, plan))
        return await workers[2].report()

    assert run_on(3, body) == {(0, 0): "error in step 0", (1, 0): "((1.0.0 1.0.1) 1.0.2)"}


@pytest.mark.parametrize(("reducer", "culprit"), [("sum", 2), ("bad", None)])
def test_a_value_that_cannot_be_sent_is_everyones_error(run, reducer, culprit):
    async def body():
        workers = chares.create_array(Worker, 4)
        errors = await chares.gather(*(outcome(x.combine(reducer, culprit)) for x in workers))
        assert all("cannot be sent" in str(each) for each in errors)
        return await workers.combine("sum", None)

    assert run(body) == [4] * 4


def test_a_slice_skips_its_destroyed_elements(run):
    async def body():
        workers = chares.create_array(Worker, 6)
        await chares.destroy(workers[1])
        return await workers[2:4].combine("sum", None, workers[1:4])

    assert run(body) == [2, 2]


@pytest.mark.parametrize("seed", range(4))
def test_an_array_can_be_destroyed_in_the_middle_of_its_rounds(run_on, seed):
    async def body():
        workers = chares.create_array(Worker, 5)
        workers.spin.send()
        await chares.sleep(0.05)
        await chares.destroy(workers)
        return type(await outcome(workers[0].report())).__name__

    assert run_on(3, body, seed) == "ReferenceError"


@pytest.mark.parametrize("seed", range(3))
def test_members_that_wait_for_ever_can_be_destroyed(run_on, seed):
    async def body():
        workers = chares.create_array(Worker, 4)
        workers.spin.send()
        await chares.sleep(0.05)
        await workers[0].halt()
        for index in (3, 2, 1, 0):
            await chares.destroy(workers[index])
        return "destroyed"

    assert run_on(4, body, seed) == "destroyed"


def test_a_call_that_a_member_sends_itself_stays_in_its_step(run):
    async def body():
        workers = chares.create_array(Worker, 2)
        for number, culprit in enumerate([1, None]):
            await outcome(workers.send_step(number, culprit))
        await chares.quiescence()
        return await workers[0].report()

    assert run(body) == {(0, 0): "error in step 0", (1, 0): "(1.0.0 1.0.1)"}


def test_a_failure_that_is_handled_amid_a_steps_calls_spoils_nothing(run):
    async def body():
        first, second = chares.create_array(Worker, 2)
        early = first.step(0, {})
        await outcome(second.look_up("missing"))
        await chares.gather(early, second.step(0, {}))
        return await first.report()

    assert run(body) == {(0, 0): "(0.0.0 0.0.1)"}


def test_a_round_with_a_value_settles_the_failures_before_it(run_on):
    async def body():
        workers = chares.create_array(Worker, 2)
        for _ in range(5):
            await outcome(workers[0].look_up("missing"))
        await workers.step(0, {})
        [state] = scheduler.current().chare_table.allreduce_states.values()
        [communicator] = vars(
            scheduler.current().chare_table.members[workers._chares_collection.id][0]
        )["_rounds"]
        return state.recent_faults(communicator)

    assert run_on(2, body) == []


def test_members_that_have_different_callers_never_mix_two_steps(run_on):
    async def body():
        workers, managers = chares.create_array(Worker, 2), chares.create_array(Manager, 2)
        for number, plan in enumerate([{1: 0}, {}]):
            await outcome(managers[:].relay(workers, number, plan))
        return await workers[0].report()

    assert run_on(1, body) == {(0, 0): "error in step 0", (1, 0): "(1.0.0 1.0.1)"}


@pytest.mark.parametrize("seed", range(25))
def test_managers_that_run_their_own_loops_never_mix_two_steps(run_on, seed):
    rng = random.Random(seed)
    size = rng.randint(2, 5)
    plans = [{rng.randrange(size): 0} if rng.random() < 0.6 else {} for _ in range(6)]

    async def body():
        workers, managers = chares.create_array(Worker, size), chares.create_array(Manager, size)
        await outcome(workers[0].step(-1, {0: 0}))  # No manager makes this call.
        await managers.relay_each(workers, plans)
        return await workers.report()

    for index, report in enumerate(run_on(rng.randint(1, 3), body, seed)):
        assert report == {
            (number, 0): f"error in step {number}"
            if plan
            else tree(0, size, lambda at, number=number: f"{number}.0.{at}")
            for number, plan in enumerate(plans)
            if index not in plan
        }


def test_a_failure_after_the_last_round_concerns_no_other_callers_step(run):
    async def body():
        workers, managers = chares.create_array(Worker, 2), chares.create_array(Manager, 2)
        await managers.relay_each(workers, [{1: 1}, {}])
        return await workers[0].report()

    assert run(body) == {(0, 0): "(0.0.0 0.0.1)", (1, 0): "(1.0.0 1.0.1)"}


@pytest.mark.parametrize("has_called", [False, True])
def test_a_leader_that_calls_its_follower_never_mixes_two_steps(run, has_called):
    async def body():
        leader, follower = chares.create_array(Worker, 2)
        await outcome(leader.command(follower if has_called else None, 0, True))
        await leader.command(follower, 1, False)
        return await follower.report()

    failed = {(0, 0): "error in step 0"} if has_called else {}
    assert run(body) == {**failed, (1, 0): "(1.0.0 1.0.1)"}
