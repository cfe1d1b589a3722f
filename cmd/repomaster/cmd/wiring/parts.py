"""The things that we put into an assistant's settings. Each is a pair of functions from text to text."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from repomaster.cmd import service
from repomaster.cmd.wiring.document import Document
from repomaster.cmd.wiring.jsonc import Keys
from repomaster.cmd.wiring.launcher import NAME, Launcher, is_our_program, launcher_of_hook


class SettingsPart(Protocol):
    """The methods raise ValueError for a file that they cannot safely change."""

    @property
    def file(self) -> str: ...

    @property
    def name(self) -> str: ...

    def command(self, launcher: Launcher) -> str:
        """What the assistant will run, for the user to read."""

    def programs(self, document: Document) -> list[str]:
        """Our executable, wherever the file names it."""

    def add(self, document: Document, launcher: Launcher) -> None:
        """Changes nothing if it is there and up to date."""

    def remove(self, document: Document) -> None: ...


class ServerEntry(NamedTuple):
    """An entry that the user made by hand keeps its arguments and its other keys."""

    file: str
    table: str
    extensions: tuple[str, ...] = ()  # of JSON, that the assistant reads
    name: str = "MCP server"

    def command(self, launcher: Launcher) -> str:
        return shlex.join([launcher.program, "mcp"])

    def programs(self, document: Document) -> list[str]:
        program = document.get(self._program_keys(document))
        return [program] if is_our_program(program) else []

    def add(self, document: Document, launcher: Launcher) -> None:
        document.allow_only(self.extensions)
        keys = self._keys(document)
        if document.get(keys) is None:
            local = {"type": "local", "command": [launcher.program, "mcp"]}
            document.put(keys, local if self._is_opencode else {"command": launcher.program, "args": ["mcp"]})
        elif not (programs := self.programs(document)):
            return  # the user's own way of starting us, such as uvx or a container
        elif not launcher.is_at(programs[0]):
            document.put(self._program_keys(document), launcher.program)
        env = (*keys, "environment" if self._is_opencode else "env")
        for name in service.FOLDER_VARIABLES:
            if name in launcher.env:
                document.put((*env, name), launcher.env[name])
            elif document.get((*env, name)) is not None:
                document.delete((*env, name))

    def remove(self, document: Document) -> None:
        if self.programs(document):
            document.delete(self._keys(document))

    @property
    def _is_opencode(self) -> bool:
        return self.table == "mcp"

    def _keys(self, document: Document) -> Keys:
        """opencode 2 keeps its servers one level down, but reads the layout of version 1 too."""
        is_nested = self._is_opencode and isinstance(document.get((self.table, "servers")), dict)
        if is_nested and document.get((self.table, NAME)) is None:
            return self.table, "servers", NAME
        return self.table, NAME

    def _program_keys(self, document: Document) -> Keys:
        return (*self._keys(document), "command", *([0] if self._is_opencode else []))


class Hooks(NamedTuple):
    """Claude Code, Codex and Gemini CLI share this shape. Ours come last, as Codex trusts hooks by position."""

    file: str
    kind: str
    events: Mapping[str, str]  # each with its matcher
    timeout: int
    off_switch: tuple[Keys, bool] | None = None  # the setting that turns every hook off
    extensions: tuple[str, ...] = ()
    name: str = "hooks"

    def command(self, launcher: Launcher) -> str:
        return launcher.hook_command(self.kind)

    def programs(self, document: Document) -> list[str]:
        return [found.program for _, found in self._ours(document)]

    def add(self, document: Document, launcher: Launcher) -> None:
        document.allow_only(self.extensions)
        ours = self._ours(document)
        for keys, found in ours:
            if not launcher.is_at(found.program) or found.env != launcher.env:
                document.put((*keys, "command"), self.command(launcher))
        for event, matcher in self.events.items():
            if all(keys[1] != event for keys, _ in ours):
                hook = {"type": "command", "command": self.command(launcher), "timeout": self.timeout}
                group = {"matcher": matcher} if matcher else {}
                document.append(("hooks", event), {**group, "hooks": [hook]})

    def remove(self, document: Document) -> None:
        for keys, _ in reversed(self._ours(document)):
            is_alone = len(document.get(keys[:-1])) == 1
            document.delete(keys[:-2] if is_alone else keys)

    def _ours(self, document: Document) -> list[tuple[Keys, Launcher]]:
        return [
            (hook, found)
            for event in document.children(("hooks",))
            for group in document.children(event)
            for hook in document.children((*group, "hooks"))
            if (found := launcher_of_hook(document.get((*hook, "command")), self.kind))
        ]


class Plugin(NamedTuple):
    """opencode's hooks are a file of JavaScript, which is wholly ours."""

    file: str
    name: str = "plugin"

    def command(self, launcher: Launcher) -> str:
        return shlex.join([launcher.program, "hook", "opencode"])

    def programs(self, document: Document) -> list[str]:
        found = self._launcher(document)
        return [found["program"]] if found else []

    def add(self, document: Document, launcher: Launcher) -> None:
        found = self._launcher(document)
        if document.text and not found:
            raise ValueError("It is not the plugin that `repomaster setup` writes")
        if found and launcher.is_at(found["program"]):
            launcher = launcher._replace(program=found["program"])
        with open(os.path.join(os.path.dirname(__file__), "opencode.js"), encoding="utf-8") as shipped:
            document.text = shipped.read().replace(
                "LAUNCHER = {}", f"LAUNCHER = {json.dumps(launcher._asdict())}"
            )

    def remove(self, document: Document) -> None:
        if self._launcher(document):
            document.text = ""

    def _launcher(self, document: Document) -> Any:
        line = re.search(r'(?m)^const LAUNCHER = (\{"program": .*\})$', document.text)
        return json.loads(line[1]) if line else None
