"""Decides whether a classifier's cached stages may be reused.

The name of a stage's folder covers what can be seen before anything runs. Each extraction also
records its features' definitions, their outputs on a sample, and the packages, files and variables
that they read. If any of those has changed, the examples are extracted again. The later stages
hold a checksum of the examples as their evidence, so they run again only if the examples differ.
"""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from chares.learners.classifier.stages import ClassifierStages, Extracted, store_checksum
from chares.learners.data.row import Example
from chares.learners.data.store import Json, read_json, write_json
from chares.learners.engine.input_changes import PiecewiseReading
from chares.learners.engine.registry import models_of, recipes
from chares.learners.engine.stages import Stage
from chares.learners.engine.task_pool import Task, TaskPool, TaskWorker
from chares.learners.engine.training import Training
from chares.learners.fingerprints import observing, packages
from chares.learners.fingerprints.definition import definition_for_caching
from chares.learners.fingerprints.digests import digest, file_digest

_TOLERANCE = 1e-6
_RECORD, _READS, _SAMPLE = "features.json", "reads.json", "sample"


def stale_folders(stages: ClassifierStages, planned: Sequence[Stage]) -> dict[Path, str]:
    """Returns the folders of the stages that cannot be trusted, each with the reason."""
    found = {
        stage.folder: f"{title} changed"
        for stage in planned
        if not stage.kind.startswith("extract")
        for title in observing.changed(read_json(stage.folder / _READS) or {})
    }
    for role, stage in stages.extracts.items():
        if reason := _stale_reason(stages, role, stage):
            # The features may have read for one source what they remember for the others.
            return found | {each.folder: reason for each in stages.extracts.values()}
    return found


def record_features(
    stages: ClassifierStages, role: str, pieces: list[object], reading: PiecewiseReading
) -> None:
    """Starts an extraction by recording what its features are, and what they do."""
    recipe = stages.recipe
    folder = stages.extracts[role].folder
    definitions = stages.digests.definitions
    examples = _draw(stages, role, pieces)
    if role == "data" and examples and not all(each.is_pure for each in definitions.values()):
        from chares.learners.classifier import fresh_processes

        built: dict[object, str] = {
            recipes[name].origin: each.model.path for name, each in stages.context.built.items()
        }
        below = [built.get(part.identity) for part in recipe.called_parts()]
        with reading.paused():  # A spec may write its data while it is imported.
            fresh_processes.check_features(
                stages.name, recipe, examples, below, stages.context.spool
            )
    if examples:
        from chares.learners.classifier.outputs import save_sample

        save_sample(folder / _SAMPLE, examples)
    with observing.observing(x for each in definitions.values() for x in each.bodies) as reads:
        outputs = _outputs(stages, role, examples)
    named = {name for each in definitions.values() for name in each.files}
    read = {os.path.abspath(title.removeprefix(observing.FILE)) for title in reads}
    for title, state in observing.named_files(named, recipe.origin.file.parent).items():
        if os.path.abspath(title.removeprefix(observing.DATABASE)) not in read:
            reads.setdefault(title, state)
    layout = _layout(stages, examples, reads) if examples else "text"
    libraries = {name for each in definitions.values() for name in each.libraries}
    versions = packages.versions(sorted(libraries)) if libraries else {}
    reads |= {observing.PACKAGE + name: version for name, version in versions.items()}
    earlier = read_json(folder / _READS) or {}
    write_json(folder / _READS, observing.merged([earlier, reads]))
    digests = {title: each.digest for title, each in definitions.items()}
    write_json(folder / _RECORD, {"definitions": digests, "outputs": outputs, "layout": layout})


def finish_extraction(stage: Stage, checksums: Iterable[str]) -> None:
    """Gathers what the features read for each block, and stores the checksum of the examples."""
    write_json(stage.folder / _READS, observing.without_own(_reads_in(stage.folder)))
    for path in stage.folder.glob("block-*.reads"):
        path.unlink()
    store_checksum(stage, digest(list(checksums)))


@dataclass(frozen=True)
class ListReads(Task[observing.Reads]):
    """Returns what some of a recipe's `other_code` has read on this rank."""

    name: str
    titles: list[str]

    def run(self, worker: TaskWorker) -> observing.Reads:
        code = [recipes[self.name].other_code()[title] for title in self.titles]
        return observing.reads_by(definition_for_caching(code).bodies)


