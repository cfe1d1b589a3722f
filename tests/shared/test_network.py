import pytest

from repomaster.shared.network import proxy_for


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("127.0.0.0/8", "http://127.0.0.2:8080/v1", "http://128.0.0.2"),
        ("a.example, 10.1.2.3/16", "https://10.1.200.7", "https://10.2.0.1"),
        ("10.0.0.0/8", "http://[::ffff:10.0.0.5]", "http://10.0.0.0.example"),
        ("10.0.0.0/8:8080", "http://10.9.9.9:8080", "http://10.9.9.9:8081"),
        ("10.0.0.1", "http://me:pw@10.0.0.1:99", "http://110.0.0.1"),
        ("192.168.*", "http://192.168.4.4", "http://192.169.4.4"),
        ("FD00::/8", "http://[fd12::7]:8000", "http://[fe80::7]"),
        ("[fd00::]/8", "http://[fd12::7]", "http://10.0.0.1"),
        ("fd00::80", "http://[fd00:0:0::80]:1", "http://[fd00::]:80"),
        ("[fd00::1]:8000", "http://[fd00::1]:8000", "http://[fd00::1]:8001"),
        ("Example.com", "https://api.EXAMPLE.com.", "https://badexample.com"),
        ("*.example.com", "https://api.example.com", "https://example.org"),
        (".example.com:443", "https://example.com", "http://example.com"),
        ("one two;http://three/", "http://three", "http://four"),
        ("10.0.0.0/99,,:,box", "http://box", "http://10.0.0.1"),
        ("", "http://[::1]:11434", "http://127.0.0.2"),
    ],
)
def test_no_proxy_covers_what_it_names_and_no_more(entry, direct, proxied):
    network = {"ALL_PROXY": "proxy:3128", "NO_PROXY": entry}
    assert proxy_for(direct, network) is None
    assert proxy_for(proxied, network) == "http://proxy:3128"


@pytest.mark.parametrize("url", ["http://box", "http://10.0.0.1", "http://[fd00::1]"])
def test_a_star_in_the_list_covers_everything(url):
    assert proxy_for(url, {"HTTP_PROXY": "proxy:3128", "no_proxy": "other, *"}) is None
