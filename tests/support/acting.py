"""Drives a Workspace as the daemon would, with no daemon."""

import time

import psutil

from repomaster.cmd.render.display import Approval
from repomaster.cmd.workspace.workspace import Workspace
from repomaster.shared.naming import Address
from repomaster.shared.paths import locate
from repomaster.shared.protocol.events import Approve, RunTool
from repomaster.shared.protocol.turn import Permissions, Place, ToolResult
from repomaster.shared.settings import Limits, ModelChoice, Settings

_WITHOUT_APPROVAL = ("read_file", "list_files", "grep", "read_background", "stop_background", "fetch_page")
# The start of a program that acts in the folder named by its first argument. Run it from tests/.
CLIENT = """
import sys
from support.acting import Screen, Turn, run
turn = Turn(sys.argv[1], Screen(), consent=True, allow_git=True)
"""


class Screen:
    """A display that gives prepared answers and keeps what it was shown."""

    def __init__(self):
        self.answers = []
        self.asked = []
        self.offered = []
        self.groups = []
        self.shown = []
        self.notices = []
        self.steps = []
        self.chunks = []
        self.on_output = lambda: None

    def approve(self, title, detail, syntax, always="", group=""):
        self.asked.append((title, detail, syntax))
        self.offered.append(always)
        self.groups.append(group)
        answer = self.answers.pop(0) if self.answers else "unattended"
        answer = answer() if callable(answer) else answer
        return Approval(answer) if isinstance(answer, str) else answer

    def show(self, title, detail, syntax):
        self.shown.append((title, detail, syntax))

    def notice(self, text):
        self.notices.append(text)

    def step(self, line):
        self.steps.append(line)

    def output(self, chunk):
        if sum(map(len, self.chunks)) < 1_000_000:
            self.chunks.append(chunk)
        self.on_output()

    def progress(self, label, done=0, total=0):
        pass


class Turn:
    def __init__(
        self, folder, screen, inputs=(), output="", command_seconds=300, rules=(), network=True, **granted
    ):
        limits = Limits(command_seconds=command_seconds)
        settings = Settings(
            ModelChoice("", ""), {}, limits=limits, allowed_commands=rules, command_network=network
        )
        self.workspace = Workspace(
            Place(str(folder), str(folder), inputs=tuple(inputs), output=output),
            paths=locate(),
            display=screen,
            settings=settings,
            permissions=Permissions(**granted),
            address=Address("user", "unified"),
        )
        self.changed, self.deleted, self.close = (
            self.workspace.changed,
            self.workspace.deleted,
            self.workspace.close,
        )

    def run(self, tool, arguments):
        if tool not in _WITHOUT_APPROVAL:
            decision = self.workspace.approve(Approve("1", tool, arguments, "runs"))
            if decision.verdict != "allowed":
                return ToolResult(decision.text, False, error=True)
        return self.workspace.run(RunTool(tool, arguments, "1"))

    def permit(self, title, detail):
        return (
            self.workspace.approve(Approve("1", "fetch_page", {}, "network", title, detail)).verdict
            == "allowed"
        )


def run(turn, command, **options):
    return turn.run("run_command", {"command": command, **options})


def sleepers(tag):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", tag]]


def eventually(condition):
    for _ in range(1500):
        if condition():
            return True
        time.sleep(0.02)
    return False
