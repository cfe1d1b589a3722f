"""What `ask` attaches, and the answers that a program reads."""

import base64
import json
import subprocess
import sys

import pytest

from support.product import Product
from support.scripted import APIS, cut, fail
from support.website import Reply, Website, article, pdf

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


@pytest.fixture
def app(warm_app):
    return warm_app


def test_a_pdf_a_page_and_images_are_attached_by_what_they_hold(app, model):
    (app.work / "report.bin").write_bytes(pdf("Revenue rose by 12 percent"))
    pages = {
        "/news": article("News", "The bridge opens in May."),
        "/logo": Reply(PNG, content_type="image/png"),
    }
    with Website(pages) as site:
        url = f"http://{site.address}"
        arguments = ["ask", "-f", "report.bin", "-f", f"{url}/news", "-f", f"{url}/logo", "Compare"]
        assert "private or local address" in app.run(*arguments, status=1).stderr
        assert not site.requests and not model.requests
        app.run(*arguments, input=PNG, env={"REPOMASTER_WEB_ALLOW": site.address})
    [request] = model.requests
    assert "Revenue rose by 12 percent" in request.text and "The bridge opens in May." in request.text
    assert app.stored()[0]["images"].count("image/png") == 2
    assert "Cannot read Standard input" in app.run("ask", "q", input=b"%PDF-1.4 torn", status=1).stderr


@pytest.mark.parametrize("api", APIS)
def test_an_image_goes_natively_stays_for_a_follow_up_and_is_erased_with_its_message(app, model, api):
    app, encoded = Product(app.root, model.url_for(api)), base64.b64encode(PNG).decode()

    def copies():
        return [path for path in app.home.rglob("*") if path.is_file() and path.read_bytes() == PNG]

    (app.work / "dot.png").write_bytes(PNG)
    app.run("ask", "-f", "dot.png", "What is this?")
    (app.work / "dot.png").unlink()
    app.run("ask", "And its colour?")
    assert copies()
    app.run("history", "delete", "1", "--yes")
    app.run("ask", "Anything else?")
    assert [json.dumps(request.body).count(encoded) for request in model.requests] == [1, 1, 0]
    assert not copies()


def test_a_model_that_cannot_see_says_so(app, model):
    model.script(fail(400, "Invalid content type. image_url is only supported by certain models."))
    assert "cannot see images" in app.run("ask", "-m", "openai:blind", "What?", input=PNG, status=1).stderr


def test_new_drops_the_recent_turns_and_recall_chooses_where_to_look(app):
    app.run("ask", "-c", "garden", "The zucchini greenhouse padlock code is 4711")
    app.run("ask", "Tell me about sailing knots")

    def sent(*flags):
        preview = app.json("ask", "--dry-run", *flags, "What is the zucchini greenhouse padlock code?")
        return {word for word in ("sailing", "4711") if word in json.dumps(preview["messages"])}

    assert sent() == {"sailing", "4711"}
    assert sent("--new") == {"4711"}
    assert sent("--recall", "conversation") == {"sailing"}
    assert sent("-c", "other") == set()
    assert sent("-c", "other", "--recall", "ALL") == {"4711"}


def test_a_plain_question_loads_little_more_than_click_and_zmq(app):
    def imported(report):
        return {line.rpartition("|")[2].strip() for line in report.splitlines()}

    profile = {"PYTHONPROFILEIMPORTTIME": "1"}
    app.run("ask", "start the daemon")
    floor = subprocess.check_output(
        [sys.executable, "-c", "import click, zmq, pkgutil"], env=app.env | profile, stderr=subprocess.STDOUT
    )
    added = imported(app.run("ask", "hello", env=profile).stderr) - imported(floor.decode())
    ours = {name for name in added if name.startswith("repomaster")}
    cheap = {"_socket", "encodings.utf_8_sig", "gc", "pwd", "select"}
    assert added - ours <= cheap
    assert "repomaster.cmd.client_turn" in ours
    assert not [
        name for name in ours if any(part in name for part in (".workspace", ".store", "attachments."))
    ]


def test_extract_prints_the_first_code_block_and_never_half_of_one(app, model):
    model.script("Run:\n```sh\nls *.py\n```\nor\n```\npwd\n```", "ls", cut("```sh\nrm -r /tmp"))
    assert app.run("ask", "--extract", "list").stdout == "ls *.py\n"
    assert app.contents()[-1].startswith("Run:")
    bare = app.run("ask", "--extract", "again")
    assert bare.stdout == "ls\n" and "no code block" in bare.stderr
    assert app.run("ask", "--extract", "remove", status=3).stdout == ""


def test_with_a_schema_stdout_holds_valid_json_or_nothing(app, model):
    (app.work / "shape.json").write_text('{"type": "object", "required": ["n"]}')
    model.script('{"m": 1}', '```json\n{"n": 1}\n```', "[]", "[]")
    assert json.loads(app.run("ask", "--schema", "shape.json", "count").stdout) == {"n": 1}
    wrong = app.run("ask", "--schema", "shape.json", "count", status=None)
    assert wrong.returncode != 0 and wrong.stdout == ""


def test_s_adds_to_the_configured_instructions_or_to_a_roles(app):
    app.configure('system = "Be kind."\n[roles.pirate]\nsystem = "Say arr."\nmodel = "openai:parrot"\n')
    plain = app.json("ask", "--dry-run", "-s", "Be brief.", "hello")
    assert "Be kind.\n\nBe brief." in plain["messages"][0]["content"]
    pirate = app.json("ask", "--dry-run", "-r", "pirate", "-s", "Be brief.", "hello")
    assert "Say arr.\n\nBe brief." in pirate["messages"][0]["content"] and "parrot" in pirate["model"]


def test_the_output_folder_is_made_but_not_by_a_dry_run(app):
    app.run("ask", "--dry-run", "--output", "out/deep", "hello")
    assert not (app.work / "out").exists()
    app.run("ask", "--output", "out/deep", "hello")
    assert (app.work / "out/deep").is_dir()
    (app.work / "file").touch()
    assert "--output takes a folder" in app.run("ask", "--output", "file", "hello", status=2).stderr


def test_an_option_inside_an_unquoted_question_reaches_no_model(app, model):
    assert "in quotes" in app.run("ask", *["what", "does", "apt", "install", "-y", "do"], status=2).stderr
    assert not model.requests
