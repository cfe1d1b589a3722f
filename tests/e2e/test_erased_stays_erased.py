"""Any mix of turns, look-ups, imports, forks, restores, marks and erasures, through the real daemon.

No erased word is in any file, and no private word is in a request from elsewhere.
"""

import contextlib
import itertools
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from repomaster.shared.naming import Address
from repomaster.shared.protocol.requests import Batch, Clear, Delete, Forget, Fork, Import, SetPrivate, Show
from repomaster.shared.protocol.transfer import BackUp, Restore
from support.product import USER_ID
from support.scripted import call

names, numbers = st.sampled_from(range(3)), st.integers(0, 99)


def test_no_erased_text_is_in_any_file_and_no_private_text_in_any_request(app, model):
    app.run("daemon", "start")
    counter, exercised = itertools.count(), set()

    class History(RuleBasedStateMachine):
        @initialize()
        def begin(self):
            self.run, self.folder = next(counter), Path(tempfile.mkdtemp(dir=app.root))
            self.holds = {name: set() for name in range(3)}  # each conversation's words
            self.said, self.forgotten, self.private, self.saved, self.files = set(), set(), set(), None, []
            for name in range(2):
                self.turn(name, looks_up=False, new=False)

        def teardown(self):
            for name in range(3):
                app.request(Clear(self.address(name)))
            shutil.rmtree(self.folder)

        def address(self, name):
            return Address(USER_ID, "unified", f"run{self.run}-{name}")

        def new_word(self):
            self.said.add(word := f"zq{next(counter)}x")
            return word

        def stored(self, name):
            return app.request(Show(self.address(name)))["messages"]

        def words_in(self, messages):
            return {word for each in messages for word in each["content"].split()} & self.said

        @rule(name=names, looks_up=st.booleans(), new=st.booleans())
        def turn(self, name, looks_up, new):
            model.requests.clear()
            model.script(*[call("search_memory", query="zebra code")] * looks_up, "Noted.")
            word = self.new_word()
            question = app.question(
                f"What was my zebra code before {word} ?", self.address(name).name, new_topic=new
            )
            assert app.request(question)["status"] == "complete"
            self.holds[name].add(word)
            sent = {word for word in self.said if any(word in request.text for request in model.requests)}
            visible = set().union(
                *(held for n, held in self.holds.items() if n == name or n not in self.private)
            )
            assert sent <= visible
            exercised.update(
                ["recalled"] if sent - self.holds[name] else [], ["hidden"] * bool(self.private - {name})
            )

        @rule(name=names, again=st.booleans())
        def import_file(self, name, again):
            if not (again and self.files):
                texts = [f"The zebra code was {self.new_word()}", "Noted."]
                self.files.append(
                    [{"role": r, "content": t} for r, t in zip(("user", "assistant"), texts, strict=True)]
                )
            address = self.address(name)
            app.request(Import(address, 1), then=[Batch(0, address.name, self.files[-1])])
            self.holds[name] |= self.words_in(self.files[-1]) - self.forgotten

        @rule(name=names, target_name=names)
        def fork(self, name, target_name):
            if self.stored(name) and not self.stored(target_name):
                app.request(Fork(self.address(name), self.address(target_name).name))
                self.holds[target_name] = set(self.holds[name])
                self.private |= {target_name} if name in self.private else set()

        @rule(name=names)
        def toggle_private(self, name):
            on = name not in self.private
            app.request(SetPrivate(self.address(name), on))
            self.private = self.private | {name} if on else self.private - {name}
            self.turn((name + 1) % 3, looks_up=True, new=False)

        @rule(name=names, number=numbers)
        def delete(self, name, number):
            if held := self.stored(name):
                gone = held.pop(number % len(held))
                app.request(Delete(self.address(name), [gone["id"]]))
                self.holds[name] -= self.words_in([gone]) - self.words_in(held)

        @rule(name=names)
        def clear(self, name):
            app.request(Clear(self.address(name)))
            self.holds[name] = set()

        @rule(number=numbers)
        def forget(self, number):
            self.forgotten.add(word := sorted(self.said)[number % len(self.said)])
            app.request(Forget(word))
            self.holds = {name: held - {word} for name, held in self.holds.items()}

        @rule()
        def back_up(self):
            app.request(BackUp(USER_ID, str(self.folder / "backup")))
            self.saved = {name: set(held) for name, held in self.holds.items()}

        @precondition(lambda self: self.saved)
        @rule()
        def restore(self):
            app.request(Restore(USER_ID, str(self.folder / "backup")))
            self.holds = {name: held | self.saved[name] - self.forgotten for name, held in self.holds.items()}
            exercised.add("restored")

        @invariant()
        def each_word_is_where_it_should_be_and_an_erased_one_nowhere(self):
            assert {name: self.words_in(self.stored(name)) for name in self.holds} == self.holds
            erased = self.said.difference(*self.holds.values())
            for path in app.home.rglob("*") if erased else ():
                with contextlib.suppress(OSError):  # a folder, a socket, or a draft that is gone
                    data = path.read_bytes()
                    assert not [word for word in erased if word.encode() in data], path
                    exercised.add("erased")

    run_state_machine_as_test(History, settings=settings(max_examples=12, stateful_step_count=25))
    assert exercised == {"recalled", "hidden", "restored", "erased"}
