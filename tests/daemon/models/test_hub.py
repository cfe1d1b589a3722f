"""Downloads and conversion, from a loopback server that plays the Hub."""

import asyncio
import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter

from repomaster.daemon.models.downloads import hub, worker
from repomaster.daemon.models.embedded import source
from repomaster.daemon.models.protocol import ModelError
from support.model_calls import Watcher
from support.real_servers import free_port


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.removeprefix("/me/tiny/resolve/main/")
        self.server.seen.append((self.command, name, self.headers.get("Authorization")))
        data = self.server.files.get(name)
        self.send_response(404 if data is None else 200)
        if data is None:
            self.send_header("X-Error-Code", "RepoNotFound" if name == self.path else "EntryNotFound")
        self.send_header("Content-Length", str(len(data or b"")))
        self.send_header("ETag", hashlib.sha1(data or b"").hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return data

    def do_GET(self):
        if data := self.do_HEAD():
            self.server.asked.set()
            self.server.open.wait()
            self.wfile.write(data)

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.seen = {"onnx/a.bin": b"a" * 1000}, []
        server.asked, server.open = threading.Event(), threading.Event()
        server.open.set()
        server.network = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_one_download_serves_all_callers_survives_the_first_and_is_never_repeated(server, tmp_path):
    watcher = Watcher()
    server.open.clear()

    def download():
        return asyncio.create_task(hub.download("me/tiny", ["onnx/a.bin"], tmp_path, server.network, watcher))

    async def scenario():
        first = download()
        await asyncio.to_thread(server.asked.wait)
        first.cancel()
        await asyncio.wait([first])
        others = asyncio.gather(download(), download())
        await asyncio.sleep(0)  # they join before the file can arrive
        server.open.set()
        folders = await others
        requests = len(server.seen)
        assert [await download()] * 2 == folders
        assert len(server.seen) == requests
        return folders[0]

    assert (asyncio.run(scenario()) / "onnx/a.bin").read_bytes() == b"a" * 1000
    assert [seen[:2] for seen in server.seen].count(("GET", "onnx/a.bin")) == 1
    assert watcher.reports[-1] == ("Downloading me/tiny (onnx/a.bin)", 1000, 1000)


@pytest.mark.parametrize("token", ["", "hf_client"])
def test_the_download_has_the_clients_settings_and_not_the_daemons(server, tmp_path, monkeypatch, token):
    monkeypatch.setenv("HF_TOKEN", "hf_daemon")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    network = {**server.network, "ALL_PROXY": f"socks://127.0.0.1:{free_port()}"}
    if token:
        network["HF_TOKEN"] = token
    asyncio.run(hub.download("me/tiny", ["onnx/a.bin"], tmp_path, network, Watcher()))
    assert {sent for _, name, sent in server.seen if name == "onnx/a.bin"} == {
        (token and f"Bearer {token}") or None
    }


@pytest.mark.parametrize(
    ("name", "offline", "cause"),
    [
        ("me/tiny:b.gguf", False, "it has no file b.gguf"),
        ("me/absent", False, "has no such repository"),
        ("me/tiny", True, "HF_HUB_OFFLINE is set"),
    ],
)
def test_a_failure_names_its_cause_and_the_alternatives(server, tmp_path, name, offline, cause):
    network = server.network | ({"HF_HUB_OFFLINE": "1"} if offline else {})
    with pytest.raises(ModelError, match=f"{cause}.*local:PATH.gguf.*OPENAI_API_KEY"):
        asyncio.run(source.obtain(source.locate(name, str(tmp_path)), network, Watcher()))


def test_an_unreachable_hub_is_named(tmp_path):
    network = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    with pytest.raises(hub.DownloadError, match=r"cannot reach http://127\.0\.0\.1.*refused"):
        asyncio.run(hub.download("me/tiny", ["a"], tmp_path, network, Watcher()))


def test_every_part_of_a_split_gguf_is_fetched(server, tmp_path):
    server.files = {f"m-0000{part}-of-00002.gguf": b"GGUF" for part in (1, 2)}
    found = source.locate("me/tiny:m-00001-of-00002.gguf", str(tmp_path))
    asyncio.run(source.obtain(found, server.network, Watcher()))
    assert sorted(path.name for path in found.gguf.parent.glob("*.gguf")) == list(server.files)


def test_progress_under_xet_only_grows(monkeypatch):
    # No Xet server can be had here, so the hub's own reporter is fed the counts that one would cause.
    reports = []
    monkeypatch.setattr(worker, "report", reports.append)
    monkeypatch.setattr(worker, "_REPORT_SECONDS", -1)
    bar = worker.progress_bar("x")
    with XetDownloadProgressReporter(reconstruction_desc="", total=100, log_level=0, tqdm_class=bar) as xet:
        for received, written in [(30, 0), (60, 10), (105, 20), (105, 100)]:
            rates = {"total_bytes_completion_rate": 1, "total_transfer_bytes_completion_rate": 1}
            counts = {"total_transfer_bytes_completed": received, "total_bytes_completed": written}
            xet.update_progress(SimpleNamespace(total_bytes=100, **counts, **rates))
    assert [report[1:] for report in reports] == [(done, 100) for done in (30, 30, 60, 60, 99, 100)]


def test_without_llama_cpp_nothing_is_downloaded(server, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelError, match=r"needs xllamacpp.*Ollama"):
        asyncio.run(source.obtain(source.locate("me/tiny", str(tmp_path)), server.network, Watcher()))
    assert server.seen == []


def safetensors(name, values):
    entry = {"dtype": "F16", "shape": values.shape, "data_offsets": [0, values.size * 2]}
    header = json.dumps({name: entry}).encode()
    return len(header).to_bytes(8, "little") + header + values.astype("<f2").tobytes()


def checkpoint(**config):
    """One head of four rows in two shards; each row of the queries holds its own number."""
    sizes = {"hidden_size": 32, "head_dim": 4, "intermediate_size": 32, "max_position_embeddings": 64}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 4, "rms_norm_eps": 1e-5}
    documents = {
        "config.json": {"model_type": "llama", **sizes, **counts, **config},
        "tokenizer.json": {
            "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
            "pre_tokenizer": {"type": "ByteLevel"},
        },
        "tokenizer_config.json": {"chat_template": "{{ messages }}"},
        "model.safetensors.index.json": {"weight_map": {"q": "1.safetensors", "norm": "2.safetensors"}},
    }
    queries = np.arange(4).repeat(32).reshape(4, 32)
    return {name: json.dumps(document).encode() for name, document in documents.items()} | {
        "1.safetensors": safetensors("model.layers.0.self_attn.q_proj.weight", queries),
        "2.safetensors": safetensors("model.norm.weight", np.ones(32)),
    }


