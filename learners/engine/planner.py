"""Plans the parts of a spec in turn, since each one's stages depend on the models below it."""

import graphlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import chares
from chares.learners.classifier.plan import ClassifierPlan, plan_classifier
from chares.learners.classifier.recipe import ClassifierRecipe
from chares.learners.classifier.survey import Survey
from chares.learners.data.source import digest_of
from chares.learners.embedding.clustering import ClustersRecipe, plan_clusters
from chares.learners.embedding.plan import EmbeddingRecipe, plan_embedding
from chares.learners.engine.recipe import Recipe
from chares.learners.engine.stages import Built, Plan
from chares.learners.language.plan import LanguageRecipe, plan_language
from chares.learners.vision.plan import VisionRecipe, plan_vision


class Planner:
    def __init__(
        self, recipes: Mapping[str, Recipe], directory: Path, spool: Path, is_format_1: bool = False
    ) -> None:
        self._recipes, self._directory, self._spool = recipes, directory, spool
        self._names = {recipe.key: name for name, recipe in recipes.items()}
        self._upstream = {name: recipe.upstream() for name, recipe in recipes.items()}
        self._partners = {name: recipe.partners() for name, recipe in recipes.items()}
        self.surveys = {
            name: Survey.of(recipe, spool, is_format_1)
            for name, recipe in recipes.items()
            if isinstance(recipe, ClassifierRecipe)
        }
        self._given: dict[object, str] = {}  # digests of the parts that this build does not make
        self.built: dict[str, Built] = {}

    def below(self, name: str) -> list[str]:
        """The parts of this build that it builds on."""
        return self._own(self._upstream[name])

    def beside(self, name: str) -> list[str]:
        """Those that its constraints ask."""
        return self._own(self._partners[name])

    def given_classifiers(self, name: str) -> list[str]:
        """Those that it builds on, and that were loaded or are another spec's."""
        given = (each for each in self._upstream[name] if each.identity not in self._names)
        return [x.name for x in given if isinstance(getattr(x, "recipe", None), ClassifierRecipe)]

    def waves(self) -> Iterator[list[str]]:
        """The parts of each depend only on those of earlier ones."""
        order = graphlib.TopologicalSorter({name: self.below(name) for name in self._recipes})
        try:
            order.prepare()
        except graphlib.CycleError as error:
            circle = " → ".join(error.args[1])
            raise chares.InputError(f"the parts are features of each other: {circle}") from None
        while ready := order.get_ready():
            yield [name for name in self._recipes if name in ready]
            order.done(*ready)

    def plan(self, name: str) -> Plan:
        recipe, upstream = self._recipes[name], self._digests(self._upstream[name])
        if isinstance(recipe, EmbeddingRecipe):
            return plan_embedding(name, recipe, self._directory, self._spool, upstream)
        if isinstance(recipe, ClustersRecipe):
            return plan_clusters(name, recipe, self._directory, upstream, dict(self.built))
        if isinstance(recipe, LanguageRecipe):
            places = self._directory, self._spool
            return plan_language(name, recipe, *places, upstream, dict(self.built))
        if isinstance(recipe, VisionRecipe):
            places = self._directory, self._spool
            return plan_vision(name, recipe, *places, upstream, dict(self.built))
        assert isinstance(recipe, ClassifierRecipe)
        partners = self._digests(self._partners[name])
        above = {each: self.surveys[each] for each in self._above(name) if each in self.surveys}
        is_upstream = any(name in self.below(each) for each in above)
        known = self.surveys[name], upstream, partners, dict(self.built)
        return plan_classifier(name, recipe, self._directory, *known, is_upstream, above)

    def note(self, plan: Plan) -> bool:
        """Makes its models known to the plans after it, and says whether they are there."""
        stages = [plan.train]
        if isinstance(plan, ClassifierPlan):
            stages += [plan.hold_out] * plan.is_upstream
            if not plan.is_chosen():
                return False
        if any(stage.result() is None for stage in stages):
            return False
        is_read = any(plan.name in self.below(x) + self.beside(x) for x in self._recipes)
        files = [path for each in stages for path in sorted(each.folder.glob("model*"))] * is_read
        held_out = str(stages[1].folder) if stages[1:] else None
        digest = " ".join(map(digest_of, files))
        self.built[plan.name] = Built(str(plan.train.folder / "model"), held_out, digest)
        return True

    def awaited(self, name: str, with_partners: bool) -> dict[str, str]:
        """The parts that it needs and that are not built: the name of each as an ingredient."""
        parts = self._upstream[name] + self._partners[name] * with_partners
        own = {self._names[x.identity]: x.title for x in parts if x.identity in self._names}
        return {each: own[each] for each in sorted(own.keys() - self.built.keys())}

    def _above(self, name: str) -> list[str]:
        """Returns the parts that build on it, at any remove."""
        found = [name]
        for each in found:
            found += [x for x in self._recipes if each in self.below(x) and x not in found]
        return found[1:]

    def _own(self, parts: list[Any]) -> list[str]:
        return [self._names[each.identity] for each in parts if each.identity in self._names]

    def _digests(self, parts: list[Any]) -> dict[str, str]:
        found: dict[str, str] = {}
        for part in parts:
            if name := self._names.get(part.identity):
                digest = self.built[name].digest if name in self.built else "not built"
            else:
                digest = self._given.get(part.identity) or part.trained().to_stored().checksum()
                self._given[part.identity] = digest
            found[part.title] = found.get(part.title, "") + digest
        return found
