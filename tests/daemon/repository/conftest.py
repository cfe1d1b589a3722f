import asyncio
import textwrap

import pytest

from repomaster.daemon.repository import Repositories
from repomaster.shared.paths import locate
from repomaster.shared.report import Silent


class Project:
    """A folder and a real index of it. Each question opens the repository first, as the daemon does."""

    def __init__(self, folder, runner):
        self.root = folder / "project"
        self.root.mkdir()
        self.paths = locate({"REPOMASTER_HOME": str(folder / "home")})
        self.repositories = Repositories(self.paths)
        self.run = runner.run

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())

    def open(self, reporter=None):
        return self.run(self.repositories.open(self.root, reporter or Silent()))

    def restart(self):
        self.run(self.repositories.close())
        self.repositories = Repositories(self.paths)

    def search(self, query, limit=10):
        return self.run(self.open().search(query, limit))

    def found(self, query):
        return [hit.path for hit in self.search(query, 1000)]

    def map(self, budget=4000, **options):
        return self.run(self.open().map(budget, **options))

    def outline(self, path):
        return self.run(self.open().outline(path))

    def symbol(self, name, path=""):
        return self.run(self.open().symbol(name, path))

    def references(self, name, limit=50):
        return self.run(self.open().references(name, limit))


@pytest.fixture
def project(tmp_path):
    with asyncio.Runner() as runner:
        project = Project(tmp_path, runner)
        yield project
        runner.run(project.repositories.close())
