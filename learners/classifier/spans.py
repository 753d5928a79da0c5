"""Finds labelled spans in raw text, for `tagger.spans` and for the commands."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chares.learners.classifier.predictor import Predictor
from chares.learners.data.annotated import AnnotatedText, as_sentences, texts_to_tag
from chares.learners.data.blocks import Label, Labels
from chares.learners.data.sentences import SentenceSource
from chares.learners.data.source import Source
from chares.learners.data.tokeniser import Tokeniser, tokenised
from chares.learners.engine.applying import Prediction, Request
from chares.learners.metrics import tag_schemes
from chares.native.arrays import Longs, offsets_of


@dataclass(frozen=True)
class TaggedSpan:
    """A stretch of a text, which is `text[start:end]`. Only a CRF gives its probability."""

    start: int
    end: int
    label: Label
    probability: float | None
    text: str


def own_tokeniser(data: Source) -> Tokeniser | None:
    return data.tokeniser if isinstance(data, AnnotatedText) else None


def spans_in(
    predictor: Predictor,
    texts: Sequence[str],
    tokeniser: Tokeniser | None,
    place: Callable[[int], str],
) -> list[list[TaggedSpan]]:
    """Returns each text's spans, in order. If the tags mark no spans, each token is one."""
    tokens = [tokenised(text, tokeniser) for text in texts]
    data = predictor.recipe.data
    assert isinstance(data, SentenceSource)
    sentences, found = as_sentences(tokens, [], place), [list[TaggedSpan]() for _ in texts]
    if "form" in data.names():
        # Bare words stand for the column that is read first, which must not be another one.
        sentences.words("form")
    if not sentences.size:
        return found
    if predictor.recipe.constraints:
        answers = predictor.answers([line for document in sentences.tokens for line in document])
        tags, chances = Labels.of([tag for each in answers for tag in each]), None
    else:
        codes, chances = predictor.tagger.with_chances(sentences)
        tags = Labels(predictor.model.labels, codes)
    firsts, lasts, labels = _grouped(
        tags, sentences.starts, tag_schemes.are_span_tags(predictor.model.labels)
    )
    probabilities = [None] * len(firsts) if chances is None else chances[firsts].tolist()
    starts = np.concatenate([each.firsts for each in tokens])[firsts].tolist()
    ends = np.concatenate([each.ends for each in tokens])[lasts].tolist()
    owners = offsets_of([len(each.words) for each in tokens]).searchsorted(firsts, "right") - 1
    for owner, start, end, label, probability in zip(
        owners.tolist(), starts, ends, labels, probabilities, strict=True
    ):
        found[owner].append(TaggedSpan(start, end, label, probability, texts[owner][start:end]))
    return found


def _grouped(tags: Labels, starts: Longs, are_spans: bool) -> tuple[Longs, Longs, list[Label]]:
    """Returns each span's first token, its last token and its label."""
    if not are_spans:
        return np.arange(len(tags.codes)), np.arange(len(tags.codes)), tags.listed()
    spans = tag_schemes.Spans.of(tags, starts)
    firsts = np.flatnonzero(spans.opens)
    labels: list[Label] = [spans.endings[each][1:] for each in spans.types[firsts].tolist()]
    return firsts, np.flatnonzero(spans.closes), labels


class SpanPrediction(Prediction[Any]):
    """Prints a line of JSON for each text, in the form that `read.spans` takes."""

    def __init__(self, predictor: Predictor, source: AnnotatedText[Any]) -> None:
        self._predictor, self._source, self.inputs = predictor, source, [source]

    def pieces(self, spool: Path) -> list[Any]:
        return self._source.split(spool)

    def apply(self, piece: Any) -> str | None:
        source, found = self._source, list(self._source.texts(piece))
        texts = [text for _, text in found]
        spans = spans_in(
            self._predictor,
            texts,
            source.tokeniser,
            lambda at: source.source.place(piece, found[at][0]),
        )
        lines = (
            {"text": x, "spans": list(map(vars, y))} for x, y in zip(texts, spans, strict=True)
        )
        return "".join(f"{json.dumps(each)}\n" for each in lines) or None


def span_prediction(predictor: Predictor, request: Request) -> SpanPrediction:
    request.refuse("sheet", "columns", "header", "top")
    source = texts_to_tag(request.data or "-", own_tokeniser(predictor.recipe.data))
    return SpanPrediction(predictor, source.encoded(request.encoding, request.errors))
