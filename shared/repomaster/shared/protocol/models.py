"""Requests about language models."""

from typing import NamedTuple

from repomaster.shared.settings import ModelChoice


class ListModels(NamedTuple):
    """The result is a list of {"provider", "models", "problem"}, one for each provider."""

    providers: tuple[ModelChoice, ...]
    network: dict[str, str]
    max_age: float = 0.0  # seconds for which an earlier list will do


class ShowUsage(NamedTuple):
    """The result is a list of {"day", "model", "requests", "input_tokens", "cached_tokens", "output_tokens"}."""
