"""Builds word classes, with each count of classes as a task of its own."""

from pathlib import Path

import numpy as np

from chares.learners.data.store import map_arrays
from chares.learners.embedding.clustering import ClustersPlan, ClustersReport
from chares.learners.engine.hand import recipes
from chares.learners.engine.stacking import Shelf
from chares.learners.engine.training import Stepper
from chares.learners.features.lookup import Lookup


async def build(driver: Stepper, plan: ClustersPlan, spool: Path) -> ClustersReport:
    counts = plan.recipe.learner.counts
    if plan.train.result() is None:
        paths = {count: plan.begin(plan.train) / f"classes-{count}" for count in counts}
        tasks = [(plan.name, plan.built, x, str(paths[x])) for x in sorted(counts, reverse=True)]
        await driver.crew.write_missing("cluster", tasks, "cluster")
        [vectors] = Shelf(recipes, plan.built).models(plan.recipe.upstream()).values()
        firsts = np.cumsum([0, *counts], dtype=np.int32)
        codes = [map_arrays(paths[x])[0]["classes"] + firsts[at] for at, x in enumerate(counts)]
        keys = vectors._keys.take(np.tile(np.arange(len(vectors)), len(counts)))
        names = [f"{number}/{count}" for count in counts for number in range(count)]
        Lookup(keys, np.concatenate(codes), names).save(plan.train.folder / "model")
        plan.train.finish(len(vectors))
    return ClustersReport(**plan.naming, warnings=[], words=plan.train.result(), classes=[*counts])
