"""Three machines, an unreliable carrier and kills: they end alike, with nothing lost and nothing back.

Each machine is the daemon's real services on real files. REPOMASTER_TEST_HISTORIES=1000 makes the long run.
"""

import asyncio
import contextlib
import os
import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from repomaster.daemon.history import labels
from repomaster.daemon.history.intake import Incoming
from repomaster.daemon.journal.events import Call, Finished, Replied
from repomaster.daemon.services import Services
from repomaster.daemon.sync.sealing import Key, parse_name
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.exchange import next_order
from repomaster.shared.marks import marks_of
from repomaster.shared.naming import Address, stored_addresses
from repomaster.shared.notes import add_note, read_notes, remove_notes
from repomaster.shared.paths import locate
from repomaster.shared.phrase import Phrase
from repomaster.shared.report import Silent

FIRST, HISTORIES = (
    int(os.environ.get(f"REPOMASTER_TEST_{n}", v)) for n, v in (("FIRST", 0), ("HISTORIES", 8))
)
NAMES, ACTIONS, QUIET = ("", "work", "home", "spare"), 40, Silent()


class Killed(BaseException):
    pass


class Machine:
    def __init__(self, root, user_id, skew):
        self.paths, self.place = locate({"REPOMASTER_HOME": str(root)}), root / "place"
        self.user_id, self.skew = user_id, timedelta(days=skew)
        self.place.mkdir(parents=True)
        Path(self.paths.data).mkdir()
        Path(self.paths.data, "user_id").write_text(user_id)
        self.services = Services(self.paths)

    def address(self, name):
        return Address(self.user_id, "unified", name)

    async def restart(self):
        await self.services.close()
        marks_of.cache_clear()
        self.services = Services(self.paths)

    async def held(self):
        addresses = stored_addresses(self.paths.conversations)
        return {
            each.name: found
            for each in addresses
            if (found := await self.services.intake.stored(each, QUIET))
        }

    async def state(self):
        sessions, privacy = {}, self.services.marks.privacy()
        for name, messages in (await self.held()).items():
            steps = (await self.services.intake.with_steps(self.address(name), messages)).steps
            for message in messages:
                private = privacy.covers(self.address(name), message["session"])
                outputs = [
                    each.output for each in steps.get(message.get("turn"), ()) if isinstance(each, Finished)
                ]
                sessions.setdefault((message["session"], name, private), []).append((message, outputs))
        return sessions, sorted(note.text for note in read_notes(self.paths))

    async def own_files(self):
        (id,) = (each["id"] for each in (await self.services.sync.status())["machines"] if each["this"])
        return id, [path for path in self.place.iterdir() if parse_name(path.name).machine == id]


