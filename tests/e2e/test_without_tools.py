"""Where a question goes when the model cannot choose tools."""

from pathlib import Path

import pytest

from support.projects import CALCULATOR, make_repository


@pytest.fixture(autouse=True)
def without_tools(app):
    app.env["REPOMASTER_TOOLS"] = "off"


def sources(app, question, **options):
    return [each["path"] for each in app.json("ask", "--json", question, **options)["sources"]]


def test_a_fact_is_not_searched_for_and_a_question_on_the_project_is(app, model):
    make_repository(app.work, {**CALCULATOR, "LICENSE": "MIT License\n\nPermission is granted.\n"})
    assert sources(app, "Remember that our project is called Heron") == []
    assert not Path(app.paths.cache, "indexes").exists()
    assert sources(app, "This repo uses which licence?")[0] == "LICENSE"
    assert "MIT License" in model.requests[-1].text
    assert sources(app, "Which function doubles by adding?")[0] == "calc.py"
    assert sources(app, "Which function parses a date?") == []
    assert sources(app, "What is our project called?") == [] and "Heron" in model.requests[-1].text


def test_a_guess_indexes_only_a_repository_and_never_fails_the_question(app):
    (app.work / "calc.py").write_text(CALCULATOR["calc.py"])
    assert sources(app, "Which function doubles by adding?") == []
    assert not Path(app.paths.cache, "indexes").exists()
    make_repository(app.work)
    (app.work / ".gitignore").write_text("".join(f"*.{n}\n" for n in range(6000)))
    assert sources(app, "Which function doubles by adding?") == []
    assert "ignore patterns" in app.run("ask", "Explain this repo", status=1).stderr
