import pytest

from support.checkpoints import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    """It has a baseline, as larger folders do."""
    monkeypatch.setattr("repomaster.shared.checkpoints.recorder.MAX_REREAD_FILES", 0)
    return Project(tmp_path)
