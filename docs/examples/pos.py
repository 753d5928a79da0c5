"""Part-of-speech taggers, for the Wall Street Journal and for the English Web Treebank.

After `chares train pos.py`, `pos(["Dogs", "bark"])` gives a tag for each word.
"""

from spelling import spelling

from chares.learners import AveragedPerceptron, column, history, learn, read

pos = learn(
    column("pos"),
    using=[spelling, history(1)],
    data=read.conll("conll/conll2000/train.txt.gz", columns="form pos chunk"),
    test=read.conll("conll/conll2000/test.txt.gz", columns="form pos chunk"),
    learner=AveragedPerceptron(),
)

upos = learn(
    column("upos"),
    using=[spelling, history(1)],
    data=read.conll("conll/ud-english-ewt/en_ewt-ud-train.conllu.gz"),
    dev=read.conll("conll/ud-english-ewt/en_ewt-ud-dev.conllu.gz"),
    test=read.conll("conll/ud-english-ewt/en_ewt-ud-test.conllu.gz"),
    learner=AveragedPerceptron(),
)
