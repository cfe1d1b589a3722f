"""`history export`, `backup` and `restore`, and the keys under which `--steps` adds to the messages.

In a file their values are JSON. In a message on its way to the daemon they are that JSON as a string.
"""

from collections.abc import Container
from typing import NamedTuple

from repomaster.shared.naming import Address

STEPS = "steps"  # on a turn's question: a list of events
IMAGE_DATA = "image_data"  # the bytes of the message's images in base 64, by their hashes


class Export(NamedTuple):
    """Its result is the conversation's messages."""

    address: Address
    steps: bool = False


class BackUp(NamedTuple):
    user_id: str
    path: str  # absolute


class Restore(NamedTuple):
    user_id: str
    path: str  # absolute


def carried_keys(message: Container[str]) -> list[str]:
    """Each counts only beside the key that it belongs to: another tool's `steps` mean something else."""
    pairs = (STEPS, "turn"), (IMAGE_DATA, "images")
    return [key for key, owner in pairs if key in message and owner in message]
