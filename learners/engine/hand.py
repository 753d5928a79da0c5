"""The chare on every rank that does the stages' stateless tasks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import chares
from chares.learners import migration
from chares.learners.classifier import answering, assembling
from chares.learners.classifier.assembling import Model
from chares.learners.classifier.feature_extractor import FeatureExtractor
from chares.learners.classifier.predictor import Predictor
from chares.learners.classifier.recipe import ClassifierRecipe
from chares.learners.custom.calling import known
from chares.learners.data import blocks, lexicon, model_file, shards
from chares.learners.data.blocks import Label, Labels, Summary
from chares.learners.data.store import write_arrays, write_json
from chares.learners.embedding import clustering, corpus, graph
from chares.learners.engine.recipe import Recipe
from chares.learners.engine.stacking import Shelf
from chares.learners.engine.stages import Built
from chares.learners.fingerprints.definition import about_to_run, definition_for_caching
from chares.learners.fingerprints.observing import Reads, observing, reads_by
from chares.learners.language import kneser_ney
from chares.learners.metrics.scoring import PartialScore
from chares.learners.strategies import gpus
from chares.learners.vision import image_set, scoring
from chares.learners.vision.model import ImageModel

_EPOCHS_OF_K_MEANS = 20

# Every rank imports the spec, so a task names its recipe and finds it here.
recipes: dict[str, Recipe] = {}


@contextmanager
def working_on(named: Mapping[str, Recipe]) -> Iterator[None]:
    """BLAS's bits depend on its threads, so it gets one, here as in a job's ranks."""
    migration.register_format_1_names()
    recipes.update(named)
    try:
        functions = [x for each in named.values() for x in each.user_functions()]
        has_code = any(each.other_code() for each in named.values())
        with threadpool_limits(1, "blas"), _observing_if(has_code), about_to_run(functions):
            yield
    finally:
        for name in named:
            del recipes[name]


def _observing_if(runs_users_code: bool) -> AbstractContextManager[Reads]:
    """The hook that observes files cannot be removed, so it is added only where it is needed."""
    return observing() if runs_users_code else nullcontext({})


@chares.saved_as("chares:TaskWorker")
class TaskWorker(chares.Chare):
    """A task that writes a file is skipped if the file is there, which resumes its stage."""

    def __init__(self) -> None:
        self._last: tuple[object, Any] = None, None  # what the tasks of one stage all need

    def __getstate__(self) -> dict[str, Any]:
        """A checkpoint needs nothing of it, since all that it holds is a cache."""
        return {}

    def extract(
        self, name: str, role: str, built: dict[str, Built], piece: Any, path: str
    ) -> Summary:
        if not chares.refresh(path).exists():
            recipe, shelf = _recipe_for(name), Shelf(recipes, built)
            featuriser = self._shared(
                [name, role == "data", built],
                lambda: FeatureExtractor(recipe, shelf.models(recipe.upstream(), role == "data")),
            )
            with _observing_if(recipe.has_user_features() or bool(recipe.upstream())) as reads:
                block = featuriser.of_piece(getattr(recipe, role), piece, role)
            if reads:
                write_json(Path(f"{path}.reads"), reads)
            blocks.write_block(Path(path), block)
        return blocks.summarise(Path(path))

    def rename_labels(self, names: dict[Label, Label], path: str) -> Summary:
        block = blocks.open_block(Path(path))
        if block.labels and any(names[each] != each for each in block.labels.values):
            blocks.write_block(Path(path), replace(block, labels=block.labels.renamed(names)))
        return blocks.summarise(Path(path))

    def reads_by(self, name: str, titles: list[str]) -> Reads:
        """Returns what some of a recipe's `other_code` has read on this rank."""
        code = [recipes[name].other_code()[title] for title in titles]
        return reads_by(definition_for_caching(code).bodies)

    def know_learners(self, name: str, learners: list[tuple[str, list[str]]]) -> None:
        """Finds this rank's own learners under rank 0's keys for them. A key is a digest of a
        learner's code and globals, and those may hold such things as the time."""
        for own, (title, keys) in zip(_recipe_for(name).custom_learners, learners, strict=True):
            if own.title != title:
                raise chares.InputError(
                    f"{name} has the learner {title} on rank 0, and {own.title} on rank "
                    f"{chares.rank()}; give it the same settings on every rank"
                )
            known.update(dict.fromkeys(keys, own.sweep))

    def look_for_gpus(self) -> gpus.VisibleGpus:
        return gpus.look()

    def read_groups(self, name: str, owner: str, number: int, piece: Any) -> Labels:
        """Reads the training data of `name`, by the groups of the part `owner`."""
        cv: Any = _recipe_for(owner).cv
        return answering.groups_in(_recipe_for(name).data, cv.groups, number, piece)

    def merge_keys(
        self, block_paths: list[str], low: bytes, high: bytes | None, least: int, path: str
    ) -> None:
        counted = lexicon.merge_partition(list(map(Path, block_paths)), low, high, least)
        lexicon.write_keys(Path(path), *counted)

    def number_keys(self, lexicon_path: str, block_path: str, path: str) -> int:
        """Returns how many of the block's non-zeros the lexicon keeps."""
        keys, counts = blocks.counted_keys(Path(block_path))
        ids = lexicon.ids_in(lexicon.open_keys(Path(lexicon_path)), keys)
        if not chares.refresh(path).exists():
            places = lexicon.open_numbers(Path(lexicon_path))
            write_arrays(Path(path), {"ids": np.where(ids >= 0, places[ids], ids)})
        return int(counts[ids >= 0].sum())

    def deal(
        self,
        number: int,
        count: int,
        numbered: list[list[str]],
        labels: list[Label],
        columns: int | None,
        path: str,
    ) -> None:
        """Given the number of `columns`, it deals those, and otherwise the rows."""
        pairs = [(Path(block), Path(ids)) for block, ids in numbered]
        if columns is None:
            shards.write_rows(Path(path), number, count, pairs, labels)
        else:
            shards.write_columns(Path(path), number, count, pairs, labels, columns)

    def score_fold(
        self, name: str, model: Model, labels: list[Label], shard_path: str, folds: str, fold: int
    ) -> PartialScore:
        shard = shards.open_shard(Path(shard_path))
        held = np.flatnonzero(shard.of_units(shards.open_folds(Path(folds))) == fold)
        return assembling.score_shard(model, _recipe_for(name).scoring, shard, labels, held)

    def score_block(self, name: str, model_path: str, block_path: str) -> PartialScore:
        model = self._shared(
            model_path,
            lambda: assembling.revive(model_file.read(Path(model_path)), _recipe_for(name)),
        )
        return assembling.score_block(
            model, _recipe_for(name).scoring, blocks.open_block(Path(block_path))
        )

    def score_pieces(
        self, name: str, model: str, built: dict[str, Built], pieces: list[Any]
    ) -> PartialScore:
        return answering.score(self._predictor(name, model, built), pieces)

    def apply(self, name: str, model: str, built: dict[str, Built], pieces: list[Any]) -> Any:
        return answering.answer(self._predictor(name, model, built), pieces)

    def cluster(self, name: str, built: dict[str, Built], count: int, path: str) -> None:
        recipe = recipes[name]
        [vectors] = Shelf(recipes, built).models(recipe.upstream()).values()
        epochs = recipe.epochs or _EPOCHS_OF_K_MEANS
        clustering.write_classes(vectors, count, epochs, recipe.seed, Path(path))

    def decode_images(self, name: str, role: str, piece: Any, path: str) -> None:
        image_set.write_part(Path(path), getattr(recipes[name], role).load(piece))

    def score_images(self, name: str, role: str, model: str, path: str, some: list[int]) -> Any:
        loaded = self._shared(model, lambda: ImageModel.load(model))
        images = image_set.ImageSet.open(Path(path)).part(*some)
        return scoring.mark(loaded, getattr(recipes[name], role), images.pixels, images.labels)

    def count_words(self, *task: Any) -> None:
        corpus.count_words(*task)

    def encode_words(self, *task: Any) -> None:
        corpus.encode_words(*task)

    def count_ngrams(self, *task: Any) -> None:
        kneser_ney.count_ngrams(*task)

    def read_edges(self, *task: Any) -> None:
        graph.read_edges(*task)

    def walk(self, *task: Any) -> None:
        graph.walk(*task)

    def _predictor(self, name: str, model: str, built: dict[str, Built]) -> Predictor:
        def load() -> Predictor:
            predictor = Predictor(_recipe_for(name), model_file.read(Path(model)))
            if built:
                predictor.partners = {**Shelf(recipes, built).models(predictor.recipe.partners())}
            return predictor

        predictor: Predictor = self._shared([name, model, built], load)
        return predictor

    def _shared(self, key: object, make: Callable[[], Any]) -> Any:
        if self._last[0] != key:
            self._last = None, None  # lets go of the old before the new is made
            self._last = key, make()
        return self._last[1]


def _recipe_for(name: str) -> ClassifierRecipe:
    recipe = recipes[name]
    assert isinstance(recipe, ClassifierRecipe)
    return recipe
