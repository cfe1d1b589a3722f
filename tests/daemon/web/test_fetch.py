import asyncio
import gzip
import subprocess
import sys
import tracemalloc

import psutil
import pytest

from repomaster.daemon.web import WebError, fetch, parsers, transfer
from support.certificates import make_certificates
from support.website import Reply, Website, article, pdf, python_docs, redirect

PROSE = "The lighthouse keeper trims the wick at dusk and winds the clockwork every four hours."


@pytest.fixture
def get(site, settings):
    def run(page, **options):
        site.pages["/page"] = page
        return asyncio.run(fetch(f"{site.url}/page", settings(**options)))

    return run


def test_importing_the_package_loads_no_http_or_parsing_library():
    code = "import sys, repomaster.daemon.web; print({'httpx2', 'lxml', 'ddgs', 'pypdf'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_manual_keeps_its_headings_and_code_and_loses_its_navigation(settings):
    with Website(folder=python_docs()) as docs:
        page = asyncio.run(fetch(f"{docs.url}/library/functools.html", settings(allow=[docs.address])))
    assert page.title.startswith("functools — ") and "\n## @functools.cache(" in page.text
    assert "def factorial(n):\n    return" in page.text and "Previous topic" not in page.text


def test_a_section_is_not_taken_for_navigation_because_of_its_title(get):
    section = '<section id="wicks-and-related-gear"><h2>7. Wicks and related gear</h2>'
    section += f"<p>Spare wicks. {PROSE}</p></section>"
    box = '<div id="related"><h2>Related</h2><p>Ten more towers that will amaze you.</p></div>'
    text = get(
        article("T", *(f"{n}. {PROSE}" for n in range(20))).replace("</article>", f"{section}{box}</article>")
    ).text
    assert "Spare wicks" in text and "amaze" not in text


@pytest.mark.parametrize(
    ("words", "encoding", "header", "meta"),
    [
        ("Привет, смотритель маяка", "koi8-r", "; charset=KOI8-R", ""),
        ("灯台守は夕暮れに芯を切る", "shift_jis", "", '<meta charset="Shift_JIS">'),
        ("“Café” costs €3", "cp1252", "; charset=iso-8859-1", '<meta charset="utf-8">'),
        ("Café naïve", "utf-16", "", ""),
        ("Café naïve", "utf-8", "; charset=nonsense", ""),
    ],
)
def test_a_page_is_read_in_its_own_encoding(get, words, encoding, header, meta):
    html = article("Title", words, PROSE).replace("<head>", f"<head>{meta}")
    assert words in get(Reply(html.encode(encoding), content_type=f"text/html{header}")).text


@pytest.mark.parametrize(
    "reply",
    [
        Reply(pdf(PROSE), content_type="application/octet-stream"),
        Reply(PROSE, content_type="text/plain"),
        Reply(f'["{PROSE}"]', content_type="application/ld+json"),
        Reply(f"<p>{PROSE}</p>"),
        Reply(PROSE),
        Reply(
            f'<?xml version="1.0" encoding="utf-8"?>{article("T", PROSE)}',
            content_type="application/xhtml+xml",
        ),
        Reply(article("T", PROSE), content_type=""),
        Reply(gzip.compress(article("T", PROSE).encode()), headers={"Content-Encoding": "gzip"}),
    ],
    ids=["pdf", "text", "json", "fragment", "bare", "xhtml", "untyped", "gzip"],
)
def test_formats(get, reply):
    text = get(reply).text
    assert PROSE in text and "<p>" not in text


def test_a_page_cannot_drive_the_terminal(get):
    page = get(article("A\x1b]0;x\x07\ntitle", f"{PROSE}\x1b[2J &#27;[2J \u202e"))
    assert PROSE in page.text and (page.title + page.text).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (Reply("Gone", 404), "404 Not Found"),
        (Reply(status=302), "302"),
        (Reply(b"\x89PNG", content_type="image/png"), "image/png"),
        (Reply(b"\0\1\2", content_type="application/octet-stream"), "binary"),
        (Reply(b"%PDF-1.4 torn", content_type="application/pdf"), "damaged"),
        (Reply(pdf("")), "no text"),
        (Reply(""), "no text"),
        (Reply("<html><body><script>render()</script></body></html>"), "JavaScript"),
        (Reply(PROSE, fault="cut"), "Cannot read from"),
        (Reply(fault="drop"), "Cannot read from"),
        (Reply("not gzip", headers={"Content-Encoding": "gzip"}), "Cannot read from"),
        (Reply(headers={"Content-Length": str(10**10)}), "too large"),
        (redirect("/page"), "redirects more than 8"),
        (redirect("file:///etc/hostname"), "Only whole http"),
        (redirect("http://[broken"), "Only whole http"),
        (redirect("http://127.0.0.1:port/"), "not a valid URL"),
    ],
)
def test_each_failure_is_one_line(get, reply, complaint):
    with pytest.raises(WebError, match=complaint) as failure:
        get(reply)
    assert "\n" not in str(failure.value)


