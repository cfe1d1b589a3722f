"""The original RepoMaster's agents, as thin clients of the daemon. They keep no history of their own."""

import asyncio
import contextlib
import json
import os
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from repomaster.cmd import render
from repomaster.cmd.client_turn import completed, find_place, open_repository, run_turn
from repomaster.cmd.workspace.sandbox import docker
from repomaster.shared.config import load_settings
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.llm_config import model_from
from repomaster.shared.naming import Address, derived_name
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.turn import Ask, Permissions, Place
from repomaster.shared.report import Reporter

InputData = str | Sequence[Mapping[str, str]] | None


class _Agent:
    def __init__(
        self,
        llm_config: Mapping[str, Any] | str | None = None,
        code_execution_config: Mapping[str, Any] | None = None,
    ) -> None:
        """Without `llm_config`, the model is the one that `repomaster ask` would use.

        In `code_execution_config`, `work_dir` is consent to act in that folder, confined; `use_docker`
        (True or an image's name) runs commands in a container; `timeout` is each command's, in seconds.
        """
        self.llm_config = llm_config
        self.code_execution_config = code_execution_config

    def _ask(
        self,
        mode: str,
        question: str,
        repository: str | None = None,
        inputs: Sequence[str] = (),
        work_dir: str | None = None,
        watch: Callable[[], None] = lambda: None,
    ) -> str:
        if not isinstance(question, str):
            raise TypeError(f"The task must be a string, not {type(question).__name__}.")
        paths, execution = locate(), self.code_execution_config or {}
        config = self.llm_config or None
        settings = load_settings(paths, model_from(config) if isinstance(config, Mapping) else config)
        if seconds := execution.get("timeout"):
            settings = settings._replace(limits=settings.limits._replace(command_seconds=float(seconds)))
        work_dir = work_dir or execution.get("work_dir")
        image = _image(execution.get("use_docker"))
        if image and mode != "deepsearch":
            docker.require_engine()

        address = Address("api", mode)
        with contextlib.closing(render.open_display(answer=False)) as display:
            place = find_place(paths, address, None if work_dir else repository, inputs, display)
            if work_dir:
                place = _within(
                    os.path.abspath(os.path.expanduser(work_dir)), place, repository, paths, display
                )
            result = run_turn(
                paths,
                Ask(address, question, settings, place, history=False),
                display,
                watch=watch,
                permissions=Permissions(
                    bool(work_dir), require_confinement=bool(work_dir), docker_image=image
                ),
            )
        return completed(result)


class RepoMasterAgent(_Agent):
    """Each method returns the answer. A failure raises RepoMasterError, a cut answer IncompleteAnswer."""

    def solve_task_with_repo(self, task: str) -> str:
        """The unified mode: it answers, researches, runs code or finds a repository, as the task needs."""
        return self._ask("unified", task)

    def run_repository_agent(
        self, task_description: str, repository: str, input_data: InputData = None
    ) -> str:
        """Work on a path or git URL. `input_data` is JSON: a list of {"path", "description"}."""
        if not repository:
            raise UsageError("Repository path cannot be empty")
        inputs = _read_inputs(input_data)
        notes = [f"{item['path']}: {item['description']}" for item in inputs if item.get("description")]
        question = "\n".join([task_description, *notes])
        return self._ask(
            "repository_agent", question, os.fspath(repository), [item["path"] for item in inputs]
        )

    def run_general_code_assistant(self, task_description: str, work_directory: str | None = None) -> str:
        """Answer a programming question, or write and run code. `work_directory` replaces `work_dir`."""
        return self._ask("general_assistant", task_description, work_dir=work_directory)


class AutogenDeepSearchAgent(_Agent):
    async def deep_search(self, query: str) -> str:
        """Research a question, and return the answer with its sources. Cancelling it stops the research."""
        abandoned = threading.Event()

        def watch() -> None:
            if abandoned.is_set():
                raise RepoMasterError("The search was cancelled.")

        try:
            return await asyncio.to_thread(self._ask, "deepsearch", query, watch=watch)
        finally:
            abandoned.set()


def _image(use_docker: object) -> str | None:
    if not use_docker:
        return None
    return use_docker if isinstance(use_docker, str) else docker.DEFAULT_IMAGE


def _within(work_dir: str, place: Place, repository: str | None, paths: Paths, reporter: Reporter) -> Place:
    """Consent covers the work folder alone, so a repository from elsewhere is copied into it, once."""
    if not repository:
        return place._replace(folder=work_dir, cwd=work_dir, repository="")
    source, label = open_repository(paths, repository, work_dir, reporter)
    folder = os.path.realpath(source)
    if os.path.commonpath([folder, os.path.realpath(work_dir)]) != os.path.realpath(work_dir):
        folder = os.path.join(work_dir, derived_name(os.path.basename(label).removesuffix(".git"), label))
        if not os.path.exists(folder):
            _copy(source, folder, work_dir)
    return place._replace(folder=folder, cwd=folder, repository=label)


def _copy(source: str, target: str, work_dir: str) -> None:
    def ignore(folder: str, names: list[str]) -> list[str]:
        # The work folder often lies inside the repository, and sockets and pipes cannot be copied.
        paths = {name: os.path.join(folder, name) for name in names}
        ordinary = (os.path.islink, os.path.isfile, os.path.isdir)
        return [
            name
            for name, path in paths.items()
            if os.path.realpath(path) == os.path.realpath(work_dir)
            or not any(test(path) for test in ordinary)
        ]

    draft = f"{target}.copying"
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(source, draft, symlinks=True, ignore=ignore)
    os.rename(draft, target)


def _read_inputs(input_data: InputData) -> list[dict[str, str]]:
    try:
        items = json.loads(input_data) if isinstance(input_data, str) and input_data else input_data or []
        return [
            {**item, "path": os.fspath(item["path"])}
            for item in ([items] if isinstance(items, dict) else items)
        ]
    except (ValueError, TypeError, KeyError):
        raise UsageError(
            'input_data must be JSON such as [{"path": "data.csv", "description": "..."}].'
        ) from None
