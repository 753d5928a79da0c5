"""The family of every learner that takes `using=`: linear, online, tagging and the user's own."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chares.learners.classifier.part import Classifier as Classifier
    from chares.learners.classifier.recipe import ClassifierRecipe as ClassifierRecipe
else:  # A command that only prints a report then need not load the engine.
    import lazy_loader

    __getattr__, __dir__, __all__ = lazy_loader.attach(
        __name__, submod_attrs={"part": ["Classifier"], "recipe": ["ClassifierRecipe"]}
    )
