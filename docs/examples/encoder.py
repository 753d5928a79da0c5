"""Pang and Lee's sentence polarity, with a pretrained encoder: chares train encoder.py

It needs the package sentence-transformers, which downloads the encoder when it is first used.
"""

import functools

from chares.learners import SVM, learn, real


@functools.cache
def encoder():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


@real(of="text", batch=64)
def meaning(texts):
    return encoder().encode(texts, normalize_embeddings=True)


def sentences():
    for label in ("pos", "neg"):
        with open(f"textcat/sentence-polarity/rt-polarity.{label}", encoding="utf-8") as file:
            yield from ({"text": line, "label": label} for line in file)


setup = {"data": list(sentences()), "learner": SVM(C=0.5), "cv": 10}
words_alone = learn(using="text", **setup)
both = learn(using=[meaning, "text"], **setup)
