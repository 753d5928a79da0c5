"""Decides whether a model may serve, by asking the spec's features what they do.

A feature must give the outputs on the model's probes that it gave at training. If its definition
has changed too, the probes must also exercise it: they get different outputs from it, and run all
its statements, and it has the same constants. Otherwise the change could lie where they never go.
"""

import functools
import math
import os
import re
import sys
import textwrap
import types
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chares.learners.classifier import reuse, signature
from chares.learners.classifier.outputs import (
    Output,
    UserFeature,
    agree,
    storable,
    summary,
    user_features,
)
from chares.learners.classifier.predictor import Predictor
from chares.learners.classifier.probes import (
    ID_KINDS,
    Probes,
    field_names,
    is_named_as_id,
    words_in,
)
from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.classifier.signature import MismatchError
from chares.learners.classifier.stages import ClassifierStages
from chares.learners.data import lexicon
from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import Example, Row, plain_name
from chares.learners.data.store import Json, read_json, write_json
from chares.learners.engine.recipe import DeclaredPart
from chares.learners.features.feature import Feature, Function
from chares.learners.fingerprints import observing
from chares.learners.fingerprints.bytecode import codes_in
from chares.learners.fingerprints.definition import Definition, about_to_run, definition_for_serving
from chares.learners.fingerprints.digests import digest, is_path
from chares.learners.linear.scorer import Scorer
from chares.native.arrays import Rows

if TYPE_CHECKING:
    from _typeshed import TraceFunction

# Another processor, or a GPU, rounds differently. A larger move of a real feature is a change.
_TOLERANCE = 1e-3
_MOST_READS = 10  # A feature that reads more files than this is taken to read one for each example.
_ESCAPE, _PHRASE = re.compile(r"\\[A-Za-z]|%[-.\d]*[a-z]"), re.compile(r"\w+(?: \w+)*|[^\0-\x7f]")
# The probes' words come from the lexicon's commonest keys. A tagger gets fewer, as each costs more.
_KEYS, _WORDS, _WORDS_OF_A_TAGGER = 30_000, 4000, 1000

# The lines of each function that probes have run. A memo runs some of them only the first time.
_lines_run: dict[types.CodeType, set[int]] = defaultdict(set)


@dataclass(frozen=True)
class ProbeResults:
    """What a model records of one of the user's functions."""

    definition: str | None  # It is None if there was no source to read.
    constants: str
    modules: dict[str, bool]
    outputs: list[Output]  # These are its outputs on the model's probes, or on the fixed ones.
    near_constants: list[Output]  # These are its outputs on probes made from its constants.
    # It has the state of what the function read, if its outputs never varied.
    reads: dict[str, str]


def checked_predictor(recipe: ClassifierSettings, stored: StoredModel) -> Predictor:
    """Opens a model, unless it or one inside it was trained with other features."""
    for each, inner, whose in _classifiers(recipe, stored):
        signature.check_signature(each, inner, whose)
    predictor = Predictor(recipe, stored)
    _check_probes(predictor, "")
    return predictor


def _probed(predictor: Predictor, fixed: Probes, words: list[str]) -> dict[str, Json]:
    """Returns the `probes` field of a model, with probes that include these words."""
    recipe, upstream = predictor.recipe, predictor.extractor.upstream
    whole = fixed.with_words(words)

    @functools.cache
    def results(feature: UserFeature) -> dict[str, Json]:
        definition = definition_for_serving(feature.function)
        constants = _constants(definition, fixed)
        # A vector, such as an encoder's, is slow to compute and shows a change on any input.
        is_vector = feature.gives_a_vector(whole.inputs(recipe.is_tagger)[0], upstream)
        probes = fixed if is_vector else whole
        outputs, near = (
            storable(feature.outputs(each.inputs(recipe.is_tagger), upstream))
            for each in (probes, fixed.around(constants))
        )
        reads = {}
        if not _vary(outputs + near):
            reads = _reads(definition, fixed, recipe.origin.file.parent)
        source = definition.digest if definition.has_source else None
        return asdict(
            ProbeResults(source, digest(constants), definition.modules, outputs, near, reads)
        )

    features = {
        name: [_structure(each), list(map(results, user_features(each, recipe.is_tagger)))]
        for name, each in recipe.features.items()
    }
    return {**asdict(whole), "features": features, "scores": _scores_of_own_learner(predictor)}


