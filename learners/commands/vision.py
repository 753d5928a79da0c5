"""`chares vision` trains one of the ready-made networks on images, or applies a trained one."""

import argparse
import dataclasses
from collections.abc import Callable
from pathlib import Path

import chares
from chares.learners import (
    RBM,
    Autoencoder,
    Columns,
    Conv,
    Dense,
    Downpour,
    Dropout,
    ImageModel,
    LVis,
    MaxPool,
    Network,
    learn,
    read,
)
from chares.learners.commands.flags import Parser
from chares.learners.commands.launching import job_beside, run_and_print
from chares.learners.console import print_result
from chares.learners.data.images import Images
from chares.learners.data.outputs import check_outputs
from chares.learners.data.store import copy_file, is_stream
from chares.learners.engine import driver
from chares.learners.metrics.scoring import Scoring
from chares.learners.vision import pictures
from chares.learners.vision.application import ImageEvaluation, ImagePrediction, first_images
from chares.learners.vision.model import with_preprocessing

_NAME = "model"


def main(arguments: list[str]) -> None:
    flags = _parser().parse_args(arguments)
    if flags.action == "train":
        _train(flags, arguments)
    else:
        _predict(flags)


def _train(flags: argparse.Namespace, arguments: list[str]) -> None:
    jitter = {name: getattr(flags, name) for name in ("shift", "scale", "rotation", "votes")}
    data = read.images(flags.images, flags.labels, size=flags.size, **jitter).beside(Path.cwd())
    test = read.images(flags.test, flags.test_labels).beside(Path.cwd()) if flags.test else None
    if flags.test_labels and not test:
        raise chares.InputError("--test-labels goes with --test")
    learner = _MODELS[flags.kind](data.has_labels() and not flags.unlabelled)
    given = {name: value for name in ("rate", "batch") if (value := vars(flags)[name]) is not None}
    if flags.kind == "lvis" and "batch" in given:
        raise chares.InputError("--model lvis learns from each image in turn, so takes no --batch")
    if flags.kind != "lvis" and flags.columns is not None:
        raise chares.InputError("--columns goes with --model lvis")
    parallel: Downpour | Columns = Downpour(synchronous=flags.synchronous)
    if flags.columns is not None:
        parallel = Columns(flags.columns)
    learner = dataclasses.replace(learner, **given)
    declared = learn(
        data=data,
        test=test,
        learner=learner,
        parallel=parallel,
        epochs=flags.epochs,
        seed=flags.seed,
    )
    if flags.reconstructions and declared.recipe.classifies:
        raise chares.InputError("a classifier has no reconstructions; add --unlabelled")
    if is_stream(flags.model):
        raise chares.InputError("MODEL names a file, and not a stream")
    if flags.reconstructions and not (test or data).size():
        raise chares.InputError("--reconstructions reads the images again, so they cannot be piped")
    check_outputs([flags.model, *_pictures(flags)], [data, test])
    with job_beside(flags.model, arguments, declared.recipe) as directory:
        report = driver.build({_NAME: declared.recipe}, directory)[_NAME]
        if chares.rank() == 0:
            copy_file(Path(report.model), flags.model)
            _draw(flags, ImageModel.load(flags.model), test or data)
    report = dataclasses.replace(report, name=flags.images, model=str(flags.model))
    print_result(flags.json, dataclasses.asdict(report), str(report))


def _predict(flags: argparse.Namespace) -> None:
    model = ImageModel.load(flags.model)
    source = read.images(flags.images, flags.labels).beside(Path.cwd())
    if flags.votes is not None:
        model = with_preprocessing(model, votes=flags.votes)
    check_outputs(_pictures(flags), [source, flags.model])
    if flags.reconstructions and model.labels:
        raise chares.InputError(f"{flags.model} classifies, so it has no reconstructions")
    directory = chares.directory(Path("vision.py").absolute())
    if flags.score or flags.labels:
        run_and_print(ImageEvaluation(model, source, Scoring()), directory, flags.json)
    elif model.labels:
        run_and_print(ImagePrediction(model, source, flags.json, flags.names), directory)
    elif not (flags.filters or flags.reconstructions):
        raise chares.InputError(
            f"{flags.model} learned without labels, so it predicts none; ask for --score, "
            "--filters or --reconstructions, or take its features from Python"
        )
    if chares.rank() == 0:
        _draw(flags, model, source)


