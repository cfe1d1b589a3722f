import pytest

from repomaster.daemon.models import served
from repomaster.shared.settings import ModelChoice
from support.model_calls import Caller


@pytest.fixture
def caller(tmp_path, model, monkeypatch):
    """Talks to the scripted server, with no real waits between retries."""
    monkeypatch.setattr(served, "BACKOFF_SECONDS", (0.001,) * len(served.BACKOFF_SECONDS))
    choice = ModelChoice("openai", "mock-1", api_key="sk-made-up-0123456789", base_url=model.url)
    with Caller(tmp_path, choice) as caller:
        yield caller
