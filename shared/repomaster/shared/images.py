"""The images that every wire format takes, told by their first bytes."""

import re

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n....IHDR",
    "image/jpeg": rb"\xff\xd8\xff",
    # The last byte of the screen descriptor is an aspect ratio that is 0 or, rarely, 49.
    "image/gif": rb"GIF8[79]a.{6}[\x00\x31]",
    "image/webp": rb"RIFF....WEBPVP8",
}


def image_type(data: bytes) -> str:
    """The media type, or an empty string for anything else."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), "")
