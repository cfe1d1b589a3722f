"""The upgrade from format 2, killed before each of its writes."""

import asyncio
import itertools
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import joblib

from repomaster import ConversationManager
from repomaster.daemon.history.forgotten import fingerprint
from repomaster.daemon.services import Services
from repomaster.shared.ids import identified
from repomaster.shared.naming import Address, stored_addresses
from repomaster.shared.paths import locate
from repomaster.shared.phrase import Phrase
from repomaster.shared.report import Silent
from repomaster.shared.store import read_messages
from repomaster.shared.store_format import stated_format
from support.product import USER_ID

COPY = Address(USER_ID, "unified", "@codex-ledger-0123456789")
COPIED = [
    {"role": "user", "content": "Run it with DB_PASSWORD=MadeUp4Otter9", "source": "codex", "entry": "1"}
]
KILLED_AT_A_WRITE = """
import asyncio, os, sys
from repomaster.daemon.services import Services
from repomaster.shared.paths import locate
from repomaster.shared.report import Silent

left = int(sys.argv[2])
def count(event, arguments):
    global left
    writes = event in ("os.rename", "os.remove", "os.rmdir") or (event == "open" and arguments[2] & 3)
    if writes and "pycache" not in str(arguments[0]) and (left := left - 1) < 0:
        os._exit(9)
services = Services(locate({"REPOMASTER_HOME": sys.argv[1]}))
sys.addaudithook(count)
asyncio.run(services.upgrade.ensure(Silent()))
"""


def format_2(home):
    with tarfile.open(Path(__file__).parents[2] / "stores/format-2.tar.gz") as archive:
        archive.extractall(home, filter="data")
    paths = locate({"REPOMASTER_HOME": str(home)})
    (file := Path(paths.conversations, COPY.relative_path)).parent.mkdir()
    joblib.dump(COPIED, file)
    length, hint, *rest = fingerprint(Phrase("damson55")).split()
    Path(paths.data, "sources").mkdir()
    Path(paths.data, "sources/forgotten.json").write_text(json.dumps([[int(length), int(hint), *rest]]))
    return paths


def contents(paths):
    addresses = stored_addresses(paths.conversations)
    return {
        a: list(identified(read_messages(Path(paths.conversations, a.relative_path)), a)) for a in addresses
    }


async def upgraded(paths):
    services = Services(paths)
    await services.upgrade.ensure(Silent())
    await services.close()
    return services


def test_a_kill_at_any_step_loses_nothing_and_leaks_nothing(tmp_path):
    for writes in itertools.count():
        paths = format_2(home := tmp_path / str(writes))
        expected = contents(paths)
        expected[COPY][0]["content"] = "Run it with DB_PASSWORD=[masked]"
        status = subprocess.run([sys.executable, "-c", KILLED_AT_A_WRITE, home, str(writes)]).returncode

        services = asyncio.run(upgraded(paths))

        assert status in (0, 9) and stated_format(paths.data) == 3 and contents(paths) == expected
        assert [each.name for each in expected if services.marks.privacy().covers(each)] == ["shopping"]
        assert [each.text for each in services.intake.forgotten_in(["a DAMSON55"])] == ["damson55"]
        assert not [path for path in home.rglob("*") if path.is_file() and b"Otter9" in path.read_bytes()]
        if not status:
            break
    assert writes > 10


def test_a_later_format_is_not_written_to(app, capsys):
    app.run("ask", "Before")
    app.run("daemon", "stop")
    Path(app.paths.data, "store_format").write_text("4\n")
    files = {path: path.read_bytes() for path in Path(app.paths.data).rglob("*") if path.is_file()}
    for command in (["ask", "After"], ["history", "clear", "--yes"], ["memory", "add", "A note"]):
        assert "later version" in app.run(*command, status=1).stderr
    ConversationManager(USER_ID, "unified", True, data_dir=app.paths.conversations).add_message(
        "user", "After"
    )
    assert "later version" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path(app.paths.data).rglob("*") if path.is_file()} == files
    app.run("daemon", "stop")
