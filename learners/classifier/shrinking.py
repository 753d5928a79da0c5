"""Saves a classifier within a limit on its size, and measures what that has cost."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import chares
from chares.learners.classifier import application
from chares.learners.classifier.predictor import Predictor
from chares.learners.console import count
from chares.learners.data.model_file import StoredModel
from chares.learners.features.fitted import Fitted
from chares.learners.features.graph import key_prefixes
from chares.learners.linear.compression import Pruner
from chares.learners.linear.model import LinearModel
from chares.learners.linear.sparse_model import SparseLinearModel

_FIRST_GUESS = 16  # The search starts as if a key took this many bytes.
_CLOSE_ENOUGH, _MOST_TRIES = 0.97, 30
_OWN_ARRAYS = "octaves", "shifts"


@dataclass(frozen=True)
class SizeReport:
    """What `save` returns when it is given `max_bytes`."""

    bytes: int
    features: int
    kept: int
    is_exact: bool  # If so, it gives the same answers as the full model.
    # These are the full model's figure and the small one's, if there is held-out data to score.
    metric: str | None = None
    data: str | None = None
    before: float | None = None
    after: float | None = None

    def __str__(self) -> str:
        size = f"{self.bytes:,} bytes, with"
        if self.is_exact:
            return f"{size} all its {count(self.features, 'feature')}, and nothing lost"
        size += f" {self.kept:,} of {count(self.features, 'feature')}, quantised"
        if self.before is None or self.after is None:
            return f"{size}; with no development or test data to read, the cost is unknown"
        return (
            f"{size}: {self.metric} on {self.data} goes from {self.before:.4f} to {self.after:.4f}"
        )


def save_within(predictor: Predictor, path: Path, max_bytes: int) -> SizeReport:
    whole, features = predictor.with_partners(), len(predictor.model.lexicon)
    if (plain := whole.size()) <= max_bytes:
        whole.save(path)
        return SizeReport(plain, features, features, True)
    # Compression alone seldom saves three quarters, and trying takes time.
    is_linear = isinstance(predictor.model, LinearModel | SparseLinearModel)
    if plain <= 4 * max_bytes or not is_linear:
        if (size := (small := whole.compressed()).size()) <= max_bytes:
            small.save(path)
            return SizeReport(size, features, features, True)
        if not is_linear:
            other = "the tree's min_weight" if whole.kind == "label tree" else "prune="
            raise chares.InputError(
                f"this {whole.kind} takes {size:,} bytes compressed, which is over max_bytes="
                f"{max_bytes:,}, and only a linear model can be pruned; raise that, or {other}"
            )
    pruned, small = _largest_that_fits(predictor, whole, max_bytes)
    small.save(path)
    report = SizeReport(small.size(), features, len(pruned.keys()), False)
    with contextlib.suppress(chares.InputError):  # A server may not have the data.
        return _with_cost(report, predictor, Predictor(predictor.recipe, pruned))
    return report


def _largest_that_fits(
    predictor: Predictor, whole: StoredModel, max_bytes: int
) -> tuple[StoredModel, StoredModel]:
    """Returns a pruned model, and the same one compressed."""
    model, features = predictor.model, predictor.recipe.features
    assert isinstance(model, LinearModel | SparseLinearModel)
    total, prefixes = len(model.lexicon), key_prefixes(features)
    bounded = {x for x, y in features.items() if isinstance(y, Fitted) and y.has_unit_length}
    exact = [prefixes[x] for x, y in features.items() if y.is_real and x not in bounded]
    octaves = whole.array("octaves", np.uint8, total) if "octaves" in whole.arrays else None
    pruner = Pruner(model, octaves, exact)
    others = {name: each for name, each in whole.arrays.items() if name not in _OWN_ARRAYS}
    best, low, high = None, 0, total + 1  # The first count is known to fit, and the second not to.
    guess = max_bytes // _FIRST_GUESS
    for _ in range(_MOST_TRIES):
        guess = min(max(guess, low + 1), high - 1)
        own = pruner.keeping(guess).to_stored()
        pruned = replace(whole, fields=whole.fields | own.fields, arrays={**others, **own.arrays})
        size = (small := pruned.compressed()).size()
        if size <= max_bytes:
            best, low = (pruned, small), guess
        else:
            high = guess
        if high - low <= 1 or _CLOSE_ENOUGH * max_bytes <= size <= max_bytes:
            break
        # Most of the file is its keys, unless the limit is tiny. Bisection is then surer.
        guess = int(guess * max_bytes / size * (1 + _CLOSE_ENOUGH) / 2)
        if not (low < min(guess, total) < high and max_bytes > 1 << 16):
            guess = (low + high) // 2
    if best is None:
        raise chares.InputError(
            f"max_bytes={max_bytes:,} is too small: with one feature, this model takes {size:,}"
        )
    return best


def _with_cost(report: SizeReport, full: Predictor, small: Predictor) -> SizeReport:
    recipe, figures = full.recipe, []
    if not (source := recipe.dev or recipe.test):
        return report
    with chares.temporary_directory() as spool:
        batches = application.batches(full, source, spool)
        for predictor in (full, small):
            parts = [application.score(predictor, source, each) for each in batches]
            figures.append(recipe.measure.read(recipe.scoring.combine(parts)))
    metric = recipe.measure.name
    return replace(report, metric=metric, data=str(source), before=figures[0], after=figures[1])
