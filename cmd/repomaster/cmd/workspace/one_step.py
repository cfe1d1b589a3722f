"""Approves and runs a call in one step, for a daemon that does not yet send Approve."""

from collections.abc import Sequence
from typing import Any

from repomaster.cmd.render.display import Display
from repomaster.cmd.workspace import workspace
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.events import Approve, RunTool
from repomaster.shared.protocol.turn import Permissions, Place, ToolResult
from repomaster.shared.settings import Limits, ModelChoice, Settings


class Workspace:
    def __init__(
        self,
        folder: str,
        *,
        paths: Paths,
        display: Display,
        inputs: Sequence[str],
        task: str,
        command_seconds: float,
        **granted: Any,
    ) -> None:
        settings = Settings(ModelChoice("", ""), {}, limits=Limits(command_seconds=command_seconds))
        self._inner = workspace.Workspace(
            Place(folder, folder, inputs=tuple(inputs)),
            paths=paths,
            display=display,
            settings=settings,
            permissions=Permissions(**granted),
            address=Address("user", "unified"),
        )
        self.changed = self._inner.changed

    @property
    def folder(self) -> str:
        return self._inner.folder

    def permit(self, title: str, detail: str) -> bool:
        return self._inner.approve(Approve("", "", {}, "network", title, detail)).verdict == "allowed"

    def run(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        if tool not in ("read_file", "list_files"):
            decision = self._inner.approve(Approve("", tool, arguments, "runs"))
            if decision.verdict != "allowed":
                return ToolResult(decision.text, False)
        return self._inner.run(RunTool(tool, arguments))
