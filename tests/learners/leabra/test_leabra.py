import copy
import dataclasses
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import chares
from chares import InputError
from chares.learners import (
    SVM,
    Area,
    Columns,
    Downpour,
    Gabor,
    ImageModel,
    Leabra,
    LeabraModel,
    LVis,
    Network,
    Pathway,
    grid,
    learn,
    read,
)
from chares.learners.data import model_file
from chares.learners.leabra.column import ColumnWorker

SMALL = LVis(20, 30)
LAYERS = [Gabor(), Area("IT", 9), Area("Output")]
PATHWAYS = [Pathway("V1", "IT"), Pathway("IT", "Output")]


@pytest.fixture
def trained(images):
    return learn(data=images(shift=1), learner=SMALL, epochs=2, name="net").train()


@pytest.mark.slow
def test_the_example_learns_the_leds():
    leds = runpy.run_path(str(Path(__file__).parents[3] / "docs/examples/leds.py"))["leds"]
    assert leds.train().test.accuracy > 0.92


@pytest.mark.slow
def test_lvis_learns_digits_from_a_thousand(real_data):
    folder = real_data("images/mnist")
    source = read.images(folder / "t10k-images-idx3-ubyte.gz", folder / "t10k-labels-idx1-ubyte.gz")
    parts = list(map(source.load, source.split(Path.cwd())))
    pixels, labels = (np.concatenate([vars(x)[y] for x in parts]) for y in ("pixels", "labels"))
    data, test = (read.images(pixels[x], labels[x]) for x in np.s_[:1000, 1000:1300])
    # Rounding alone moves it: AVX2 gets 85.7% of these right, and AVX-512 gets 84.0%.
    assert learn(data=data, test=test, learner=LVis(), epochs=1).train().test.accuracy > 0.8


def test_replicas_push_their_changes_after_a_warm_start(build, images):
    options = {"parallel": Downpour(warm_start=0.25), "shards": 3, "epochs": 2}
    # On one rank, since the simulator's long delays can leave a distant replica with no work.
    report = build(learn(data=images(400), test=images(seed=1), learner=SMALL, **options), ranks=1)
    assert report.test.accuracy > 0.95
    assert min(report.stages[0].traffic.pushes) > 0


def test_any_count_of_columns_on_any_ranks_gives_the_whole_networks_model(build, images):
    models = set()
    for count, ranks in ((1, 1), (4, 1), (4, 2), (4, 4), (None, 3), (6, 2)):
        net = learn(data=images(32), learner=SMALL, parallel=Columns(count), epochs=1)
        report = build(net, ranks=ranks, seed=ranks)
        assert report.stages[0].traffic.columns == (count or ranks)
        models.add(ImageModel.load(report.model).to_stored().checksum())
        next(Path(report.model).parents[1].glob("cache/*/train-*/result.json")).unlink()
    assert len(models) == 1


@pytest.mark.slow
def test_a_job_of_columns_gives_the_whole_networks_model(shell, bars):
    for name, array in zip("xy", bars(32), strict=True):
        np.save(name, array)
    for ranks in (1, 2, 4):
        flags = f"--model lvis --images x.npy --labels y.npy --epochs 1 --columns {ranks}"
        shell(f"chares -n {ranks} vision train {flags} {ranks}.model")
    # The files differ, since each records its count of columns.
    assert len({ImageModel.load(f"{x}.model").to_stored().checksum() for x in (1, 2, 4)}) == 1


@pytest.mark.slow
def test_columns_that_move_between_steps_lose_nothing(build, images, monkeypatch):
    net = learn(data=images(16), learner=SMALL, parallel=Columns(4, delay=1), epochs=3)
    still = Path(build(net, ranks=4).model).read_bytes()
    run, places = ColumnWorker.run, set()

    def noting(column, *arguments):
        places.add((column.index, chares.rank()))
        return run(column, *arguments)

    async def shuffle(balance=chares.balance):
        return await balance(lambda loads: 1 - loads.ranks, force=True)

    monkeypatch.setattr(ColumnWorker, "run", noting)
    monkeypatch.setattr(chares, "balance", shuffle)
    monkeypatch.setenv("CHARES_START", "fresh")
    report = build(net, ranks=2)
    assert (len(places), report.stages[0].traffic.moves) == (8, 12)
    assert Path(report.model).read_bytes() == still


@pytest.mark.parametrize(("every", "crossing"), [(3, 0), (0, 3)])
def test_a_delay_changes_the_weights_and_it_still_learns(build, images, every, crossing):
    def weights(learner, parallel):
        net = learn(data=images(160), test=images(), learner=learner, parallel=parallel, epochs=1)
        report = build(net, ranks=2)
        assert report.test.accuracy > 0.9
        return LeabraModel.load(report.model).filters()

    late = weights(LVis(20, 30, delay=every), Columns(1 + bool(crossing), delay=crossing))
    assert not np.array_equal(late, weights(SMALL, Columns(1)))


def test_a_model_answers_alike_however_it_is_asked(trained, bars, tmp_path):
    pixels, labels = bars(40, 1)
    ImageModel.load(trained.model).save(tmp_path / "copy")
    model = LeabraModel.load(tmp_path / "copy")
    assert model.predict(pixels, votes=5) == labels
    chances, activities = model.probabilities(pixels), model.activities(pixels)
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal(
            np.vstack(list(threads.map(model.probabilities, pixels[:, None]))), chances
        )
    assert not np.array_equal(model.probabilities(pixels, votes=3), chances)
    shapes = [(40, 4, 4, 20), (40, 2, 2, 20), (40, 1, 1, 30), (40, 1, 1, 3)]
    assert [each.shape for each in activities.values()] == shapes
    assert np.array_equal(model.features(pixels), activities["IT"][:, 0, 0])
    assert model.probabilities(np.zeros((1, 8, 8))).sum() == pytest.approx(1)
    assert model.predict(pixels[:0]) == []
    assert np.array_equal(copy.deepcopy(model).probabilities(pixels), chances)


