"""The child process that downloads a Llama-architecture repository and converts it."""

import json
import shutil
from pathlib import Path

from huggingface_hub.errors import RemoteEntryNotFoundError

from repomaster.daemon.child import read_job, report
from repomaster.daemon.models.downloads.worker import fetch, working_in
from repomaster.daemon.models.embedded.convert import check_convertible, convert


def prepare(repo: str, target: Path) -> None:
    source = target.with_name("source")
    fetch(repo, ["config.json", "tokenizer.json", "tokenizer_config.json"], source)
    if "chat_template" not in json.loads((source / "tokenizer_config.json").read_bytes()):
        fetch(repo, ["chat_template.jinja"], source)
    check_convertible(source)  # before the gigabytes

    try:
        fetch(repo, ["model.safetensors"], source)
    except RemoteEntryNotFoundError:
        fetch(repo, ["model.safetensors.index.json"], source)
        index = json.loads((source / "model.safetensors.index.json").read_bytes())
        fetch(repo, sorted(set(index["weight_map"].values())), source)

    partial = target.with_suffix(".partial")
    convert(source, partial, lambda done, total: report((f"Converting {repo}", done, total)))
    partial.rename(target)
    shutil.rmtree(source)


def main() -> None:
    job = read_job()
    target = Path(job["folder"], job["files"][0])
    with working_in(target.parent, job["repo"]):
        if not target.exists():  # another daemon may have made it while we waited for the lock
            prepare(job["repo"], target)


if __name__ == "__main__":
    main()
