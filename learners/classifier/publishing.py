"""Adds the probes to a classifier's trained model, which makes it fit to leave the run."""

from collections.abc import Mapping

import numpy as np

from chares.learners.classifier import image_input, reuse, serving
from chares.learners.classifier.predictor import Predictor
from chares.learners.classifier.probes import Probes, words_in
from chares.learners.classifier.stages import ClassifierStages
from chares.learners.custom.learner import Custom
from chares.learners.data import lexicon, model_file
from chares.learners.data.model_file import StoredModel
from chares.learners.data.store import read_json, write_json
from chares.learners.fingerprints.digests import digest
from chares.learners.tagging.model import HASH_BYTES

# The commonest keys of the lexicon give the probes their words. A tagger's cost more each.
_KEYS, _WORDS, _WORDS_OF_A_TAGGER = 30_000, 4000, 1000


def with_probes(plan: ClassifierStages, below: Mapping[object, StoredModel]) -> StoredModel:
    """`below` has the published models of the parts below, of which classifiers have probes too."""
    recipe, stored = plan.recipe, model_file.read(plan.model_path)
    has_code = recipe.has_user_features(label=False) or isinstance(recipe.learner, Custom)
    stored.fields.update(image_input.model_fields(plan))  # The first release's cache lacks these.
    held = zip(recipe.upstream(), stored.held("upstream"), strict=True)
    inner = [
        below.get(part.identity, old) if "signature" in old.fields else old for part, old in held
    ]
    stored = stored.holding("upstream", inner)
    if has_code:
        stored.fields["probes"] = _probes(plan, stored)
    return stored


def _probes(plan: ClassifierStages, stored: StoredModel) -> object:
    """They are made again when the features change, even if the examples and the model do not."""
    features, path = reuse.recorded_features(plan), plan.train.folder / "probes.json"
    if (cached := read_json(path) or {}).get("features") != (now := digest(repr(features))):
        predictor, fixed = Predictor(plan.recipe, stored), Probes.fixed(features["layout"])
        write_json(
            path, {"features": now, "probes": serving.probed(predictor, fixed, _words(plan))}
        )
        cached = read_json(path)
    return cached["probes"]


def _words(plan: ClassifierStages) -> list[str]:
    path, is_tagger = plan.lexicon_path, plan.recipe.is_tagger
    places = lexicon.open_numbers(path)
    commonest = np.flatnonzero(places < _KEYS)
    keys = lexicon.open_keys(path).take(commonest[np.argsort(places[commonest])])
    most = _WORDS_OF_A_TAGGER if is_tagger else _WORDS
    return words_in((key[HASH_BYTES * is_tagger :] for key in keys), most)
