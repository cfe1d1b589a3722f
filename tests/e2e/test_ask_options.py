"""What `ask` attaches, and the answers that a program reads."""

import base64
import json
import shutil

import pytest

from support.product import Product
from support.scripted import cut
from support.website import Reply, Website, article, pdf

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    with Product(tmp_path_factory.mktemp("product")) as product:
        yield product


@pytest.fixture
def app(warm, model):
    shutil.rmtree(warm.work)
    shutil.rmtree(warm.paths.conversations, ignore_errors=True)
    product = Product(warm.root, model.url)
    product.configure("")
    return product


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
