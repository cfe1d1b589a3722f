"""What a file's bytes become in a question."""

import binascii
import re
from typing import NamedTuple

from repomaster.shared.errors import UsageError
from repomaster.shared.messages import well_formed
from repomaster.shared.protocol.turn import Attachment

MAX_IMAGE_BYTES = 10 * 2**20


class Part(NamedTuple):
    text: str
    image: Attachment | None = None


class Decoded(NamedTuple):
    text: str
    replaced: int  # how many characters stand for bytes that are not UTF-8


def decode(data: bytes) -> Decoded | None:
    """None for what is no text, or has more than the stray bytes of a Latin-1 file."""
    text = data.decode("utf-8-sig", "replace")
    replaced = text.count("\ufffd") - data.count("\ufffd".encode())
    if "\0" in text or replaced > max(8, len(text) // 4):
        return None
    return Decoded(text.replace("\r\n", "\n").replace("\r", "\n").strip("\n"), replaced)


def not_utf8_warning(name: str) -> str:
    return f"Warning: {name} is not UTF-8, so some letters were replaced by \ufffd. Convert it with iconv."


def text_part(heading: str, text: str) -> Part:
    return Part(f"{heading}:\n{fenced(text)}")


def image_part(name: str, media_type: str, data: bytes) -> Part:
    if len(data) > MAX_IMAGE_BYTES:
        raise UsageError(
            f"{name} is larger than {MAX_IMAGE_BYTES >> 20} MiB, the most for an image; scale it down."
        )
    return Part(f"[Image: {name}]", Attachment(well_formed(name), media_type, base64(data)))


def base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def fenced(text: str) -> str:
    longest = max(map(len, re.findall("```+", text)), default=2) if "```" in text else 2
    fence = "`" * (longest + 1)
    return f"{fence}\n{text}\n{fence}"
