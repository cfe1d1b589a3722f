"""Requests for what `-f` cannot read by itself: the daemon has the parsers and the guards."""

from typing import NamedTuple

from repomaster.shared.settings import Settings


class ReadUrl(NamedTuple):
    """Gives `url` (without a password), and `text` or else `image` (base64)."""

    url: str
    settings: Settings


class ReadPdf(NamedTuple):
    """Gives the text."""

    name: str
    data: str  # base64