def _classifiers(
    recipe: ClassifierSettings, stored: StoredModel, whose: str = ""
) -> Iterator[tuple[ClassifierSettings, StoredModel, str]]:
    """Yields a model and, once that has passed its checks, the classifiers inside it."""
    yield recipe, stored, whose
    held = signature.held_upstream(recipe, stored) + signature.held_partners(recipe, stored)
    for part, inner in held:
        if isinstance(part, DeclaredPart) and isinstance(part.recipe, ClassifierSettings):
            yield from _classifiers(part.recipe, inner, f" in {part.name}")


def _check_probes(predictor: Predictor, whose: str) -> None:
    """Checks the models below first, since a change there would show in the features above."""
    recipe, stored = predictor.recipe, predictor.to_stored()
    inside = {**predictor.extractor.upstream, **predictor.partners}
    for part in recipe.upstream() + recipe.partners():
        inner = inside.get(part.identity)
        if isinstance(part, DeclaredPart) and isinstance(inner, Predictor):
            _check_probes(inner, f" in {part.name}")
    if "probes" not in stored.fields:
        return
    saved = stored.field("probes", dict)
    with stored.reading("probes"):
        pools = replace(stored, fields=saved)
        texts, numbers = pools.items("texts", str, type(None)), pools.items("numbers", int, float)
        stored.check(texts and numbers, "probes")
        check = _Check(predictor, Probes(saved["layout"], texts, numbers))
        features = {name: saved["features"][name] for name in recipe.features}
        recorded = {x: [ProbeResults(**each) for each in y] for x, (_, y) in features.items()}
        _validate([each for found in recorded.values() for each in found], saved["scores"])
    for name, feature in recipe.features.items():
        own = user_features(feature, recipe.is_tagger)
        if features[name][0] != _structure(feature) or len(own) != len(recorded[name]):
            raise MismatchError(stored, f"another definition of the feature {name}", whose)
        for each, results in zip(own, recorded[name], strict=True):
            if reason := check.difference(name, each, results):
                problem = f"another definition of the feature {each.function.name}"
                raise MismatchError(stored, problem, whose, reason)
    if not agree(saved["scores"], _scores_of_own_learner(predictor), _TOLERANCE):
        raise MismatchError(stored, "a learner whose scores() gave other scores", whose)


def _validate(recorded: list[ProbeResults], scores: Output) -> None:
    """Raises a ValueError or a TypeError for what a damaged file holds."""
    outputs = [x for each in recorded for x in (*each.outputs, *each.near_constants)]
    for each in [*outputs, scores]:
        if not isinstance(each, str | None) and len(list(map(math.isfinite, each))) != 4:
            raise ValueError(each)
    if not all(isinstance(x, dict) for each in recorded for x in (each.modules, each.reads)):
        raise TypeError(recorded)