@pytest.mark.parametrize("fault", ["hang", "drip"])
def test_a_slow_server_meets_the_deadline(get, monkeypatch, fault):
    monkeypatch.setattr(transfer, "SECONDS", 0.3)
    with pytest.raises(WebError, match="in time"):
        get(Reply(PROSE, fault=fault))


def test_a_compression_bomb_is_never_inflated(get):
    bomb = Reply(gzip.compress(bytes(10**7)) * 100, headers={"Content-Encoding": "gzip"})
    tracemalloc.start()
    with pytest.raises(WebError, match="too large"):
        get(bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * transfer.MAX_BYTES


def test_a_slow_or_dead_parser_costs_one_page(get, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(WebError, match="too long to parse"):
        patch.setattr(parsers, "SECONDS", 0.1)
        get(article("Long", *[PROSE] * 100_000))
    assert PROSE in get(article("T", PROSE)).text
    children = [c for c in psutil.Process().children() if c.status() != "zombie"]
    ours = [child for child in children if parsers.__name__ in child.cmdline()]
    assert ours and all(child.rlimit(psutil.RLIMIT_AS)[0] == 2**30 for child in ours)
    for child in ours:
        child.kill()
    psutil.wait_procs(ours)
    assert PROSE in get(article("T", PROSE)).text


def test_pages_at_once_each_get_their_own_text(site, settings):
    site.pages = {f"/{n}": article(f"Page {n}", PROSE) for n in range(8)}

    async def all_of_them():
        return await asyncio.gather(*(fetch(site.url + path, settings()) for path in site.pages))

    assert [page.title for page in asyncio.run(all_of_them())] == [f"Page {n}" for n in range(8)]


def test_a_redirect_gives_the_final_url_and_a_password_is_sent_but_not_shown(site, settings):
    site.pages = {"/old": redirect("new%20place"), "/new place": article("T", PROSE)}
    page = asyncio.run(fetch(f"http://me:sesame@{site.address}/old", settings()))
    assert page.url == f"{site.url}/new%20place" and "authorization" in site.requests[0].headers


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_under_any_name(site, settings, host):
    with pytest.raises(WebError, match="private or local"):
        asyncio.run(fetch(f"http://{host}:{site.port}/", settings(allow=())))
    assert not site.requests


def test_a_redirect_is_judged_too(get):
    with Website({"/": PROSE}) as other, pytest.raises(WebError, match=f"add {other.address} to"):
        get(redirect(other.url))
    assert not other.requests


def test_the_judged_address_is_connected_to_and_tls_still_checks_the_name(settings, tmp_path, monkeypatch):
    authority, tls = make_certificates(tmp_path, "DNS:site.test")

    async def resolve(host, port):
        return ["127.0.0.1"]  # no other lookup could find these names

    monkeypatch.setattr(transfer, "resolve", resolve)
    with Website({"/": article("T", PROSE)}, tls=tls) as secure:
        trusting = settings({"SSL_CERT_FILE": authority}, allow=[secure.address])
        assert PROSE in asyncio.run(fetch(f"https://site.test:{secure.port}/", trusting)).text
        assert secure.requests[0].headers["host"] == f"site.test:{secure.port}"
        for name, given in (("other.test", trusting), ("site.test", settings(allow=[secure.address]))):
            with pytest.raises(WebError, match="certificate"):
                asyncio.run(fetch(f"https://{name}:{secure.port}/", given))


def test_a_proxy_is_given_the_name_but_not_a_local_one(site, settings, monkeypatch):
    async def resolve(host, port):
        return []  # as on a network where only the proxy can look names up

    monkeypatch.setattr(transfer, "resolve", resolve)
    site.pages["/page"] = article("T", PROSE)
    proxied = settings({"http_proxy": site.url}, allow=())
    assert PROSE in asyncio.run(fetch("http://site.test/page", proxied)).text
    with pytest.raises(WebError, match="private or local"):
        asyncio.run(fetch("http://intranet/page", proxied))
    assert [request.target for request in site.requests] == ["http://site.test/page"]
    with pytest.raises(WebError, match="Cannot find the host"):
        asyncio.run(fetch("http://site.test/page", settings()))
    with pytest.raises(WebError, match="proxy variable") as failure:
        asyncio.run(
            fetch("http://site.test/page", settings({"http_proxy": f"ftp://me:sesame@{site.address}"}))
        )
    assert "sesame" not in str(failure.value)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "page.html",
        "file:///etc/hostname",
        "http://",
        "http://a:99999",
        "http://\ud800",
        "http://" + "a" * 9000,
    ],
    ids=range(7),
)
def test_what_is_no_web_address_is_refused(settings, url):
    with pytest.raises(WebError, match="URL"):
        asyncio.run(fetch(url, settings()))


def test_nothing_goes_out_when_the_web_is_off(get, site):
    with pytest.raises(WebError, match="turned off"):
        get(PROSE, enabled=False)
    assert not site.requests
