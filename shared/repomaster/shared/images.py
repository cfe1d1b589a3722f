"""PDFs, and the images that every wire format takes, told by their first bytes."""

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


def is_pdf(data: bytes) -> bool:
    """Viewers skip up to 1 KiB before the header. A text that quotes one, or an archive of some, is no PDF."""
    start = data.find(b"%PDF-", 0, 1029)
    if start < 0:
        return False
    if not data[:start].strip(b"\xef\xbb\xbf\0 \t\r\n"):
        return True
    if data.startswith(b"PK\3\4") or data[257:262] == b"ustar":
        return False
    is_binary = "\ufffd" in data[start : start + 4096].decode(errors="replace")[:-1]
    return b"endobj" in data and (is_binary or data.rstrip(b"\0 \t\r\n").endswith(b"%%EOF"))
