"""A loopback web: a site, and search services in the formats of SearXNG, Serper and GitHub that index it.

with Website(folder=python_docs()) as site, SearchService(site) as service:
    env = {"REPOMASTER_SEARXNG_URL": service.url, "REPOMASTER_WEB_ALLOW": site.address}
"""

import contextlib
import html
import json
import mimetypes
import re
import sqlite3
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pytest


def python_docs():
    folder = Path("/usr/share/doc/python3/html")
    return folder if folder.is_dir() else pytest.skip("python3-doc is not installed")


SCAN = "q 600 0 0 200 0 0 cm /Scan Do Q"


def typed(text):
    return f"BT /F1 12 Tf 20 100 Td ({text}) Tj ET"


def pdf(text):
    return drawn_pdf(typed(text))


def drawn_pdf(*streams, annotations="", more=()):
    """A page for each content stream. The objects in `more` are numbered from 5."""
    first = 5 + len(more)
    kids = " ".join(f"{first + 2 * page} 0 R" for page in range(len(streams)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(streams)}/MediaBox[0 0 600 200]"
        "/Resources<</Font<</F1 3 0 R>>/XObject<</Scan 4 0 R>>>>>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        "<</Subtype/Image/Width 1/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8/Length 1>>\nstream\nx\nendstream",
        *more,
    ]
    for stream in streams:
        objects.append(f"<</Type/Page/Parent 2 0 R/Contents {len(objects) + 2} 0 R/Annots[{annotations}]>>")
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    size = len(objects) + 1
    body, table = "%PDF-1.4\n", f"xref\n0 {size}\n0000000000 65535 f \n"
    for number, source in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{source}\nendobj\n"
    return f"{body}{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF".encode()


def article(title, *paragraphs):
    body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    head = f"<head><title>{title}</title></head>"
    return f"<html>{head}<body><article><h1>{title}</h1>{body}</article></body></html>"


@dataclass(frozen=True)
class Reply:
    body: str | bytes = b""
    status: int = 200
    content_type: str = "text/html; charset=utf-8"
    headers: dict = field(default_factory=dict)
    fault: str = ""  # "hang" sends nothing, "drip" never ends, "cut" stops half way, "drop" hangs up at once


def redirect(location, status=302):
    return Reply(status=status, headers={"Location": location})


def json_reply(value, status=200):
    return Reply(json.dumps(value), status, "application/json")


@dataclass(frozen=True)
class Request:
    method: str
    target: str  # as it was sent; a whole URL when the server is used as a proxy
    headers: dict  # names in lower case
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        owner = self.server.owner
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        owner.requests.append(request)
        with contextlib.suppress(OSError):
            self._send(owner.failure or owner.answer(request), owner.closing)

    do_POST = do_GET

    def _send(self, reply, closing):
        if reply.fault == "hang":
            closing.wait()
        if reply.fault in ("hang", "drop"):
            return
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        length = "" if reply.fault == "drip" else str(len(body))
        for name, value in {
            "Content-Type": reply.content_type,
            "Content-Length": length,
            **reply.headers,
        }.items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if reply.fault == "cut" else body)
        while reply.fault == "drip" and not closing.wait(0.02):
            self.wfile.write(b" ")

    def log_message(self, *arguments):
        pass


class Server:
    """`requests` holds what arrived. While `failure` is a Reply, it answers everything."""

    def __init__(self, tls=None):
        self.requests = []
        self.failure = None
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        raise NotImplementedError


