"""Reading standard input, a file, a URL or a folder. What a file holds decides its kind, not its name."""

import binascii
import os
import select
import sys
from typing import Any, NamedTuple

from repomaster.cmd import client
from repomaster.cmd.attachments.parts import (
    Part,
    base64,
    decode,
    fenced,
    image_part,
    not_utf8_warning,
    text_part,
)
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.config import load_settings
from repomaster.shared.errors import UsageError
from repomaster.shared.images import image_type, is_pdf
from repomaster.shared.messages import MAX_MESSAGE_BYTES, well_formed
from repomaster.shared.paths import locate
from repomaster.shared.protocol.wire import AnyMessage
from repomaster.shared.report import Reporter
from repomaster.shared.settings import Settings

_NOTICE_AFTER_SECONDS = 2.0  # of silence; then the user is told what is being waited for
_STDIN_NAME = "Standard input"


class AttachmentReader(NamedTuple):
    settings: Settings | None  # for a URL; None takes the configured ones
    reporter: Reporter

    def attach(self, source: str) -> Part:
        if source.lower().startswith(("http://", "https://")):
            return self._url(source)
        if os.path.isdir(source):
            from repomaster.cmd.attachments.folder import read_folder

            return read_folder(source, locate(), self.reporter)
        try:
            with open(source, "rb", buffering=0) as file:
                data = self._read(file.fileno(), source, f"Waiting for {source}.")
        except OSError as error:
            raise UsageError(f"Cannot read {source}: {error.strerror}.") from None
        part = self._interpret(data, source)
        if not part.text:
            self.reporter.notice(f"Warning: {source} is empty.")
        return part if part.image else text_part(f"File {source}", part.text)

    def stdin(self, fence: bool) -> Part | None:
        """None when it is blank. `fence` sets its text apart from a question that was typed."""
        waiting = "" if sys.stdin.isatty() else "Waiting for stdin; pass --no-stdin to ask without it."
        try:
            data = self._read(sys.stdin.fileno(), _STDIN_NAME, waiting)
        except OSError as error:
            raise UsageError(f"{_STDIN_NAME} cannot be read: {error.strerror}.") from None
        part = self._interpret(data, _STDIN_NAME)
        if not part.text.strip():
            if fence and is_terminal(sys.stderr):  # as after `git diff |`; a script's idle pipe needs no note
                self.reporter.notice("Note: standard input was empty.")
            return None
        return Part(fenced(part.text)) if fence and not part.image else part

    def _url(self, url: str) -> Part:
        from repomaster.shared.protocol.attachments import ReadUrl

        page = self._request(ReadUrl(well_formed(url), self.settings or load_settings(locate())))
        if "image" in page:
            return self._interpret(binascii.a2b_base64(page["image"]), page["url"])
        return text_part(f"Page {page['url']}", page["text"])

    def _interpret(self, data: bytes, name: str) -> Part:
        if is_pdf(data):
            from repomaster.shared.protocol.attachments import ReadPdf

            return Part(self._request(ReadPdf(well_formed(name), base64(data))))
        if media_type := image_type(data):
            return image_part(name, media_type, data)
        if (decoded := decode(data)) is None:
            raise UsageError(
                f"{name} is binary, or text in another encoding; "
                "send UTF-8 text, a PDF, or a PNG, JPEG, GIF or WebP image."
            )
        if decoded.replaced:
            self.reporter.notice(not_utf8_warning(name))
        return Part(decoded.text)

    def _read(self, descriptor: int, name: str, waiting: str) -> bytes:
        data = bytearray()
        while True:
            if not select.select([descriptor], [], [], _NOTICE_AFTER_SECONDS if waiting else None)[0]:
                self.reporter.notice(waiting)
                waiting = ""
            elif chunk := os.read(descriptor, 2**20):
                data += chunk
            else:
                return bytes(data)
            if len(data) > MAX_MESSAGE_BYTES:
                raise UsageError(
                    f"{name} is larger than {MAX_MESSAGE_BYTES >> 20} MiB, the most that one message holds; "
                    "send a part of it."
                )

    def _request(self, message: AnyMessage) -> Any:
        return client.request(locate(), message, self.reporter)
