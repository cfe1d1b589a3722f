"""Where a turn works, when that depends on an earlier one. A task acts only in a folder chosen for it."""

import os

from repomaster.daemon.journal import Journal, progress
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.exchange import stored_place
from repomaster.shared.hidden import within
from repomaster.shared.messages import Message
from repomaster.shared.naming import project_root
from repomaster.shared.paths import Paths
from repomaster.shared.projects import conversation_name, project_id
from repomaster.shared.protocol.turn import Ask, Place
from repomaster.shared.report import Reporter


def place_to_go_on(
    request: Ask, question: Message, journal: Journal, paths: Paths, reporter: Reporter
) -> Place | None:
    """Where a resumed or retried turn left off. None if it starts over in the request's own place."""
    here, place = request.place, _place_of(question, journal, request.address.user_id)
    if place and os.path.isdir(place.folder):
        if place.folder != here.folder:
            reporter.notice(f"Working in {place.repository or place.folder}, where the question was asked.")
        return place
    if place and here.implied:
        project = project_id(here.folder, paths)
        is_moved_checkout = project and project == question.get("project") and place.implied
        if not is_moved_checkout or _names_conversation(request, paths):
            command = "resume" if request.resume else "retry"
            raise RepoMasterError(
                f"Nothing was run, because the question's folder {place.folder} is gone. "
                f"Run `repomaster {command} --here` in the folder that should take its place."
            )
    if question.get("folder", here.folder) != here.folder or question["content"].startswith("Task: "):
        reporter.notice(f"Working in {here.folder}; the question's own folder is gone or not on record.")
    return None


def place_for_follow_up(
    request: Ask, previous: Message, journal: Journal | None, paths: Paths, reporter: Reporter
) -> Place:
    """A question keeps the repository and the output folder of the one before, unless the user has moved on."""
    here = request.place
    if request.new_topic or not ("repository" in previous or "output" in previous or journal):
        return here
    before = _place_of(previous, journal, request.address.user_id)
    if before and not (_is_near(here.cwd, before) or _names_conversation(request, paths)):
        before = None
    if before is None or not os.path.isdir(before.folder):
        if here.implied and "named" in previous and previous.get("folder") != here.folder:
            reporter.notice(
                f"Working in {here.folder}; the last question was about {previous['repository']} (--repo)."
            )
        return here
    # In another checkout of the same project, or another folder outside any, the user has moved on purpose.
    if (
        here.implied
        and before.repository
        and before.folder != here.folder
        and not (before.implied and previous.get("project", "") == project_id(here.folder, paths))
    ):
        reporter.notice(f"Working in {before.repository}, as the last question did; --repo names another.")
        inputs = tuple(dict.fromkeys([*here.inputs, *filter(os.path.exists, before.inputs)]))
        here = here._replace(folder=before.folder, repository=before.repository, inputs=inputs, implied=False)
    if not here.output and here.folder == before.folder and os.path.isdir(before.output):
        reporter.notice(f"Results go to {before.output}, as for the last question; --new ends that.")
        here = here._replace(output=before.output)
    return here


def _place_of(question: Message, journal: Journal | None, user_id: str) -> Place | None:
    """Where a turn left off, if that is on record. The folder may be gone."""
    if question.get("machine", this_machine := os.uname().nodename) != this_machine:
        return None  # its paths are another machine's, even where the same ones exist here
    place = stored_place(question, user_id)
    folder = progress.changes(journal).folder if journal else ""
    if place and folder and os.path.realpath(folder) != os.path.realpath(place.folder):
        # It cloned a repository and went on there.
        place = place._replace(
            folder=folder, repository=folder, inputs=(*place.inputs, place.folder), implied=False
        )
    return place


def _is_near(cwd: str, before: Place) -> bool:
    """Whether the user is still where they asked, or has gone into the repository that they named."""
    if (project_root(cwd) or cwd) == (project_root(before.cwd) or before.cwd):
        return True
    return not before.implied and within(cwd, before.folder)


def _names_conversation(request: Ask, paths: Paths) -> bool:
    """Whether `-c` chose it. Otherwise it may be the one that all folders outside a project share."""
    return request.address.name not in ("", conversation_name(request.place.cwd, paths))
