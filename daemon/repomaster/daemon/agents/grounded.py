"""The path of a model without tools: we retrieve first, and it answers once from what we found."""

import asyncio
import functools
import os
from pathlib import Path

import repomaster.daemon.web as web
from repomaster.daemon.agents import routing
from repomaster.daemon.agents.closing import Sources
from repomaster.daemon.models.protocol import Model
from repomaster.daemon.repository import CodeExcerpt, Repository, render_map
from repomaster.daemon.tools import Task, research
from repomaster.daemon.tools.task import urls_in
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.exchange import typed_text
from repomaster.shared.naming import project_root
from repomaster.shared.protocol.events import RunTool
from repomaster.shared.protocol.turn import ToolResult

_PAGES = 4
_FILES = 4
_LEAST_CHARS = 2000  # the embedded model reads this much in about fifteen seconds
_MAX_QUERY_CHARS = 300
_ROUTED_CHARS = 2000  # what a question asks for is said at its start
_FOLLOW_UP_WORDS = 5


async def ground(task: Task, model: Model, room: int, previous_question: str) -> tuple[str, Sources]:
    """The question, behind the passages that should answer it in a prompt of `room` characters.

    With it, the places in the repository that those passages are from.
    """
    mode, place, request = task.address.mode, task.place, task.request[:_ROUTED_CHARS]
    question = typed_text(task.question)
    sources: Sources = []
    strength = functools.partial(_match_strength, task)
    way = await routing.route(mode, request, bool(place.repository), place.attached, strength)
    if place.inputs or (not place.attached and routing.asks_for_action(request, way == "repository")):
        task.client.notice(
            f"{model.label} cannot use tools, so it runs nothing and changes no file. "
            "For that, choose a model that can (see `repomaster doctor`)."
        )
    if way == "direct":
        return task.question["content"], sources
    budget = min(max(model.history_chars // 2, _LEAST_CHARS), room // 3)
    # "And in 3.12?" finds nothing by itself.
    earlier = previous_question[:_MAX_QUERY_CHARS]
    is_follow_up = len(request.split()) < _FOLLOW_UP_WORDS and request.isascii()
    query = f"{request} {earlier}" if is_follow_up else task.request
    if way == "web":
        found = await _from_web(task, query.strip()[:_ROUTED_CHARS], budget)
        return f"{found}\n\nAnswer from the pages above.\nQuestion: {question}", sources
    found = await _from_repository(task, query.strip(), budget, sources)
    return f"{found}\n\nAnswer from the repository's code above.\nQuestion: {question}", sources


async def _match_strength(task: Task, query: str) -> float:
    """A guess never indexes a folder that is no repository, and never fails the question."""
    if project_root(task.folder) is None:
        return 0.0
    try:
        return await (await task.repositories.open(Path(task.folder), task.client)).match_strength(query)
    except RepoMasterError:
        return 0.0


async def _from_repository(task: Task, query: str, budget: int, sources: Sources) -> str:
    repository = await task.repository()
    overview = routing.asks_for_overview(task.request[:_ROUTED_CHARS])
    hits = [] if overview else await repository.search(routing.code_query(query), _FILES)
    task.client.step("Searched the code" if hits else "Mapped the repository")
    if not hits:
        return await _overview(task, repository, budget, sources)
    # The best passage of each file comes before the second best of any.
    ranked = sorted(
        ((rank, hit.path, passage) for hit in hits for rank, passage in enumerate(hit.passages)),
        key=lambda p: p[0],
    )
    blocks: list[str] = []
    for _, path, whole in ranked:
        passage = _head(whole, budget if blocks else budget * 2 // 3)
        if passage:
            blocks.append(f"{path}:{passage.start}\n```\n{passage.text}\n```")
            budget -= len(blocks[-1])
            sources.append({"path": path, "line": passage.start, "end_line": passage.end})
    return "\n\n".join(blocks)


async def _overview(task: Task, repository: Repository, budget: int, sources: Sources) -> str:
    """The start of the README, and the map."""
    names = await asyncio.to_thread(os.listdir, task.folder)
    parts = []
    if readme := min((name for name in names if name.lower().partition(".")[0] == "readme"), default=None):
        result = await task.client.request(RunTool("read_file", {"path": readme, "end": 60}), ToolResult)
        if result.ok:
            lines = result.text[: budget * 2 // 3].split("\n")
            parts.append("\n".join([readme, *(line.partition("\t")[2] for line in lines)]))
            sources.append({"path": readme, "line": 1, "end_line": min(len(lines), 60)})
    parts.append(render_map(await repository.map(max(budget // 3, 1))))
    return "\n\n".join(parts).strip() or "(The repository is empty.)"


def _head(passage: CodeExcerpt, budget: int) -> CodeExcerpt | None:
    """As many whole lines as fit, unless that leaves only a stump."""
    if len(passage.text) <= budget:
        return passage
    text = passage.text[: max(budget, 0)].rpartition("\n")[0]
    return (
        CodeExcerpt(passage.start, passage.start + text.count("\n"), text) if text.count("\n") >= 4 else None
    )


async def _from_web(task: Task, question: str, budget: int) -> str:
    if not task.settings.web.enabled:
        raise RepoMasterError(
            "This question needs the web, which REPOMASTER_WEB or config.toml has turned off."
        )
    query = routing.search_query(question)[:_MAX_QUERY_CHARS]
    urls = urls_in(task.request[:_ROUTED_CHARS]) or [
        result.url for result in await research.search(task, query)
    ]
    if not urls:
        raise RepoMasterError(
            "The search found nothing or was turned away, so there is no researched answer."
        )

    async def read(url: str) -> web.Page | None:
        try:
            return await research.fetch(task, url)
        except web.WebError:
            return None  # the user has been told, and the other pages may do

    pages: list[web.Page] = []
    for batch in (urls[:_PAGES], urls[_PAGES : 2 * _PAGES]):
        pages = pages or [page for page in await asyncio.gather(*map(read, batch)) if page]
    if not pages:
        raise RepoMasterError("No page could be read, so there is no researched answer.")
    excerpts = await asyncio.to_thread(web.rank_passages, pages, query, budget)
    return "\n\n".join(
        f"[{task.cite(pages[index].url, pages[index].title)}] {research.heading(pages[index])}\n{text}"
        for index, text in excerpts
    )
