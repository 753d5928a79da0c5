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
from typing import Any

from chares.learners.classifier import fresh_processes, image_input, sample
from chares.learners.classifier.outputs import agree, sample_outputs
from chares.learners.classifier.probes import Clues, layout_of
from chares.learners.classifier.stages import ClassifierStages, Extracted, store_checksum
from chares.learners.data.store import read_json, write_json
from chares.learners.engine.input_changes import PiecewiseReading
from chares.learners.engine.model_store import models_of, recipes
from chares.learners.engine.stages import Stage
from chares.learners.engine.task_pool import Task, TaskPool, TaskWorker
from chares.learners.engine.training import Training
from chares.learners.fingerprints import observing, packages
from chares.learners.fingerprints.definition import definition_for_caching
from chares.learners.fingerprints.digests import digest, file_digest

_TOLERANCE = 1e-6
_RECORD, _READS, _SAMPLE = "features.json", "reads.json", "sample"


def doubts(plan: ClassifierStages, stages: Sequence[Stage]) -> dict[Path, str]:
    """Returns the folders of the stages that cannot be trusted, each with the reason."""
    found = {
        stage.folder: f"{title} changed"
        for stage in stages
        if not stage.kind.startswith("extract")
        for title in observing.changed(read_json(stage.folder / _READS) or {})
    }
    for role, stage in plan.extracts.items():
        if reason := _doubt_of_extraction(plan, role, stage):
            # The features may have read for one source what they remember for the others.
            return found | {each.folder: reason for each in plan.extracts.values()}
    return found


def record_features(
    plan: ClassifierStages, role: str, pieces: list[Any], reading: PiecewiseReading
) -> None:
    """Starts an extraction by recording what its features are, and what they do."""
    recipe, folder, definitions = plan.recipe, plan.extracts[role].folder, plan.survey.definitions
    examples = _draw(plan, role, pieces)
    if role == "data" and examples and not all(each.is_pure for each in definitions.values()):
        built: dict[object, str] = {
            recipes[name].origin: each.model for name, each in plan.context.built.items()
        }
        below = [built.get(part.identity) for part in recipe.called_parts()]
        with reading.paused():  # a spec may write its data as it is imported
            fresh_processes.check_features(plan.name, recipe, examples, below, plan.context.spool)
    sample.save(folder / _SAMPLE, examples)
    with observing.observing(x for each in definitions.values() for x in each.bodies) as reads:
        outputs = _outputs(plan, role, examples)
    named = {name for each in definitions.values() for name in each.files}
    read = {os.path.abspath(title.removeprefix(observing.FILE)) for title in reads}
    for title, state in observing.named_files(named, recipe.origin.file.parent).items():
        if os.path.abspath(title.removeprefix(observing.DATABASE)) not in read:
            reads.setdefault(title, state)
    clues = Clues(
        [each.names for each in definitions.values()],
        {key for each in definitions.values() for key in each.keys},
        any(each.keeps_state for each in definitions.values()) or _may_write(reads),
    )
    layout = layout_of([x for y in examples for x in y] if recipe.is_tagger else examples, clues)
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


async def record_reads(pool: TaskPool, plan: ClassifierStages, stage: Stage) -> None:
    """Records what the user's learner, metric, constraints or groups read, on any rank."""
    if titles := sorted((stage.evidence or {}).keys() & plan.recipe.other_code().keys()):
        reads = observing.merged(await pool.on_every_rank(ListReads(plan.name, titles)))
        write_json(stage.folder / _READS, reads)


def recorded_features(plan: ClassifierStages) -> dict[str, Any]:
    """Returns all that is known of the features that extracted the training data."""
    folder = plan.extract.folder
    return {**read_json(folder / _RECORD), "reads": read_json(folder / _READS)}


def _doubt_of_extraction(plan: ClassifierStages, role: str, stage: Stage) -> str | None:
    if (record := read_json(stage.folder / _RECORD)) is None:
        return "an earlier release cached it" if any(stage.folder.glob("block-*")) else None
    for title, definition in plan.survey.definitions.items():
        if record["definitions"].get(title) != definition.digest:
            return f"{title} changed"
    for title in observing.changed(_reads_in(stage.folder)):
        return f"{title} changed"
    if not record["outputs"]:
        return None
    if (examples := sample.load(stage.folder / _SAMPLE)) is None:
        examples = _draw(plan, role, image_input.split(plan, role, plan.context.spool))
    with observing.observing():  # so that a file which is read only once is remembered
        outputs = _outputs(plan, role, examples)
    for title, now in outputs.items():
        before = record["outputs"].get(title, [])
        pairs = zip(before, now, strict=False)
        if len(before) != len(now) or not all(agree(x, y, _TOLERANCE) for x, y in pairs):
            return f"{title} gives other values"
    return None


def _draw(plan: ClassifierStages, role: str, pieces: list[Any]) -> list[Any]:
    has_code = plan.recipe.has_user_features()
    return sample.draw(getattr(plan.recipe, role), pieces, _names(plan)) if has_code else []


def _may_write(reads: observing.Reads) -> bool:
    return None in reads.values() or any(each.startswith(observing.DATABASE) for each in reads)


def _names(plan: ClassifierStages) -> set[str]:
    return {name for each in plan.survey.definitions.values() for name in each.names}


def _outputs(plan: ClassifierStages, role: str, examples: list[Any]) -> dict[str, Any]:
    """The parts below answer as they do in extraction, since a feature may remember that."""
    if not examples:
        return {}
    recipe = plan.recipe
    upstream = models_of(
        recipe.called_parts(), plan.context.built, role == "data", plan.holds_out_latent
    )
    return sample_outputs(recipe.features_and_label(), recipe.is_tagger, examples, upstream)


def _reads_in(folder: Path) -> observing.Reads:
    paths = [folder / _READS, *folder.glob("block-*.reads")]
    return observing.merged(read_json(path) or {} for path in paths)


def _is_from_format_1(extraction: Stage) -> bool:
    return (extraction.folder / "result.json").exists() and not (
        extraction.folder / _RECORD
    ).exists()


def adopt_format_1(
    plan: ClassifierStages, replan: Callable[[], Sequence[Stage]], trainings: Mapping[str, Training]
) -> None:
    """Gives the stages and fits of a format 1 run their evidence, from the examples that it cached.

    Those are then extracted again, and what was built on them stands if they come out the same.
    """
    extractions = [each for each in plan.extracts.values() if _is_from_format_1(each)]
    for stage in extractions:
        blocks = map(Path, Extracted.by(dataclasses.replace(stage, evidence=None)).blocks)
        store_checksum(stage, digest(list(map(file_digest, blocks))))
    for stage in replan() if extractions else ():
        # The test is run again, since that is quick and its report has gained fields.
        if stage.folder.exists() and not stage.stored_evidence() and stage.kind != "evaluate":
            stage.store_evidence()
        if training := trainings.get(stage.key):
            training.evidence = training.evidence or digest(stage.evidence)
