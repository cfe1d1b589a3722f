"""The environment that the product runs in under test: an allow-list, so no key of this machine gets in."""

import os
import shutil
import sys
from pathlib import Path

import pytest

# What a model download needs to reach the hub.
NETWORK = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "HF_HUB_DISABLE_XET",
    "HF_HUB_DOWNLOAD_TIMEOUT",
    "HF_HUB_ETAG_TIMEOUT",
)
ALLOWED = ("PATH", "CI", *NETWORK)

# Models are downloaded once and shared by every test run. Link `<cache>/models` to this folder.
MODELS = Path(os.environ.get("REPOMASTER_TEST_MODELS") or Path.home() / ".cache/repomaster-tests/models")
BIN = Path(sys.executable).parent


def clean_environment(home, **extra):
    env = {name: os.environ[name] for name in ALLOWED if name in os.environ}
    env["PATH"] = f"{BIN}{os.pathsep}{env.get('PATH', os.defpath)}"
    return {**env, "HOME": str(home), "LANG": "C.UTF-8", "TERM": "xterm-256color", **extra}


def hub_network():
    return {name: os.environ[name] for name in NETWORK if name in os.environ}


def share_models(cache):
    MODELS.mkdir(parents=True, exist_ok=True)
    Path(cache).mkdir(parents=True, exist_ok=True, mode=0o700)
    (Path(cache) / "models").symlink_to(MODELS)


def need(program):
    """The path of a program, or a skip that names it."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")
