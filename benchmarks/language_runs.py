"""What the language benchmarks share: one run on the Penn Treebank."""

import json
import tempfile
from pathlib import Path

from harness import chares, data_file

PARTS = {part: data_file(f"ptb/ptb.{part}.txt") for part in ("train", "valid", "test")}
_MIXTURE = """
kn5 = learn(data=train, test=test, learner=KneserNey(5))
both = learn(data=[rnn, kn5], dev=valid, test=test, learner=Interpolation())
"""


def train_spec(parts: str, ranks: int = 2) -> dict:
    """The reports of a spec, which may use the texts `train`, `valid` and `test`."""
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "spec.py")
        texts = "".join(f"{part} = read.text({str(path)!r})\n" for part, path in PARTS.items())
        spec.write_text(f"from chares.learners import *\n{texts}{parts}")
        return json.loads(chares("-n", ranks, "train", spec, "--json").stdout)


def train_rnn(settings: str = "", options: str = "", ranks: int = 2, mixed: bool = False) -> dict:
    """The report of `learn(learner=RNNLM(200, 100, <settings>), <options>)`, with test scores."""
    learner = f"RNNLM(200, 100, {settings})"
    rnn = f"rnn = learn(data=train, dev=valid, test=test, learner={learner}, {options})\n"
    reports = train_spec(rnn + _MIXTURE * mixed, ranks)
    scores = {name: each["test"][0]["perplexity"] for name, each in reports.items()}
    return reports["rnn"] | scores
