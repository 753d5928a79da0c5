import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import chares
from chares.learners.commands import evaluate, plan, predict, train, vision

COMMANDS = {"eval": evaluate, "plan": plan, "predict": predict, "train": train, "vision": vision}


@pytest.fixture
def run(capsys, monkeypatch, bars):
    """In this process, and in a folder that has `x.npy`, `y.npy` and the class folders `pets`."""
    monkeypatch.delenv("CHARES_DIR")
    monkeypatch.setattr(chares, "launch", lambda *ranks, **options: None)
    pixels, labels = bars(300)
    np.save("x.npy", pixels)
    np.save("y.npy", labels)
    for at, (image, label) in enumerate(zip(*bars(12, 1), strict=True)):
        Path("pets", label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((16, 16), Image.NEAREST).convert("RGB").save(
            f"pets/{label}/{at}.png"
        )

    def command(line, status=0):
        name, *arguments = line.split()
        if status:
            with pytest.raises(chares.InputError) as caught:
                COMMANDS[name].main(arguments)
            return str(caught.value)
        COMMANDS[name].main(arguments)
        return capsys.readouterr().out

    return command


@pytest.mark.parametrize("model", ["mlp", "conv", "dbn"])
def test_an_epoch_is_one_pass_in_every_stage_of_every_model(run, model, tmp_path):
    line = f"vision train --model {model} --images x.npy --labels y.npy --epochs 2 --json m"
    stages = json.loads(run(line))["stages"]
    assert [each["traffic"]["batches"] for each in stages] == [[2 * 5]] * (
        4 if model == "dbn" else 1
    )
    assert len(run("vision predict m x.npy").splitlines()) == 300
    assert not (tmp_path / ".chares").exists()


def test_a_job_trains_and_the_model_labels_files_of_another_size_and_mode(run, shell):
    flags = "--epochs 8 --batch 8 --shift 1 --votes 3 --test pets --filters f.png"
    assert (
        "accuracy"
        in shell(f"chares -n 2 vision train --images x.npy --labels y.npy {flags} m").stdout
    )
    assert Image.open("f.png").size == (6 * 47, 6 * 47)
    lines = [line.split("\t") for line in run("vision predict m pets --names").splitlines()]
    assert sum(name.startswith(label) for name, label in lines) >= 11
    assert run("vision predict m pets").split() == [label for _, label in lines]
    first = json.loads(run(f"vision predict m pets/{lines[0][0]} --json"))
    assert first["label"] == max(first["probabilities"], key=first["probabilities"].get)
    assert json.loads(run("vision predict m x.npy --labels y.npy --json"))["accuracy"] > 0.9


def test_lvis_trains_in_replicas_or_in_columns(run):
    line = "vision train --model lvis --images x.npy --labels y.npy --epochs 1 --filters f.png"
    assert "Downpour on 1 replica" in run(f"{line} m")
    assert "2 columns" in run(f"{line} --columns 2 m")
    assert json.loads(run("vision predict m x.npy --labels y.npy --json"))["accuracy"] > 0.9
    assert Image.open("f.png").size == (8 * 42, 8 * 42)


def test_without_labels_it_trains_an_autoencoder(run):
    run("vision train --model mlp --images x.npy --epochs 1 --reconstructions r.png m")
    assert Image.open("r.png").size == (500, 1000)
    assert "squared error" in run("vision predict m x.npy --score")
    assert "learned without labels" in run("vision predict m x.npy", status=2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--images x.npy m", "--model conv needs --labels"),
        ("--images x.npy --model lvis m", "--model lvis needs --labels"),
        ("--images pets --model lvis --batch 8 m", "takes no --batch"),
        ("--images pets --columns 2 m", "--columns goes with --model lvis"),
        ("--images x.npy --labels y.npy x.npy", "x.npy is also an input"),
        ("--images pets --filters m m", "a file of their own"),
        ("--images pets --reconstructions r.png m", "a classifier has no reconstructions"),
        ("--images pets --test x.npy m", "x.npy has no labels"),
        ("--images pets --epochs 0 m", "epochs= takes a whole number"),
        ("--images none.npy --labels y.npy m", "none.npy: no such"),
    ],
)
def test_a_bad_command_is_named_and_writes_nothing(run, flags, message, tmp_path):
    assert message in run(f"vision train {flags}", status=2)
    assert {each.name for each in tmp_path.iterdir()} == {"pets", "x.npy", "y.npy"}


def test_a_spec_is_planned_trained_scored_and_applied(run, write):
    spec = """
        from chares.learners import *
        net = learn(data=read.images("x.npy", "y.npy"), learner=Network([RBM(9)]), epochs=1)
    """
    write(spec, "spec.py")
    stages = json.loads(run("plan spec.py --json"))["net"]["stages"]
    assert [each["stage"] for each in stages] == ["read", "pre-train 1", "train"]
    assert "Downpour on 1 replica" in run("train spec.py")
    assert "true \\ predicted" in run("eval spec.py x.npy --labels y.npy --confusion")
    assert "on 12 examples" in run("eval spec.py pets")
    assert "x.npy has no labels" in run("eval spec.py x.npy", status=2)
    assert len(run("predict spec.py pets").splitlines()) == 12
