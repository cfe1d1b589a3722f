"""What is found in an agent's work, and which questions get none of it."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from repomaster.shared.projects import project_id
from support.histories import buried, chatter, exchange, prose
from support.projects import git

ERROR = "src/pool.ts({}): error TS2322: Type 'null' is not assignable to type 'Socket'."
COMMITS = [
    message
    for number in range(12)
    for message in exchange(
        f"Commit part {number}", f"Committed. To undo the last commit {number}, git reset."
    )
]


def task(request, reply, actions="ran `make` (exit 0)", asides="", **extra):
    asked, answered = exchange(request, reply, **extra)
    return [asked, answered | {"actions": actions, "asides": asides}]


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days)).isoformat(timespec="seconds")


@pytest.mark.parametrize("pasted", ["{}", "\x1b[31m{}\x1b[0m", "It is back today: {} Any idea?"])
def test_an_error_with_other_numbers_finds_its_session_and_what_was_done(rig, pasted):
    steps = [f"ran `ls docs/{n}` (exit 0)" for n in range(60)]
    failure = f"ran `tsc` (exit 2): failed\n  {ERROR.format('41,7')}\nedited src/socket_guard.ts"
    reply = f"{'Let me look. ' * 30}\n\nThe pool now waits for a socket."
    rig.write(
        "met", task("Get the build green", reply, "\n".join([*steps, failure, *steps]), "0", time=days_ago(9))
    )
    for number in range(5):
        talk = "In src/pool.ts a Socket type is not null, so error TS2322 is not assignable to it."
        rig.write(f"talk{number}", task("Is the Socket type assignable?", talk, time=days_ago(0)))
    question = pasted.format(ERROR.format("7,19"))
    first = rig.search(question)[0]
    assert first["conversation"] == "met"
    for text in (first["text"], rig.recalled(question)):
        assert all(
            part in text for part in ("build green", "(41,7)", "socket_guard.ts", "waits for a socket")
        )


def test_a_hit_is_the_conclusion_under_its_request_and_not_a_question_or_an_aside(rig):
    asked = "Why do we keep shadow branches per worktree?"
    for number in range(3):
        rig.write(f"asked{number}", [{"role": "user", "content": f"{asked} ({number})"}])
    rig.write(
        "aside", task("Go on", "Let me check why we keep shadow branches per worktree.\n\nDone.", asides="0")
    )
    conclusion = "Each worktree has its own shadow branches, so that two sessions never share a checkpoint."
    rig.write(
        "answer", task("Explain the storage design", f"{prose(900)}\n\n{conclusion}\n\n{prose(900, 1)}")
    )
    hits = rig.search(asked)
    assert (hits[0]["conversation"], hits[0]["number"]) == ("answer", 2)
    assert hits[0]["text"].startswith("User: Explain the storage design\nAssistant: ")
    assert conclusion in hits[0]["text"]
    assert 1000 < len(hits[0]["text"]) <= 1500


def test_a_reply_after_an_interjection_stands_under_the_request_and_says_if_it_was_undone(rig):
    first, last = task("Shrink the image", "Trying."), task("Not with sudo", "Alpine made it smaller.")
    rig.write("work", [*first, last[0] | {"during": "yes"}, last[1] | {"undone": "Dockerfile"}])
    expected = "User: Shrink the image\nAssistant (later undone by the user): Alpine made it smaller."
    assert rig.search("alpine")[0]["text"].startswith(expected)
    assert rig.search("sudo")[0]["text"].startswith("User: Not with sudo")


@pytest.mark.parametrize("embeddings", [False, True])
def test_general_questions_get_nothing_from_a_history_full_of_their_words(rig, embeddings):
    rig.write("commits", COMMITS)
    rig.write("facts", exchange("My locker code is 4711.") + exchange("Restart zorblax with svc bounce."))
    if embeddings:
        rig.use_embeddings()
    rig.reindex()
    for general in ("How do I undo my last commit?", "What does git reset do?", "How can I amend a commit?"):
        assert rig.recalled(general) == ""
    assert "git reset" in rig.recalled("How did we undo the last commit?")
    assert "4711" in rig.recalled("What is my locker code?")
    assert "svc bounce" in rig.recalled("How do I restart zorblax?")


def test_a_plainly_general_question_indexes_and_searches_nothing(rig, indexed):
    rig.write("commits", COMMITS)
    assert rig.recalled("How do I undo my last commit?") == ""
    assert not indexed
    assert rig.recalled("When did we commit part 3?")
    assert indexed


def test_a_question_takes_at_most_half_of_a_large_budget(rig):
    rig.write("long", chatter(400, words=40))
    assert 8000 < len(rig.recalled("What did we say about the garden castle?", budget=24_000)) <= 12_000


def test_where_the_work_stands_is_this_projects_latest_ending(warm_app):
    git(warm_app.work, "init")
    git(warm_app.work, "remote", "add", "origin", "https://example.org/ledger.git")
    here = project_id(str(warm_app.work), warm_app.paths)
    ending = task("Go on", f"{prose(1500)}\n\nThe rollback is still missing.", project=here, time=days_ago(2))
    begun = task("Port the importer", "Begun.", project=here, time=days_ago(3))
    warm_app.seed([*begun, *chatter(20, project=here, time=days_ago(3)), *ending], "latest")
    warm_app.seed(task("What is left to do?", "Only the logo.", project=here, time=days_ago(30)), "older")
    warm_app.seed(task("Paint the shed", "Painted.", project="shed-0a1b2c", time=days_ago(1)), "other")
    warm_app.run("daemon", "start")
    for question in ("What is left to do?", "What were we doing here?", "Continue where Claude stopped"):
        request = warm_app.request(warm_app.question(question, dry_run=True))
        assert {each["conversation"] for each in request["recalled"]} == {"latest"}
        assert all(
            part in request["messages"][-1]["content"] for part in ("the importer", "is still missing")
        )


@pytest.mark.parametrize(
    "question",
    [
        "this may be the deploy timeout again",
        "The deploy timeout is back today",
        "How did we fix the deploy timeout that is back today?",
        "We had the deploy timeout once, and it is back today",
    ],
)
def test_a_period_that_is_only_mentioned_hides_nothing(rig, question):
    rig.write("fix", exchange("The deploy timeout came from the proxy.", time=days_ago(400)))
    rig.write("today", exchange("A deploy ran into its timeout.", time=days_ago(0)))
    assert "came from the proxy" in rig.recalled(question)


def test_a_bare_continue_means_the_last_answer_if_there_is_one(rig):
    rig.write("other", task("Paint the shed", "Painted.", time=days_ago(1)))
    rig.write("quick", exchange("Name a moon", "Io.", time=days_ago(0)))
    assert "Painted." in rig.recalled("Continue the work")
    assert rig.recalled("continue", exchange("Count to ten", "One, two")) == ""


def test_days_are_the_users_own(rig):
    rig.set(zone=("PST8", -8 * 3600))
    zone = timezone(timedelta(hours=-8))
    evening = datetime.now(zone).replace(hour=18) - timedelta(1)
    for name, moment in (("evening", evening), ("before", evening - timedelta(1))):
        rig.write(name, exchange(f"Caching, {name}.", time=moment.astimezone(UTC).isoformat()))
    recalled = rig.recalled("What did I say about caching yesterday?")
    assert recalled == f"[{evening.date()} in evening]\nUser: Caching, evening.\nAssistant: Noted."
    assert rig.search("evening")[0]["time"].startswith(f"{evening.date()}T18:")


@pytest.mark.parametrize(
    ("asked", "wanted", "others"),
    [
        ("9fceb02", "Reverted 9fceb02d0ae598e95dc970b74767f19372d61af8.", ["Reverted 9fceb13."]),
        ("4e1243bd22c66e76c2ba9eddc1f91394e57f9f83", "Pushed as 4e1243b.", ["Pushed as 4e1243c."]),
        ("C++", "We use C++ there.", ["We use C there.", "We use C# there."]),
        ("C#", "We use C# there.", ["We use C there.", "We use C++ there."]),
        ("C", "We use C there.", ["We use C++ there.", "We use C# there."]),
        ("max_size", "Set max_size to 4.", ["Set max-size to 4."]),
        (".env", "It is in .env now.", ["It is in env now."]),
        ("миграцию", "Миграция закончена.", ["Мигрень прошла."]),
        ("Wo sind die Datenbanken?", "Eine Datenbank steht im Keller.", ["Eine Datei fehlt."]),
        ("migraciones", "La migración terminó.", ["La migraña pasó."]),
    ],
)
def test_keywords_find_hashes_symbols_and_word_forms(rig, asked, wanted, others):
    said = [message for text in (others[0], wanted, *others) for message in (*exchange(text), *chatter(3))]
    rig.write("work", buried(*said, turns=3))
    assert rig.search(asked)[0]["text"].startswith(f"User: {wanted}")
