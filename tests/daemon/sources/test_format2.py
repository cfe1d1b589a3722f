"""The upgrade of copies that version 0.2.0 made.

The archive has its transcripts and its data folder. Each session has two turns, and is named for what was then
done to its copy: renamed, made private, cleared (and private), its first question or reply deleted, and so on.
"sibling" is a fork of the private one.
"""

import itertools
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from repomaster.daemon.conversations import Conversation
from repomaster.daemon.handlers.sync import start
from repomaster.daemon.history import labels
from repomaster.daemon.sources import Source
from repomaster.daemon.sources.cursors import Cursors
from repomaster.shared.marks import Marks
from repomaster.shared.protocol.sync import StartSync
from repomaster.shared.report import Silent
from support.product import USER_ID
from support.transcripts import ClaudeSession, append

ARCHIVE = Path(__file__).parents[2] / "stores/format-2-copies.tar.gz"


@pytest.fixture
def unpack(make_rig):
    def run(*kinds):
        rig = make_rig()
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(rig.folder.parent, filter="data")
        rig.folder = rig.folder.with_name("transcripts")
        rig.sources = [Source(kind, str(rig.folder / kind), USER_ID) for kind in kinds or ["claude-code"]]
        return rig

    return run


def transcript(rig, name):
    return rig.folder / f"claude-code/p/{name}.jsonl"


def turn(name, number):
    return [f"Ask {name} {number}", "Looking.", f"Reason {name} {number}", f"Reply {name} {number}"]


def by_name(rig):
    """By the middle of the conversation's name."""
    found = {address.name: [m["content"] for m in messages] for address, messages in rig.stored().items()}
    named = {name.split("-")[-2]: contents for name, contents in found.items()}
    assert len(named) == len(found)
    return named


def is_private(rig, text):
    holding = {at: held for at, held in rig.stored().items() if any(m["content"] == text for m in held)}
    assert holding
    return all(Marks(rig.paths).privacy().covers(at, held[-1]["session"]) for at, held in holding.items())


def test_copies_get_their_new_ids_before_they_go_to_another_machine(unpack, make_rig, tmp_path):
    rig, other, place = unpack(), make_rig(), str(tmp_path / "place")
    Path(other.paths.data).mkdir(parents=True)
    Path(other.paths.data, "user_id").write_text(USER_ID)

    async def share(services):
        await services.sources.add(*rig.sources)
        await start(StartSync(place, None, {}), Silent(), services)
        return services.sync.key()

    key = rig.run(share)
    rig.sync()
    rig.run(lambda services: services.sync.now(Silent()))
    other.run(lambda services: services.sync.join(place, key, Silent()))
    here, there = (Counter(text for texts in each.contents() for text in texts) for each in (rig, other))
    assert there.keys() == here.keys() and there <= here  # what a fork repeats is stored once there


def test_copies_gain_the_new_parts_where_they_are_and_what_was_erased_stays_out(unpack):
    rig = unpack("claude-code", "codex", "opencode", "aider")
    before, names = by_name(rig), set(rig.stored())
    transcript(rig, "gone").unlink()
    lines = transcript(rig, "shorter").read_bytes().splitlines(keepends=True)
    transcript(rig, "shorter").write_bytes(b"".join(lines[:-1]))
    rig.sync()
    assert by_name(rig) == {
        "plain": turn("plain", "one") + turn("plain", "two"),
        "kept": turn("renamed", "one") + turn("renamed", "two"),
        "private": turn("private", "one") + turn("private", "two"),
        "sibling": [text for text in turn("private", "one") + turn("private", "two") if "Reason" not in text]
        + ["Ask sibling"],
        "question": turn("question", "one")[1:] + turn("question", "two"),
        "reply": turn("reply", "one")[:1] + turn("reply", "two"),
        "forgot": [*turn("forgot", "one")[:3], "[…]", *turn("forgot", "two")],
        "gone": before["gone"],
        "shorter": [*turn("shorter", "one"), *before["shorter"][2:], "Reason shorter two"],
        "codex": ["Ask codex one", "Reply codex one"],
        "ledger": ["Ask opencode one", "Reply opencode one"],
        "aider": ["Ask aider one", "Reply aider one", "Ask aider two"],
    }
    assert (
        set(rig.stored()) == names and is_private(rig, "Ask private one") and is_private(rig, "Ask sibling")
    )
    assert not is_private(rig, "Ask plain one")
    (plain,) = (held for address, held in rig.stored().items() if "plain" in address.name)
    assert "make: no rule" in plain[1]["actions"] and {m["session"] for m in plain} == {"plain"}

    upgraded = rig.stored()
    Path(rig.paths.data, "sources/cursors.sqlite").unlink()
    rig.sync()
    assert rig.stored() == upgraded and rig.result["added"] == 0


@pytest.mark.parametrize("parent_exists", [True, False])
def test_a_cleared_private_session_goes_on_in_private_and_its_fork_brings_nothing_back(unpack, parent_exists):
    rig = unpack()
    parent = transcript(rig, "cleared")
    fork = parent.read_bytes().replace(b'"sessionId": "cleared"', b'"sessionId": "fork"')
    append(parent, ClaudeSession(start=9000, sessionId="cleared").turns("Goes on"))
    append(transcript(rig, "fork"), fork)
    append(transcript(rig, "fork"), ClaudeSession(start=9500, sessionId="fork").turns("In the fork"))
    if not parent_exists:
        parent.unlink()
    assert ["In the fork"] in rig.sync()
    assert not any(f"{word} cleared".encode() in rig.bytes_kept() for word in ("Ask", "Reason", "Reply"))
    assert not parent_exists or (is_private(rig, "Goes on") and is_private(rig, "In the fork"))


def test_a_copy_that_is_renamed_before_its_upgrade_is_still_found(unpack):
    rig = unpack()
    (old,) = (address for address in rig.stored() if "plain" in address.name)
    rig.run(lambda services: labels.rename(services.eraser, old, old._replace(name="moved-on"), Silent()))
    rig.sync()
    assert by_name(rig)["moved"] == turn("plain", "one") + turn("plain", "two") and "plain" not in by_name(
        rig
    )


class Killed(BaseException):
    pass


def test_a_kill_before_any_write_changes_nothing_in_the_end(unpack, monkeypatch):
    def few():
        rig = unpack()
        for file in transcript(rig, "any").parent.iterdir():
            if file.stem not in ("cleared", "reply", "private"):
                file.unlink()
        return rig

    def fatal(write, countdown):
        def counted(*arguments):
            if next(countdown) <= 0:
                raise Killed
            return write(*arguments)

        return counted

    whole = few()
    whole.sync()
    writes = (Marks, "add"), (Conversation, "rewrite"), (Conversation, "update"), (Cursors, "save")
    for survived in itertools.count():
        rig, countdown = few(), itertools.count(survived, -1)
        rig.run(lambda services: services.sources.describe())  # the data folder's own upgrade comes first
        with monkeypatch.context() as patched:
            for owner, name in writes:
                patched.setattr(owner, name, fatal(getattr(owner, name), countdown))
            try:
                rig.sync()
                break
            except Killed:
                pass
        rig.sync()
        assert rig.stored() == whole.stored() and is_private(rig, "Reason private one")
    assert survived >= 8
