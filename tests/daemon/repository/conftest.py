import asyncio
import textwrap

import pytest

from repomaster.daemon.repository import Repositories, Repository
from repomaster.daemon.repository.host import Host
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


class LocalProject(Project):
    """The same index without its child process, whose start would be most of a test's time."""

    def __init__(self, folder, runner):
        super().__init__(folder, runner)
        self._hosts = {}

    def open(self):
        if self.root not in self._hosts:
            self._hosts[self.root] = Host(str(self.root), self.paths, lambda done, total: None)
        host = self._hosts[self.root]
        host.answer("refresh")

        async def ask(*request):
            return host.answer(*request)

        return Repository(self.root, ask)


@pytest.fixture
def project(tmp_path):
    with asyncio.Runner() as runner:
        yield LocalProject(tmp_path, runner)


@pytest.fixture
def served(tmp_path):
    with asyncio.Runner() as runner:
        project = Project(tmp_path, runner)
        yield project
        runner.run(project.repositories.close())
