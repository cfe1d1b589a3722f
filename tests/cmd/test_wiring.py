"""Edits of other assistants' settings keep every character that is not ours."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.cmd.wiring import jsonc
from repomaster.cmd.wiring.document import Document
from repomaster.cmd.wiring.launcher import Launcher, launcher_of_hook
from repomaster.cmd.wiring.parts import Hooks, ServerEntry

HERE = Launcher("/opt/my tools/repomaster", {"REPOMASTER_HOME": "/data/it's here"})
JSONC = jsonc.COMMENTS, jsonc.TRAILING_COMMAS
HOOKS = Hooks("settings.json", "codex", {"SessionStart": "", "UserPromptSubmit": ""}, 10, extensions=JSONC)
SERVER, TOML_SERVER = (
    ServerEntry("settings.json", "mcpServers", JSONC),
    ServerEntry("config.toml", "mcp_servers"),
)
ENTRY = {"command": HERE.program, "args": ["mcp"], "env": HERE.env}
THEIRS = {"type": "command", "command": "notify-send 'repomaster hook codex'"}

texts = st.text('ab/*,:{}[]"\\ é\n', max_size=6)
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
)
gaps = st.sampled_from(["", " ", "\n", "\n\t", "\n\n  ", ' /* a, "b" } */ ', " // it's ], {\n"])


def added(text, *parts, launcher=HERE):
    document = Document(parts[0].file, text, set())
    for part in parts:
        part.add(document, launcher)
    return document


def written(value, data):
    """As people write it, with comments and trailing commas."""
    if not isinstance(value, dict | list) or not value:
        return json.dumps(value)
    if isinstance(value, dict):
        members = [f"{json.dumps(key)}{data.draw(gaps)}:{written(each, data)}" for key, each in value.items()]
    else:
        members = [written(each, data) for each in value]
    inner = ",".join(data.draw(gaps) + member + data.draw(gaps) for member in members)
    inner += data.draw(st.sampled_from(["", ",", ", // last\n"]))
    return f"{{{inner}}}" if isinstance(value, dict) else f"[{inner}]"


@given(
    st.dictionaries(texts, values, max_size=3),
    st.sampled_from([None, {}, {"SessionStart": []}, {"SessionStart": [{"hooks": [THEIRS]}]}]),
    st.data(),
)
def test_adding_keeps_everything_and_removing_gives_back_the_same_text(settings, hooks, data):
    settings |= {} if hooks is None else {"hooks": hooks}
    text = written(settings, data)
    assert jsonc.parse(text) == settings
    document = added(text, SERVER, HOOKS)
    assert document.value["mcpServers"] == {"repomaster": ENTRY}
    assert HOOKS.programs(document) == [HERE.program] * 2
    characters = iter(document.text)
    assert all(character in characters for character in text)
    assert added(document.text, SERVER, HOOKS).text == document.text

    SERVER.remove(document)
    HOOKS.remove(document)
    assert document.text == text


def test_new_members_are_laid_out_like_their_neighbours():
    text = '{\n\t"mcpServers": {\n\t\t"a": 1 // mine\n\t}\n}\n'
    assert added(text, SERVER, launcher=Launcher("/b/repomaster", {})).text == (
        '{\n\t"mcpServers": {\n\t\t"a": 1, // mine\n\t\t"repomaster": {\n\t\t\t"command": "/b/repomaster",\n'
        '\t\t\t"args": [\n\t\t\t\t"mcp"\n\t\t\t]\n\t\t}\n\t}\n}\n'
    )


def test_what_the_user_put_beside_ours_later_stays():
    settings = added("", HOOKS).value
    settings["hooks"]["SessionStart"][0]["hooks"].append(THEIRS)
    settings["hooks"]["UserPromptSubmit"].append({"hooks": [THEIRS]})
    document = Document(HOOKS.file, json.dumps(settings, indent=4), set())
    HOOKS.remove(document)
    expected = {"hooks": {event: [{"hooks": [THEIRS]}] for event in HOOKS.events}}
    assert document.text == json.dumps(expected, indent=4)


@pytest.mark.parametrize(
    "text",
    [
        "",
        'model = "o3"  # mine',
        '# top\nmodel = "o3"\n\n[mcp_servers.a]\ncommand = "a"\n\n# about the profile\n[profiles.x]\nk = 1\n',
        'mcp_servers = { a = { command = "a" } }\n',
        'mcp_servers.a.command = "a"\n\n[other]\nk = 1\n',
        "[mcp_servers]\n# none yet\n",
        'note = """\n[mcp_servers.b]\n"""\n',
    ],
)
def test_toml_in_every_layout_comes_back_as_it_was(text):
    document = added(text, TOML_SERVER)
    assert tomllib.loads(document.text)["mcp_servers"]["repomaster"] == ENTRY
    assert added(document.text, TOML_SERVER).text == document.text
    assert "{" in text or document.text.startswith(text)
    TOML_SERVER.remove(document)
    assert document.text == text


def test_a_comment_below_our_table_belongs_to_the_next_one():
    later = "\n# about the profile\n[profiles.x]\nk = 1\n"
    document = added('model = "o3"\n', TOML_SERVER)
    document.text += later
    TOML_SERVER.remove(document)
    assert document.text == f'model = "o3"\n{later}'


def test_a_server_that_the_user_added_keeps_its_options():
    text = '[mcp_servers.repomaster]\ncommand = "repomaster" # ours\nargs = ["mcp", "--repo", "/x"]\n'
    assert added(text, TOML_SERVER, launcher=Launcher("/b/repomaster", {})).text == text.replace(
        '"repomaster"', '"/b/repomaster"'
    )


def test_a_server_that_is_started_in_another_way_is_not_ours():
    text = '{"mcpServers": {"repomaster": {"command": "uvx", "args": ["repomaster", "mcp"]}}}'
    document = added(text, SERVER)
    SERVER.remove(document)
    assert document.text == text


@pytest.mark.parametrize(
    "text", ["[]", '{"hooks": []}', '{"hooks": {"SessionStart": "x"}}', '{"a": 1', "{,}", "{/* }"]
)
def test_settings_of_another_shape_are_refused(text):
    with pytest.raises(ValueError):
        added(text, HOOKS)


def test_a_file_that_its_assistant_cannot_read_is_refused():
    with pytest.raises(ValueError, match="It has trailing commas,"):
        added('{"a": "//", /* b */}', SERVER._replace(extensions=(jsonc.COMMENTS,)))
    with pytest.raises(ValueError, match="It has comments,"):
        added('{"a": ",}" // b\n}', HOOKS._replace(extensions=()))


def test_only_our_own_command_is_taken_for_ours():
    assert launcher_of_hook(HERE.hook_command("codex"), "codex") == HERE
    assert launcher_of_hook("repomaster hook codex", "codex") == Launcher("repomaster", {})
    for command in (
        "log && repomaster hook codex",
        "repomaster hook codex | tee x",
        "other hook codex",
        "'",
        None,
    ):
        assert launcher_of_hook(command, "codex") is None
