import json

import pytest

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.report import Silent
from repomaster.shared.transfer import reader


@pytest.fixture
def notices():
    return []


@pytest.fixture
def read(tmp_path, monkeypatch, notices):
    """Import bytes, text, or a value as JSON, from a file whose name gives nothing away."""
    monkeypatch.chdir(tmp_path)
    reporter = Silent()
    reporter.notice = notices.append

    def run(content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return reader.read("file", reporter)

    return run


@pytest.fixture
def refusal(read):
    def run(content):
        with pytest.raises(RepoMasterError) as caught:
            read(content)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return run
