import json
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.shared.errors import UsageError
from repomaster.shared.recall import Recall, optimize_execution
from repomaster.shared.recall.entries import entries_of
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.terms import quoted
from support.histories import buried, chatter, exchange, prose


def test_a_history_that_fits_is_given_whole_with_speakers_and_dates():
    messages = exchange("Hello?", "Hi.", time="2024-05-06T10:00:00") + exchange("More?", "Ye")
    messages[-1]["status"] = "interrupted"
    expected = (
        "[2024-05-06]\nUser: Hello?\nAssistant: Hi.\n[undated]\nUser: More?\nAssistant (unfinished): Ye"
    )
    assert optimize_execution(messages) == optimize_execution(json.dumps(messages)) == expected
    assert optimize_execution([]) == ""


@pytest.mark.parametrize("history", ["not json", "{}", "[1]", '"text"', [{"role": "user"}], None])
def test_what_is_not_a_history_is_refused(history):
    with pytest.raises(UsageError, match="history"):
        optimize_execution(history)


def test_without_a_question_the_latest_messages_fill_the_budget():
    messages = chatter(100)
    history = optimize_execution(messages, history_chars=3000)
    assert all(message["content"] in history for message in messages[-20:])
    assert "Q0x10 " not in history


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("The bug is in parseRetryHeader.", "what about the retry header?"),
        ("The retry header is parsed twice.", "Where is parseRetryHeader?"),
        ("We use an HTTPServerPool.", "which server?"),
        ("Set MAX_IDLE_WORKERS to 4.", "how many idle workers?"),
        ("It lives in src/net/pool.py now.", "src/net/pool.py"),
        ("Always pass --no-all there.", "why --no-all?"),
        ("It stops with E0502.", "e0502 again"),
        ("We deployed on Friday.", "When was the deploying?"),
        ("Meet me at the café.", "which cafe?"),
        ("Das Büro ist zu.", "Bu\u0308ro?"),
        ("我的猫叫做小雪。", "猫的名字是什么？"),
        ("数据库密码每月更换。", "多久换一次密码"),
        ("来週は大阪へ出張します。", "出張はどこですか"),
        ("데이터베이스는 서울에 있습니다", "데이터베이스가 어디?"),
        ("Сервер стоит в подвале.", "где СЕРВЕР?"),
        ("मेरी किताब नीली है", "किताब"),
        ("odd \udc80 bytes \0 near zebras", "zebras \ud800 \0"),
        ("We discussed zebras.", 'zebras" OR (NEAR * text: ^ -'),
    ],
)
def test_an_old_message_is_found(said, asked):
    messages = buried(*exchange(said))
    assert said in optimize_execution(messages, asked, 1500)
    assert said not in optimize_execution(messages, "unrelated", 1500)


def test_a_path_as_typed_beats_its_parts_in_another_order():
    decoys = [m for n in range(30) for m in exchange(f"py pool {n} net src")]
    messages = buried(*exchange("Look into src/net/pool.py for that one"), *chatter(5), *decoys)
    assert "src/net/pool.py" in optimize_execution(messages, "src/net/pool.py", 700)


@pytest.mark.parametrize("asked", ["What happened on 9 March?", "and March 9th, 2024?", "2024-03-09"])
def test_a_date_finds_that_day(asked):
    messages = buried(*exchange("We signed the contract.", time="2024-03-09T12:00:00"))
    assert "signed the contract" in optimize_execution(messages, asked, 1500)


def test_a_correction_comes_after_what_it_corrects_and_both_are_dated():
    first = exchange("The deadline is Monday.", time="2024-01-02T09:00:00")
    second = exchange("Sorry, the deadline is Thursday.", time="2024-02-03T09:00:00")
    history = optimize_execution(buried(*first, *chatter(30), *second), "When is the deadline?", 2000)
    places = [history.index(text) for text in ("[2024-01-02]", "Monday", "[2024-02-03]", "Thursday")]
    assert places == sorted(places)


def test_a_matching_question_brings_its_reply_though_they_share_no_word():
    reply = prose(400, seed=7)
    messages = buried(*exchange("Why does nginx return 502?", reply))
    assert reply in optimize_execution(messages, "nginx gives 502 again")
    small = optimize_execution(messages, "nginx gives 502 again", 2500)
    assert reply[:200] in small
    assert reply not in small


