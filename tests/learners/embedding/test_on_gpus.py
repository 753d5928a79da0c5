"""device="cuda" from end to end: on the stand-in for a GPU, and on a real one if there is one."""

import json
import sys

import numpy as np
import pytest

import chares
from chares.learners import Downpour, Hogwild, Node2Vec, SkipGram, Vectors, learn, read
from chares.learners.embedding.pipeline import EmbeddingLoop
from chares.learners.strategies import gpus
from chares.native.cuda.skipgram import GpuSkipGram

SMALL = {"dimension": 16, "window": 3, "sample": 0, "rate": 0.05}


@pytest.fixture
def declare(topics, write):
    text = read.text(write(topics(600)))
    return lambda device, **more: learn(
        data=text, learner=SkipGram(**SMALL, device=device), epochs=3, name="words", **more
    )


def test_a_gpu_learns_what_the_cpus_do(gpu, declare, build, purity, monkeypatch, capsys):
    monkeypatch.setenv("CHARES_START", "fresh")
    expected, report = build(declare("cpu"), ranks=1), build(declare("cuda"), ranks=1)
    assert [each.loss for each in report.curve] == pytest.approx(
        [each.loss for each in expected.curve], rel=0.03
    )
    assert purity(Vectors.load(report.model)) > 0.95
    assert "words trains on 1 GPU" in capsys.readouterr().err


@pytest.mark.parametrize(("count", "ranks", "replicas"), [(2, 3, 2), (1, 5, 2)])
def test_each_gpu_has_a_replica_and_all_end_with_the_saved_vectors(
    stand_in, declare, build, purity, monkeypatch, count, ranks, replicas
):
    monkeypatch.setenv("STAND_IN_GPUS", str(count))  # on each host, which has 4 ranks
    mirrors, upload = {}, GpuSkipGram.upload

    def noting(engine, table):
        mirrors[engine] = table
        upload(engine, table)

    monkeypatch.setattr(GpuSkipGram, "upload", noting)
    report = build(declare("cuda"), ranks=ranks)
    assert report.replicas == len(mirrors) == replicas
    saved = np.sort(Vectors.load(report.model).array, axis=0)
    for engine, mirror in mirrors.items():
        engine.download(table := np.empty_like(mirror))
        assert (mirror == table).all()
        mirror[...] = 0  # which would show in the next, if two shared their memory on the host
        assert (np.sort(table[: len(saved)], axis=0) == saved).all()
    assert purity(Vectors.load(report.model)) > 0.95


@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")], ids="-".join)
def test_a_run_goes_on_with_the_other_device(
    gpu, declare, build, purity, monkeypatch, capsys, devices
):
    step = EmbeddingLoop.step

    async def dying(loop, *arguments):
        if len(loop.curve) == 2:
            raise InterruptedError
        return await step(loop, *arguments)

    monkeypatch.setenv("CHARES_CHECKPOINT_EVERY", "0")
    with monkeypatch.context() as patch:
        patch.setattr(EmbeddingLoop, "step", dying)
        with pytest.raises(InterruptedError):
            build(declare(devices[0]), ranks=1)
    capsys.readouterr()
    report = build(declare(devices[1]), ranks=1 if devices[1] == "cuda" else 3)
    said = capsys.readouterr().err
    assert ("Resuming" in said, "epoch 2:" in said, "epoch 3:" in said) == (True, False, True)
    assert report.curve[2].loss < 1.02 * report.curve[1].loss < report.curve[0].loss
    assert purity(Vectors.load(report.model)) > 0.95


@pytest.mark.slow
def test_the_commands_take_a_device(gpu, shell, write, topics, tmp_path):
    write(topics(200), "text.txt")
    write("".join(f"{x} {y}\n" for x in range(12) for y in range(x) if x // 6 == y // 6), "edges")
    for line in (
        "word2vec -train text.txt -output out -cbow 0 -size 16 -window 3 -iter 1",
        "node2vec --input edges --output out --dimensions 16 --window-size 3 --walk-length 20",
    ):
        done = shell(f"chares -n 2 {line} --device cuda --json")
        assert "trains on" in done.stderr
        assert len(Vectors.load(tmp_path / "out")) == json.loads(done.stdout)["vectors"]
    refusal = shell("chares word2vec -train text.txt -output out --device cuda", status=2)
    assert "add -cbow 0" in refusal.stderr


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda patch: patch.setitem(sys.modules, "cupy", None), "CuPy cannot be .* cuda extra"),
        (lambda patch: patch.setenv("STAND_IN_GPUS", "0"), "on host0: CUDA finds no GPU"),
        (lambda patch: patch.setattr("cupy.CAPABILITY", 7), "capability 8.0"),
        (lambda patch: patch.setattr("cupy.MEMORY", 5000), "7,680 bytes do not fit on GPU 0"),
        (lambda patch: patch.setattr("cupy.SHARED_BYTES", 999), "does not fit a block's 999 bytes"),
    ],
)
def test_nothing_falls_back_to_the_cpus(
    stand_in, declare, build, monkeypatch, spoil, message, run_directory
):
    spoil(monkeypatch)
    with pytest.raises(chares.InputError, match=message):
        build(declare("cuda"))
    assert not list(run_directory.glob("models/*"))


def test_settings_that_no_gpu_can_follow_are_refused(declare):
    for make, message in [
        (lambda: SkipGram(device="gpu"), "'cpu' or 'cuda'"),
        (lambda: Node2Vec(device="cuda", kernel="pairs"), "only kernel='batches'"),
        (lambda: declare("cuda", parallel=Downpour()), r"under Hogwild\(\)"),
        (lambda: declare("cuda", parallel=Hogwild(deterministic=True)), r"under Hogwild\(\)"),
    ]:
        with pytest.raises(chares.InputError, match=message):
            make()


def test_gpus_are_told_apart_by_their_bus_and_every_host_needs_one():
    sights = [gpus.VisibleGpus("a", {0: bus}) for bus in "xxy"] + [
        gpus.VisibleGpus("b", {0: "x", 1: "y"})
    ]
    assert gpus.assign(sights) == {0: 0, 2: 0, 3: 0}
    with pytest.raises(chares.InputError, match="on c: none"):
        gpus.assign([*sights, gpus.VisibleGpus("c", {}, "none")])
