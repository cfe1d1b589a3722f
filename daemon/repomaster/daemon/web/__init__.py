"""Searching the web and reading its pages. HTTP and parsing libraries load on first use."""

from repomaster.daemon.web.excerpts import best_links, best_passages, rank_passages
from repomaster.daemon.web.github import search_github
from repomaster.daemon.web.pages import download, fetch, read_document
from repomaster.daemon.web.search_services import search
from repomaster.daemon.web.values import CUT_MARK, Page, RepositoryResult, SearchResult, WebError

__all__ = [
    "CUT_MARK",
    "Page",
    "RepositoryResult",
    "SearchResult",
    "WebError",
    "best_links",
    "best_passages",
    "download",
    "fetch",
    "rank_passages",
    "read_document",
    "search",
    "search_github",
]
