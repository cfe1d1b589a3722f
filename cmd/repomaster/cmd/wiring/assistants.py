"""Where each assistant keeps its settings."""

import os
from typing import NamedTuple

from repomaster.cmd.wiring.jsonc import COMMENTS, TRAILING_COMMAS
from repomaster.cmd.wiring.parts import Hooks, Plugin, ServerEntry, SettingsPart

_TIMEOUT_SECONDS = 10  # the hook gives up long before
_EVENTS = {"SessionStart": "", "UserPromptSubmit": ""}
# Gemini CLI announces an automatic compression at every turn, whether or not one follows.
_GEMINI_EVENTS = {"SessionStart": "", "BeforeAgent": "", "PreCompress": "manual"}


class Assistant(NamedTuple):
    name: str
    folder: str  # it is installed if this exists
    parts: tuple[SettingsPart, ...]
    left_to_user: str = ""


def assistants() -> dict[str, Assistant]:
    """By their kind of source."""

    def place(variable: str, default: str) -> str:
        return os.path.abspath(os.path.expanduser(os.environ.get(variable) or default))

    claude, codex = place("CLAUDE_CONFIG_DIR", "~/.claude"), place("CODEX_HOME", "~/.codex")
    gemini = f"{place('GEMINI_CLI_HOME', '~')}/.gemini"
    opencode = f"{place('XDG_CONFIG_HOME', '~/.config')}/opencode"
    opencode_files = [f"{opencode}/opencode.jsonc", f"{opencode}/opencode.json"]
    return {
        "claude-code": Assistant(
            "Claude Code",
            claude,
            (
                ServerEntry(f"{place('CLAUDE_CONFIG_DIR', '~')}/.claude.json", "mcpServers"),
                Hooks(
                    f"{claude}/settings.json",
                    "claude-code",
                    _EVENTS,
                    _TIMEOUT_SECONDS,
                    (("disableAllHooks",), True),
                ),
            ),
        ),
        "codex": Assistant(
            "Codex",
            codex,
            (
                ServerEntry(f"{codex}/config.toml", "mcp_servers"),
                Hooks(f"{codex}/hooks.json", "codex", _EVENTS, _TIMEOUT_SECONDS),
            ),
            "Codex runs a new or changed hook only once you trust it: start Codex and type /hooks.",
        ),
        "gemini": Assistant(
            "Gemini CLI",
            gemini,
            (
                ServerEntry(f"{gemini}/settings.json", "mcpServers", (COMMENTS,)),
                Hooks(
                    f"{gemini}/settings.json",
                    "gemini",
                    _GEMINI_EVENTS,
                    _TIMEOUT_SECONDS * 1000,
                    (("hooksConfig", "enabled"), False),
                    (COMMENTS,),
                ),
            ),
            "Gemini CLI starts MCP servers only in folders that you have trusted.",
        ),
        "opencode": Assistant(
            "opencode",
            opencode,
            (
                ServerEntry(
                    next(filter(os.path.exists, opencode_files), opencode_files[-1]),
                    "mcp",
                    (COMMENTS, TRAILING_COMMAS),
                ),
                Plugin(f"{opencode}/plugins/repomaster.js"),
            ),
        ),
    }
