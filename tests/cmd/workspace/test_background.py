import pytest

from support.acting import eventually, run, sleepers
from support.website import Website

SERVER = "python -m http.server --bind 127.0.0.1 0"


def fetch(url):
    return (
        f"""python -c "import urllib.request as r; print(r.urlopen('{url}', timeout=9).read().decode())" """
    )


@pytest.mark.parametrize("no_network", [False, True])
def test_a_server_answers_later_commands_until_it_is_stopped(confined, workspace, folder, no_network):
    (folder / "page").write_text("served")
    space = workspace(no_network=no_network)
    said = run(space, f"{SERVER} &", background=True).text
    if "http://" not in said:
        said = space.run("read_background", {"job": 1, "wait": 60}).text
    url = said.partition("(")[2].partition(")")[0]
    assert run(space, fetch(f"{url}page")).text == "served\n[exit 0]"
    log = space.run("stop_background", {"job": 1}).text
    assert "GET /page" in log and "Serving" not in log and log.endswith("[job 1 was stopped]")
    assert "refused" in run(space, fetch(f"{url}page")).text


def test_a_job_that_prints_much_is_not_held_up_and_its_end_and_files_are_reported(either, workspace):
    space = workspace()
    said = run(space, "printf '%0300000d' 0; sleep 0.5; : > made; exit 3", background=True).text
    said += space.run("read_background", {"wait": 60}).text
    while "ended" not in said:
        said += space.run("read_background", {"wait": 60}).text
    assert said.count("0") == 300_000 and "[job 1 ended with exit 3]" in said
    assert space.changed() == ["made"]
    assert "no such job" in space.run("read_background", {"job": 2}).text


def test_no_job_outlives_its_turn(either, workspace, tag):
    space = workspace()
    run(space, f"echo up; (setsid sleep {tag} &); sleep {tag}", background=True)
    assert eventually(lambda: len(sleepers(tag)) == 2)
    space.close()
    assert eventually(lambda: not sleepers(tag))


@pytest.mark.parametrize("asked", [{"no_network": True}, {"network": False}])
def test_with_no_network_a_server_outside_is_out_of_reach(confined, workspace, asked):
    with Website({"/": "reached"}) as site:
        outcome = run(workspace(**asked), fetch(f"{site.url}/"))
        assert "refused" in outcome.text and "turned the network off" in outcome.text and not site.requests


def test_a_command_is_refused_where_the_network_cannot_be_cut_off(unconfined, workspace, folder, screen):
    assert "must have no network" in run(workspace(no_network=True), ": > ran").text
    assert not (folder / "ran").exists() and "must have no network" in screen.notices[0]


@pytest.mark.parametrize(
    ("command", "told"),
    [("sleep 9 &", True), ("(sleep 9 &); :", True), (": && : 2>&1", False), (": & wait", False)],
)
def test_the_model_learns_that_an_ampersand_does_not_keep_a_server(confined, workspace, command, told):
    assert ("background=true" in run(workspace(), command).text) == told


REDIRECTING = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(302)
        self.send_header("Location", sys.argv[1])
        self.end_headers()
        self.wfile.write(self.path.encode())
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
print("port", server.server_port)
server.serve_forever()
"""


def serve(space, folder, target, port=0):
    (folder / "server.py").write_text(REDIRECTING)
    said = run(space, f"python server.py {target} {port}", background=True).text
    if "port" not in said:
        said = space.run("read_background", {"wait": 60}).text
    return f"http://localhost:{said.split()[1]}"


def test_a_fetch_reaches_the_jobs_own_port_and_nothing_beyond(confined, workspace, folder):
    space = workspace()
    with Website({"/": "another service"}) as site:
        url = serve(space, folder, site.url)
        said = space.run("fetch_page", {"url": f"{url}/é x?a=1"}).text
        assert said == f"HTTP 302 Found\nLocation: {site.url}\n\n/%C3%A9%20x?a=1"
        assert "No background command of yours" in space.run("fetch_page", {"url": site.url}).text
        space.run("stop_background", {})
        assert "No background command of yours" in space.run("fetch_page", {"url": url}).text
        assert not site.requests


def test_a_port_in_a_private_network_does_not_open_the_machines_port_of_that_number(
    confined, workspace, folder
):
    space = workspace(no_network=True)
    with Website({"/": "another service"}) as site:
        serve(space, folder, "/", site.url.rpartition(":")[2])
        assert space.run("fetch_page", {"url": site.url}).text.startswith("HTTP 302") and not site.requests
