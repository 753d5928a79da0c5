import sys

import pytest

from chares.learners.commands.specs import load_spec
from chares.learners.engine.stages import Stage


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Imports a spec afresh, as a command does, and returns its parts."""

    def forget():
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]

    def parts(path, name=None):
        forget()
        return load_spec(path, name).parts

    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield parts
    forget()


@pytest.fixture
def no_syncing(monkeypatch):
    """On tiny data, waiting for the disk is much of a build."""
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


@pytest.fixture
def finished(monkeypatch):
    """The stages that have run, in order."""
    stages, finish = [], Stage.finish

    def noted(stage, result):
        finish(stage, result)
        stages.append(stage)

    monkeypatch.setattr(Stage, "finish", noted)
    return stages