class Website(Server):
    """Serves `pages` (path: HTML, a Reply, or a function from Request to Reply), then the files of `folder`.

    A bare repository in the folder can be cloned from here after `git update-server-info`.
    """

    def __init__(self, pages=None, folder=None, tls=None):
        super().__init__(tls)
        self.pages = dict(pages or {})
        self.folder = folder and Path(folder)

    def answer(self, request):
        if (page := self.pages.get(request.path)) is not None:
            return page(request) if callable(page) else Reply(page) if isinstance(page, str) else page
        file = self.folder and ".." not in request.path and self.folder / request.path.lstrip("/")
        if file and file.is_file():
            kind = mimetypes.guess_type(file)[0] or "application/octet-stream"
            return Reply(file.read_bytes(), content_type=kind)
        return Reply("Not found", 404)

    def documents(self, pattern):
        """The path and HTML of each page. A faulty Reply counts too, so that a search can lead to it."""
        for path, page in self.pages.items():
            if isinstance(body := getattr(page, "body", page), str):
                yield path, body
        for file in sorted(self.folder.glob(pattern)) if self.folder else ():
            if not file.name.startswith(("genindex", "contents", "py-modindex")):
                yield f"/{file.relative_to(self.folder)}", file.read_text(errors="replace")


class SearchService(Server):
    """Ranks a site's pages by BM25. GET /search answers as SearXNG does, and POST /search as Serper does."""

    def __init__(self, site, pattern="**/*.html", serper_key="serper-test-key"):
        super().__init__()
        self.serper_key = serper_key
        self.serper_url = f"{self.url}/search"
        self.queries = []
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE pages USING fts5(url UNINDEXED, title, text, tokenize=porter)")
        for path, source in site.documents(pattern):
            title = re.search(r"<title>(.*?)</title>", source, re.DOTALL)
            text = re.sub(r"<(script|style|head)\b.*?</\1>|<[^>]*>", " ", source, flags=re.DOTALL)
            row = (site.url + quote(path), html.unescape(title[1] if title else path), html.unescape(text))
            self._db.execute("INSERT INTO pages VALUES (?, ?, ?)", row)

    def rank(self, query):
        self.queries.append(query)
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query)) or '""'
        with self._lock:
            return self._db.execute(
                "SELECT url, title, snippet(pages, 2, '', '', '...', 30) FROM pages WHERE pages MATCH ?"
                " ORDER BY bm25(pages, 0, 8, 1) LIMIT 10",
                (words,),
            ).fetchall()

    def answer(self, request):
        if request.path not in ("/", "/search"):
            return Reply("Not found", 404)
        if request.method == "POST":
            if request.headers.get("x-api-key") != self.serper_key:
                return json_reply({"message": "Unauthorized.", "statusCode": 403}, 403)
            rows = self.rank(json.loads(request.body)["q"])
            return json_reply({"organic": [{"link": u, "title": t, "snippet": s} for u, t, s in rows]})
        if request.query.get("format") != "json":
            return Reply("<html>The search form</html>")
        results = [{"url": u, "title": t, "content": s} for u, t, s in self.rank(request.query["q"])]
        return json_reply({"query": request.query["q"], "results": results, "unresponsive_engines": []})


def repository(name, clone_url, description=None, stars=0, language="Python", readme=""):
    item = {"full_name": name, "clone_url": clone_url, "description": description}
    return {**item, "stargazers_count": stars, "language": language, "readme": readme}


class GitHubSearch(Server):
    """Finds the `repository(...)` entries that hold every word of the query, most stars first."""

    def __init__(self, repositories):
        super().__init__()
        self.repositories = list(repositories)

    def answer(self, request):
        if request.path != "/search/repositories":
            return json_reply({"message": "Not Found"}, 404)
        query = request.query["q"].lower()
        words = [word for word in query.split() if ":" not in word]
        fields = ["full_name", "description", *(["readme"] if re.search(r"in:\S*readme", query) else [])]
        items = [
            item
            for item in sorted(self.repositories, key=lambda item: -item["stargazers_count"])
            if all(word in " ".join(item[name] or "" for name in fields).lower() for word in words)
        ]
        shown = items[: int(request.query.get("per_page", 30))]
        return json_reply({"total_count": len(items), "incomplete_results": False, "items": shown})
