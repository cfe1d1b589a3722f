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
    page = await web.read_document(reply.body, reply.headers.get("content-type", ""), reply.url)
    return {"url": reply.url, "text": page.text}


async def read_pdf(request: ReadPdf, call: Call, services: Services) -> str:
    call.progress(f"Reading {request.name}")
    return (await web.read_document(base64.b64decode(request.data), "application/pdf", request.name)).text
