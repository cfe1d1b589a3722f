"""The repository index: search, a ranked map, outlines, symbols and references."""

from repomaster.daemon.repository.repositories import Repositories
from repomaster.daemon.repository.repository import Repository
from repomaster.daemon.repository.results import CodeExcerpt, CodeHit, Definition, Outline, render_map

__all__ = ["CodeExcerpt", "CodeHit", "Definition", "Outline", "Repositories", "Repository", "render_map"]
