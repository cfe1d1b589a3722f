"""Which entries of the index a question may see, and which sessions come first among equals."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import replace

import numpy as np

from repomaster.daemon.memory.audience import Audience
from repomaster.daemon.memory.recall import Question
from repomaster.daemon.memory.tables import Tables
from repomaster.shared.messages import MODES
from repomaster.shared.naming import COPIED_PREFIX, Address
from repomaster.shared.projects import project_label
from repomaster.shared.recall.columns import Array, grown
from repomaster.shared.recall.entries import CUT_BEFORE
from repomaster.shared.recall.index import Index, project_code
from repomaster.shared.recall.query import Query, Scope

# In log odds: what comes first among equals.
_OWN_BONUS, _SAME_NAME_BONUS, _BRANCH_BONUS, _NAMED_BONUS = 0.8, 0.4, 0.6, 1.5
_HASH_SUFFIX = re.compile(r"-[0-9a-f]{6,}$")
_REMEMBERED_AUDIENCES = 8


class Scopes:
    """It keeps its verdicts on sessions, so that a question judges only those that have changed."""

    def __init__(self, tables: Tables, index: Index) -> None:
        self._tables, self._index = tables, index
        self._verdicts: dict[Audience, tuple[int, Array]] = {}  # with the latest save that they cover
        self._called: dict[str, set[int]] = defaultdict(set)
        self._named_until = 0

    def of(self, query: Query, question: Question, audience: Audience, outdated: Iterable[Address]) -> Scope:
        tables, columns, own = self._tables, self._index.columns, audience.own
        visible, favoured = self._visible(audience), dict.fromkeys(self._on_branch(audience), _BRANCH_BONUS)
        for address in (own._replace(mode=mode) for mode in MODES) if own else ():
            for session in tables.in_conversation.get(address, {}).values():
                visible[session.key] = audience.recalls(session)
                favoured[session.key] = _OWN_BONUS if address == own else _SAME_NAME_BONUS
        favoured |= {key: _NAMED_BONUS for term in query.terms for key in self._sessions_called(term)}
        hidden = [key for address in tables.unindexed for key in tables.listings[address].outdated]
        hidden += (
            each.key for address in outdated for each in tables.in_conversation.get(address, {}).values()
        )
        hidden += () if own else (each.key for each in tables.with_id(audience.session))
        visible[hidden] = False
        allowed = visible.take(columns.conversation[: columns.entries])

        if audience.reach == "project":  # a session can have moved between projects
            said = columns.project[: columns.entries]
            elsewhere = (said != 0) & ~np.isin(said, list(map(project_code, audience.projects)))
            at_home = [
                key
                for key in favoured
                if key in tables.sessions and audience.is_at_home(tables.sessions[key].address)
            ]
            allowed &= ~elsewhere | np.isin(columns.conversation[: columns.entries], at_home)
        if question.since is not None or question.until is not None:
            moment = columns.moment[: columns.entries]
            allowed &= (
                (moment != 0)
                & (moment >= (question.since or -(2**62)))
                & (moment < (question.until or 2**62))
            )

        own_sessions = tables.in_conversation.get(own, {}) if own else {}
        # Of the recent turns, only the later parts of a huge message are not being sent anyway.
        recent, stop = question.recent, question.turn_start
        first = recent[0] if recent else stop
        for session in (each for each in own_sessions.values() if each.stop > first):
            ids = columns.in_conversation(session.key, first)
            is_sent = np.isin(columns.number[ids], recent) & (columns.traits[ids] & CUT_BEFORE == 0)
            is_this_turn = (columns.number[ids] >= stop) & (session.id == audience.session)
            allowed[ids[is_sent | is_this_turn]] = False
        for session, number in itertools.chain(*tables.places(question.left_out).values()):
            ids = columns.in_conversation(session.key, number)
            allowed[ids[columns.number[ids] == number]] = False
        asking = own_sessions.get(audience.session)
        project = [project_code(each) for each in audience.projects if each]
        return Scope(allowed, favoured, project, asking.key if asking else 0)

    def _visible(self, audience: Audience) -> Array:
        """By session key, as if the question came from no conversation."""
        anywhere = replace(audience, own=None, session="")
        judged, visible = self._verdicts.pop(anywhere, (0, np.zeros(1, bool)))
        visible = grown(visible, self._tables.last_key + 1)
        for session in self._tables.saved_since(judged):
            visible[session.key] = anywhere.recalls(session)
        self._verdicts[anywhere] = self._tables.saves, visible
        if len(self._verdicts) > _REMEMBERED_AUDIENCES:
            del self._verdicts[next(iter(self._verdicts))]
        return visible.copy()

    def _on_branch(self, audience: Audience) -> Set[int]:
        """None where most of the project's work is done, since that tells nothing."""
        same = {
            key
            for project in audience.projects
            for key in self._sessions_called(f"{project} {audience.branch}")
        }
        every = self._sessions_called(project_label(audience.project).lower())
        return same if audience.branch and 2 * len(same) < len(every) else set()

    def _sessions_called(self, word: str) -> Set[int]:
        """By what they are called: `ledger` for one in `@codex-ledger-3f2a9c1e`, or a project and branch."""
        for session in self._tables.saved_since(self._named_until):
            name = _HASH_SUFFIX.sub(
                "", session.address.name.removeprefix(f"{COPIED_PREFIX}{session.source}-")
            )
            for each in {
                name.lower(),
                project_label(session.project).lower(),
                f"{session.project} {session.branch}",
            } - {""}:
                self._called[each].add(session.key)
        self._named_until = self._tables.saves
        return self._called.get(word, frozenset())
