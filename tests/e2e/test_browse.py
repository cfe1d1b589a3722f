"""`browse` and chat's `/search`, on a pseudo-terminal."""

import json
import os
import re
import signal
import sys

import pytest

from support.sessions import ESCAPES, obeys_stored_text, seed_copy, session
from support.terminal import PROMPT, Terminal

UP, DOWN, HOME, END, PAGE_UP, PAGE_DOWN, ESC = (
    "\x1b[A",
    "\x1b[B",
    "\x1b[H",
    "\x1b[F",
    "\x1b[5~",
    "\x1b[6~",
    "\x1b",
)
STEPS, NEXT_HIT, RESUME, PRIVATE, DELETE, ERASE_LINE = "\x13", "\x07", "\x12", "\x0b", "\x18", "\x15"
FIX = {
    "content": "Let me look.\n\nThe **retries** had no jitter, so the workers woke together.",
    "asides": "0",
    "actions": "ran `pytest -k webhook` (exit 1): failed\n  TimeoutError: gateway\nedited hooks/send.py",
}


class Screen(Terminal):
    """Only what is on the screen now counts."""

    def __init__(self, app, *arguments, columns=100, rows=24, **env):
        super().__init__([app.executable, *arguments], app.env | env, app.work, columns, rows)

    @property
    def lines(self):
        buffer, columns = self.screen.buffer, range(self.screen.columns)
        return ["".join(buffer[y][x].data for x in columns).rstrip() for y in range(self.screen.lines)]

    @property
    def marked(self):
        rows = ([row[x] for x in sorted(row)] for row in self.screen.buffer.values())
        return set(" ".join("".join(c.data if c.reverse else " " for c in row) for row in rows).split())

    def lose(self, text):
        self.until(lambda: text not in self.text, f"the end of {text!r}")

    @property
    def turns(self):
        return [int(each) for each in re.findall(r"(?m)│ Turn (\d+)\.$", "\n".join(self.lines[4:]))]

    def page_until(self, key, is_far_enough):
        """No numbered turn may be missed or repeated. A drawing ends by showing the cursor."""
        while not any(map(is_far_enough, self.turns)):
            before = len(self.raw)
            self.type(key)
            self.until(lambda start=before: self.raw[start:].endswith(b"\x1b[?25h"))
            turns = [turn for turn in self.turns if turn < 3000]
            assert turns == list(range(turns[0], turns[-1] + 1))

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def leave(self):
        self.type(ESC)
        assert self.finish() == 0
        assert b"Traceback" not in self.raw and b"Unhandled" not in self.raw
        assert self.raw.rindex(b"\x1b[?1049l") > self.raw.rindex(b"\x1b[?1049h")


@pytest.fixture
def app(warm_app):
    seed_copy(
        warm_app,
        "codex",
        "c-1",
        "Why do deliveries time out?",
        FIX,
        title="Webhook storms",
        cwd=str(warm_app.work),
    )
    plan = session("plan", "Plan the move", "Copy the invoices first.", hours_ago=30)
    lunch = session("lunch", "Where to eat", "The noodle bar.", hours_ago=50)
    warm_app.seed([plan[0], lunch[0], plan[1], lunch[1]])
    return warm_app


def test_typing_searches_and_marks_the_match_in_any_form(app):
    with Screen(app, "browse") as screen:
        screen.see("1/3")
        screen.type(DOWN)
        screen.see("Copy the invoices first.")
        assert "noodle" not in screen.text  # of the other session in that conversation
        screen.type("retry")
        screen.see("1/1")
        screen.see("│ The retries had no jitter")
        assert screen.marked == {"retries"} and "Plan the move" not in screen.text
        screen.type(ERASE_LINE + "nood")  # the start of a word, which the index does not have
        screen.see("│ The noodle bar.")
        screen.type("zzz")
        screen.see("No session matches.")
        screen.type("\r" + DELETE + DOWN + "\t" + NEXT_HIT + ERASE_LINE)
        screen.see("1/3")
        screen.leave()


def test_steps_are_folded_unless_they_match(app):
    with Screen(app, "browse") as screen:
        screen.see("▸ 2 steps, 1 failed")
        assert "Let me look" not in screen.text and "pytest -k" not in screen.text
        screen.type(STEPS)
        for text in ("ran `pytest -k webhook`", "TimeoutError", "Let me look."):
            screen.see(text)
        screen.type(STEPS + "gateway")
        screen.until(lambda: "gateway" in screen.marked and "│ │   TimeoutError" in screen.text)
        assert "│ │ edited" not in screen.text
        screen.leave()


def test_a_search_that_is_overtaken_is_dropped_and_keys_work_meanwhile(app):
    with Screen(app, "browse") as screen:
        screen.see("no jitter")
        os.kill(app.pid, signal.SIGSTOP)
        try:
            screen.type(DOWN * 2)
            screen.see("3/3")
            assert "│ Webhook storms" in screen.text  # a heading stays with its text
            screen.type("invoices")
            screen.see("searching")
            screen.type(STEPS)
            screen.see("TimeoutError")
            screen.type(
                "\r" + DELETE + ERASE_LINE + "\x1b[200~noodle\n\x1b[201~"
            )  # the list is not for what was typed
            screen.see("Search: noodle")
        finally:
            os.kill(app.pid, signal.SIGCONT)
        screen.until(lambda: screen.marked == {"noodle"} and "searching" not in screen.text)
        assert b"Copy" not in screen.raw and b"Erase" not in screen.raw
        screen.leave()


