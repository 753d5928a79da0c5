import io
import random
import sys
from pathlib import Path

import numpy as np
import pytest

from chares.learners import read
from chares.learners.commands.spec_loading import load_spec
from chares.learners.engine import applying, driver
from chares.learners.engine.part import recipes_of
from chares.learners.engine.registry import working_on
from chares.learners.engine.stages import Stage

TOPICS = {
    "fruit": ["apple", "pear", "plum", "fig", "ripe", "sweet", "juice"],
    "tools": ["saw", "drill", "hammer", "nail", "sharp", "steel", "grip"],
    "birds": ["wren", "crow", "owl", "nest", "wing", "beak", "song"],
    "boats": ["sail", "mast", "keel", "deck", "port", "tide", "knot"],
    "music": ["note", "chord", "song", "drum", "tune", "band", "sharp"],
}
FILLER = [f"word{number}" for number in range(200)]


@pytest.fixture(autouse=True)
def forgotten_spec():
    """A command that runs in this process imports the test's spec.py."""
    yield
    sys.modules.pop("spec", None)


@pytest.fixture
def build(simulate):
    def run(declared, **options):
        with working_on(recipes_of([declared])):
            return simulate(driver.Driver, **options)[declared.name]

    return run


@pytest.fixture
def applied(tmp_path):
    """Returns a trained part's "evaluation" as JSON, or its "prediction" as text."""

    def run(part, kind, data=None):
        request = applying.Request(part.name, data and str(data))
        application, output = getattr(part.recipe, kind)(part.trained(), request), io.StringIO()
        printout = applying.run(application, tmp_path, output)
        return printout[0] if printout else output.getvalue()

    return run


@pytest.fixture
def build_by_restarts(build, monkeypatch):
    """Builds afresh in jobs that die at the third call of `trainer.progress`, or as soon after as
    every training has made a step.

    So the build gets on only by way of its checkpoints, each taken up on another number of
    ranks. Gives the report and the number of restarts.
    """

    def run(declared, trainer):
        asked, progress = [], trainer.progress

        def dying(self):
            if len(asked) >= 2 and any(each is self for each in asked):
                asked.clear()
                raise InterruptedError
            asked.append(self)
            return progress(self)

        with monkeypatch.context() as patch:
            patch.setattr(trainer, "progress", dying)
            patch.setenv("CHARES_CHECKPOINT_EVERY", "0")
            patch.setenv("CHARES_START", "fresh")
            for restarts in range(98):
                ranks = [2, 5, 1, 3][restarts % 4]
                try:
                    return build(declared, ranks=ranks, seed=restarts), restarts
                except InterruptedError:
                    patch.delenv("CHARES_START", raising=False)
        pytest.fail("the build does not get on from its checkpoints")

    return run


@pytest.fixture
def messages():
    """Labelled lines of made-up text, with enough noise that no model is perfect."""

    def make(count, classes=2, seed=0):
        draw, labels = random.Random(seed), list(TOPICS)[:classes]
        lines = []
        for _ in range(count):
            label = draw.choice(labels)
            topic = TOPICS[label if draw.random() < 0.95 else draw.choice(labels)]
            words = draw.choices(topic, k=3) + draw.choices(FILLER, k=5)
            lines.append(f"{label}\t{' '.join(draw.sample(words, len(words)))}\n")
        return "".join(lines)

    return make


@pytest.fixture
def texts(messages):
    """The same messages, as dicts with a label and a text."""

    def make(count, classes=2, seed=0):
        lines = (each.split("\t") for each in messages(count, classes, seed).splitlines())
        return [{"label": label, "text": text} for label, text in lines]

    return make


@pytest.fixture
def tagged():
    """Examples with one to three of many labels. Labels come in fours, which share some words."""

    def make(count, labels=40, seed=0):
        draw, rows = random.Random(seed), []
        for _ in range(count):
            tags = draw.sample(range(labels), draw.randint(1, 3))
            words = [f"own{x}_{draw.randrange(3)}" for x in tags if draw.random() < 0.9]
            words += [f"kin{x // 4}_{draw.randrange(4)}" for x in tags * 2] + draw.sample(FILLER, 2)
            rows.append({"label": [f"t{x}" for x in tags], "text": " ".join(words)})
        return rows

    return make


@pytest.fixture
def spam_spec(write, messages):
    """The example spec, with data beside it."""
    write(messages(400), "train.tsv")
    write(messages(100, seed=1), "test.tsv")
    example = Path(__file__).parents[2] / "docs" / "examples" / "spam.py"
    return write(example.read_text(), "spec.py")


@pytest.fixture
def clusters(write):
    """Overlapping classes, sorted by class, with some empty rows."""

    def make(classes, examples=240, centre=0):
        random = np.random.default_rng(classes)
        labels = np.arange(examples) * classes // examples
        rows = random.normal(size=(classes, 12))[labels] + random.normal(
            centre, size=(examples, 12)
        )
        rows *= (random.random(rows.shape) < 0.5) / 3
        rows[::50] = 0
        pairs = (" ".join(f"{at}:{x:.4f}" for at, x in enumerate(row, 1) if x) for row in rows)
        return write("".join(f"{y} {line}\n" for y, line in zip(labels, pairs, strict=True)))

    return make


@pytest.fixture
def bars():
    """Noisy images of 8 × 8, each with one bar at a random place. The label is its direction."""

    def make(count=256, seed=0):
        random = np.random.default_rng(seed)
        labels, (y, x) = random.integers(3, size=count), np.indices((8, 8))
        lines = np.stack([y, x, (y + x) % 8])[labels] == random.integers(8, size=(count, 1, 1))
        pixels = 200 * lines + random.integers(50, size=lines.shape)
        return pixels.astype(np.uint8), [["flat", "upright", "slanted"][at] for at in labels]

    return make


@pytest.fixture
def images(bars):
    return lambda count=256, seed=0, **options: read.images(*bars(count, seed), **options)


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Imports a spec afresh, as a command does, and returns its parts."""

    def forget():
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]

    def parts(path, name=None):
        forget()
        return load_spec(path, name).parts

    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield parts
    forget()


@pytest.fixture
def no_syncing(monkeypatch):
    """On tiny data, waiting for the disk is much of a build."""
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


@pytest.fixture
def finished(monkeypatch):
    """The stages that have run, in order."""
    stages, finish = [], Stage.finish

    def noted(stage, result):
        finish(stage, result)
        stages.append(stage)

    monkeypatch.setattr(Stage, "finish", noted)
    return stages
