"""Model servers that we did not write, on loopback, serving a real small model."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

from repomaster.daemon.models.embedded import source
from repomaster.shared.report import Silent
from support.environment import MODELS, clean_environment, hub_network, need

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 512

# SmolLM2's own template drops tools. These show them to it, in the JSON form that each server can parse.
_JINJA = """\
{%- if tools -%}
{{- '<|im_start|>system\\nAnswer with one call to a tool.\\n<tools>' + tools | tojson + '</tools><|im_end|>\\n' -}}
{%- endif -%}
{%- for message in messages -%}
{{- '<|im_start|>' + message.role + '\\n' + (message.content or '') -}}
{%- for call in message.tool_calls or [] -%}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' -}}
{{- call.function.arguments | tojson + '}\\n</tool_call>' -}}
{%- endfor -%}
{{- '<|im_end|>\\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- '<|im_start|>assistant\\n' -}}{%- endif -%}
"""
_GO = """\
{{- if .Tools }}<|im_start|>system
Answer with one call to a tool.
<tools>{{ range .Tools }}{{ .Function }}{{ end }}</tools><|im_end|>
{{ end }}
{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


def small_gguf(repo=SMALL):
    """The converted model, which the product itself fetches if no earlier run has."""
    found = source.locate(repo, str(MODELS))
    asyncio.run(source.obtain(found, hub_network(), Silent()))
    return found.gguf


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def llama_server(folder, key):
    """Yields its root URL. It speaks both the OpenAI and the Anthropic format."""
    program, port = need("llama-server"), free_port()
    (folder / "template.jinja").write_text(_JINJA)
    command = [program, "-m", small_gguf(), "--host", "127.0.0.1", "--port", str(port), "--api-key", key]
    command += ["--jinja", "--chat-template-file", folder / "template.jinja", "--offline", "--no-ui"]
    command += ["-c", str(WINDOW), "-np", "1", "-t", "1", "--no-warmup", "--cache-ram", "0"]
    with _serving(command, clean_environment(folder), folder, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def ollama(folder):
    """Yields its root URL. It has the models `smol`, which takes tools, and `plain`, which does not."""
    program, host = need("ollama"), f"127.0.0.1:{free_port()}"
    env = clean_environment(folder, OLLAMA_HOST=host, OLLAMA_NO_CLOUD="1", OLLAMA_CONTEXT_LENGTH=str(WINDOW))
    # In a conda environment that also has llama.cpp, Ollama's runner would link that one's ggml and crash.
    own_ggml = Path(program).resolve().parents[1] / "lib/ollama/libggml-base.so.0"
    if own_ggml.exists():
        env["LD_PRELOAD"] = str(own_ggml)
    base = f"FROM {small_gguf()}\nPARAMETER num_thread 1\n"
    with _serving([program, "serve"], env, folder, f"http://{host}/api/version"):
        for name, modelfile in {"smol": f'{base}TEMPLATE """{_GO}"""\n', "plain": base}.items():
            (folder / "Modelfile").write_text(modelfile)
            subprocess.run([program, "create", name], cwd=folder, env=env, check=True, capture_output=True)
        yield f"http://{host}"


@contextlib.contextmanager
def _serving(command, env, folder, ready_url):
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output, start_new_session=True)
    try:
        while not _answers(ready_url):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Ollama has a child of its own
        process.wait()


def _answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5) as response:
            return bool(json.load(response))
    except OSError:
        return False
