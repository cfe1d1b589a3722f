"""The chats in the database of Cursor's editor. It holds credentials too, in a table that is never read."""

import json
import sqlite3
import zlib
from collections import Counter
from typing import BinaryIO

from repomaster.shared.transfer import collector
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Record, blocks_of, object_at, object_in, text_at, texts_of
from repomaster.shared.transfer.transcripts import databases, patches
from repomaster.shared.transfer.transcripts.json_lines import Cursor
from repomaster.shared.transfer.turns import Action, Turns
from repomaster.shared.work import Outcome, added_lines

KIND, TABLE = "cursor", "cursorDiskKV"

_NOT_OURS = "it is no database of Cursor's"
_CHATS_AT_ONCE = 200
_USER, _ASSISTANT = 1, 2
_FILE_TEXT = "composer.content."  # the keys of a file's text before and after an edit
_SHELLS = ("Shell", "run_terminal_cmd", "run_terminal_command_v2")
_EDITORS = (
    "Write",
    "StrReplace",
    "write",
    "search_replace",
    "edit_file",
    "edit_file_v2",
    "MultiEdit",
    "Delete",
    "delete_file",
)
_PATH_KEYS = ("path", "file_path", "target_file", "relativeWorkspacePath")
_NEW_TEXT_KEYS = ("contents", "new_string", "code_edit")
_OUTCOMES: dict[str, Outcome] = {"completed": "ok", "error": "failed", "cancelled": "unknown"}


def read(file: BinaryIO, path: str, cursor: Cursor | None, into: Collector) -> Cursor:
    with databases.snapshot(file, path, _NOT_OURS) as connection:
        chats = _Chats(connection, into)
        known = dict(cursor.get("chats", {})) if cursor else {}
        changed = chats.changed_since(known)
        taken = changed if cursor is None else changed[:_CHATS_AT_ONCE]
        for chat, stamp in taken:
            known[chat] = stamp
            chats.collect(chat)
    # Chats that did not change were not read, so their faults are carried over.
    into.skipped |= Counter(cursor.get("skipped") if cursor else None)
    skipped = {reason: into.skipped[reason] for reason in collector.UNUSABLE}
    return {"chats": known, "skipped": skipped} | ({"more": True} if len(taken) < len(changed) else {})


def read_chat(path: str, chat: str, into: Collector) -> bool:
    """False if the editor does not know it."""
    with open(path, "rb") as file, databases.snapshot(file, path, _NOT_OURS) as connection:
        has_chats = connection.execute(f"PRAGMA table_info({TABLE})").fetchone()
        return bool(has_chats) and _Chats(connection, into).collect(chat)


def actions(tool: str, given: object) -> list[Action]:
    """Of a tool call in the editor or the CLI."""
    arguments = object_at(given)
    if tool in _SHELLS:
        return patches.command_actions(text_at(arguments, "command"))
    if tool in ("ApplyPatch", "apply_patch"):
        return patches.patch_actions(text_at(given) or text_at(arguments, "patch"))
    if tool not in _EDITORS:
        return []
    added = []
    for edit in (arguments, *blocks_of(arguments.get("edits"))):
        added += added_lines(_first_text(edit, _NEW_TEXT_KEYS), text_at(edit, "old_string"))
    return [Action(path=_first_text(arguments, _PATH_KEYS), added=added)]


