"""Downpour SGD (Dean et al., 2012), with the slow exclusion and warm start of Legel's thesis.

Replicas train copies of a table. Each pushes its changes to the shards that hold the true one, and
fetches their rows, and trains on while the answers are on their way.
"""

from chares.learners.strategies.downpour.rules import DownpourDefaults
from chares.learners.strategies.downpour.settings import Downpour
from chares.learners.strategies.downpour.trainer import DownpourTraffic, DownpourTrainer

__all__ = ["Downpour", "DownpourDefaults", "DownpourTraffic", "DownpourTrainer"]
