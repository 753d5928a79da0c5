"""The peers' side of text_speed.py. Each job is a whole command, as a user would write it."""

import json
import sys


def rows(path: str) -> tuple[list[str], list[str]]:
    with open(path, encoding="utf-8", newline="\n") as file:
        pairs = [line.rstrip("\n").split("\t", 1) for line in file]
    return [label for label, _ in pairs], [text for _, text in pairs]


def pipeline(calibrated: bool = False):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    learner = LinearSVC()
    if calibrated:
        from sklearn.calibration import CalibratedClassifierCV

        learner = CalibratedClassifierCV(learner)
    return make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), learner)


def sklearn_train(data: str, model: str) -> None:
    import pickle  # noqa: TID251

    labels, texts = rows(data)
    with open(model, "wb") as file:
        pickle.dump(pipeline().fit(texts, labels), file)


def sklearn_predict(model: str, data: str) -> None:
    import pickle  # noqa: TID251

    with open(model, "rb") as file:
        print("\n".join(pickle.load(file).predict(rows(data)[1])))


def sklearn_log_loss(train: str, test: str) -> None:
    from sklearn.metrics import log_loss

    (labels, texts), (truth, others) = rows(train), rows(test)
    fitted = pipeline(calibrated=True).fit(texts, labels)
    print(log_loss(truth, fitted.predict_proba(others), labels=fitted.classes_))


def fasttext_train(data: str, model: str, settings: str) -> None:
    import fasttext

    fasttext.train_supervised(data, thread=2, verbose=0, **json.loads(settings)).save_model(model)


def fasttext_predict(model: str, data: str) -> None:
    import fasttext

    with open(data, encoding="utf-8", newline="\n") as file:
        answers, _ = fasttext.load_model(model).predict([line[:-1] for line in file])
    print("\n".join(each.removeprefix("__label__") for [each] in answers))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
