"""The training loop. It steps the training of several stages at once, and saves between steps."""

import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import chares
from chares.learners import console
from chares.learners.engine.registry import recipes
from chares.learners.engine.stages import Build, Stage, TrainingAction
from chares.learners.engine.training import StepResult, Training
from chares.learners.fingerprints.digests import digest
from chares.learners.strategies.strategy import DivergedError

# Training is saved this often, unless that would take more than this share of the time.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 10, 0.02
# A curve gets a new point only once this share of the training has been done since its last.
_LEAST_ADVANCE = 0.001
# Stages train together until their weights would come to this much for each rank.
_BYTES_AT_ONCE, _STAGES_AT_ONCE = 1 << 30, 64

# It takes a step, and has the name of the learning curve that the step adds to, if any.
Stepper = tuple[Training, Callable[[], Awaitable[StepResult]], str | None]


class _Started(NamedTuple):
    action: TrainingAction[Any]
    stage: Stage
    training: Training


async def train_together(build: Build, stages: Sequence[Stage]) -> None:
    """Trains as many of the stages as there is memory for, until those are done or one diverges."""
    started = await _start(build, stages)
    total = len(started)
    title = started[0].stage.kind if total == 1 else "train"

    def stepper(each: _Started) -> Stepper:
        async def step() -> StepResult:
            with _noting_divergence(build, each.stage):
                return await each.action.step(build, each.stage, each.training)
            return StepResult(0, "steps", [], is_notable=False)

        return each.training, step, each.stage.series

    def diverged() -> list[_Started]:
        return [each for each in started if each.stage.folder in build.diverged]

    with console.progress(title, total) as update:
        while started and not diverged():
            await step_until_one_is_done(
                list(map(stepper, started)),
                lambda done, state: update(total - len(started) + done, state),
                has_failed=lambda: bool(diverged()),
            )
            for each in [x for x in started if x.training.is_done() and x not in diverged()]:
                with _noting_divergence(build, each.stage):
                    each.stage.finish(await each.action.finish(build, each.stage, each.training))
                    del build.trainings[each.stage.key]
                    started.remove(each)
    for each in diverged():
        await build.trainings.pop(each.stage.key).discard()


@contextmanager
def _noting_divergence(build: Build, stage: Stage) -> Iterator[None]:
    """A point of a grid may diverge, and is then passed over. Anything else ends the build."""
    try:
        yield
    except DivergedError as error:
        message = str(error) if is_alone(stage) else f"{stage.series}: {error}"
        if not recipes[stage.part].points:
            raise DivergedError(message) from None
        build.diverged[stage.folder] = message


def is_alone(stage: Stage) -> bool:
    """Says whether the build trains nothing else, so that messages need not name the stage."""
    return len(recipes) == 1 and stage.series == stage.part


async def step_until_one_is_done(
    steppers: Sequence[Stepper],
    update: Callable[[float, str], None],
    has_failed: Callable[[], bool] = lambda: False,
) -> None:
    interval, began, recorded = float(_CHECKPOINT_SECONDS), chares.clock(), -1.0
    amounts = defaultdict[str, float](float)
    while not any(training.is_done() for training, _, _ in steppers):
        before = chares.clock()
        results: list[StepResult] = await chares.gather(*(step() for _, step, _ in steppers))
        if has_failed():
            return
        now = chares.clock()
        for result in results:
            amounts[result.unit] += result.amount
        progress = [training.progress() for training, _, _ in steppers]
        done = sum(fraction for fraction, _ in progress)
        slowest = progress.index(min(progress))
        unit = results[slowest].unit
        update(done, f"{progress[slowest][1]}, {_rounded(amounts[unit] / (now - began))} {unit}/s")
        if any(each.is_notable for each in results) or done >= recorded + _LEAST_ADVANCE:
            recorded = done
            names = (series for _, _, series in steppers)
            _record(list(zip(names, results, strict=True)), now - before)
        before = chares.clock()
        await chares.checkpoint(every_seconds=interval)
        interval = max(interval, (chares.clock() - before) / _CHECKPOINT_SHARE)


async def discard_outdated(build: Build, parts: Collection[str], wanted: Sequence[Stage]) -> None:
    """Drops the saved training of these parts, unless it is for one of the `wanted` stages."""
    evidence = {stage.key: digest(stage.evidence) for stage in wanted}
    for key, training in list(build.trainings.items()):
        if (part := key.partition("/")[0]) not in parts:
            continue
        if key in evidence and training.evidence in ("", evidence[key]):
            training.evidence = evidence[key]
        elif key not in evidence and (build.directory / "cache" / key / "result.json").is_file():
            await build.trainings.pop(key).discard()  # It was finished after the checkpoint.
        elif any(folder.parent.name == part for folder in build.diverged):
            await build.trainings.pop(key).discard()  # Another fold of its point has diverged.
        else:
            await _discard(build, key, "it was for other data, features or settings")


async def _discard(build: Build, key: str, reason: str) -> None:
    console.note(f"{key.partition('/')[0]}: the stopped training cannot go on, since {reason}")
    await build.trainings.pop(key).discard()


async def _start(build: Build, stages: Sequence[Stage]) -> list[_Started]:
    """Those that a checkpoint holds come first, since their memory is in use already."""
    started, room = list[_Started](), float(_room())
    for stage in sorted(stages, key=lambda stage: stage.key not in build.trainings):
        if room <= 0 or len(started) == _STAGES_AT_ONCE:
            break
        action = stage.action
        assert isinstance(action, TrainingAction)
        stage.begin()
        if stage.key in build.trainings and not action.can_resume(build.trainings[stage.key]):
            await _discard(build, stage.key, "its data is now read differently")
        if stage.key not in build.trainings:
            build.trainings[stage.key] = await action.create(build, stage)
            build.trainings[stage.key].evidence = digest(stage.evidence)
        started.append(_Started(action, stage, build.trainings[stage.key]))
        room -= action.memory(build.trainings[stage.key])
    for kind in dict.fromkeys(type(each.action) for each in started):
        await kind.attach_all(build, [each for each in started if type(each.action) is kind])
    return started


def _room() -> int:
    """Returns the bytes of weights to train at once: at most a quarter of a host's memory."""
    ranks = chares.rank_count()
    most_on_a_host = min(ranks, os.cpu_count() or 1)
    return ranks * min(_BYTES_AT_ONCE, chares.usable_memory() // (4 * most_on_a_host))


def _record(steps: list[tuple[str | None, StepResult]], seconds: float) -> None:
    """Adds the steps' points to their curves. The last point of each also gets the speed."""
    for series, step in steps:
        if series and step.points:
            *earlier, last = step.points
            speed = {f"{step.unit}_per_second": round(step.amount / seconds, 1)}
            for point in [*earlier, last | speed]:
                chares.record(series, **point)


def _rounded(rate: float) -> str:
    size, suffix = next((x for x in [(1e9, "G"), (1e6, "M"), (1e3, "k")] if rate >= x[0]), (1, ""))
    return f"{float(f'{rate / size:.3g}'):g}{suffix}"
