import sqlite3

from repomaster.shared.recall.index import KeywordIndex


def test_a_name_in_half_the_messages_still_decides_between_two_matches():
    texts = [f"{name} did chore{n}" for n in range(20) for name in ("Ada", "Bo")]
    texts += ["Ada went sailing today", "Bo went sailing"]
    index = KeywordIndex(sqlite3.connect(":memory:"))
    index.add(0, [{"role": "user", "content": text} for text in texts])
    scores = index.search(["ada", "sailing"])
    first, second, *_ = sorted(scores, key=scores.get, reverse=True)
    assert [texts[first.message], texts[second.message]] == texts[-2:]