class _Chats:
    def __init__(self, connection: sqlite3.Connection, into: Collector) -> None:
        self._query, self._into = connection.execute, into

    def changed_since(self, known: dict[str, str]) -> list[tuple[str, str]]:
        """With their new stamps. Oldest first, so that what a duplicate repeats is stored where it was said."""
        changed = []
        for key, raw in self._select("key, CAST(value AS BLOB)", "composerData"):
            chat = str(key).partition(":")[2]
            (rows,) = self._select("count(*), total(rowid)", f"bubbleId:{chat}")  # from the index alone
            if (stamp := f"{zlib.crc32(raw or b'')} {rows}") != known.get(chat):
                changed.append((str(object_in(raw).get("createdAt")), chat, stamp))
        return [(chat, stamp) for _, chat, stamp in sorted(changed)]

    def collect(self, chat: str) -> bool:
        about = self._record(f"composerData:{chat}")
        if about.get("subagentInfo") or about.get("isBestOfNSubcomposer"):
            self._into.skipped[collector.SUBAGENTS] += 1
            return True
        turns = Turns(KIND, self._into)
        repository = next(iter(blocks_of(about.get("trackedGitRepos"))), {})
        turns.cwd = text_at(about, "workspaceIdentifier", "uri", "fsPath") or text_at(repository, "repoPath")
        turns.branch = "".join(
            text_at(each, "branchName") for each in blocks_of(repository.get("branches"))[-1:]
        )
        turns.model, turns.time = text_at(about, "modelConfig", "modelName"), about.get("createdAt")
        headers = self._headers(chat, about)
        for header in headers:
            bubble = self._bubble(chat, header)
            is_growing = header is headers[-1] and (
                about.get("generatingBubbleIds") or about.get("status") == "generating"
            )
            if bubble and not (is_growing and bubble.get("type") == _ASSISTANT):
                self._take(header | bubble, turns)
        turns.entitle(text_at(about, "name"))
        turns.collect(chat)
        return bool(about)

    def _headers(self, chat: str, about: Record) -> list[Record]:
        """The messages in order: whole in the first versions, then by id, and lately in pages."""
        headers = blocks_of(about.get("fullConversationHeadersOnly") or about.get("conversation"))
        for (page,) in () if headers else self._select("value", f"composerConvHeaders:{chat}"):
            try:
                headers += blocks_of(json.loads(page))
            except (ValueError, TypeError, RecursionError):
                self._into.skipped[collector.DAMAGED] += 1
        return headers

    def _take(self, bubble: Record, turns: Turns) -> None:
        text = text_at(bubble, "text").strip()
        turns.time = bubble.get("createdAt") or turns.time
        turns.model = text_at(bubble, "modelInfo", "modelName") or turns.model
        if bubble.get("isSimulatedMsg") or bubble.get("isThought"):
            self._into.skipped[collector.REASONING if bubble.get("isThought") else collector.INJECTED] += 1
        elif bubble.get("type") == _USER:
            turns.ask(text or "(attachments)", str(bubble.get("createdAt") or bubble.get("bubbleId") or ""))
        elif bubble.get("type") == _ASSISTANT:
            turns.say(text)
            if text_at(bubble, "toolFormerData", "name"):
                self._into.skipped[collector.TOOLS] += 1
                self._tool(bubble["toolFormerData"], turns)
        else:
            self._into.skipped[collector.UNKNOWN] += 1

    def _tool(self, call: Record, turns: Turns) -> None:
        tool, result = call["name"], object_in(call.get("result"))
        arguments = object_in(call.get("params")) | object_in(call.get("rawArgs"))
        found = actions(tool, arguments or call.get("rawArgs"))
        if found and (after := self._file_text(text_at(result, "afterContentId"))):
            found[0].added = added_lines(after, self._file_text(text_at(result, "beforeContentId")))
        turns.call("", found)
        if call.get("userDecision") == "rejected" or result.get("rejected"):
            turns.finish("", "refused")
        elif outcome := _OUTCOMES.get(text_at(call, "status")):
            codes = (result.get(key) for key in ("exitCodeV2", "exitCode"))
            status = next((code for code in codes if isinstance(code, int)), None)
            if status or text_at(call, "additionalData", "status") == "error":
                outcome = "failed"
            error = text_at(object_in(call.get("error")), "modelVisibleErrorMessage")
            turns.finish("", outcome, text_at(result, "output") or error, status)
            if tool == "ask_question":
                turns.interject(_answers(arguments, result))
            elif tool == "create_plan" and outcome == "ok":
                turns.conclude(text_at(arguments, "plan"))
            elif tool == "task_v2" and outcome == "ok":
                turns.conclude(self._report(text_at(result, "agentId")))

    def _report(self, chat: str) -> str:
        """The last words in a sub-agent's own chat."""
        headers = self._headers(chat, self._record(f"composerData:{chat}"))
        bubbles = (self._bubble(chat, header) for header in reversed(headers))
        return next(
            (text for each in bubbles if each.get("type") == _ASSISTANT and (text := text_at(each, "text"))),
            "",
        )

    def _bubble(self, chat: str, header: Record) -> Record:
        return header if "text" in header else self._record(f"bubbleId:{chat}:{header.get('bubbleId')}")

    def _file_text(self, key: str) -> str:
        return self._value(key).decode("utf-8", "replace") if key.startswith(_FILE_TEXT) else ""

    def _record(self, key: str) -> Record:
        record = object_in(raw := self._value(key))
        self._into.skipped[collector.DAMAGED] += not record and raw not in (b"", b"null", b"{}")
        return record

    def _value(self, key: str) -> bytes:
        query = f"SELECT CAST(value AS BLOB) FROM {TABLE} WHERE key = ?"
        row = self._query(query, [_storable(key)]).fetchone()
        return bytes(row[0]) if row and row[0] else b""

    def _select(self, columns: str, prefix: str) -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM {TABLE} WHERE key >= ? AND key < ? ORDER BY key"
        return self._query(query, [_storable(f"{prefix}:"), _storable(f"{prefix};")])


def _storable(key: str) -> str:
    return key.encode("utf-8", "replace").decode()


def _first_text(record: Record, keys: tuple[str, ...]) -> str:
    return next(filter(None, (text_at(record, key) for key in keys)), "")


def _answers(arguments: Record, result: Record) -> str:
    questions = {text_at(each, "id"): each for each in blocks_of(arguments.get("questions"))}
    lines = []
    for answer in blocks_of(result.get("answers")):
        asked, chosen = (
            questions.get(text_at(answer, "questionId"), {}),
            texts_of(answer.get("selectedOptionIds")),
        )
        labels = [
            text_at(each, "label") for each in blocks_of(asked.get("options")) if each.get("id") in chosen
        ]
        if said := ", ".join(filter(None, [*labels, text_at(answer, "freeformText")])):
            lines.append(f"> {text_at(asked, 'prompt')}\n{said}")
    return "\n\n".join(lines)
