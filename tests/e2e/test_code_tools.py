"""The tools of the repository index, as a model calls them."""

import json
from pathlib import Path

from support.projects import make_repository
from support.scripted import call, calls, tool_outputs
from support.terminal import Terminal

PRIVATE = [".bashrc", ".bash_history", ".config/gh/hosts.yml", ".aws/credentials", ".new-tool/keys.py"]


def each_tool(name, path):
    arguments = {
        "search_code": {"query": name},
        "repo_map": {"focus": name},
        "outline_file": {"path": path},
        "read_symbol": {"name": name},
        "find_references": {"name": name},
    }
    return [(tool, json.dumps(given)) for tool, given in arguments.items()]


def test_in_the_home_folder_no_tool_and_no_passage_shows_a_hidden_file(app, model):
    home = Path(app.env["HOME"])
    for name in PRIVATE:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("def API_TOKEN(hunter2='hunter2'): pass\n")
    (home / "open.py").write_text("def API_TOKEN(shown): pass\n")
    (home / "README").symlink_to(home / ".bashrc")
    model.script(calls(*each_tool("API_TOKEN", ".new-tool/keys.py")))
    app.run("ask", "q", cwd=home)
    assert ["shown" in output for output in tool_outputs(model.requests[-1])] == [1, 1, 0, 1, 1]

    app.env["REPOMASTER_TOOLS"] = "off"
    for question in ("Where does this project set API_TOKEN?", "Explain this project"):
        app.run("ask", "--no-history", question, cwd=home)
        assert "API_TOKEN(shown)" in model.requests[-1].text
    assert not any("hunter2" in request.text for request in model.requests)


def test_each_call_leaves_a_line_and_is_flagged_once_its_file_changes(app, model):
    make_repository(app.work)
    model.script(calls(*each_tool("double", "calc.py")), call("search_code", query="zebra\nstripes"), "Seen.")
    with Terminal([app.executable, "ask", "q"], app.env, app.work) as terminal:
        assert terminal.finish() == 0
    assert terminal.lines[:6] == [
        "Searched the code for double",
        "Mapped the repository",
        "Outlined calc.py",
        "Looked up double",
        "Searched for uses of double",
        "Searched the code for zebra stripes: nothing found",
    ]

    app.run("ask", "Again")
    fresh = tool_outputs(model.requests[-1])
    (app.work / "calc.py").write_text("def triple(a): pass\n")
    app.run("ask", "And now?")
    assert not any("changed" in output for output in fresh)
    assert ["changed" in output for output in tool_outputs(model.requests[-1])] == [1, 1, 1, 1, 1, 0]


def test_a_cut_list_says_so(app, model):
    make_repository(app.work, {f"m{n}.py": "def run(): pass\n" + "run()\n" * 10 for n in range(7)})
    model.script(call("read_symbol", name="run"), call("find_references", name="run"))
    app.run("ask", "q")
    definitions, uses = tool_outputs(model.requests[-1])
    assert definitions.endswith("Also defined at m5.py:1, m6.py:1.") and "There are more" in uses


def test_a_hostile_ignore_file_and_a_notebook_with_a_plot_are_searched_past(app, model):
    plot = {"output_type": "display_data", "data": {"image/png": "iVBOR" * 400_000}}
    notebook = {"cells": [{"cell_type": "code", "source": ["fit_rainfall(data)\n"], "outputs": [plot]}]}
    (app.work / "study.ipynb").write_text(json.dumps(notebook, indent=1))
    (app.work / ("a" * 100)).write_text("text")
    (app.work / ".gitignore").write_text("*a" * 12 + "*b\n")
    model.script(call("search_code", query="rainfall"))
    app.run("ask", "q", timeout=30)
    (found,) = tool_outputs(model.requests[-1])
    assert "study.ipynb:" in found and "fit_rainfall(data)" in found and "iVBOR" not in found
