"""Each family of learners trains on two hosts that a real sshd joins, and outlives one of them."""

import contextlib
import json
import os
import random
import shutil
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest

# The job waits after its first save in training, until the test has dealt with the other host.
SPEC = """
import os, time
import chares
from chares.learners import *

progress, checkpoint, titles = chares.progress, chares.checkpoint, [None]

def noting_title(title, *arguments, **options):
    titles.append(title)
    return progress(title, *arguments, **options)

async def waiting(**options):
    await checkpoint(**options)
    if titles[-1] == "train" and not os.path.exists("go"):
        open("saved", "w").close()
        while not os.path.exists("go"):
            time.sleep(0.01)

chares.progress, chares.checkpoint = noting_title, waiting

@discrete
def words(row):
    yield from row.text.split()

part = {}
"""
IMAGES = 'data=read.images("x.npy", "y.npy"), test=read.images("x.npy", "y.npy")'
# This has each family's declaration, and a check of a well trained model's test figures.
FAMILIES = {
    "classifier": (
        'learn(using=words, data=(rows := read.table("rows", "label text")), test=rows, '
        "learner=SVM(), shards=2)",
        lambda test: test["accuracy"] == 1,
    ),
    "tagger": (
        'learn(column("tag"), using=column("form"), learner=AveragedPerceptron(), shards=2, '
        'data=(rows := read.conll("tags", columns="form tag")), test=rows, epochs=4)',
        lambda test: test["accuracy"] == 1,
    ),
    "embedding": (
        'learn(data=read.text("text"), learner=SkipGram(16, sample=0), epochs=10, '
        'test=[read.similarities("pairs")])',
        lambda test: test[0]["figures"]["spearman"] > 0.7,
    ),
    "language": (
        'learn(data=read.text("text"), test=read.text("text"), learner=RNNLM(8, 4), epochs=4)',
        lambda test: test[0]["perplexity"] < 15,  # Guessing among the words gives 31.
    ),
    "vision": (
        f"learn({IMAGES}, learner=Network([Conv(8, 3), Dense(32), Softmax()]), epochs=20)",
        lambda test: test["accuracy"] > 0.9,
    ),
    "leabra": (
        f"learn({IMAGES}, learner=LVis(16, 32), epochs=2)",
        lambda test: test["accuracy"] > 0.7,
    ),
}


@pytest.fixture
def ssh_cluster(cluster):
    if os.geteuid() or not (Path("/usr/sbin/sshd").exists() and shutil.which("ssh")):
        pytest.skip("needs root, and OpenSSH's client and server")
    return f"{cluster} --ssh"


@pytest.fixture
def data(write):
    """Writes lines that keep to one of three topics, and images of a flat or an upright bar."""
    draw = random.Random(0)
    lines = [[f"{topic}{draw.randrange(10)}" for _ in range(12)] for topic in "abc" * 400]
    write("".join(f"{' '.join(line)}\n" for line in lines), "text")
    write("".join(f"{line[0][0]}\t{' '.join(line)}\n" for line in lines), "rows")
    write("\n".join("".join(f"{x} {x[0].upper()}\n" for x in line) for line in lines), "tags")
    write("".join(f"a{n} a{n + 1} 9\na{n} b{n} 1\n" for n in range(9)), "pairs")
    images, labels = np.zeros((256, 16, 16), np.uint8), np.arange(256) % 2
    for image, label in zip(images, labels, strict=True):
        at = draw.randrange(2, 12)
        (image.T if label else image)[at : at + 2] = 255
    np.save("x.npy", images)
    np.save("y.npy", labels)


def crash_the_host_of(pid):
    """Kills a host's processes. All are stopped first, so that none sees another end."""
    network, doomed = os.readlink(f"/proc/{pid}/ns/net"), []
    assert network != os.readlink("/proc/self/ns/net")
    for process in psutil.process_iter():
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{process.pid}/ns/net") == network:
                doomed.append(process)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)


@pytest.mark.slow
@pytest.mark.usefixtures("census")
def test_the_other_host_gets_our_environment_but_not_our_gpus(shell, ssh_cluster):
    line = f"{ssh_cluster} chares --hosts near:1,far:1 run census.py"
    variables = {"CUDA_VISIBLE_DEVICES": "3", "COLOUR": "red"}
    assert shell(f"{line} CUDA_VISIBLE_DEVICES", **variables).stdout == "3 unset\n"
    assert shell(f"{line} COLOUR", **variables).stdout == "red red\n"


@pytest.mark.parametrize(
    ("family", "is_lost"),
    [
        pytest.param(family, is_lost, marks=[] if at == 0 and is_lost else [pytest.mark.slow])
        for at, family in enumerate(FAMILIES)
        for is_lost in (True, False)
    ],
)
@pytest.mark.usefixtures("data")
def test_a_family_trains_on_two_hosts(shell, write, tmp_path, ssh_cluster, family, is_lost):
    declaration, is_good = FAMILIES[family]
    write(SPEC.format(declaration), "spec.py")
    flags = "--hosts localhost:1,far:1 --checkpoint-every 0 --timeout 10"
    job = shell.start(f"{ssh_cluster} chares {flags} train spec.py --json")
    ranks = shell.wait_for(job, "spec", lambda _: (tmp_path / "saved").exists())["ranks"]
    assert [rank["host"] for rank in ranks] == ["near", "far"]
    if is_lost:
        crash_the_host_of(ranks[1]["pid"])
        shell.wait_for(job, "spec", lambda status: len(status["ranks"]) == 1)
    write("", "go")
    done = shell.finish(job)
    assert "Accepted publickey" in (tmp_path / "sshd.log").read_text()
    for said in ("going on without the host far", "Resuming from checkpoint"):
        assert (said in done.stderr) == is_lost, done.stderr
    # Open MPI's launcher prints its notice of a lost host on standard output.
    figures = json.loads(done.stdout[done.stdout.index("{") :])["part"]["test"]
    assert is_good(figures), figures
