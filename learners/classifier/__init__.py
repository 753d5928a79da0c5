"""The family of every learner that takes `using=`: linear, online, tagging and the user's own."""

from chares.learners.classifier.recipe import Classifier, ClassifierRecipe

__all__ = ["Classifier", "ClassifierRecipe"]
