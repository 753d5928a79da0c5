"""Training and saving destroy none of the user's files, and leave no litter."""

import gzip
import os
import runpy
import time
from pathlib import Path

import numpy as np
import pytest

import chares
from chares.learners import SVM, Dense, KneserNey, Network, SkipGram, learn, read
from chares.learners.commands.launching import record_command, remove_abandoned_runs

ROWS = "1 1:1\n2 2:1\n"


@pytest.fixture
def part(write):
    write(gzip.compress(ROWS.encode()), "rows.gz")
    return learn(data=read.libsvm("rows.gz"), learner=SVM(), name="part")


@pytest.mark.parametrize("name", ["spec.py", "train.tsv", "test.tsv"])
def test_a_part_is_not_saved_over_its_spec_or_its_data(spam_spec, name):
    spam, before = runpy.run_path(str(spam_spec))["spam"], Path(name).read_bytes()
    spam.train()
    with pytest.raises(chares.InputError, match="is also an input"):
        spam.save(name)
    assert Path(name).read_bytes() == before


def test_a_part_is_saved_again_where_its_data_is_missing(part):
    part.train()
    part.save("saved")
    os.remove("rows.gz")
    part.save("saved")


def test_a_parts_model_is_not_saved_over_the_parts_data(write, bars):
    text = write("a b c a b\n" * 20, "text")
    np.save("images.npy", bars(8)[0])
    words = learn(
        data=read.text("text"), learner=SkipGram(dimension=4, sample=0), epochs=1, name="words"
    )
    counts = learn(data=read.text("text"), learner=KneserNey(2), name="counts")
    data = read.images("images.npy", bars(8)[1])
    net = learn(data=data, learner=Network([Dense(4)]), epochs=1, name="net")
    for each in (words, counts, net):
        each.train()
    savers = words.vectors.save, words.vectors.save_word2vec, counts.model.save_arpa
    attempts = [(save, text) for save in (*savers, counts.model.save)]
    attempts += [(save, "images.npy") for save in (net.model.save, net.model.save_filters)]
    for save, path in attempts:
        with pytest.raises(chares.InputError, match="is also an input"):
            save(path)
        save("elsewhere")


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("linear train rows* rows2", "rows2"),
        ("linear predict rows* model rows2", "rows2"),
        ("linear train - rows1", "rows1"),
        ("tag train rows1 rows2 --test r*2", "rows2"),
        ("word2vec -train rows1 -read-vocab r*2 -output out -save-vocab rows2", "rows2"),
        ("node2vec --input rows* --output rows2", "rows2"),
        ("rnnlm -train rows1 -valid r*2 -rnnlm rows2", "rows2"),
        ("vision train --images pets pets/cat/1.png", "pets/cat/1.png"),
        ("vision predict model pets --filters pets/cat/1.png", "pets/cat/1.png"),
    ],
)
def test_no_command_replaces_its_input(shell, write, stored_parts, line, victim):
    for name in ("rows1", "rows2", "pets/cat/1.png"):
        write(ROWS, name)
    write(stored_parts["network"][2].read_bytes(), "model")
    with open("rows1") as redirected:
        said = shell.finish(shell.start(f"chares {line}", stdin=redirected), 2).stderr
    assert f"{victim} is also an input" in said
    assert Path(victim).read_text() == ROWS


def test_a_build_keeps_the_users_files_and_removes_killed_drafts(
    part, run_directory, write, monkeypatch
):
    part.train()
    theirs = [write("mine", run_directory / x / "mine.json") for x in ("cache", "models", "spool")]
    (stage,) = run_directory.glob("cache/part/train-*/")
    draft = write("half", stage / ".result.json.0123abcd.draft")
    part.train()
    assert not draft.exists()
    monkeypatch.setenv("CHARES_START", "fresh")
    stale = write("", stage / "stale")
    part.train()
    assert not stale.exists()
    chares.remove_run(run_directory)
    assert sorted(each for each in run_directory.rglob("*") if each.is_file()) == theirs


@pytest.mark.parametrize("name", ["other.model", "other.json"])
def test_a_users_file_in_the_place_of_a_model_is_refused(part, run_directory, write, name):
    part.train()
    theirs = write('{"mine": 1}', run_directory / "models" / name)
    with pytest.raises(chares.InputError, match=f"{name} was not made by chares"):
        learn(data=read.libsvm("rows.gz"), learner=SVM(), name="other").train()
    assert theirs.read_text() == '{"mine": 1}'


def test_no_copy_of_the_data_can_be_read_in_folders_that_the_user_made(run_directory, write):
    for name in (".chares-run", "cache/mine", "spool/mine"):
        write("", run_directory / name).parent.chmod(0o755)
    write(gzip.compress(b"1 1:1\nsecret\n"), "bad.gz")
    with pytest.raises(chares.InputError, match="line 2"):
        learn(data=read.libsvm("bad.gz"), learner=SVM()).train()
    (copy,) = run_directory.rglob("*.kept")
    for folder in (copy.parent, *run_directory.glob("cache/*/")):
        assert folder.stat().st_mode & 0o077 == 0
    assert (run_directory / "spool").stat().st_mode & 0o777 == 0o755


def test_a_run_that_was_killed_between_its_files_is_removed_whole(part, run_directory):
    part.train()
    (run_directory / "models/part.json").unlink()
    (run_directory / "cache/unbegun").mkdir(0o700)
    chares.remove_run(run_directory)
    assert not run_directory.exists()


def age(folder, days):
    for each in folder.iterdir():
        os.utime(each, (time.time() - days * 24 * 3600,) * 2)


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        (lambda run: None, True),
        (lambda run: Path("data").write_text(ROWS), True),
        (lambda run: Path("data").write_text(ROWS[::-1]), False),
        (lambda run: os.remove("data"), False),
        (lambda run: (os.remove("data"), (run / "trace").mkdir()), True),
        (lambda run: age(run, 30), True),
        (lambda run: (age(run, 1), Path("out").touch()), True),
        (lambda run: (age(run, 8), Path("out").touch()), False),
    ],
    ids=["same", "rewritten", "edited", "gone", "traced", "old", "superseded", "long superseded"],
)
def test_a_stopped_commands_folder_stays_while_it_can_be_resumed(write, tmp_path, change, stays):
    write(ROWS, "data")
    record_command(run := tmp_path / ".chares/out-1", Path("out"), read.libsvm("data"), True)
    change(run)
    remove_abandoned_runs(tmp_path / ".chares/out-2")
    assert run.exists() == stays


def test_a_command_removes_what_a_stopped_one_left_of_other_data(shell, clusters):
    clusters(3).rename("data")
    program = """if True:
        import sys
        from chares import cli
        from chares.learners.liblinear import model_text
        model_text.write = lambda *arguments: sys.exit(75)
        cli.main()
    """
    Path("stopping.py").write_text(program)
    shell("python stopping.py --checkpoint-every 60 linear train -c 2 data model", status=75)
    assert list(Path().glob(".chares/*/cache/model/train-*"))
    clusters(2).rename("data")
    shell("chares linear train data model")
    assert sorted(os.listdir()) == ["data", "model", "stopping.py"]
