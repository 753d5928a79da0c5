"""Language models of the Penn Treebank: an LSTM, a 5-gram, and the two with a cache."""

from chares.learners import RNNLM, Interpolation, KneserNey, learn, read

train, dev, test = (read.text(f"ptb/ptb.{part}.txt") for part in ("train", "valid", "test"))

rnn = learn(data=train, dev=dev, test=test, learner=RNNLM(cell="lstm", independent=False))
kn5 = learn(data=train, dev=dev, test=test, learner=KneserNey(order=5))
both = learn(data=[rnn, kn5], dev=dev, test=test, learner=Interpolation(cache=1000))
