"""From a candidate's features to the chance that the question needs it.

`tests/benchmarks/recall_fit.py` writes the weights: one small network for candidates that have a vector,
and one for keywords alone.
"""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

from repomaster.shared.recall.columns import Array
from repomaster.shared.recall.features import Candidates
from repomaster.shared.recall.terms import are_unspaced


@dataclass(frozen=True)
class Network:
    """One hidden layer of rectified units."""

    features: list[str]
    weights: Array  # by feature and unit
    biases: Array
    outputs: Array
    offset: float

    @staticmethod
    def of(stored: Mapping[str, Any]) -> "Network":
        weights = np.array(list(stored["weights"].values()))
        biases, outputs = np.array(stored["biases"]), np.array(stored["outputs"])
        return Network(list(stored["weights"]), weights, biases, outputs, stored["offset"])

    def log_odds(self, features: Mapping[str, Array]) -> Array:
        values = np.array([features[name] for name in self.features], np.float64)
        hidden = np.maximum(np.einsum("fc,fu->cu", values, self.weights) + self.biases, 0)
        odds: Array = np.einsum("cu,u->c", hidden, self.outputs) + self.offset
        return odds


@functools.cache
def networks() -> dict[str, Network]:
    stored = json.loads((resources.files(__package__) / "weights.json").read_bytes())
    return {name: Network.of(network) for name, network in stored.items()}


def chances(found: Candidates) -> Array:
    if are_unspaced(found.matches.terms):
        odds = _plain_log_odds(found.features)
    elif found.embedded.all():
        odds = networks()["with_meaning"].log_odds(found.features)
    else:
        odds = networks()["keywords_only"].log_odds(found.features)
        if found.embedded.any():
            odds = np.where(found.embedded, networks()["with_meaning"].log_odds(found.features), odds)
    result: Array = 1 / (1 + np.exp(-odds - found.bonus))
    return result


def _plain_log_odds(features: Mapping[str, Array]) -> Array:
    """The networks were fitted on words, and misjudge a question that is hundreds of characters and pairs."""
    smoothed = features["match"] + 0.2 * np.maximum(features["match_before"], features["match_after"])
    odds: Array = 3 * np.log(smoothed + 1e-3) + 1.5 * features["led_by_name"] - 4
    return odds
