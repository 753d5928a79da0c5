"""Declare features, data and a learner; chares does the rest. docs/specs.md is the manual.

`__init__.pyi` lists the public names. A family is imported only when one of its names is used.
"""

import lazy_loader

from chares.learners import migration

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

migration.family_loaders.append(lambda: list(map(__getattr__, __all__)))
