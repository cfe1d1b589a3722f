"""What a `local:` name stands for, and how its GGUF file gets onto the disk."""

import importlib.util
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from repomaster.daemon.models.downloads import hub
from repomaster.daemon.models.protocol import ModelError
from repomaster.shared.report import Reporter

CONVERTED = "model-q8_0.gguf"
USE_A_KEY = "set OPENAI_API_KEY or ANTHROPIC_API_KEY, or OPENAI_BASE_URL for a server of your own"
_SIZES = {
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "3.4 GB, kept as 1.8 GB",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "720 MB, kept as 390 MB",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "270 MB, kept as 145 MB",
}


@dataclass(frozen=True)
class ModelSource:
    folder: Path
    files: tuple[str, ...]  # more than one for a GGUF that is split
    repo: str = ""  # empty for a file of the user's own
    convert: bool = False

    @property
    def gguf(self) -> Path:
        return self.folder / self.files[0]

    @property
    def ready(self) -> bool:
        return all(os.path.isfile(self.folder / name) for name in self.files)

    @property
    def download(self) -> str:
        return f"{self.repo} ({_SIZES[self.repo]})" if self.repo in _SIZES else self.repo


def locate(name: str, models_dir: str) -> ModelSource:
    if os.path.isabs(name):
        return ModelSource(Path(name).parent, (Path(name).name,))
    repo, _, file = name.partition(":")
    if hub.REPO.fullmatch(repo) and not repo.endswith(".gguf"):
        folder = hub.folder_of(repo, models_dir)
        if not file:
            return ModelSource(folder, (CONVERTED,), repo, convert=True)
        if file.endswith(".gguf") and not file.startswith("/") and ".." not in file.split("/"):
            return ModelSource(folder, _shards(file), repo)
    raise ModelError(f"Cannot use local:{name}; give a GGUF file's path, owner/repo:file.gguf or owner/repo.")


def names_in(models_dir: str) -> list[str]:
    names = []
    for path in sorted(Path(models_dir).glob("*--*/**/*.gguf")):
        folder, _, file = str(path.relative_to(models_dir)).partition("/")
        repo = folder.replace("--", "/", 1)
        if not re.search(r"-(?!00001)\d{5}-of-\d{5}\.gguf$", file):
            names.append(repo if file == CONVERTED else f"{repo}:{file}")
    return names


def _shards(file: str) -> tuple[str, ...]:
    split = re.fullmatch(r"(.*)-00001-of-(\d{5})\.gguf", file)
    if not split:
        return (file,)
    return tuple(f"{split[1]}-{number:05}-of-{split[2]}.gguf" for number in range(1, int(split[2]) + 1))


def require_usable(source: ModelSource) -> None:
    if not importlib.util.find_spec("xllamacpp"):  # it has no wheel for musl
        raise ModelError(
            f"The embedded model needs xllamacpp, which is not installed; use Ollama, or {USE_A_KEY}."
        )
    if not (source.repo or source.ready):
        raise ModelError(f"There is no file {source.gguf}; check the path after `local:`.")


async def obtain(source: ModelSource, network: Mapping[str, str], reporter: Reporter) -> None:
    require_usable(source)
    if source.ready:
        return
    reporter.notice(
        f"Downloading {source.download} from Hugging Face, once; it then runs on this machine. "
        f"To use a stronger model instead, {USE_A_KEY}."
    )
    try:
        if source.convert:
            worker = "repomaster.daemon.models.embedded.prepare_worker"
            await hub.run_job(worker, source.repo, source.files, source.folder, network, reporter)
        else:
            await hub.download(source.repo, source.files, source.folder.parent, network, reporter)
    except hub.DownloadError as error:
        raise ModelError(f"{error} Otherwise use -m local:PATH.gguf, or {USE_A_KEY}.") from error