def test_one_line_of_a_huge_answer_is_found_inside_its_code_block():
    block = "```toml\n[pool]\nkeepalive_quota = 731\nsize = 4\n```"
    answer = f"{prose(1800, 3)}\n\n{block}\n\n{prose(1800, 4)}"
    assert len(answer) > 25_000
    for messages in (buried(*exchange("Explain.", answer)), exchange("Explain.", answer)):
        assert block in optimize_execution(messages, "What was the keepalive quota?")


def test_the_last_exchange_is_whole_while_it_fits_in_half_the_budget():
    last = exchange("w" * 1000, "z" * 3000)
    history = optimize_execution(chatter(200) + last, "garden window river", 8000)
    assert history.endswith(f"User: {'w' * 1000}\nAssistant: {'z' * 3000}")


def test_an_overlong_last_answer_keeps_its_code():
    code = "```python\ndef fetch(url):\n    return get(url)\n```"
    messages = chatter(50) + exchange("Write it.", f"{prose(900, 1)}\n{code}\n{prose(900, 2)}")
    history = optimize_execution(messages, "Make it async", 4000)
    assert "Write it." in history
    assert code in history


def test_an_unanswered_question_does_not_push_out_the_exchange_before_it():
    messages = [*chatter(50), *exchange("Write it.", "y" * 900), {"role": "user", "content": "Hello?"}]
    history = optimize_execution(messages, "garden window", 2000)
    assert history.endswith(f"User: Write it.\nAssistant: {'y' * 900}\nUser: Hello?")


def test_both_ends_of_a_huge_question_are_searched_for():
    messages = buried(*exchange("Zebras are striped."), *chatter(9), *exchange("Okapis are shy."))
    history = optimize_execution(messages, f"zebras {'+ diff line ' * 100_000} okapis", 2000)
    assert "Zebras are striped." in history
    assert "Okapis are shy." in history


def test_in_a_large_history_a_rare_word_wins_and_common_ones_still_find_something():
    messages = exchange("The garden has a quince.") + chatter(6000)
    recall = Recall()
    assert "quince" in recall.history(messages, "garden window river quince", 2000)
    with_castle, without = (
        recall.history(messages, word, 2000).count("castle") for word in ("castle", "yak")
    )
    assert with_castle > without


def test_the_index_grows_and_is_rebuilt_only_when_the_past_changes(monkeypatch):
    added = []
    add = Index.add
    monkeypatch.setattr(Index, "add", lambda self, at, new: add(self, at, added.append([*new]) or added[-1]))
    messages, recall = chatter(50), Recall()
    recall.history(messages, "zebra", 1000)
    messages += exchange("A zebra came.") + chatter(20, seed=5)
    with ThreadPoolExecutor(1) as other_thread:
        assert "A zebra came." in other_thread.submit(recall.history, messages, "zebra", 1000).result()
    assert list(map(len, added)) == [98, 42]

    messages[10]["content"] = "An okapi came."
    assert "An okapi came." in recall.history(messages, "okapi", 1000)
    del messages[:4]
    assert "An okapi came." in recall.history(messages, "okapi", 1000)
    assert "okapi" not in recall.history(chatter(30, seed=8), "okapi", 1000)


def test_terms_are_text_to_the_index():
    index = Index(sqlite3.connect(":memory:"))
    index.add(1, entries_of(exchange("cats", "dogs"), range(2)))
    assert [len(index.holders(quoted(term), 9)) for term in ('cats" OR "dogs', "NOT", "*", "cat")] == [
        0,
        0,
        0,
        1,
    ]


messages = st.fixed_dictionaries(
    {
        "role": st.sampled_from(["user", "assistant"]),
        "content": st.builds(
            str.__mul__, st.sampled_from(["a", "cat dog. ", "```\ncat\n", "猫", "\n x"]), st.integers(1, 700)
        ),
    },
    optional={
        "time": st.sampled_from(["2024-01-01", "2023-05-05T01:01", "?"]),
        "status": st.just("incomplete"),
    },
)


@given(st.lists(messages, min_size=1, max_size=25), st.text() | st.just("cat 猫"), st.integers(1, 9000))
def test_the_budget_is_never_exceeded(history, question, budget):
    assert 0 < len(optimize_execution(history, question, budget)) <= budget


def test_recall_needs_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); import repomaster.shared.recall;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["repomaster"]


def test_a_frequent_name_outweighs_a_slightly_better_match():
    said = [f"{n}号在公园放风筝。" for n in range(30)] + ["Mira放学以后也和同学在公园放风筝。"]
    said += [f"Mira读完第{n}本书。" for n in range(180)]
    messages = [{"role": "user", "content": text} for text in said] + chatter(20)
    assert said[30] in optimize_execution(messages, "上次Mira在公园放风筝了吗", 500)