async def record_reads(pool: TaskPool, stages: ClassifierStages, stage: Stage) -> None:
    """Records what the user's learner, metric, constraints or groups read, on any rank."""
    if titles := sorted((stage.evidence or {}).keys() & stages.recipe.other_code().keys()):
        reads = observing.merged(await pool.on_every_rank(ListReads(stages.name, titles)))
        write_json(stage.folder / _READS, reads)


def recorded_features(stages: ClassifierStages) -> dict[str, Json]:
    """Returns all that is known of the features that extracted the training data."""
    folder = stages.extract.folder
    return {**read_json(folder / _RECORD), "reads": read_json(folder / _READS)}


def _stale_reason(stages: ClassifierStages, role: str, stage: Stage) -> str | None:
    if (record := read_json(stage.folder / _RECORD)) is None:
        return "an earlier release cached it" if any(stage.folder.glob("block-*")) else None
    for title, definition in stages.digests.definitions.items():
        if record["definitions"].get(title) != definition.digest:
            return f"{title} changed"
    for title in observing.changed(_reads_in(stage.folder)):
        return f"{title} changed"
    if not record["outputs"]:
        return None
    from chares.learners.classifier.outputs import agree, load_sample

    if (examples := load_sample(stage.folder / _SAMPLE)) is None:
        examples = _draw(stages, role, stages.pieces(role))
    with observing.observing():  # This records a file that a feature reads only once.
        outputs = _outputs(stages, role, examples)
    for title, now in outputs.items():
        before = record["outputs"].get(title, [])
        pairs = zip(before, now, strict=False)
        if len(before) != len(now) or not all(agree(x, y, _TOLERANCE) for x, y in pairs):
            return f"{title} gives other values"
    return None


def _draw(stages: ClassifierStages, role: str, pieces: list[object]) -> list[Example]:
    """Draws a sample of the examples, unless every feature is built in and so needs no check."""
    if not stages.recipe.user_functions():
        return []
    from chares.learners.classifier.outputs import draw_sample

    names = {name for each in stages.digests.definitions.values() for name in each.names}
    return draw_sample(getattr(stages.recipe, role), pieces, names)


def _layout(stages: ClassifierStages, examples: list[Example], reads: observing.Reads) -> Json:
    """Describes the fields of the sample, so that probes can be made with the same."""
    from chares.learners.classifier.probes import FieldUsage, layout_of

    definitions = stages.digests.definitions.values()
    may_write = None in reads.values() or any(x.startswith(observing.DATABASE) for x in reads)
    usage = FieldUsage(
        [each.names for each in definitions],
        {key for each in definitions for key in each.keys},
        may_write or any(each.keeps_state for each in definitions),
    )
    if stages.recipe.is_tagger:
        examples = [token for sentence in examples for token in sentence]
    return layout_of(examples, usage)


def _outputs(stages: ClassifierStages, role: str, examples: list[Example]) -> dict[str, Json]:
    """Runs the features. Parts below answer as in extraction, since a feature may cache that."""
    if not examples:
        return {}
    from chares.learners.classifier.outputs import sample_outputs

    recipe = stages.recipe
    built, is_training = stages.context.built, role == "data"
    upstream = models_of(recipe.called_parts(), built, is_training, stages.holds_out_latent)
    return sample_outputs(recipe.features_and_label(), recipe.is_tagger, examples, upstream)


def _reads_in(folder: Path) -> observing.Reads:
    paths = [folder / _READS, *folder.glob("block-*.reads")]
    return observing.merged(read_json(path) or {} for path in paths)


def _is_from_format_1(extraction: Stage) -> bool:
    folder = extraction.folder
    return (folder / "result.json").exists() and not (folder / _RECORD).exists()


def adopt_format_1(
    stages: ClassifierStages,
    replan: Callable[[], Sequence[Stage]],
    trainings: Mapping[str, Training],
) -> None:
    """Gives the stages and fits of a format 1 run their evidence, from the examples that it cached.

    Those are then extracted again, and what was built on them stands if they come out the same.
    """
    extractions = [each for each in stages.extracts.values() if _is_from_format_1(each)]
    for stage in extractions:
        blocks = map(Path, Extracted.by(dataclasses.replace(stage, evidence=None)).blocks)
        store_checksum(stage, digest(list(map(file_digest, blocks))))
    for stage in replan() if extractions else ():
        # The test is run again, since that is quick and its report has gained fields.
        if stage.folder.exists() and not stage.stored_evidence() and stage.kind != "evaluate":
            stage.store_evidence()
        if training := trainings.get(stage.key):
            training.evidence = training.evidence or digest(stage.evidence)
