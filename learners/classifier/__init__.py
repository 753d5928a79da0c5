"""The family of every learner that takes `using=`: linear, online, tagging and the user's own."""

from chares.learners.classifier.part import Classifier
from chares.learners.classifier.recipe import ClassifierRecipe

__all__ = ["Classifier", "ClassifierRecipe"]
