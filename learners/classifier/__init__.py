"""The stages, the model and the report of whatever learns from features: a classifier, a regressor
or a tagger."""
