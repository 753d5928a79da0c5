"""`chares eval SPEC.py [DATA]`"""

import argparse
import dataclasses
from typing import Any

import chares
from chares.learners.classifier import applying
from chares.learners.classifier.declared import Classifier
from chares.learners.commands.specs import (
    add_use,
    launch_for,
    load_spec,
    parser_for,
    prints_aside,
    show,
)
from chares.learners.data.blocks import Label
from chares.learners.data.images import Images
from chares.learners.data.source import own_spool
from chares.learners.embedding.declared import Embedding
from chares.learners.language.declared import Language
from chares.learners.language.examining import Examiner
from chares.learners.metrics.confusion import Scores
from chares.learners.metrics.labels import printable
from chares.learners.vision import examining
from chares.learners.vision.declared import Vision


def main(arguments: list[str]) -> None:
    parser = parser_for("eval", "Scores a trained classifier, embedding, language or image model.")
    parser.add_argument("data", nargs="?", metavar="DATA", help="default: the spec's test=")
    add_use(parser)
    parser.add_argument("--labels", metavar="FILE", help="of DATA, if that holds images")
    parser.add_argument("--confusion", action="store_true", help="add the confusion table")
    parser.add_argument(
        "--heaviest", type=int, metavar="N", help="add the N heaviest features of each label"
    )
    options = parser.parse_intermixed_args(arguments)
    spec = load_spec(options.spec, options.name)
    classifier, model = spec.only(options.model)
    if options.labels and not (options.data and isinstance(classifier.recipe.data, Images)):
        raise chares.InputError("--labels goes with DATA, for a spec that reads images")
    for flag in ("encoding", "errors"):
        if getattr(options, flag) and not options.data:
            raise chares.InputError(f"--{flag} goes with DATA; test= has its own {flag}=")
    if isinstance(classifier, Vision):
        marks = examining.score(classifier.model, _data_to_score(classifier, options))
        table = [marks.confusion_table()] if options.confusion and isinstance(marks, Scores) else []
        show(options.json, dataclasses.asdict(marks), "\n\n".join([str(marks), *table]))
        return
    if isinstance(classifier, Embedding):
        _score_vectors(classifier, options)
        return
    if isinstance(classifier, Language):
        _score_language(classifier, options)
        return
    if not isinstance(classifier, Classifier):
        raise chares.InputError(f"{classifier.name} has no scores")
    recipe = classifier.recipe
    heaviest = {} if options.heaviest is None else classifier.heaviest(options.heaviest)
    if heaviest and not (options.data or recipe.test):
        show(options.json, {"heaviest": heaviest}, _listing(heaviest))
        return
    source, directory = _data_to_score(classifier, options), applying.workplace(spec.directory)
    launch_for([source], directory, resumable=False)
    with prints_aside():
        scores = applying.evaluate(recipe, model, source, directory)
    figures, texts = dataclasses.asdict(scores), [str(scores)]
    if options.confusion and isinstance(scores, Scores):
        texts.append(scores.confusion_table())
    if heaviest:
        figures["heaviest"] = heaviest
        texts.append(_listing(heaviest))
    show(options.json, figures, "\n\n".join(texts))


def _data_to_score(part: Classifier | Vision, options: argparse.Namespace) -> Any:
    recipe = part.recipe
    if not (options.data or recipe.test):
        raise chares.InputError(f"{part.name} has no test=; name the data after the spec")
    source: Any = (recipe.test or recipe.data).at(options.data) if options.data else recipe.test
    source = source.encoded(options.encoding, options.errors)
    return source.with_labels(options.labels) if options.labels else source


def _listing(heaviest: dict[Label, list[tuple[str, float]]]) -> str:
    lines = []
    for label, features in heaviest.items():
        lines += [printable(label), *(f"{y:10.3f}  {printable(x)}" for x, y in features)]
    return "\n".join(lines)


def _score_language(language: Language, options: argparse.Namespace) -> None:
    recipe, data = language.recipe, options.data
    if data:
        text = recipe.text_at(data).encoded(options.encoding, options.errors)
        recipe = dataclasses.replace(recipe, test=[text])
    if not recipe.test:
        raise chares.InputError(f"{language.name} has no test=; name the text after the spec")
    with own_spool() as spool:
        examiner = Examiner.of(recipe, spool)
        test, rescored = (
            examiner.perplexities(language.model, "test"),
            examiner.rescored(language.model),
        )
    figures = {
        "test": list(map(dataclasses.asdict, test)),
        "rescoring": list(map(dataclasses.asdict, rescored)),
    }
    show(options.json, figures, "\n".join(map(str, [*test, *rescored])))


def _score_vectors(embedding: Embedding, options: argparse.Namespace) -> None:
    exams, data = embedding.recipe.test, options.data
    if not exams or (data and len(set(map(type, exams))) > 1):
        raise chares.InputError(
            f"{embedding.name} needs a test= of one kind, to say how to read the data"
            if data
            else f"{embedding.name} has no test="
        )
    exams = [exams[0].at(data).encoded(options.encoding, options.errors)] if data else exams
    scores = list(map(embedding.vectors.evaluate, exams))
    figures = {"test": list(map(dataclasses.asdict, scores))}
    show(options.json, figures, "\n".join(map(str, scores)))
