"""A model's learning curve, from the standings of fits that go at their own paces."""

import dataclasses
from dataclasses import dataclass, field

from chares.learners.protocols import Standing

Trail = dict[int, Standing]  # by the pass


def extend(trail: Trail, standing: Standing) -> None:
    """It keeps each of the first 32 passes, and then 16 in each doubling."""
    if standing.passes % (1 << max(standing.passes.bit_length() - 5, 0)) == 0:
        trail[standing.passes] = dataclasses.replace(standing)


@dataclass
class Trails:
    ahead: list[Trail] = field(default_factory=list)  # of each fit, past what all have reached

    def merge(self, news: list[Trail], latest: list[Standing]) -> dict[int, list[Standing]]:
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