def test_a_huge_session_opens_at_the_hit_and_scrolls_to_both_ends(app):
    texts = [f"Turn {number}." for number in range(4000)]
    log = "\n".join(f"log line {number}" for number in range(60_000))
    texts[2001], texts[3001] = f"{log}\nthe quokka escaped\n{log}", "Another quokka."
    texts[-1] = f"{log}\n\n{texts[-1]}"
    app.seed(session("huge", *texts, hours_ago=99), "huge")
    with Screen(app, "browse", "quokka") as screen:
        screen.until(lambda: "2 hits" in screen.text and re.search("│ (the|Another) quokka", screen.text))
        first = "│ the quokka" in screen.text
        screen.type(NEXT_HIT)
        screen.see("│ Another quokka" if first else "│ the quokka escaped")
        screen.type(NEXT_HIT * (not first))
        screen.see("│ Another quokka")
        screen.page_until(PAGE_UP, lambda turn: turn < 2850)  # over several of the daemon's pages
        screen.type("\t" + END)
        screen.see("Turn 3999.")
        screen.type(HOME)
        screen.until(lambda: screen.turns[:1] == [0])
        screen.page_until(PAGE_DOWN, lambda turn: turn > 150)
        screen.leave()


def test_enter_goes_on_with_the_session_in_chat(app, model):
    with Screen(app, "browse", "invoices") as screen:
        screen.see("│ Copy the invoices")
        screen.type("\r")
        screen.see(PROMPT)
        screen.type("And then?\r\x04")
        screen.until(lambda: len(app.stored()) == 6)
    assert [each["session"] for each in app.stored()[-2:]] == ["plan", "plan"]


def test_search_in_chat_switches_the_session_or_leaves_it(app):
    with Screen(app, "chat", "--session", "lunch") as screen:
        screen.see(PROMPT)
        screen.type("/search\r")
        screen.see("1/3")
        screen.type(ESC)
        screen.until(
            lambda: (
                screen.raw.rpartition(b"\x1b[?1049l")[2].count(PROMPT.encode()) and b"?1049l" in screen.raw
            )
        )
        screen.type("/search invoices\r")
        screen.see("│ Copy the invoices")
        screen.type("\r")
        screen.until(lambda: PROMPT.encode() in screen.raw.partition(b"Session plan")[2])
        screen.type("And then?\r")
        screen.until(lambda: len(app.stored()) == 6)
    assert app.stored()[-1]["session"] == "plan"


def stand_in(app, name):
    """A PATH with nothing else on it, so that no real assistant can be run."""
    (folder := app.work / "stand-ins").mkdir(exist_ok=True)
    code = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), os.isatty(0)])); sys.exit(7)"
    (folder / name).write_text(f"#!{sys.executable}\n{code}\n")
    (folder / name).chmod(0o755)
    return str(folder)


@pytest.mark.parametrize(
    ("source", "program", "option"), [("claude-code", "claude", "--resume"), ("codex", "codex", "resume")]
)
def test_a_copy_is_resumed_in_its_own_assistant_and_folder(app, source, program, option):
    id, folder = "a b; $(touch made) {0}", app.work / "it's $HOME"
    folder.mkdir()
    seed_copy(app, source, id, "Resume me", "Yes.", cwd=str(folder), hours_ago=0)
    with Screen(app, "browse", PATH=stand_in(app, program)) as screen:
        screen.see("Yes.")
        screen.type(RESUME)
        assert screen.finish() == 7
    assert json.loads(re.search(rb"\[\[.*\]", screen.raw)[0]) == [[option, id], str(folder), True]


def test_what_cannot_be_resumed_says_why(app):
    seed_copy(app, "claude-code", "--help", "An option", hours_ago=2)
    seed_copy(app, "claude-code", "moved", "Moved", cwd=str(app.work / "gone"), hours_ago=3)
    seed_copy(app, "aider", "nameless", "Aider's", hours_ago=4)
    reasons = [
        "codex is not on the PATH",
        "claude-code cannot",
        "folder is not on",
        "aider cannot",
        "our own",
    ]
    with Screen(app, "browse", PATH=stand_in(app, "claude")) as screen:
        screen.see("1/6")
        for reason in reasons:
            screen.type(RESUME)
            screen.see(reason)
            screen.type(DOWN)
        screen.leave()


def test_deleting_asks_first_and_takes_only_that_session(app):
    with Screen(app, "browse") as screen:
        screen.see("1/3")
        for refusal in ("n", "\r", ESC, "\x03"):
            screen.type(DOWN * (refusal == "n") + DELETE)
            screen.see('Erase the 2 messages of "Plan the move"')
            screen.type(refusal)
            screen.see("Nothing was changed.")
        assert len(app.stored()) == 4
        screen.type(DELETE + "y")
        screen.see("Deleted 2 messages.")
        screen.see("The noodle bar.")
        assert app.contents() == ["Where to eat", "The noodle bar."] and "Plan the move" not in screen.text
        for left in ("1/1", "No session matches."):
            screen.type(DELETE + "y")
            screen.see(left)
        screen.leave()
    assert app.json("sessions", "--all", "--json") == []


