"""The key, and the names and bytes of the files that are carried."""

import base64
import hashlib
import hmac
import os
import re
import zlib
from typing import NamedTuple

from repomaster.shared.errors import RepoMasterError, UsageError

MAX_FILE_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 128 * 2**20

_KEY_BYTES, _NONCE_BYTES = 32, 12
_KEY_PREFIX = "repomaster-"
_NAME = re.compile(r"([0-9a-f]{12})-([0-9a-f]{12})-([0-9]{10})-([0-9a-f]{8})\.segment")


class Unreadable(RepoMasterError):
    """Its text follows the file's name, as in "is cut short"."""


class SegmentName(NamedTuple):
    history: str  # tells a wrong key without opening a file
    machine: str
    number: int
    random: str  # two copies of one data folder must not write over each other's files

    def __str__(self) -> str:
        return f"{self.history}-{self.machine}-{self.number:010}-{self.random}.segment"


def parse_name(file: str) -> SegmentName | None:
    """None for anything else, such as a carrier's drafts and conflict copies."""
    found = _NAME.fullmatch(file)
    return SegmentName(found[1], found[2], int(found[3]), found[4]) if found else None


def new_key() -> str:
    return _KEY_PREFIX + base64.b32encode(os.urandom(_KEY_BYTES)).decode().rstrip("=").lower()


class Key:
    def __init__(self, text: str) -> None:
        """As people paste it: in any letter case, and with any white space."""
        self.text = "".join(text.replace("\ufeff", "").split()).lower()
        try:
            secret = base64.b32decode(f"{self.text.removeprefix(_KEY_PREFIX).upper()}====")
        except ValueError:
            secret = b""
        if len(secret) != _KEY_BYTES:
            raise UsageError(
                "That is no sync key; `repomaster sync key` prints it on a machine that has joined."
            )
        self.history = hmac.digest(secret, b"history", hashlib.sha256).hex()[:12]
        self._secret = hmac.digest(secret, b"segments", hashlib.sha256)

    def seal(self, name: SegmentName, data: bytes) -> bytes:
        """The name is the associated data, so a file cannot pass for another machine's or another number."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE_BYTES)
        return nonce + AESGCM(self._secret).encrypt(nonce, zlib.compress(data, 3), str(name).encode())

    def open(self, name: SegmentName, sealed: bytes) -> bytes:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        unpacker = zlib.decompressobj()
        try:
            packed = AESGCM(self._secret).decrypt(
                sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], str(name).encode()
            )
            data = unpacker.decompress(packed, MAX_UNPACKED_BYTES)
        except (InvalidTag, ValueError, zlib.error):
            raise Unreadable("is cut short or was changed; it is waited for") from None
        if not unpacker.eof:
            raise Unreadable(f"holds more than {MAX_UNPACKED_BYTES >> 20} MiB")
        return data
