"""No image and no class of a folder is lost or misnamed in silence."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from chares import InputError
from chares.learners import RBM, SVM, Dense, Network, learn, pixels, read
from chares.learners.data.store import write_json
from chares.learners.vision import image_set


def save(*names, size=(4, 4), **options):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", size, 200 * ("dog" in name)).save(name, "PNG", **options)


def network(data, **options):
    return learn(data=data, learner=Network([Dense(4)]), name="net", **options)


def test_splits_are_no_classes_but_can_be_read_without_labels(applied):
    save(*(f"pets/{x}/{y}/1.png" for x in ("train", "val") for y in ("cat", "dog")))
    save("pets/loose.png")
    whole = read.images("pets")
    for part in (network(whole), learn(using=pixels, data=whole, learner=SVM(), name="svm")):
        with pytest.raises(InputError, match="holds the splits train/ and val/"):
            part.train()
    assert learn(data=whole, learner=RBM(2), epochs=1, name="rbm").train().images == 5
    (net := network(read.images("pets/train"))).train()
    assert applied(net, "prediction", "pets").count("\n") == 5
    with pytest.raises(InputError, match="holds the splits"):
        applied(net, "evaluation", "pets")


@pytest.mark.parametrize("name", ["1", "1.heic"])
def test_a_class_whose_images_would_all_be_skipped_is_refused(write, capfd, name):
    save("pets/cat/1.png", "pets/dog/1.png"), write("<xml>", "pets/notes/1.xml")
    read.images("pets").split(Path("spool"))
    assert "skipped 1 file not named as an image (notes/1.xml)" in capfd.readouterr().err
    save(f"pets/owl/{name}")
    with pytest.raises(InputError, match="the class owl would be lost"):
        read.images("pets").split(Path("spool"))


def test_files_of_several_frames_are_counted(capfd):
    save("pets/1.png")
    save("pets/2.png", save_all=True, append_images=[Image.new("L", (4, 4), 9)])
    read.images("pets").split(Path("spool"))
    assert "only the first frame of 1 of 2 files, such as pets/2.png" in capfd.readouterr().err


def test_spellings_of_a_label_are_one_class_in_the_data_and_in_the_test(write):
    save("pets/1/cat.png", "pets/1.0/cat.png", "pets/01/dog.png", "pets/01/dog2.png")
    test = read.images(np.uint8([0, 200]).repeat(16).reshape(2, 4, 4), write("+1.00\n01\n"))
    net = network(read.images("pets"), dev=test, test=test, epochs=50)
    report = net.train()
    assert net.labels == ["01", "1"]
    assert report.dev.accuracy == report.test.accuracy == 1


def test_a_classifier_brings_images_to_the_size_of_its_training_files():
    save("pets/cat/1.png", "pets/dog/1.png")
    save("more/cat/1.png", "more/dog/1.png", size=(9, 2))
    svm = learn(using=pixels, data=read.images("pets"), learner=SVM(), name="svm")
    svm.train()
    expected = svm.scores({"image": "pets/dog/1.png"})
    for image in ("more/dog/1.png", Image.open("more/dog/1.png").convert("RGB")):
        assert svm.scores({"image": image}) == pytest.approx(expected)


def test_a_cache_in_which_the_first_release_merged_labels_is_not_used(run_directory, write, bars):
    images, _ = bars(30)
    net = network(read.images(images, write("01\n1\n2\n" * 10)), epochs=1)
    net.train()
    (folder,) = run_directory.glob("cache/net/read-*/")
    merged = read.images(images, [1, 1, 2] * 10)
    image_set.write_part(folder / "album", merged.load(*merged.split(Path("spool"))))
    write_json(folder / "result.json", True)
    stale = write("", next(run_directory.glob("cache/net/train-*/")) / "stale")
    net.train()
    assert (net.labels, stale.exists()) == (["01", "1", "2"], False)


def test_a_model_among_the_images_can_be_saved_again(write):
    save("pets/cat/1.png", "pets/dog/1.png"), write("Cats and dogs", "pets/README")
    (net := network(read.images("pets"), epochs=1)).train()
    net.save("pets/my.model")
    net.save("pets/my.model")
    for name in ("pets/README", "pets/cat/1.png"):
        with pytest.raises(InputError, match="is also an input"):
            net.save(name)
