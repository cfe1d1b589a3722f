"""The full screen: its layout and its keys."""

import os
import sys
from collections.abc import Callable

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, FilterOrBool, to_filter
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    Container,
    FormattedTextControl,
    HSplit,
    Layout,
    UIContent,
    UIControl,
    VSplit,
    Window,
)
from prompt_toolkit.layout.controls import GetLinePrefixCallable
from prompt_toolkit.output.vt100 import Vt100_Output

from repomaster.cmd.commands.browse import view
from repomaster.cmd.commands.browse.browser import Browser, Choice
from repomaster.cmd.commands.browse.reading import Row
from repomaster.cmd.render.safety import one_line
from repomaster.cmd.render.spans import BOLD, CYAN, DIM, paint

_BOTH_PANES_FROM = 72  # columns
_NARROWEST = 8  # columns that rows are laid out for; the rest is cut off
_ESCAPE_SECONDS = 0.1  # after which Esc is not the start of another key
_IN_ASCII = str.maketrans("▌▸▾│─·•", ">+-|--*")


def show(browser: Browser, query: str) -> Choice | None:
    output = Vt100_Output.from_pty(sys.stdout, os.environ.get("TERM"))
    output.enable_cpr = False
    typed = Buffer(
        document=Document(one_line(query)),
        multiline=False,
        on_text_changed=lambda buffer: browser.search(one_line(buffer.text)),
    )
    application: Application[Choice | None] = Application(
        Layout(_layout(browser, typed, lambda: output.get_size().columns)),
        key_bindings=_keys(browser, typed),
        full_screen=True,
        output=output,
    )
    application.ttimeoutlen = application.timeoutlen = _ESCAPE_SECONDS
    browser.redraw = application.invalidate

    def clear_message(_: object) -> None:
        browser.message = ""

    application.key_processor.before_key_press += clear_message
    return application.run(lambda: browser.search(typed.text))


class _Rows(UIControl):
    """Rows that are made for the size that there is."""

    def __init__(self, rows: Callable[[int, int], list[Row]]) -> None:
        self._rows = rows

    def create_content(self, width: int, height: int) -> UIContent:
        rows = self._rows(max(width, _NARROWEST), height)
        return UIContent(lambda at: _formatted(rows[at]), len(rows))


class _Footer(_Rows):
    def preferred_height(
        self, width: int, height: int, wrap_lines: bool, prefix: GetLinePrefixCallable | None
    ) -> int:
        return self.create_content(width, height).line_count


def _formatted(row: Row) -> StyleAndTextTuples:
    painted = paint(row)
    is_unicode = sys.stdout.encoding.lower().startswith("utf")
    return to_formatted_text(ANSI(painted if is_unicode else painted.translate(_IN_ASCII)))


def _layout(browser: Browser, typed: Buffer, columns: Callable[[], int]) -> Container:
    def label(row: Callable[[], Row]) -> Window:
        return Window(FormattedTextControl(lambda: _formatted(row())), height=1, dont_extend_width=True)

    def list_width() -> int:
        return min(columns() * 2 // 5, 60) if is_wide() else columns()

    is_wide = Condition(lambda: columns() >= _BOTH_PANES_FROM)
    is_reading = Condition(lambda: browser.is_reading)
    search = [
        label(lambda: [("Search: ", f"{BOLD};{CYAN}")]),
        Window(BufferControl(typed), height=1),
        label(lambda: view.counter(browser)),
    ]
    divider = Window(_Rows(lambda _, height: [[("│", DIM)]] * height), width=2)
    session = Window(_Rows(lambda width, height: view.session_rows(browser, width - 1, height)))
    panes = [
        ConditionalContainer(Window(_Rows(view.ResultList(browser).rows), list_width), is_wide | ~is_reading),
        ConditionalContainer(divider, is_wide),
        ConditionalContainer(session, is_wide | is_reading),
    ]
    rule = Window(_Rows(lambda width, _: [[("─" * width, DIM)]]), height=1)
    footer = Window(_Footer(lambda width, _: view.footer_rows(browser, width)), dont_extend_height=True)
    return HSplit([VSplit(search), rule, VSplit(panes), footer])


def _keys(browser: Browser, typed: Buffer) -> KeyBindings:
    keys = KeyBindings()
    is_asking = Condition(lambda: browser.question is not None)
    is_reading = Condition(lambda: browser.is_reading)

    def switch_pane() -> None:
        browser.is_reading = bool(browser.current) and not browser.is_reading

    def fold_steps() -> None:
        browser.reading.shows_steps = not browser.reading.shows_steps

    def bind(names: str, action: Callable[[], None], when: FilterOrBool = True) -> None:
        for name in names.split():
            keys.add(name, filter=~is_asking & to_filter(when), eager=True)(lambda event: action())

    bind("up c-p", lambda: browser.move(-1))
    bind("down c-n", lambda: browser.move(1))
    bind("pageup", lambda: browser.reading.turn_page(-1))
    bind("pagedown", lambda: browser.reading.turn_page(1))
    bind("home", lambda: browser.jump(to_end=False), is_reading)
    bind("end", lambda: browser.jump(to_end=True), is_reading)
    bind("tab s-tab", switch_pane)
    bind("c-s", fold_steps)
    bind("c-g", browser.next_hit)
    bind("c-k", browser.ask_about_privacy)
    bind("c-x", browser.ask_about_deleting)

    @keys.add("enter", filter=~is_asking)
    @keys.add("c-r", filter=~is_asking)
    def choose(event: KeyPressEvent) -> None:
        if choice := browser.choose(elsewhere=event.key_sequence[0].key == Keys.ControlR):
            event.app.exit(result=choice)

    @keys.add("escape", filter=~is_asking)
    @keys.add("c-c", filter=~is_asking)
    @keys.add("c-d", filter=~is_asking & Condition(lambda: not typed.text))
    @keys.add(Keys.SIGINT)
    async def leave(event: KeyPressEvent) -> None:
        await browser.finish_change()
        if not event.app.is_done:
            event.app.exit()

    @keys.add("c-z")
    def suspend(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()

    @keys.add(Keys.BracketedPaste, filter=~is_asking)
    def paste(event: KeyPressEvent) -> None:
        typed.insert_text(one_line(event.data))

    @keys.add(Keys.Any, filter=is_asking, eager=True)
    def answer(event: KeyPressEvent) -> None:
        browser.answer(event.data in ("y", "Y"))

    return keys
