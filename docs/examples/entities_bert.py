"""Named entities from a frozen BERT and a CRF: chares train entities_bert.py

It needs the package transformers, which downloads the encoder when it is first used.
"""

import functools

from chares.learners import CRF, column, learn, read, real, valid_bio

NAME, LAYERS = "google-bert/bert-base-cased", 8


@functools.cache
def encoder():
    from transformers import AutoModel, AutoTokenizer

    return AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(
        NAME, num_hidden_layers=LAYERS
    )


def encode(sentences):
    """Returns an array for each sentence, with the vector of each word's first piece."""
    import torch

    tokeniser, network = encoder()
    pieces = tokeniser(
        sentences, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt"
    )
    with torch.inference_mode():
        states = torch.nn.functional.normalize(network(**pieces).last_hidden_state, dim=2).numpy()
    for number, words in enumerate(sentences):
        # A word that has no piece, or lies past the encoder's length, gets the sentence's vector.
        firsts = {word: at for at, word in reversed(list(enumerate(pieces.word_ids(number))))}
        yield 8 * states[number, [firsts.get(at, 0) for at in range(len(words))]]


@real(of="form", over="sentence", batch=1024)
def meaning(sentences):
    """Encodes sentences of like length together, which saves padding."""
    order, found = sorted(range(len(sentences)), key=lambda at: len(sentences[at])), {}
    for start in range(0, len(order), 32):
        some = order[start : start + 32]
        found.update(zip(some, encode([sentences[at] for at in some]), strict=True))
    return [found[at] for at in range(len(sentences))]


settings = {
    role: read.conll(f"conll/conll2003/eng.{name}.gz", columns="form _ _ entity")
    for role, name in {"data": "train", "dev": "testa", "test": "testb"}.items()
}
settings |= {"learner": CRF(l2=0.5), "subject_to": valid_bio}
words_alone = learn(column("entity"), using="form", **settings)
both = learn(column("entity"), using=["form", meaning], **settings)
