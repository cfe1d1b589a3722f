from pathlib import Path

import pytest

from repomaster.shared import notes
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import locate
from repomaster.shared.phrase import Phrase


@pytest.fixture
def paths(tmp_path):
    return locate({"REPOMASTER_HOME": str(tmp_path)})


def save(paths, content):
    file = Path(notes.notes_file(paths))
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def listed(paths):
    return [(note.project, note.text) for note in notes.read_notes(paths)]


def test_a_question_gets_the_notes_for_everywhere_and_for_its_own_project(paths):
    assert notes.notes_text(paths, "p1") == ""
    notes.add_note(paths, "Use tabs", "p1")
    notes.add_note(paths, "British English")
    notes.add_note(paths, "Use spaces", "p2")
    assert not notes.add_note(paths, "british  english", "p1")
    assert notes.notes_text(paths, "p1").splitlines()[1:] == [
        "- British English",
        "- Use tabs (in this project)",
    ]
    assert notes.notes_text(paths, "").splitlines()[1:] == ["- British English"]


@pytest.mark.parametrize("text", ["## Everywhere", "<!-- x -->", "- x", "1. x", "a\n## b (project p2)\nc"])
def test_a_note_that_looks_like_markdown_stays_one_note_in_its_project(paths, text):
    notes.add_note(paths, text, "p1")
    notes.add_note(paths, "next", "p1")
    assert listed(paths) == [("p1", " ".join(text.split())), ("p1", "next")]


def test_a_file_that_the_user_wrote_is_understood_and_keeps_its_layout(paths):
    lines = [
        "plain",
        "",
        "* wrapped",
        "  line",
        "## x (Project p1)",
        "### Tests",
        "1. one",
        "## Other",
        "- last",
    ]
    file = save(paths, "\ufeff" + "\r\n".join(lines))
    assert listed(paths) == [("", "plain"), ("", "wrapped line"), ("p1", "one"), ("", "last")]
    notes.remove_notes(paths, lambda found: found[1:2])
    assert file.read_text().splitlines() == lines[:2] + lines[4:]


def test_notes_past_the_limit_are_refused_or_left_out_with_a_warning(paths):
    for letter in "abcdefgh":
        notes.add_note(paths, letter * notes.MAX_NOTE_CHARS, "p1")
    with pytest.raises(RepoMasterError, match="full"):
        notes.add_note(paths, "everywhere")
    with pytest.raises(RepoMasterError, match="at most 1,000"):
        notes.add_note(paths, "x" * 1001, "p2")
    with open(notes.notes_file(paths), "a") as file:
        file.write("- one too many\n")
    warnings = []
    assert "too many" not in notes.notes_text(paths, "p1", warnings.append)
    assert warnings[0].startswith("1 of 9 notes were left out")


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_a_file_that_is_not_utf8_is_named_and_never_overwritten(paths, encoding):
    file = save(paths, "- café\n".encode(encoding))
    with pytest.raises(RepoMasterError, match="Save it as UTF-8"):
        notes.add_note(paths, "more")
    assert file.read_bytes() == "- café\n".encode(encoding)


def test_forget_reaches_wrapped_notes_and_backups_and_leaves_each_note_in_its_project(paths):
    file = save(paths, "## Project X (project p1)\n- the project\n  x is late\n<!-- project x -->\n")
    backup = Path(f"{file}~")
    backup.write_text("- Project X\n")
    notes.forget_in_notes(paths, Phrase("project x"))
    notes.forget_in_notes(paths, Phrase("project"))
    assert listed(paths) == [("p1", "the […] is late")]
    assert "x" not in (file.read_text() + backup.read_text()).lower()


def test_what_the_user_commented_out_is_no_note(paths):
    text = "<!-- top --> First\n<!--\n- Old\n- Older\n-->\n\n---\n- Write <!-- and --> as they are\n"
    Path(notes.create_notes_file(paths)).write_text(text)
    assert [note.text for note in notes.read_notes(paths)] == ["First", "Write <!-- and --> as they are"]