def test_a_llama_repository_is_announced_converted_and_its_source_removed(server, tmp_path):
    server.files, watcher = checkpoint(), Watcher()
    found = source.locate("me/tiny", str(tmp_path))
    asyncio.run(source.obtain(found, server.network, watcher))
    assert "Downloading me/tiny" in watcher.notices[0]
    assert "OPENAI_API_KEY" in watcher.notices[0]
    assert watcher.reports[-1] == ("Converting me/tiny", 320, 320)
    assert list(found.folder.rglob("*.safetensors")) == []
    tensors = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(found.gguf).tensors}
    assert tensors["blk.0.attn_q.weight"][:, 0].round().tolist() == [0, 2, 1, 3]
    assert tensors["output_norm.weight"].tolist() == [1] * 32


@pytest.mark.parametrize("config", [{"model_type": "bert"}, {"rope_scaling": {"rope_type": "llama3"}}])
def test_what_cannot_be_converted_is_refused_before_its_weights_are_fetched(server, tmp_path, config):
    server.files = checkpoint(**config)
    with pytest.raises(ModelError, match=r"cannot be converted.*owner/repo:file\.gguf"):
        asyncio.run(source.obtain(source.locate("me/tiny", str(tmp_path)), server.network, Watcher()))
    assert "safetensors" not in str(server.seen)