class _Check:
    """Compares the user's functions with what one model recorded of them."""

    def __init__(self, predictor: Predictor, probes: Probes) -> None:
        self._predictor, self._probes = predictor, probes
        self._inputs = probes.inputs(predictor.recipe.is_tagger)
        self._passed: list[tuple[UserFeature, ProbeResults]] = []

    def difference(self, name: str, feature: UserFeature, saved: ProbeResults) -> str | None:
        """Returns the reason to refuse a function, which is part of the feature `name`."""
        if (feature, saved) in self._passed:
            return None
        definition = definition_for_serving(feature.function, saved.modules)
        constants = _constants(definition, self._probes)
        is_comparable = definition.has_source and saved.definition is not None
        is_same = definition.digest == saved.definition
        if not is_comparable:
            recipe, stored = self._predictor.recipe, self._predictor.to_stored()
            if name in signature.changed_bytecode(recipe, stored):
                return "its bytecode has changed, and it has no source to compare"
            is_same = signature.is_same_python(stored)
        has_constants = is_comparable and digest(constants) == saved.constants

        tracing = nullcontext() if is_same else _tracing(definition)
        with about_to_run([feature.function], saved.modules), tracing:
            reason = self._compare(feature, definition, self._inputs, saved.outputs)
            if has_constants and not reason:
                near = self._probes.around(constants).inputs(feature.takes_sentences)
                reason = self._compare(feature, definition, near, saved.near_constants)
        if not (reason or is_same):
            if is_comparable and not has_constants:
                return "it has other constants"
            reason = self._unexercised(definition, saved)
        reason = reason or _changed_read(saved.reads, self._predictor.recipe.origin.file.parent)
        self._passed.append((feature, saved))
        return reason

    def _compare(
        self,
        feature: UserFeature,
        definition: Definition,
        inputs: list[Example],
        saved: list[Output],
    ) -> str | None:
        """Returns the first difference in the outputs, if there is one.

        It skips an input that failed at training, and a failed assertion, which `python -O`
        removes.
        """
        cases = [(x, y) for x, y in zip(inputs, saved, strict=False) if y is not None]
        found = feature.outputs([each for each, _ in cases], self._predictor.extractor.upstream)
        for (given, before), now in zip(cases, found, strict=True):
            if isinstance(now, AssertionError):
                continue
            if isinstance(now, Exception):
                return f"it now raises {type(now).__name__}: {now}"
            if not agree(before, now, _TOLERANCE):
                return f"it now gives other values for {_shown(given, definition)}"
        return None

    def _unexercised(self, definition: Definition, saved: ProbeResults) -> str | None:
        unknown = field_names(self._probes.layout, [None, *ID_KINDS])
        reads_unknown = not unknown.isdisjoint(map(plain_name, definition.names))
        if reads_unknown or not _vary(saved.outputs + saved.near_constants):
            return "it has been edited, and the model's probes cannot exercise it"
        for code, body in definition.bodies.items():
            # A function that was never entered has its answers from a cache, or has a caller
            # with a statement that was never run.
            run = _lines_run[code]
            for lines in body.statements if run else ():
                if run.isdisjoint(lines):
                    place = f"{code.co_filename}, line {lines.start}"
                    return f"it has been edited, and no probe of the model's reaches {place}"
        return None


@contextmanager
def _tracing(definition: Definition) -> Iterator[None]:
    lines = {inner: _lines_run[code] for code in definition.bodies for inner in codes_in(code)}

    def trace(frame: types.FrameType, event: str, argument: object) -> "TraceFunction | None":
        if (run := lines.get(frame.f_code)) is None:
            return None
        run.add(frame.f_lineno)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


def _constants(definition: Definition, probes: Probes) -> set[object]:
    """Returns the numbers and phrases of a definition, however its strings and patterns are cut."""
    found: set[object] = set()
    for each in definition.constants:
        if isinstance(each, str):
            phrases = _PHRASE.findall(_ESCAPE.sub("\0", each))
            is_punctuation = not phrases and not set(each) & set("\\[{%")
            found.update([each.strip()] if is_punctuation else phrases)
        elif isinstance(each, tuple | bytes) or (isinstance(each, int | float) and each == each):
            found.add(int(each) if isinstance(each, float) and each.is_integer() else each)
    fields = field_names(probes.layout) | {""}
    named = {each for each in found if isinstance(each, str) and plain_name(each) in fields}
    return found - named - {-1, 0, 1}


def _vary(outputs: list[Output]) -> bool:
    return len({str(each) for each in outputs if each is not None}) > 1


