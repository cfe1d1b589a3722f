import pytest

from repomaster.shared.settings import ModelChoice, Settings, WebSettings
from support.website import Website


@pytest.fixture
def site():
    with Website() as server:
        yield server


@pytest.fixture
def settings(site):
    def make(network=None, **web):
        web = {"allow": (site.address,), "github_url": site.url, "serper_url": site.url, **web}
        return Settings(ModelChoice("local", "none"), network or {}, WebSettings(**web))

    return make
