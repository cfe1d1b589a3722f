import os

import pytest

from repomaster.daemon.agents.rules import MAX_RULES_CHARS, further_rules, rules_text, standing_rules
from repomaster.shared.paths import locate


class Project:
    def __init__(self, tmp_path):
        self.paths = locate({"REPOMASTER_HOME": str(tmp_path / "own")})
        self.root = tmp_path / "project"
        (self.root / ".git").mkdir(parents=True)
        self.warnings = []

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def rules(self, folder="", cwd=""):
        return standing_rules(self.paths, str(self.root / folder), str(self.root / cwd), self.warnings.append)

    def texts(self, **place):
        return [each.text for each in self.rules(**place)]

    def further(self, path, sent):
        return further_rules(self.paths, str(self.root), [path], [each.file for each in sent])


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_no_rules_add_nothing_to_a_request(project):
    assert rules_text(project.rules()) == ""


def test_the_users_rules_come_first_then_the_projects_from_its_root_down(project):
    project.write("../own/AGENTS.md", "own")
    project.write("../AGENTS.md", "above the project")
    project.write("AGENTS.md", "root")
    project.write("CLAUDE.md", "shadowed")
    project.write("a/CLAUDE.md", "a")
    project.write("a/b/AGENTS.md", "\n")
    project.write("a/b/CLAUDE.md", "b")
    project.write("other/AGENTS.md", "other")
    assert project.texts(cwd="a/b") == ["own", "root", "a", "b"]
    assert project.texts(folder="a", cwd="other") == ["own", "root", "a"]
    assert f"{project.root}/a, from CLAUDE.md:\na" in rules_text(project.rules(cwd="a"))


def test_a_subfolders_rules_come_once_when_a_file_there_is_touched(project):
    project.write("AGENTS.md", "root")
    project.write("web/AGENTS.md", "web")
    project.write("web/ui/AGENTS.md", "ui")
    project.write("../elsewhere/AGENTS.md", "elsewhere")
    sent = project.rules()
    more = project.further("web/ui/new/file.js", sent)
    assert [each.text for each in more] == ["web", "ui"]
    assert project.further("web/ui", sent + more) == []
    assert project.further("../elsewhere/file", sent) == []


@pytest.mark.parametrize("target", ["../outside.md", ".env", ".git/config"])
def test_a_link_out_of_the_project_or_to_a_secret_is_not_followed(project, target):
    project.write(target, "private")
    (project.root / "AGENTS.md").symlink_to(target)
    assert project.texts() == []
    assert "links out of the project or to a secret" in project.warnings[0]


def test_a_link_within_the_project_is_followed_and_its_text_is_sent_once(project):
    project.write("docs/guide.md", "guide")
    (project.root / "AGENTS.md").symlink_to("docs/guide.md")
    (project.root / "docs/AGENTS.md").symlink_to("guide.md")
    assert project.texts(cwd="docs") == ["guide"]


def test_a_fifo_cannot_stall_a_question(project):
    os.mkfifo(project.root / "AGENTS.md")
    assert project.texts() == []
    assert "not an ordinary file" in project.warnings[0]


def test_a_huge_file_is_cut_and_leaves_room_for_the_others(project):
    project.write("AGENTS.md", "x" * 5_000_000)
    project.write("a/AGENTS.md", "short")
    long, short = project.texts(cwd="a")
    assert short == "short"
    assert long.startswith("x" * (MAX_RULES_CHARS - len(short)) + "\n[The rest of")
    assert "Only the first" in project.warnings[0]


def test_a_file_saved_on_windows_reads_the_same_or_says_why_not(project):
    project.write("AGENTS.md", "\ufeffone\r\ntwo\r\n")
    assert (project.texts(), project.warnings) == (["one\ntwo"], [])
    project.write("AGENTS.md", "one".encode("utf-16"))
    assert project.texts() == []
    assert "Save it as UTF-8" in project.warnings[0]


def test_another_letter_case_counts_at_the_top_alone(project):
    project.write("Agents.md", "root")
    project.write("docs/agents.md", "a page about agents")
    assert project.texts(cwd="docs") == ["root"]


def test_claudes_folder_and_imports_inside_the_project_are_sent_once(project):
    project.write(
        "CLAUDE.md", b"\xef\xbb\xbf@docs/style.md\r\nSee @README.md. Mail a@b.md, `@code.md`, @absent.md"
    )
    project.write(".claude/CLAUDE.md", "beside\n```\n@../code.md\n```\n- @../docs/style.md")
    project.write("docs/style.md", "style @deeper.md @../CLAUDE.md")
    project.write("docs/AGENTS.md", "for docs")
    for name in ("docs/deeper.md", "README.md", "code.md", "b.md"):
        project.write(name, name)
    sent = project.rules()
    names = [os.path.relpath(each.file, project.root) for each in sent]
    assert names == ["CLAUDE.md", ".claude/CLAUDE.md", "docs/style.md", "README.md", "docs/deeper.md"]
    assert "from .claude/CLAUDE.md:\nbeside" in rules_text(sent) and not project.warnings
    assert [each.text for each in project.further("docs", sent)] == ["for docs"]


def test_an_import_brings_in_nothing_from_outside_the_project_and_no_secret(project):
    for name in ("../outside.md", "../linked/CLAUDE.md", ".env", ".git/config"):
        project.write(name, "hunter2")
    (project.root / "link.md").symlink_to("../outside.md")
    (project.root / ".claude").symlink_to("../linked")
    for name in ("../outside.md", project.root.parent / "outside.md", "link.md", ".env", ".git/config"):
        project.write("AGENTS.md", f"@{name}")
        project.warnings.clear()
        assert project.texts() == [f"@{name}"] and len(project.warnings) == 2
