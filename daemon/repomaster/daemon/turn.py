"""Begins a turn: chooses its session and folder, waits for the session's earlier turns, and stores the question."""

import base64
import binascii
from collections.abc import Set
from typing import Any

from repomaster.daemon import places
from repomaster.daemon.agents import usage
from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation
from repomaster.daemon.journal import Journal, progress
from repomaster.daemon.journal.events import Asked
from repomaster.daemon.models.protocol import Image
from repomaster.daemon.running_turn import RunningTurn
from repomaster.daemon.services import Services
from repomaster.daemon.sessions import SessionMessages, Sessions
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.exchange import (
    is_unfinished,
    next_order,
    recall_again,
    stored_question,
    typed_text,
)
from repomaster.shared.ids import new_id
from repomaster.shared.messages import Message, check_mode, check_size, current_question, fields_of, given
from repomaster.shared.projects import project_id
from repomaster.shared.protocol.turn import Answer, Ask


async def ask(request: Ask, call: Call, services: Services) -> Answer | dict[str, Any]:
    check_mode(request.address.mode)
    check_size(request.question)
    if not (request.question.strip() or request.retry or request.resume or request.compact):
        raise UsageError("The question is empty.")
    if not request.history:
        turn = await _new_turn(request, call, services, None, SessionMessages())
        return await (turn.preview() if request.dry_run else turn.answer())
    services.memory.expect(current_question(request.question), request.settings)
    async with services.conversations.reading(request.address) as conversation:
        sessions = await conversation.sessions(call)
        request = request._replace(session=_session_for(request, sessions, conversation.queue.running))
        if request.dry_run:
            earlier = sessions.messages(request.session)
            return await (await _new_turn(request, call, services, conversation, earlier)).preview()
        async with conversation.queue.turn(request.session, call):
            messages = (await conversation.sessions(call)).messages(request.session)
            if request.retry or request.resume:
                return await (await _last_turn(request, call, services, conversation, messages)).answer()
            if request.compact and messages and "id" not in messages[-1]:
                await conversation.rewrite(list, call)
                messages = (await conversation.sessions(call)).messages(request.session)
            turn = await _new_turn(request, call, services, conversation, messages)
            return await (turn.compact() if request.compact else turn.answer())


def _session_for(request: Ask, sessions: Sessions, running: Set[str]) -> str:
    if request.session or request.new_topic:
        return request.session or new_id()
    own, latest = sessions.of_terminal(request.client.terminal), sessions.latest
    # A turn that was left in a terminal that is gone can be resumed from any other.
    is_abandoned = sessions.messages(latest).is_unfinished and latest not in running
    if request.resume and is_abandoned and not sessions.messages(own).is_unfinished:
        return latest
    # First questions that come at the same moment share a session, as later ones would.
    return own or latest or next(iter(running), "") or new_id()


async def _new_turn(
    request: Ask, call: Call, services: Services, conversation: Conversation | None, earlier: SessionMessages
) -> RunningTurn:
    address, journals, session = request.address, services.journals, request.session
    project = project_id(request.place.folder, services.paths) if conversation else ""
    if (at := earlier.last_question) is not None:
        previous = (await journals.find(address, [earlier[at]])).get(earlier[at].get("turn", ""))
        place = places.place_for_follow_up(request, earlier[at], previous, services.paths, call)
        if place != request.place:
            request, project = request._replace(place=place), project_id(place.folder, services.paths)
    try:
        images = tuple(Image(image.media_type, base64.b64decode(image.data)) for image in request.images)
    except binascii.Error:
        raise UsageError("An image is not base64.") from None

    if conversation is None or request.dry_run or request.compact:
        question = stored_question(request, session, project, [("", image.media_type) for image in images])
        return RunningTurn(
            request, call, services, conversation, earlier, question, Journal(question["turn"]), images
        )
    hashes = [(await journals.store_image(address, image.data), image.media_type) for image in images]
    question = stored_question(request, session, project, hashes)
    fields_of(question).update(given({"terminal": request.client.terminal, "order": next_order(earlier)}))
    journal = journals.begin(address, question["turn"])
    services.running.add(journal)
    if request.settings.system or request.schema is not None:
        journal.record(Asked(request.settings.system, request.schema))
    await conversation.append([question], call)
    return RunningTurn(request, call, services, conversation, earlier, question, journal, images)


async def _last_turn(
    request: Ask, call: Call, services: Services, conversation: Conversation, messages: SessionMessages
) -> RunningTurn:
    """The session's last turn once more, with the steps that it has taken."""
    verb = "resume" if request.resume else "ask again"
    if (at := messages.last_question) is None:
        raise RepoMasterError(f"This conversation has no question to {verb}.")
    question, answers = messages[at], messages[at + 1 :]
    if "command" in question:
        raise RepoMasterError(f"The last message is a command of yours, so there is nothing to {verb}.")
    if "turn" not in question or "id" not in question:
        await _give_ids(conversation, messages.numbers[at], request, call)
        messages = (await conversation.sessions(call)).messages(request.session)
        question, answers = messages[at], messages[at + 1 :]
    journal = await services.journals.open(request.address, question["turn"])
    is_finished = bool(answers) and not is_unfinished(answers[-1]) and not progress.ended_at_limit(journal)
    if request.resume and is_finished:
        raise RepoMasterError("The last turn is finished, so there is nothing to resume.")

    place = places.place_to_go_on(request, question, journal, services.paths, call)
    if place is None:
        # Calls that were meant for another folder, or that came in an imported file, are not run here.
        request = request._replace(resume=False)
        place = request.place._replace(attached="attached" in question)
    else:
        for asked in () if is_finished else journal.of(Asked):
            settings = request.settings._replace(system=asked.system)
            request = request._replace(settings=settings, schema=asked.schema)
    began_on, label = question.get("model"), request.settings.model.label
    if request.resume and began_on not in (None, label):
        call.notice(f"Going on with {label}; the task began on {began_on}.")
    request = request._replace(
        question=typed_text(question),
        place=place,
        new_topic="topic" in question,
        recall=recall_again(question, request.recall),
    )
    services.running.add(journal)
    turn = RunningTurn(request, call, services, conversation, messages.before(at), question, journal, None)
    turn.superseded = [answer for answer in answers if is_unfinished(answer)]
    turn.tokens_before = usage.so_far(messages)[0]
    return turn


async def _give_ids(conversation: Conversation, number: int, request: Ask, call: Call) -> None:
    """A question from an earlier release or an import lacks those that its new steps and answers refer to."""

    def edit(held: list[Message]) -> list[Message]:
        held[number] = held[number] | {"turn": held[number].get("turn") or stored_question(request)["turn"]}
        return held

    await conversation.rewrite(edit, call)
