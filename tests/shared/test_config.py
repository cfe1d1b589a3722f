import pytest

from repomaster import get_llm_config
from repomaster.shared.config import load_settings
from repomaster.shared.config.keys import read_keys, store_key
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.llm_config import model_from
from repomaster.shared.paths import locate
from repomaster.shared.settings import McpServer


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setenv("REPOMASTER_HOME", str(tmp_path))
    return locate()


@pytest.fixture
def load(paths, tmp_path):
    def load(config=None, flag=None, **env):
        if config is not None:
            (tmp_path / "config.toml").write_bytes(config.encode())
        return load_settings(paths, flag, env)

    return load


def test_with_nothing_set_the_embedded_model_serves(load):
    assert load(OPENAI_API_KEY=" ").model.label == "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def test_a_flag_beats_the_environment_which_beats_the_file(load):
    config = 'model = "ollama:file"\nhistory_chars = 100\nsummaries = false'
    env = {
        "REPOMASTER_MODEL": "ollama:env",
        "REPOMASTER_HISTORY_CHARS": "8,000",
        "REPOMASTER_SUMMARIES": "ON",
    }
    from_file, from_env = load(config, OPENAI_API_KEY="k"), load(**env)
    assert (from_file.model.name, from_file.history_chars, from_file.summaries) == ("file", 100, False)
    assert (from_env.model.name, from_env.history_chars, from_env.summaries) == ("env", 8000, True)
    assert load(OPENAI_API_KEY="k", OPENAI_MODEL="m").model.label == "openai:m"
    assert load(flag="Ollama:llama3:8b", **env).model.label == "ollama:llama3:8b"


@pytest.mark.parametrize(
    ("default", "provider", "key", "host"),
    [
        ("", "openai", "o", "api.openai.com"),
        ("Claude", "anthropic", "a", "api.anthropic.com"),
        ("azure_openai", "azure", "z", "own.example"),
        ("deepseek", "deepseek", "d", "api.deepseek.com"),
    ],
)
def test_each_key_goes_with_its_own_endpoint(load, default, provider, key, host):
    keys = {
        "OPENAI_API_KEY": "o",
        "ANTHROPIC_API_KEY": "a",
        "AZURE_OPENAI_API_KEY": "z",
        "DEEPSEEK_API_KEY": "d",
    }
    azure = {"AZURE_OPENAI_ENDPOINT": "https://own.example/"}
    named = {"AZURE_OPENAI_MODEL": "m"} if provider == "azure" else {}
    model = load(DEFAULT_API_PROVIDER=default, **keys, **azure, **named).model
    assert (model.provider, model.api_key, model.base_url.split("/")[2]) == (provider, key, host)


def test_a_server_of_ones_own_needs_no_key_and_gets_no_other(load):
    model = load(flag="openai:m", OPENAI_BASE_URL="http://h:1/v1/chat/completions", GEMINI_API_KEY="g").model
    assert (model.base_url, model.api_key) == ("http://h:1/v1", "")


def test_a_pasted_url_loses_the_path_of_its_call_and_keeps_its_query(load):
    pasted = "https://h/openai/deployments/d/chat/completions?api-version=2024-10-21"
    azure = load(AZURE_OPENAI_ENDPOINT=pasted, AZURE_OPENAI_API_KEY="k").model
    assert (azure.base_url, azure.name, azure.api_version) == ("https://h", "d", "2024-10-21")
    assert load(OPENAI_BASE_URL=pasted).model.base_url == pasted.replace("/chat/completions", "")


def test_a_stored_key_selects_its_provider_and_yields_to_the_environment(load, paths):
    store_key(paths, "gemini", "stored")
    assert (load().model.provider, load().model.api_key) == ("gemini", "stored")
    assert load(GEMINI_API_KEY="fresh").model.api_key == "fresh"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434"),
        ("0.0.0.0:99", "http://127.0.0.1:99"),
        (":99", "http://127.0.0.1:99"),
        ("https://box/v1/", "https://box"),
        ("http://box:1/api/chat", "http://box:1"),
        ("http://api", "http://api"),
    ],
)
def test_ollama_hosts_as_people_write_them(load, host, url):
    assert load(flag="ollama:m", OLLAMA_HOST=host).model.base_url == url