def test_an_output_units_receptive_field_is_its_own_class(trained, bars, tmp_path):
    model, (pixels, labels) = LeabraModel.load(trained.model), bars(60, 1)
    means = [pixels[np.equal(labels, each)].mean(0) - pixels.mean(0) for each in model.labels]
    found = model.receptive_fields(pixels, "Output").reshape(3, -1)
    assert np.corrcoef(found, np.reshape(means, (3, -1)))[:3, 3:].argmax(1).tolist() == [0, 1, 2]
    model.save_receptive_fields(pixels, "V4", tmp_path / "fields.png")
    assert Image.open(tmp_path / "fields.png").size == (250, 200)
    with pytest.raises(InputError, match="no area 'V2'; the model has V1, V4, IT, Output"):
        model.receptive_fields(pixels, "V2")


def test_colour_floats_of_any_range_and_odd_sizes_learn_and_give_features(bars):
    def source(seed):
        pixels, labels = bars(200, seed)
        return read.images(np.stack([pixels[:, :7] * 3.5 - 99] * 3, axis=-1), labels)

    net = learn(data=source(0), learner=SMALL, epochs=2, name="net")
    svm = learn(using=net, data=source(0), test=source(1), learner=SVM(), name="svm")
    assert svm.train().test.accuracy > 0.9


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Leabra(LAYERS[1:], PATHWAYS), "a Gabor.. and then Area"),
        (lambda: Leabra(LAYERS, [("V1", "IT")]), "a list of Pathway"),
        (lambda: Leabra(LAYERS, PATHWAYS[:1]), "no pathways lead from V1 to Output"),
        (lambda: Leabra(LAYERS, [Pathway("V1", "V4")]), "names 'V4', but the areas are V1, IT, O"),
        (lambda: Leabra(LAYERS, [*PATHWAYS, Pathway("Output", "IT")]), "its own way back"),
        (lambda: Leabra(LAYERS, [*PATHWAYS, Pathway("IT", "V1")]), "no pathway leads into it"),
        (lambda: Leabra([*LAYERS, Area("IT")], PATHWAYS), "Output needs its units"),
        (lambda: Leabra([*LAYERS[:2], Area("IT")], PATHWAYS), "two areas are named 'IT'"),
        (lambda: Leabra([*LAYERS[:2], Area("Output", pools=2)], PATHWAYS), "a single pool"),
        (lambda: Area(100), "starts with its name"),
        (lambda: Area("V4", 9, (2, 0)), "pools takes a whole number"),
        (lambda: LVis(delay=25), "delay takes a whole number from 0 to 24"),
        (lambda: LVis(momentum=0.9), "momentum is True or False"),
        (lambda: LVis(schedule=[0.5]), "takes pairs"),
        (lambda: LVis(schedule=[(0.5, 1), (0.2, 1)]), "go upward"),
        (lambda: Columns(0), "count takes a whole number"),
    ],
)
def test_a_bad_declaration_is_named(declare, message):
    with pytest.raises((InputError, TypeError), match=message):
        declare()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": Network([]), "parallel": Columns()}, "Network runs under Downpour"),
        ({"learner": LVis}, "an object such as LVis.., not its class"),
        ({"learner": LVis(delay=18)}, "3 pathways within 75 cycles; this network takes at most 17"),
        ({"learner": LVis(delay=9), "parallel": Columns(2, delay=9)}, "with a delay of 18"),
        ({"learner": SMALL, "test": read.images(np.eye(8)[None], ["c"])}, "none of the training"),
        ({"learner": SMALL, "parallel": Columns(), "shards": 2}, "write Columns"),
        ({"learner": LVis(2**20, 2**20)}, "at most 1,073,741,824 synapses"),
        ({"learner": Leabra([*LAYERS[:2], Area("Output", 4)], PATHWAYS)}, "4 units for 3 labels"),
    ],
)
def test_a_network_that_does_not_suit_its_training_is_named(images, options, message):
    with pytest.raises((InputError, TypeError), match=message):
        learn(data=images(16), **options).train()


def test_a_model_whose_parts_do_not_fit_is_refused(trained, tmp_path):
    stored = model_file.read(Path(trained.model))
    anatomy = stored.fields["anatomy"]
    for change in (
        {"shape": [80, 8, 1]},
        {"labels": ["one"]},
        {"gabor": {"stride": 0}},
        {"anatomy": anatomy | {"areas": []}},
        {"anatomy": anatomy | {"pathways": anatomy["pathways"][::-1]}},
    ):
        dataclasses.replace(stored, fields=stored.fields | change).save(tmp_path / "model")
        with pytest.raises(InputError, match="is damaged"):
            ImageModel.load(tmp_path / "model")


def test_a_grid_can_be_a_setting_of_the_front_end_an_area_or_a_pathway():
    layers = [Gabor(grid(4, 6)), Area("IT", grid(4, 9)), Area("Output")]
    pathways = [Pathway("V1", "IT", strength=grid(1, 2)), Pathway("IT", "Output")]
    learners = Leabra(layers, pathways).points
    found = {(x.layers[0].size, x.layers[1].units, x.pathways[0].strength) for x in learners}
    assert found == {(a, b, c) for a in (4, 6) for b in (4, 9) for c in (1, 2)}
