"""A model's learning curve, from the standings of fits that go at their own paces."""

import dataclasses
from dataclasses import dataclass, field

from chares import saved_as
from chares.learners.strategies.problems import SolverStatus

StatusHistory = dict[int, SolverStatus]  # by the pass


def extend(trail: StatusHistory, standing: SolverStatus) -> None:
    """It keeps each of the first 32 passes, and then 16 in each doubling."""
    if standing.passes % (1 << max(standing.passes.bit_length() - 5, 0)) == 0:
        trail[standing.passes] = dataclasses.replace(standing)


@saved_as("chares:CurveMerger")
@dataclass
class CurveMerger:
    ahead: list[StatusHistory] = field(
        default_factory=list
    )  # of each fit, past what all have reached

    def merge(
        self, news: list[StatusHistory], latest: list[SolverStatus]
    ) -> dict[int, list[SolverStatus]]:
        """The passes that every fit has now made or stopped short of, with all their standings."""
        ahead = [x | y for x, y in zip(self.ahead or [{}] * len(news), news, strict=True)]
        going = [each.passes for each in latest if not each.stopped]
        reached = min(going, default=max(each.passes for each in latest))
        merged = {
            passes: [trail.get(passes, last) for trail, last in zip(ahead, latest, strict=True)]
            for passes in sorted({x for trail in ahead for x in trail if x <= reached})
        }
        self.ahead = [{x: y for x, y in trail.items() if x > reached} for trail in ahead]
        return merged if going else merged | {reached: latest}
