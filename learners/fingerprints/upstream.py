"""The models that features read. A digest notes one of these, and does not look inside it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chares.learners.data.model_file import StoredModel


class Upstream:
    """Features read it, and the file of a model that is built on it holds a copy of it."""

    title: str  # This is what messages call it.

    @property
    def identity(self) -> object:
        """The key under which its model is found while features run."""
        return id(self)

    def trained(self) -> Any:
        """Returns the model that stands for it now, which has `to_stored`."""
        raise NotImplementedError

    def revive(self, stored: "StoredModel") -> Any:
        """Makes its model again from the copy in another model's file."""
        raise NotImplementedError

    def own_features(self) -> Iterable[object]:
        """Returns the features that it runs when it is asked."""
        return ()


class LearnedPart(Upstream):
    """The base of what `learn` returns. Its model may not have been trained yet."""
