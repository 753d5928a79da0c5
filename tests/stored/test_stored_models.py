"""Models that a release wrote must load in every later one, and give the same answers.

A failure here is mended in the code, with a migration if need be, and never in the files.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from chares import InputError
from chares.learners import ImageModel
from chares.learners.commands import tag
from chares.learners.data import model_file
from chares.learners.fingerprints.digests import digest, portable_digests

FOLDER = Path(__file__).with_name("models-1")
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


def leaves(value):
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return ["[", *(leaf for each in value for leaf in leaves(each)), "]"]
    return [value]


def ngram_values(stored):
    """Returns the values of each kind, in any layout, apart from the indices that lead to them."""
    kinds = "logs", "backoffs", "weights", "key_bytes"
    of_kinds = ([x.ravel() for name, x in stored.arrays.items() if y in name] for y in kinds)
    return [sorted(np.concatenate([[], *each])) for each in of_kinds]


@pytest.mark.parametrize("name", ANSWERS)
def test_a_stored_model_gives_its_answers_and_is_saved_whole(name, stored_parts, isa, tmp_path):
    part, ask, path = stored_parts[name]
    # Settling amplifies the differences in rounding between instruction sets.
    expected = pytest.approx(leaves(ANSWERS[name]), abs=1e-3 if name == "leabra" else 1e-5)
    assert leaves(ask(part.load(path))) == expected
    part.save(tmp_path / "again")
    again, stored = model_file.read(tmp_path / "again"), model_file.read(path)
    if name in ("ngram", "mixture"):  # N-grams are migrated to another layout.
        assert ngram_values(again) == ngram_values(stored)
        assert leaves(ask(part.load(tmp_path / "again"))) == expected
    else:
        assert again.checksum() == stored.checksum()


def test_the_stored_model_of_the_tag_command_tags(write, capfd):
    tag.main(["predict", str(FOLDER / "command.model"), str(write("Ana\nsaw\nNew\nYork\n"))])
    assert capfd.readouterr().out == "Ana B-PER\nsaw O\nNew B-LOC\nYork I-LOC\n"


def test_a_newer_format_is_refused_by_name_in_every_family(stored_parts, tmp_path):
    newer = {"chares": json.dumps({"version": model_file.FORMAT_VERSION + 1, "other": "things"})}
    safetensors.numpy.save_file({}, tmp_path / "newer", newer)
    for part, _, _ in stored_parts.values():
        with pytest.raises(InputError, match=r"newer has model format 4, and .* up to 3; upgrade"):
            part.load(tmp_path / "newer")


def test_a_model_of_another_kind_is_refused_by_its_kind(stored_parts):
    for name, other, kind in [
        ("linear", "vectors", "set of vectors"),
        ("tagger", "custom", "custom model"),
        ("vectors", "clusters", "lookup table"),
        ("clusters", "rnn", "recurrent language model"),
        ("rnn", "network", "layered image model"),
        ("leabra", "tagger", "tagger"),
    ]:
        with pytest.raises(InputError, match=f"{other}.model holds a {kind}, not a"):
            stored_parts[name][0].load(stored_parts[other][2])


@pytest.mark.parametrize(
    ("name", "in_checkpoints", "in_models"),
    [
        ("atoms", "acae7f66ea19e389", "ade2b33f1f34a7c1"),
        ("autoencoder", "9a7422ef4779c672", "ade2b33f1f34a7c1"),
        ("ica", "e65b13921b4b016a", "ade2b33f1f34a7c1"),
        ("leabra", "7dc3a36e955b2a8e", "1aec33d8570a2acb"),
        ("machines", "c8983e6cecffe96d", "ade2b33f1f34a7c1"),
        ("network", "5edbd61795940559", "ade2b33f1f34a7c1"),
    ],
)
def test_a_loaded_image_model_keeps_its_digests_even_once_used(name, in_checkpoints, in_models):
    """A feature that calls a loaded model has that model's digest within its own."""
    model = ImageModel.load(FOLDER / f"{name}.model")
    assert (digest(model), *portable_digests([model])) == (in_checkpoints, in_models)
    model.features(np.zeros((1, *model.shape), np.uint8))
    assert digest(model) == in_checkpoints