def _pictures(flags: argparse.Namespace) -> list[Path]:
    paths = [each for each in (flags.filters, flags.reconstructions) if each]
    if paths:
        pictures.pillow()  # If it is missing, that is better said before the work.
    return paths


def _draw(flags: argparse.Namespace, model: ImageModel, source: Images) -> None:
    if flags.filters:
        model.save_filters(flags.filters)
    if flags.reconstructions:
        pixels = first_images(model, source)
        pictures.save_pairs(flags.reconstructions, pixels, model.reconstruct_pixels(pixels))


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="chares vision", description="Trains or applies a model of images.")
    actions = parser.add_subparsers(dest="action", required=True)
    train = actions.add_parser(
        "train", help="train a classifier or, with no labels, an autoencoder"
    )
    train.add_argument("model", type=Path, metavar="MODEL", help="the file to write")
    add = train.add_argument
    add("--model", dest="kind", choices=_MODELS, default="conv", help="default: conv")
    add("--images", required=True, metavar="F", help="IDX, .npy, NORB's format, or class folders")
    add("--labels", metavar="F", help="in one of those formats, or a label a line")
    add("--unlabelled", action="store_true", help="pass over the names of class folders")
    add("--test", metavar="F", help="images to score the model on")
    add("--test-labels", metavar="F", help="their labels")
    add("--epochs", type=int, metavar="N", help="passes over the images in each stage; default 10")
    add("--rate", type=float, metavar="X", help="of back-propagation, or of lvis's learning")
    add("--batch", type=int, metavar="N", help="images a step of back-propagation")
    add("--size", type=int, metavar="N", help="resize the images to N × N")
    add("--shift", type=float, default=0, metavar="PIXELS", help="jitter in training")
    add("--scale", type=float, default=0, metavar="SHARE", help="the same")
    add("--rotation", type=float, default=0, metavar="DEGREES", help="the same")
    add("--votes", type=int, default=1, metavar="N", help="presentations of an image to classify")
    add("--synchronous", action="store_true", help="give the same bits for the same -n")
    add(
        "--columns", type=int, metavar="N", help="cut one lvis network into N, in place of replicas"
    )
    add("--seed", type=int, default=0, metavar="N")

    predict = actions.add_parser("predict", help="print a label a line")
    predict.add_argument("model", type=Path, metavar="MODEL")
    predict.add_argument(
        "images", metavar="IMAGES", help="a file, a folder, a glob, or - for stdin"
    )
    add = predict.add_argument
    add("--names", action="store_true", help="put each image file's name before its label")
    add("--score", action="store_true", help="print scores in place of labels")
    add("--labels", metavar="F", help="the true labels, which imply --score")
    add("--votes", type=int, metavar="N", help="default: as given in training")
    for each in (train, predict):
        each.add_argument("--filters", type=Path, metavar="PNG", help="draw the first layer")
        each.add_argument("--reconstructions", type=Path, metavar="PNG", help="of an autoencoder")
        each.add_json()
    return parser


def _mlp(has_labels: bool) -> Network | Autoencoder:
    if has_labels:
        return Network([Dense(500), Dense(500)])
    return Autoencoder([Dense(500), Dense(250), Dense(30, "linear")])


def _conv(has_labels: bool) -> Network:
    _need_labels("conv", has_labels)
    blocks = Conv(32, 5, pad=2), MaxPool(2), Conv(64, 3, pad=1), MaxPool(2)
    return Network([*blocks, Dropout(0.25), Dense(256), Dropout(0.25)])


def _dbn(has_labels: bool) -> Network | Autoencoder:
    if has_labels:
        return Network([RBM(500), RBM(500), RBM(1000)])
    return Autoencoder([RBM(1000), RBM(500), RBM(250), RBM(30, "linear")])


def _lvis(has_labels: bool) -> LVis:
    _need_labels("lvis", has_labels)
    return LVis()


def _need_labels(name: str, has_labels: bool) -> None:
    if not has_labels:
        raise chares.InputError(
            f"--model {name} needs --labels, or a folder a class; mlp and dbn can learn without"
        )


_MODELS: dict[str, Callable[[bool], Network | Autoencoder | LVis]] = {
    "mlp": _mlp,
    "conv": _conv,
    "dbn": _dbn,
    "lvis": _lvis,
}