def _reads(definition: Definition, probes: Probes, folder: Path) -> dict[str, str]:
    """Returns the variables, and the files beside the spec, that a feature has read.

    What it looks up by an example's id is data about the examples, and a server has more of that.
    """
    reads = observing.reads_by(definition.bodies)
    ids = set(filter(is_named_as_id, field_names(probes.layout)))
    if len(reads) > _MOST_READS or ids & set(map(plain_name, definition.names)):
        return {}
    found = {}
    for title, state in sorted(reads.items()):
        path = Path(title.removeprefix(observing.FILE)).absolute()
        if state and title.startswith(observing.FILE) and path.is_relative_to(folder):
            found[f"{observing.FILE}{path.relative_to(folder)}"] = state
        elif state and title.startswith(observing.VARIABLE):
            is_place = is_path(os.environ.get(title.removeprefix(observing.VARIABLE)))
            if not is_place:
                found[title] = state
    return found


def _changed_read(reads: dict[str, str], folder: Path) -> str | None:
    """Says which read has changed. A file that is missing here may be kept elsewhere, so it
    passes."""
    for title, state in reads.items():
        if title.startswith(observing.FILE):
            path = folder / title.removeprefix(observing.FILE)
            has_changed = path.is_file() and observing.state_of(f"{observing.FILE}{path}") != state
        else:
            has_changed = (
                title.startswith(observing.VARIABLE) and observing.state_of(title) != state
            )
        if has_changed:
            return f"{title} has changed, and the model's probes cannot exercise the feature"
    return None


def _shown(probe: Example, definition: Definition) -> str:
    """Returns the start of a probe, with only the fields that a feature names."""
    if isinstance(probe, Row):
        names = set(map(plain_name, definition.names))
        probe = {name: probe[name] for name in probe if plain_name(str(name)) in names} or probe
    return textwrap.shorten(repr(probe), 100, placeholder=" …")


def _structure(feature: object) -> str:
    """Returns a digest of the built-in features around the user's functions."""
    if isinstance(feature, Function) and feature.is_users:
        return digest(["function", feature.is_real])
    if isinstance(feature, Feature):
        return digest(list(map(_structure, feature.definition())))
    return repr(feature) if isinstance(feature, str | int | None) else "part"


def _scores_of_own_learner(predictor: Predictor) -> Output:
    """Summarises the scores that a user's own learner gives some fixed rows, as a probe of it."""
    model = predictor.model
    if not isinstance(model, Scorer) or predictor.to_stored().kind != "custom model":
        return None
    ids = np.arange(min(len(model.lexicon), 64), dtype=np.int32)
    rows = Rows(np.unique([0, 1, len(ids) // 2, len(ids)]), ids, None)
    scores = np.nan_to_num(model.scores(rows)).ravel()
    return summary(scores.tolist(), map(str, range(len(scores))))


def probes_field(stages: ClassifierStages, stored: StoredModel) -> Json:
    """Returns a model's probes. They are remade when its features change, even if it has not."""
    features, path = reuse.recorded_features(stages), stages.train.folder / "probes.json"
    now = digest(repr(features))
    if (read_json(path) or {}).get("features") != now:
        predictor, fixed = Predictor(stages.recipe, stored), Probes.fixed(features["layout"])
        write_json(path, {"features": now, "probes": _probed(predictor, fixed, _words(stages))})
    return read_json(path)["probes"]


def _words(stages: ClassifierStages) -> list[str]:
    path, is_tagger = stages.lexicon_path, stages.recipe.is_tagger
    places = lexicon.open_numbers(path)
    commonest = np.flatnonzero(places < _KEYS)
    keys = lexicon.open_keys(path).take(commonest[np.argsort(places[commonest])])
    if not is_tagger:
        return words_in(keys, _WORDS)
    from chares.learners.tagging.model import HASH_BYTES

    return words_in((key[HASH_BYTES:] for key in keys), _WORDS_OF_A_TAGGER)
