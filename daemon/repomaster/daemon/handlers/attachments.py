"""The URLs and PDFs of `-f`, read with the same guards and parsers as the pages that a model fetches."""

import base64

import repomaster.daemon.web as web
from repomaster.daemon.call import Call
from repomaster.daemon.services import Services
from repomaster.shared.images import image_type
from repomaster.shared.protocol.attachments import ReadPdf, ReadUrl


async def read_url(request: ReadUrl, call: Call, services: Services) -> dict[str, str]:
    call.progress("Fetching the page")
    reply = await web.download(request.url, request.settings)
    if image_type(reply.body):
        return {"url": reply.url, "image": base64.b64encode(reply.body).decode()}
    text = await _text_of(reply.body, reply.headers.get("content-type", ""), reply.url, call)
    return {"url": reply.url, "text": text}


async def read_pdf(request: ReadPdf, call: Call, services: Services) -> str:
    call.progress(f"Reading {request.name}")
    return await _text_of(base64.b64decode(request.data), "application/pdf", request.name, call)


async def _text_of(body: bytes, content_type: str, name: str, call: Call) -> str:
    page = await web.read_document(body, content_type, name)
    if page.text.endswith(web.CUT_MARK):
        call.notice(
            f"Warning: {name} is too long to read whole; its first {len(page.text):,} characters are sent."
        )
    if not page.gaps:
        return page.text
    call.notice(f"Warning: in {name}, {page.gaps}. The rest is sent.")
    return f"[In this document, {page.gaps}.]\n\n{page.text}"