class World:
    def __init__(self, root, seed):
        self.random, self.count = random.Random(seed), 0
        self.machines = [Machine(root / str(n), f"user{n}", skew) for n, skew in enumerate((0, -400, 9000))]
        self.key, self.transcript, self.every_file = "", [], {}
        self.said, self.erased, self.private = {}, {}, {}  # words and sessions, each with who said or did so

    def word(self, machine):
        self.count += 1
        self.said[word := f"word{self.count}x"] = machine
        return word

    async def join(self):
        first, *others = self.machines
        await self.turn(others[0])
        await first.services.sync.init(str(first.place), QUIET)
        self.key = first.services.sync.key()
        for machine in others:
            shutil.copytree(first.place, machine.place, dirs_exist_ok=True)
            await machine.services.sync.join(str(machine.place), self.key, QUIET)

    async def turn(self, machine):
        address, services = machine.address(self.random.choice(NAMES)), machine.services
        async with services.conversations.reading(address) as conversation:
            sessions, turn = await conversation.sessions(QUIET), self.random.randbytes(8).hex()
            session = sessions.latest if sessions.latest and self.random.random() < 0.7 else turn
            time = datetime(2026, 1, 1, tzinfo=UTC) + machine.skew + timedelta(minutes=self.count)
            shared = {"session": session, "turn": turn, "order": next_order(sessions.messages(session))}
            for role in ("user", "assistant"):
                text = f"{self.word(machine)} and {self.word(machine)}"
                await conversation.append(
                    [
                        {
                            "role": role,
                            "content": text,
                            "id": f"{turn}{role}",
                            "time": time.isoformat(),
                            **shared,
                        }
                    ],
                    QUIET,
                )
                if role == "user" and self.random.random() < 0.4:
                    journal = services.journals.begin(address, turn)
                    journal.record(
                        Replied("", (Call(1, "c", "read_file", "{}"),)), Finished(1, f"saw {text}")
                    )
                    await journal.sync()
                if self.key and self.random.random() < 0.1:
                    await self.sync(machine)  # in the middle of the turn
                    if machine.services is not services or not await services.intake.stored(address, QUIET):
                        return
                    if session not in {
                        each["session"] for each in await services.intake.stored(address, QUIET)
                    }:
                        return

    async def follow(self, machine):
        """One transcript, which every machine can read."""
        number = len(self.transcript)
        self.transcript.append(
            {"role": ("user", "assistant")[number % 2], "content": self.word(machine), "id": f"copy{number}"}
            | {"session": "theirs", "source": "codex", "time": f"2026-02-01T10:{number:02}:00+00:00"}
        )
        await machine.services.intake.add(
            [Incoming(machine.address("@codex-a-1"), self.transcript, True)], QUIET
        )

    async def erase(self, machine):
        if held := await machine.held():
            name, messages = self.random.choice(sorted(held.items()))
            chosen = (
                messages if (everything := self.random.random() < 0.3) else [self.random.choice(messages)]
            )
            await machine.services.eraser.erase(
                machine.address(name), None if everything else [chosen[0]["id"]], QUIET
            )
            for word in {word for each in chosen for word in each["content"].split()} & self.said.keys():
                self.erased.setdefault(word, machine)

    async def forget(self, machine):
        word = self.random.choice(list(self.said))  # which this machine may never have seen
        assert not (await machine.services.eraser.forget(Phrase(word), QUIET)).failures
        self.erased.setdefault(word, machine)

    async def rename(self, machine):
        old, new = self.random.sample(NAMES, 2)
        with contextlib.suppress(RepoMasterError):  # the one is empty, or the other is not
            await labels.rename(machine.services.eraser, machine.address(old), machine.address(new), QUIET)

    async def hide(self, machine):
        name = self.random.choice(NAMES)
        await labels.set_private(machine.services.eraser, machine.address(name), True)
        self.private |= {each["session"]: machine for each in (await machine.held()).get(name, ())}

    async def note(self, machine):
        if self.random.random() < 0.7:
            add_note(machine.paths, self.word(machine))
        for note in (
            remove_notes(machine.paths, lambda notes: notes[:1]) if self.random.random() < 0.3 else ()
        ):
            self.said.pop(note.text, None)

    async def sync(self, machine):
        to_thread, left = asyncio.to_thread, self.random.choice([self.random.randrange(25), 10**9, 10**9])

        async def until_killed(*work):
            nonlocal left
            if (left := left - 1) < 0:
                raise Killed
            return await to_thread(*work)

        asyncio.to_thread = until_killed
        try:
            await machine.services.sync.now(QUIET)
        except Killed:
            await asyncio.sleep(0.005)  # for work that had begun in other threads
        finally:
            asyncio.to_thread = to_thread
        if left < 0:
            await machine.restart()
        self.every_file |= {path.name: path.read_bytes() for path in (await machine.own_files())[1]}

    async def carry(self, machine):
        """Late, twice, cut or never, and with files that were replaced long ago."""
        for name in self.random.sample(sorted(self.every_file), min(len(self.every_file), 8)):
            data, fate = self.every_file[name], self.random.random()
            if fate < 0.8:
                (machine.place / name).write_bytes(data if fate < 0.7 else data[: len(data) // 2])
            elif len(list(machine.place.iterdir())) > 1:
                (machine.place / name).unlink(missing_ok=True)

    async def settle(self):
        """The carrier works again: one folder, which starts with whatever any copy of it held."""
        place = self.machines[0].place
        for machine in self.machines[1:]:
            shutil.copytree(machine.place, place, dirs_exist_ok=True)
            shutil.rmtree(machine.place)
            machine.place.symlink_to(place)
        if self.random.random() < 0.25:
            lost = self.machines.pop(self.random.randrange(3))
            id, _ = await lost.own_files()
            await lost.services.sync.now(QUIET)  # so that its files are whole, and the others can name it
            await lost.services.close()
            await self.machines[0].services.sync.retire(id, QUIET)
        for machine in self.machines * 4:
            result = await machine.services.sync.now(QUIET)
        assert result == {"received": 0, "sent": 0, "problems": []}
        return place

    async def check(self, place):
        (sessions, notes), *others = [await machine.state() for machine in self.machines]
        for their_sessions, their_notes in others:
            assert (sorted(their_sessions), their_notes) == (sorted(sessions), notes)
            for key, held in sessions.items():
                assert their_sessions[key] == held
        words = {w for held in sessions.values() for each, _ in held for w in each["content"].split()} | {
            *notes
        }
        assert self.said.keys() - self.erased.keys() <= words
        assert all(private for session, _, private in sessions if session in self.private)
        key = Key(self.key)
        stored = [key.open(parse_name(path.name), path.read_bytes()) for path in place.iterdir()]
        for machine in self.machines:
            files = (path for path in Path(machine.paths.data).parent.rglob("*") if path.is_file())
            stored += (path.read_bytes() for path in files)
            status = await machine.services.sync.status()
            assert [(each["erased"], each["waiting"]) for each in status["machines"]] == [(True, 0)] * len(
                self.machines
            )
        everything = b"".join(stored)
        assert [word for word in self.erased if word.encode() in everything] == []


@pytest.mark.parametrize("seed", range(FIRST, FIRST + HISTORIES))
def test_three_machines_converge(tmp_path, seed):
    async def history():
        world = World(tmp_path, seed)
        await world.join()
        weights = {world.turn: 6, world.follow: 2, world.erase: 2, world.forget: 1, world.rename: 2}
        weights |= {world.hide: 1, world.note: 1, world.sync: 8, world.carry: 6}
        try:
            for action in world.random.choices(list(weights), weights.values(), k=ACTIONS):
                await action(world.random.choice(world.machines))
            await world.check(await world.settle())
        finally:
            for machine in world.machines:
                await machine.services.close()

    asyncio.run(history())
    shutil.rmtree(tmp_path)
