"""Plans the parts of a spec in turn, since each one's stages depend on the models below it."""

import graphlib
from collections.abc import Hashable, Iterator
from pathlib import Path

import chares
from chares.learners.engine.pipeline import Built, ModelFile, PlanContext
from chares.learners.engine.recipe import AnyRecipe, DeclaredPart, Recipes
from chares.learners.engine.selection import Plan
from chares.learners.engine.stages import Ingredients
from chares.learners.features.upstream import Upstream
from chares.learners.fingerprints.digests import file_digest


class Planner:
    def __init__(
        self, recipes: Recipes, directory: Path, spool: Path, is_format_1: bool = False
    ) -> None:
        self._recipes, self._directory, self._spool = recipes, directory, spool
        self._is_format_1 = is_format_1
        self.diverged: dict[Path, str] = {}  # The `Build` fills this in.
        self._names: dict[object, str] = {each.origin: name for name, each in recipes.items()}
        self._upstream = {name: each.upstream() for name, each in recipes.items()}
        self._partners = {name: each.partners() for name, each in recipes.items()}
        self._memo: dict[Hashable, object] = {}
        # It has the digests of the models that this build uses but does not make.
        self._given: dict[object, str] = {}
        self._built: dict[str, Built] = {}
        self._held_out = self._find_held_out()
        # Features can change what they refer to, so every digest is taken before any has run.
        for name in recipes:
            self.plan(name)

    def waves(self) -> Iterator[list[str]]:
        """Yields the parts in groups, each of which builds only on the groups before it."""
        order = graphlib.TopologicalSorter({name: self._below(name) for name in self._recipes})
        try:
            order.prepare()
        except graphlib.CycleError as error:
            circle = " → ".join(error.args[1])
            raise chares.InputError(f"the parts are features of each other: {circle}") from None
        while ready := order.get_ready():
            yield [name for name in self._recipes if name in ready]
            order.done(*ready)

    def plan(self, name: str) -> Plan:
        """Returns a part's stages as they stand now. They change as earlier stages finish."""
        context = PlanContext(
            name,
            self._directory,
            self._spool,
            upstream=self._digests(self._upstream[name], self._recipes[name]),
            partners=self._digests(self._partners[name]),
            built=dict(self._built),
            above=self._above(name),
            is_held_out=name in self._held_out,
            is_format_1=self._is_format_1,
            diverged=self.diverged,
            memo=self._memo,
        )
        return Plan(self._recipes[name], context)

    def note_if_built(self, plan: Plan) -> None:
        """Makes a part's models known to the plans after it, if they are there."""
        train, hold_out = plan.pipeline.train, plan.hold_out
        needed = filter(None, [train, plan.pipeline.completion, hold_out])
        if not (plan.is_chosen and all(each.is_done() for each in needed)):
            return
        model, folds = plan.pipeline.model_path, plan.chosen.fold_models() if hold_out else []
        readers = (self._upstream[each] + self._partners[each] for each in self._recipes)
        is_read = any(plan.name in self._own(parts) for parts in readers)
        digest, *of_folds = map(file_digest, [model, *folds]) if is_read else [""]
        digest += plan.pipeline.answers_digest()
        if hold_out is None:  # It is held out only by way of the parts below it, if at all.
            below = [self._built[x] for x in self._below(plan.name) if x in self._built]
            of_folds = [each.held_out_digest for each in below if each.held_out]
        held_out = str((hold_out or train).folder) if plan.context.is_held_out else None
        file = ModelFile(str(model), plan.pipeline.added_fields())
        self._built[plan.name] = Built(
            file, held_out, list(map(str, folds)), digest, " ".join([digest, *of_folds])
        )

    def awaited(self, name: str, with_partners: bool) -> dict[str, str]:
        """Returns the parts that it needs and that are not built, each with its title."""
        parts = self._upstream[name] + (self._partners[name] if with_partners else [])
        own = {self._names[x.identity]: x.title for x in parts if x.identity in self._names}
        return {each: own[each] for each in sorted(own.keys() - self._built.keys())}

    def _find_held_out(self) -> set[str]:
        """Returns the parts whose answers must come from models that never saw the example."""
        found: set[str] = set()
        for name in reversed([name for wave in self.waves() for name in wave]):
            recipe, is_held_out = self._recipes[name], name in found
            declared = (each for each in self._upstream[name] if isinstance(each, DeclaredPart))
            found.update(self._own([x for x in declared if recipe.needs_held_out(x, is_held_out)]))
        return found

    def _below(self, name: str) -> list[str]:
        return self._own(self._upstream[name])

    def _above(self, name: str) -> list[str]:
        found = [name]
        for each in found:
            found += [x for x in self._recipes if each in self._below(x) and x not in found]
        return found[1:]

    def _own(self, parts: list[Upstream]) -> list[str]:
        return [self._names[each.identity] for each in parts if each.identity in self._names]

    def _digests(self, parts: list[Upstream], learner: AnyRecipe | None = None) -> Ingredients:
        """A `learner` that trains on the parts' held-out answers depends on those models too."""
        found: Ingredients = {}
        for part in parts:
            name = self._names.get(part.identity)
            if name and name not in self._built:
                digest = "not built"
            elif name and isinstance(part, DeclaredPart):
                is_held_out = learner is not None and learner.needs_held_out(part, False)
                built = self._built[name]
                digest = built.held_out_digest if is_held_out else built.digest
            else:
                digest = self._given.get(part.identity) or part.trained().to_stored().checksum()
                self._given[part.identity] = digest
            found[part.title] = found.get(part.title, "") + digest
        return found
