"""Which folder a turn works in, where that depends on the conversation's last turn."""

import os

from repomaster.daemon.journal import Journal, progress
from repomaster.shared.exchange import stored_place
from repomaster.shared.messages import Message
from repomaster.shared.protocol.turn import Ask, Place
from repomaster.shared.report import Reporter


def place_of(question: Message, journal: Journal | None, user_id: str) -> Place | None:
    """Where a turn left off. None when that is not known, or the folder is gone."""
    place = stored_place(question, user_id)
    folder = progress.changes(journal).folder if journal else ""
    if place and folder and os.path.realpath(folder) != os.path.realpath(place.folder):
        # It cloned a repository and went on there.
        place = place._replace(
            folder=folder, repository=folder, inputs=(*place.inputs, place.folder), implied=False
        )
    return place if place and os.path.isdir(place.folder) else None


def place_for_follow_up(
    request: Ask, project: str, previous: Message, journal: Journal | None, reporter: Reporter
) -> Place:
    """Without --repo, a question stays in the repository of the one before it."""
    here = request.place
    if not here.implied or request.new_topic or ("repository" not in previous and not journal):
        return here
    before = place_of(previous, journal, request.address.user_id)
    if before is None and "named" in previous:
        reporter.notice(
            f"Working in {here.folder}; the last question was about {previous['repository']} (--repo)."
        )
    if before is None or not before.repository or before.folder == here.folder:
        return here
    # Another checkout of the same project, or another folder outside any: the user has moved on purpose.
    if before.implied and previous.get("project", "") == project:
        return here
    reporter.notice(f"Working in {before.repository}, as the last question did; --repo names another.")
    inputs = tuple(dict.fromkeys([*here.inputs, *filter(os.path.exists, before.inputs)]))
    return here._replace(folder=before.folder, repository=before.repository, inputs=inputs, implied=False)