def test_one_session_of_a_conversation_is_made_private_and_public_again(app, model):
    def recalled():
        app.run(
            "ask",
            "-c",
            "other",
            "--new",
            "--recall",
            "all",
            "What did we say of the invoices and the noodle bar?",
        )
        app.run("history", "clear", "-c", "other", "--yes")
        return [text for text in ("Copy the invoices", "The noodle bar.") if text in model.requests[-1].text]

    app.seed([each | {"session": f"{each['session']}-2"} for each in app.stored()])  # marks outlast a test
    with Screen(app, "browse", "move") as screen:
        screen.see("│ Copy the invoices")
        screen.type(PRIVATE)
        screen.see('Keep "Plan the move" from other')
        screen.type("y")
        screen.see("private · 1d")
        assert recalled() == ["The noodle bar."]
        screen.type(PRIVATE + "y")
        screen.see("It is no longer private.")
        assert recalled() == ["Copy the invoices", "The noodle bar."]
        screen.leave()


def test_a_private_conversation_is_made_public_only_through_its_only_session(app):
    app.seed(
        session("a", "First of two", hours_ago=0.1) + session("b", "Second of two", hours_ago=0.2), "two"
    )
    app.seed(session("alone", "The only one", hours_ago=0.3), "one")
    for name in ("one", "two"):
        app.run("history", "private", "-c", name)
    with Screen(app, "browse") as screen:
        screen.see("private ·", 3)
        screen.type(PRIVATE + "y")
        screen.see("Its whole conversation is private")
        screen.type(DOWN * 2 + PRIVATE + "y")
        screen.see("It is no longer private.")
        screen.leave()
    assert [row["name"] for row in app.json("history", "list", "--json") if row["private"]] == ["two"]


def test_stored_text_sends_nothing_to_the_terminal(app):
    fields = dict.fromkeys(("title", "branch", "cwd", "status", "actions", "project"), f"needle{ESCAPES}-x")
    reply = f"needle {ESCAPES} [a](http://x/%1B]0;a%07)\n```sh\n{ESCAPES}\n```\n|{ESCAPES}|b|\n|-|-|\n|c|d|\n\nLast."
    app.seed(session(f"id{ESCAPES}", f"needle {ESCAPES}", reply, source=f"s{ESCAPES}", **fields), "odd")
    with Screen(app, "browse", f"needle{ESCAPES[:10]}", rows=40) as screen:
        screen.see("Last.")
        screen.lose("searching")
        screen.type(STEPS + RESUME)
        screen.see("cannot be told")
        screen.type(DELETE)
        screen.see("[y/N]")
        screen.type("n")
        screen.leave()
    assert not obeys_stored_text(screen.raw)


def test_it_follows_the_terminals_size_with_wide_characters_and_no_colour(app):
    answer = "数据库迁移需要先备份，然后再切换。" * 8 + "完毕"
    app.seed(session("wide", "迁移计划" * 20, answer, hours_ago=0), "wide")
    with Screen(app, "browse", "备份", NO_COLOR="1") as screen:
        screen.until(lambda: "完" in screen.text and "searching" not in screen.text)
        assert set("".join(screen.marked)) == {"备", "份"}
        assert {screen.screen.buffer[y][40].data for y in range(2, 22)} == {"│"}
        screen.resize(40, 30)
        screen.until(lambda: "│" not in screen.text and "Esc leave" in screen.text)
        screen.type("\t")
        screen.until(lambda: answer in "".join(screen.lines), "the whole answer")
        for columns, rows in ((5, 2), (12, 6), (120, 30)):
            screen.resize(columns, rows)
            screen.type(PAGE_DOWN + STEPS)
        screen.until(lambda: screen.screen.buffer[20][48].data == "│")
        screen.leave()
    codes = {
        code for sequence in re.findall(rb"\x1b\[([0-9;]*)m", screen.raw) for code in sequence.split(b";")
    }
    assert codes <= {b"0", b"1", b"2", b"7"}


def test_a_daemon_that_has_died_is_started_again(app):
    with Screen(app, "browse") as screen:
        screen.see("no jitter")
        app.kill_daemon()
        screen.type("noodle")
        screen.see("│ The noodle bar.")
        screen.leave()


def test_without_sessions_or_a_terminal_it_says_so_in_a_line(warm_app):
    result = warm_app.run("browse", status=2)
    assert not result.stdout and "needs a terminal" in result.stderr and result.stderr.count("\n") == 1
    assert "needs a terminal" in warm_app.run("chat", input="/search x\n").stderr
    for term, status, text in (("dumb", 2, "needs a terminal"), ("xterm", 0, "no sessions yet")):
        with Screen(warm_app, "browse", columns=200, TERM=term) as screen:
            assert screen.finish() == status and text in screen.text