def test_a_gguf_path_is_made_absolute_and_a_hub_name_is_not(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load(flag="local:m.gguf").model.name == str(tmp_path / "m.gguf")
    assert load(flag="local:owner/repo:m.gguf").model.name == "owner/repo:m.gguf"


def test_a_config_saved_on_windows_reads_the_same(load):
    clean = load('history_chars = 500\n[web]\nallow = ["h:1"]\nenabled = false')
    assert load('\ufeffHistory-Chars = 500\r\n\r\n[Web]\r\nallow = ["h:1"]\r\nenabled = "off"\r\n') == clean
    assert (clean.history_chars, clean.web.allow, clean.web.enabled) == (500, ("h:1",), False)


@pytest.mark.parametrize(
    ("config", "env", "message"),
    [
        ('modle = "x"', {}, "unknown setting 'modle'. Did you mean 'model'"),
        ('[providers.openai]\nbaseurl = "x"', {}, "'providers.openai.baseurl'. Did you mean 'base_url'"),
        ('[providers.openai]\napi_key = "sk-secret"', {}, "keys set"),
        ('history_chars = "many"', {}, "history_chars must be a whole number.*without quotes"),
        ("model = ", {}, r"config.toml: .*"),
        ('model = "antropic:x"', {}, "Did you mean 'anthropic'"),
        ('model = "anthropic:x"', {}, "No key for anthropic: set ANTHROPIC_API_KEY"),
        ('recall = "projekt"', {}, "recall cannot be 'projekt'. Did you mean 'project'"),
        ("", {"REPOMASTER_RECALL": "none"}, "all, conversation, project"),
        ('[providers.opnai]\nmodel = "m"', {}, "needs a base_url.*Did you mean 'openai'"),
        ('[providers.lab]\nbase_url = "http://h"\napi = "grpc"', {}, "providers.lab.api cannot be"),
        ('[providers."a:b"]\nbase_url = "http://h"', {}, "letters, digits"),
        ("[mcp.clock]\nargs = []", {}, "either a command or a url"),
        ('[mcp]\ncommand = "x"', {}, r"\[mcp.NAME\]"),
        ('[mcp.clock]\ncommand = "x"\nenv = {N = 1}', {}, "mcp.clock.env must be a table of texts"),
        ('[permissions]\nallow = "pytest *"', {}, "permissions.allow must be a list"),
        ("", {"OPENAI_BASE_URL": "http://h:port/v1"}, "malformed host or port"),
        ("", {"OLLAMA_HOST": "box"}, "Name the ollama model"),
        ("", {"OPENAI_BASE_URL": "localhost:1"}, "must begin with http"),
        ("", {"OPENAI_API_KEY": "sk-secret\u200b"}, "copy it again"),
        ("", {"REPOMASTER_HISTORY_CHARS": "lots"}, "whole number"),
        ("", {"REPOMASTER_EMBEDDINGS": "maybe"}, "'on' or 'off'"),
    ],
)
def test_a_mistake_gets_one_line_with_the_fix(load, config, env, message):
    with pytest.raises(UsageError, match=message) as caught:
        load(config, **env)
    assert "\n" not in str(caught.value) and "sk-secret" not in str(caught.value)


def test_only_network_variables_travel_and_no_secret_prints(load):
    settings = load(OPENAI_API_KEY="sk-secret", https_proxy="http://u:sk-secret@p", HF_TOKEN="t", AWS_KEY="x")
    assert set(settings.network) == {"https_proxy", "HF_TOKEN"}
    assert "sk-secret" not in f"{settings} {settings.model}"


def test_get_llm_config_is_the_same_choice(load, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a")
    chosen = load("temperature = 0.2", ANTHROPIC_API_KEY="a").model
    config = get_llm_config()
    assert config["config_list"][0]["api_key"] == "a" and config["temperature"] == 0.2
    assert model_from(config)._replace(reason="") == chosen._replace(reason="")


def test_an_llm_config_with_its_own_url_gets_no_key_from_the_environment(paths, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "o")
    assert model_from({"model": "m", "base_url": "http://other/v1"}).api_key == ""
    assert model_from({"config_list": [{"model": "m"}]}).api_key == "o"
    monkeypatch.setenv("OPENAI_BASE_URL", "http://gateway/v1")
    assert model_from({"model": "m", "api_key": "own"}).base_url == "http://gateway/v1"


def test_a_named_conversation_narrows_recall_unless_a_flag_or_the_variable_widens_it(load, paths):
    assert load().recall == "all" and load('recall = "Project"').recall == "project"
    variable = {"REPOMASTER_RECALL": "ALL"}
    assert load_settings(paths, env={}, named=True).recall == "name"
    assert load_settings(paths, env=variable, named=True).recall == "all"
    assert load_settings(paths, env=variable, recall="conversation", named=True).recall == "conversation"


def test_a_role_beats_the_environment_and_yields_to_the_flag(load, paths):
    load('system = "Be terse."\n[roles.Pirate]\nsystem = "Arr."\nmodel = "ollama:parrot"\n[roles.plain]')
    env = {"REPOMASTER_MODEL": "ollama:env"}
    pirate, plain = (load_settings(paths, None, env, role) for role in ("pirate", "plain"))
    assert (pirate.system, pirate.model.name) == ("Arr.", "parrot")
    assert (plain.system, plain.model.name) == ("Be terse.", "env")
    assert load_settings(paths, "ollama:flag", env, "pirate").model.name == "flag"
    with pytest.raises(UsageError, match=r"no role 'pirat'. Did you mean 'Pirate'"):
        load_settings(paths, None, env, "pirat")


def test_mcp_servers_and_permissions_keep_the_case_of_their_values(load):
    settings = load(
        'share_local = true\n[MCP.Clock]\ncommand = "t"\nargs = ["-V"]\nenv = {Api_Key = "x"}\nallow = ["Now"]\n'
        '[permissions]\nallow = ["pytest *"]\nnetwork = false'
    )
    assert settings.mcp == (McpServer("Clock", "t", ("-V",), {"Api_Key": "x"}, allow=("Now",)),)
    assert (settings.allowed_commands, settings.command_network) == (("pytest *",), False)
    assert settings.share_local and not load("").share_local


def test_a_provider_of_ones_own_gets_only_its_own_key(load, paths):
    config = '[providers.My-Lab]\nbase_url = "http://h/v1"\napi = "responses"\n'
    model = load(config, "my-lab:m:8b", OPENAI_API_KEY="o", LAB_KEY="named").model
    assert (model.label, model.base_url, model.api, model.api_key) == (
        "my-lab:m:8b",
        "http://h/v1",
        "responses",
        "",
    )
    assert load().model.provider == "local"
    store_key(paths, "my-lab", "stored")
    assert load(config + 'model = "m"').model.api_key == "stored"
    assert load(config + 'api_key_env = "LAB_KEY"', "my-lab:m", LAB_KEY="named").model.api_key == "named"


@pytest.mark.parametrize(
    ("name", "variable", "url"),
    [
        ("openrouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
        ("groq", "GROQ_API_KEY", "https://api.groq.com/openai/v1"),
        ("mistral", "MISTRAL_API_KEY", "https://api.mistral.ai/v1"),
        ("LM-Studio", "LMSTUDIO_API_KEY", "http://127.0.0.1:1234/v1"),
    ],
)
def test_a_provider_known_by_name_is_used_only_when_asked_for(load, name, variable, url):
    model = load(flag=f"{name}:m", **{variable: "k"}).model
    assert (model.base_url, model.api_key) == (url, "k")
    assert load(**{variable: "k"}).model.provider == "local"


def test_gemini_takes_googles_variable_too(load):
    assert load(flag="gemini", GOOGLE_API_KEY="g").model.api_key == "g"
    assert load(GOOGLE_API_KEY="g", GEMINI_API_KEY="own").model.api_key == "own"


OWN = '[providers.lab]\nbase_url = "http://h/v1"\n'
TWO_KEYS = {"OPENAI_API_KEY": "o", "ANTHROPIC_API_KEY": "a"}


@pytest.mark.parametrize(
    ("config", "env", "name", "provider"),
    [
        ("", TWO_KEYS, "claude-haiku-5-5", "anthropic"),
        ("", TWO_KEYS, "gpt-5.6-luna", "openai"),
        ("", {"OPENAI_BASE_URL": "http://gateway/v1"}, "claude-haiku-5-5", "openai"),
        (OWN, {}, "Qwen/Qwen3-8B", "lab"),
        (OWN + 'model = "qwen3:8b"', TWO_KEYS, "qwen3:8b", "lab"),
        (OWN + '[roles.r]\nmodel = "lab:big"', TWO_KEYS, "big", "lab"),
    ],
)
def test_a_bare_name_works_where_the_settings_leave_one_provider(load, config, env, name, provider):
    assert load(config, name, **env).model.label == f"{provider}:{name}"
    assert load(f'model = "{name}"\n{config}', **env).model.label == f"{provider}:{name}"


@pytest.mark.parametrize(
    ("env", "name", "message"),
    [
        (TWO_KEYS, "big", "Cannot tell which provider"),
        ({}, "big", "as in ollama:big"),
        ({"OPENAI_API_KEY": "o"}, "claude-haiku-5-5", "No key for anthropic"),
        ({"OPENAI_API_KEY": "o"}, "antropic", "Did you mean 'anthropic'"),
        ({**TWO_KEYS, "OPENAI_MODEL": "m", "ANTHROPIC_MODEL": "m"}, "m", "openai:m or anthropic:m"),
    ],
)
def test_a_bare_name_is_never_guessed(load, env, name, message):
    with pytest.raises(UsageError, match=message):
        load("", name, **env)


def test_a_keys_file_edited_by_hand_is_read_or_its_mistake_is_located(paths, tmp_path):
    file = tmp_path / "keys.json"
    for text, keys in [("\n", {}), ('\ufeff{"Claude": " k "}\r\n', {"anthropic": "k"})]:
        file.write_bytes(text.encode())
        assert read_keys(paths) == keys
    file.write_text('{\n"openai": "sk-secret"\n"gemini": "g"}')
    with pytest.raises(RepoMasterError, match="line 3") as caught:
        read_keys(paths)
    assert "sk-secret" not in str(caught.value)
