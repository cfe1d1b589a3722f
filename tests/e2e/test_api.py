"""The Python agents, and the specification's three complete examples with only their imports changed."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import joblib
import pytest

import repomaster
from support.environment import need
from support.product import USER_ID
from support.projects import make_repository
from support.scripted import Hold, call, cut, fail, tool_outputs
from support.website import SearchService, Website, article

EXAMPLES = Path(__file__).with_name("examples")


def run_python(app, program, typed=""):
    """The later examples rely on the `llm_config` and `execution_config` of the first."""
    given = (
        "from repomaster import *\nllm_config = get_llm_config()\n"
        f"execution_config = {{'work_dir': {str(app.root / 'job')!r}, 'use_docker': False}}\n"
    )
    result = subprocess.run(
        [sys.executable, "-c", given + program],
        input=typed,
        env=app.env,
        cwd=app.work,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def example(name):
    return (EXAMPLES / f"{name}.txt").read_text()


def test_the_unified_example(app, model):
    model.script("A language.", "Also one.")
    out = run_python(app, example("unified"), "What is Python?\n\nAnd JavaScript?\nh\nq\n")

    assert "\n📋 Task result:\nAlso one.\n" in out and "📚 Conversation History (4 messages):" in out
    assert [message["role"] for message in model.requests[1].body["messages"]] == ["system", "user"]
    assert "[History Message]:" in model.requests[1].text and "A language." in model.requests[1].text
    assert len(joblib.load(app.work / f"data/cli_conversations/{USER_ID}_unified_conversation.pkl")) == 4
    assert not Path(app.paths.conversations).exists()


def test_the_deep_search_example(app, model):
    with Website({"/a": article("Otters", "Otters hold hands.")}) as site, SearchService(site) as search:
        app.env |= {"REPOMASTER_SEARXNG_URL": search.url, "REPOMASTER_WEB_ALLOW": site.address}
        model.script(
            call("web_search", query="otters"), call("fetch_page", url=f"{site.url}/a"), "They do [1]."
        )
        out = run_python(app, example("deepsearch"), "Do otters hold hands?\nclear\nexit\n")
    assert f"📋 Search results:\nThey do [1].\n\nSources:\n- [1] Otters <{site.url}/a>" in out
    assert "✅ Conversation history cleared" in out


def test_the_repository_example_works_on_a_copy_in_the_work_dir(app, model, tmp_path):
    need("bwrap")
    origin, numbers = make_repository(tmp_path / "origin"), tmp_path / "numbers.txt"
    numbers.write_text("40\n2\n")
    model.script(call("run_command", command=f"python total.py {numbers} total.txt"), "Added.")

    out = run_python(app, example("repository"), f"Add up\n\nAdd up\n{origin}\ny\n{numbers}\nquit\n")

    assert "❌ Repository path cannot be empty" in out and "📋 Task result:\nAdded." in out
    assert "User provided input data" in model.requests[0].text
    assert [path.read_text() for path in tmp_path.rglob("total.txt")] == ["42"]
    assert list((tmp_path / "job").glob("origin-*/total.txt"))


def test_only_a_work_dir_is_consent_to_act(app, model):
    need("bwrap")
    model.script(
        call("run_command", command="touch made"), "No.", call("run_command", command="touch made"), "Yes."
    )
    program = "for config in (None, execution_config): RepoMasterAgent(None, config).run_general_code_assistant('q')"
    run_python(app, program)
    assert tool_outputs(model.requests[1])[0].startswith("Error")
    assert list(app.root.rglob("made")) == [app.root / "job/made"]


def test_failures_are_raised_and_docker_never_falls_back_to_the_host(app, model):
    app.env["DOCKER_HOST"] = f"unix://{app.root}/no-engine.sock"
    model.script(cut("half"), fail(401, "no"))
    program = """
for config in ({}, {}, {"work_dir": ".", "use_docker": True}):
    try:
        RepoMasterAgent(llm_config, config).solve_task_with_repo("q")
    except RepoMasterError as error:
        print(type(error).__name__, getattr(error, "answer", None), "docker" in str(error).lower())
"""
    assert run_python(app, program).splitlines() == [
        "IncompleteAnswer half False",
        "RepoMasterError None False",
        "RepoMasterError None True",
    ]
    assert len(model.requests) == 2


def test_cancelling_a_deep_search_ends_the_model_call(app, model):
    app.run("ask", "warm up")
    model.script(hold := Hold())
    program = """
import asyncio, sys
from repomaster import AutogenDeepSearchAgent
async def main():
    search = asyncio.create_task(AutogenDeepSearchAgent().deep_search("q"))
    await asyncio.to_thread(sys.stdin.readline)
    search.cancel()
    await asyncio.to_thread(sys.stdin.read)
asyncio.run(main())
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], env=app.env, stdin=subprocess.PIPE, bufsize=0
    ) as process:
        assert hold.started.wait(60)
        process.stdin.write(b"\n")
        assert hold.hung_up.wait(20)


@pytest.mark.parametrize("input_data", ["not json", json.dumps([{"description": "no path"}]), "3"])
def test_bad_input_data_is_a_clear_error(input_data):
    with pytest.raises(ValueError, match="input_data must be JSON"):
        repomaster.RepoMasterAgent().run_repository_agent("q", ".", input_data)


def test_the_public_api_is_pinned():
    def parameters(function):
        signature = inspect.signature(function)
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
        return str(inspect.Signature(bare))

    found = {}
    for name in repomaster.__all__:
        value = getattr(repomaster, name)
        if isinstance(value, type) and issubclass(value, Exception):
            found[name] = value.__base__.__name__
            continue
        found[name] = parameters(value)
        methods = inspect.getmembers(value, inspect.isfunction)
        found |= {f"{name}.{key}": parameters(method) for key, method in methods if not key.startswith("_")}

    assert found == {
        "AutogenDeepSearchAgent": "(llm_config=None, code_execution_config=None)",
        "AutogenDeepSearchAgent.deep_search": "(query)",
        "ConversationManager": "(user_id, mode, persistent=False, *, data_dir=None, history_chars=8000)",
        "ConversationManager.add_message": "(role, content)",
        "ConversationManager.clear_conversation": "()",
        "ConversationManager.get_optimized_prompt": "(current_input)",
        "ConversationManager.show_history": "()",
        "IncompleteAnswer": "RepoMasterError",
        "RepoMasterAgent": "(llm_config=None, code_execution_config=None)",
        "RepoMasterAgent.run_general_code_assistant": "(task_description, work_directory=None)",
        "RepoMasterAgent.run_repository_agent": "(task_description, repository, input_data=None)",
        "RepoMasterAgent.solve_task_with_repo": "(task)",
        "RepoMasterError": "Exception",
        "get_llm_config": "(model=None)",
        "get_user_id_for_cli": "()",
        "optimize_execution": "(history, question='', history_chars=8000)",
    }
